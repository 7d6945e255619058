"""The gradient loop, for any model, in one process or in several under `torchrun`."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from torchse import checkpoint
from torchse.enhancer import Enhancer
from torchse.errors import UsageError, require
from torchse.losses import Objective
from torchse.training import processes
from torchse.training.examples import Batches, Examples
from torchse.training.muon import optimisers

log = logging.getLogger(__name__)

RESUME_FILE = "resume.safetensors"
LOG_EVERY = 20


@dataclass(frozen=True)
class LoopSettings:
    """`conf/train/gradient.yaml` explains each setting."""

    steps: int
    minutes: float | None
    batch_size: int
    batches: int | None
    lr: float
    relative_lr: float
    weight_decay: float
    warmup_steps: int
    decay_share: float
    clip_norm: float
    loss: Mapping[str, float]
    validate_every: int
    validation_clips: int
    seed: int


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best: float = math.inf
    yardstick: float = 0.0  # a checksum of the examples that `best` was scored on


class Trainer:
    """Each batch depends only on the seed, the step and its place in the step. So a resumed run
    goes on exactly, and several processes reach the same weights as one."""

    def __init__(
        self, model: Enhancer, settings: LoopSettings, device: torch.device, out: Path
    ) -> None:
        self.model, self.settings, self.device, self.out = model.to(device), settings, device, out
        self.objective = Objective(model.sample_rate, settings.loss).to(device)
        self.optimisers = optimisers(
            model, settings.lr, settings.relative_lr, settings.weight_decay
        )
        require(bool(self.optimisers), "the model has nothing to train")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.batches = settings.batches or processes.count()
        require(self.batches % processes.count() == 0, "`batches` must divide among the processes")
        self.half = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        self.progress = Progress()

    def run(self, training: Batches, validation: Batches) -> None:
        s, progress, first = self.settings, self.progress, processes.rank() == 0
        resumed = self._restore()
        rng = np.random.default_rng(s.seed)
        held_out = [
            validation(s.batch_size, rng) for _ in range(0, s.validation_clips, s.batch_size)
        ]
        yardstick = sum(batch.noisy.abs().mean().item() for batch in held_out)
        if not math.isclose(yardstick, progress.yardstick, rel_tol=1e-3):  # as after an upgrade
            progress.best, progress.yardstick = math.inf, yardstick
        board = SummaryWriter(self.out / "logs", purge_step=progress.step + 1) if first else None
        bar = tqdm(
            total=s.steps, initial=progress.step, unit="step", disable=None if first else True
        )
        start = time.monotonic() - progress.seconds
        if board and not resumed:
            self._validate(held_out, board)
        while self._done() < 1:
            terms = self.step(training)
            progress.step += 1
            progress.seconds = time.monotonic() - start
            if s.minutes:
                progress.seconds = processes.agree(progress.seconds, self.device)
            bar.update()
            if board and progress.step % LOG_EVERY == 0:
                for name, value in terms.items():
                    board.add_scalar(f"train/{name}", value.item(), progress.step)
            if board and (progress.step % s.validate_every == 0 or self._done() >= 1):
                self._validate(held_out, board)
        bar.close()
        if board:
            board.close()

    def _done(self) -> float:
        s, progress = self.settings, self.progress
        return max(progress.step / s.steps, progress.seconds / 60 / (s.minutes or math.inf))

    def _terms(self, examples: Examples) -> dict[str, Tensor]:
        noisy, clean, weight = examples
        with torch.autocast(self.device.type, torch.bfloat16, self.half):
            estimate = self.model(noisy)
        heard = noisy[:, self.model.reference] if self.model.is_array else noisy
        return self.objective(estimate * weight, clean * weight, heard * weight)

    def step(self, training: Batches) -> dict[str, Tensor]:
        s, step = self.settings, self.progress.step
        self.model.train()
        for index in range(processes.rank(), self.batches, processes.count()):
            rng = np.random.default_rng([s.seed, step, index + 1])
            torch.manual_seed(rng.integers(2**63))  # for stages with dropout
            terms = self._terms(training(s.batch_size, rng))
            (terms["loss"] / self.batches).backward()
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        processes.sum_in_place(gradients)
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)  # one overflow mustn't cost the run
        torch.nn.utils.clip_grad_norm_(self.parameters, s.clip_norm)
        share = min((step + 1) / max(s.warmup_steps, 1), 1, (1 - self._done()) / s.decay_share)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group.setdefault("peak_lr", group["lr"]) * share
            optimiser.step()
            optimiser.zero_grad()
        for stage in self.model.stages:
            stage.keep_within_limits()
        return terms

    @torch.no_grad()
    def _validate(self, held_out: Sequence[Examples], board: SummaryWriter) -> None:
        """Score the held-out batches, keep the model if it is the best, and save the run."""
        self.model.eval()
        progress, scores = self.progress, [self._terms(batch) for batch in held_out]
        means = {name: np.mean([score[name].item() for score in scores]) for name in scores[0]}
        if not math.isfinite(means["loss"]):
            raise UsageError(f"training diverged by step {progress.step}: try a lower lr")
        for name, value in means.items():
            board.add_scalar(f"validation/{name}", value, progress.step)
        board.flush()
        if means["loss"] < progress.best:
            progress.best = float(means["loss"])
            checkpoint.save(self.model, self.out)
        summary = ", ".join(f"{name} {value:.4f}" for name, value in means.items())
        log.info("step %d, %.1f min: validation %s", progress.step, progress.seconds / 60, summary)
        self._save()

    def _save(self) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
        checkpoint.write_tensors(self.out / RESUME_FILE, tensors, asdict(self.progress))

    def _restore(self) -> bool:
        if not processes.agree((self.out / RESUME_FILE).exists(), self.device):
            return False
        tensors, progress = checkpoint.read_tensors(self.out / RESUME_FILE)
        vars(self.progress).update(progress)
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        weights = {}
        for key, value in tensors.items():
            owner, *path = key.split("/")
            if owner == "model":
                weights[path[0]] = value
            else:
                states[int(owner)]["state"].setdefault(int(path[0]), {})[path[1]] = value
        self.model.load_state_dict(weights)
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        log.info("resuming at step %d", self.progress.step)
        return True

"""The gradient loop, for any model, in one process or in several under `torchrun`."""

import itertools
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from torchse.core.enhancer import Enhancer
from torchse.engine.graphs import Function, Graphed
from torchse.errors import UsageError, require
from torchse.losses import Objective
from torchse.models import checkpoint
from torchse.models.registry import are_built_in
from torchse.training import processes, resuming
from torchse.training.examples import Batches, Examples
from torchse.training.loaders import Drawn, drawn, loader_count
from torchse.training.muon import optimisers
from torchse.training.plans import GradientPlan
from torchse.training.resuming import RESUME_FILE, Progress

log = logging.getLogger(__name__)

LOG_EVERY = 20
LOSS_SCALE = 1024  # under autocast cuDNN runs LSTMs in float16, where small gradients vanish


class Trainer:
    """Each batch depends only on the seed, the step and its place in the step. So a resumed run
    goes on exactly, and several processes reach the same weights as one."""

    def __init__(
        self, model: Enhancer, plan: GradientPlan, device: torch.device, out: Path
    ) -> None:
        self.model = model.to(device)
        self.plan = plan
        self.device = device
        self.out = out
        self.sample_rate = plan.data.sample_rate or model.sample_rate
        self.objective = Objective(self.sample_rate, asdict(plan.loss)).to(device)
        self.optimisers = optimisers(model, plan.lr, plan.relative_lr, plan.weight_decay)
        require(bool(self.optimisers), "the model has nothing to train")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.batches = plan.batches or processes.count()
        require(self.batches % processes.count() == 0, "`batches` must divide among the processes")
        has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        self.half = has_bfloat16 if plan.bfloat16 is None else plan.bfloat16
        self.progress = Progress()
        self.loaders = loader_count(plan, device, self.sample_rate)
        self.mixing_device = torch.device("cpu") if self.loaders else device
        self._differentiate: Function = self._gradients
        if device.type == "cuda" and are_built_in(model.stages):
            self._differentiate = Graphed(self._gradients)

    def run(self, training: Batches, validation: Batches) -> None:
        is_resumed = processes.agree((self.out / RESUME_FILE).exists(), self.device)
        if is_resumed:
            self.progress = resuming.restore(self.out, self.model, self.optimisers)
            log.info("resuming at step %d", self.progress.step)
        if processes.rank() > 0:
            for _ in self._steps(training):
                pass
            return
        held_out = self._held_out(validation)
        first = self.progress.step
        with (
            SummaryWriter(self.out / "logs", purge_step=first + 1) as board,
            tqdm(total=self.plan.steps, initial=first, unit="step", disable=None) as bar,
        ):
            if not is_resumed:
                self._validate(held_out, board)
            for terms in self._steps(training):
                bar.update()
                if self.progress.step % LOG_EVERY == 0:
                    for name, value in terms.items():
                        board.add_scalar(f"train/{name}", value.item(), self.progress.step)
                if self.progress.step % self.plan.validate_every == 0 or self._done() >= 1:
                    self._validate(held_out, board)

    def _held_out(self, validation: Batches) -> list[Examples]:
        rng = np.random.default_rng(self.plan.seed)
        starts = range(0, self.plan.validation_clips, self.plan.batch_size)
        batches = [validation(self.plan.batch_size, rng) for _ in starts]
        yardstick = sum(batch.noisy.abs().mean().item() for batch in batches)
        if not math.isclose(yardstick, self.progress.yardstick, rel_tol=1e-3):  # after an upgrade
            self.progress.best = math.inf
            self.progress.yardstick = yardstick
        return batches

    def _steps(self, training: Batches) -> Iterator[dict[str, Tensor]]:
        """The terms of each step's loss."""
        start = time.monotonic() - self.progress.seconds
        feed = self.feed(training)
        while self._done() < 1:
            terms = self.step(feed)
            self.progress.step += 1
            self.progress.seconds = time.monotonic() - start
            if self.plan.minutes:
                self.progress.seconds = processes.agree(self.progress.seconds, self.device)
            yield terms

    def feed(self, training: Batches) -> Iterator[Drawn]:
        """This process's batches from the present step on."""
        steps = range(self.progress.step, self.plan.steps)
        places = range(processes.rank(), self.batches, processes.count())
        seeds = ((self.plan.seed, step, place + 1) for step in steps for place in places)
        return drawn(
            training, self.plan.batch_size, seeds, self.loaders, self.device.type == "cuda"
        )

    def _done(self) -> float:
        by_steps = self.progress.step / self.plan.steps
        by_time = self.progress.seconds / 60 / (self.plan.minutes or math.inf)
        return max(by_steps, by_time)

    def _terms(self, examples: Examples) -> dict[str, Tensor]:
        noisy, clean, weight = (tensor.to(self.device) for tensor in examples)
        with torch.autocast(self.device.type, torch.bfloat16, self.half, cache_enabled=False):
            estimate = self.model(noisy, sample_rate=self.sample_rate)
        heard = noisy[:, self.model.reference] if self.model.is_array else noisy
        return self.objective(estimate * weight, clean * weight, heard * weight)

    def _gradients(self, *examples: Tensor) -> list[Tensor]:
        """The terms of the loss, stacked, and then each gradient times `LOSS_SCALE`."""
        terms = self._terms(Examples(*examples))
        loss = terms["loss"] * (LOSS_SCALE / self.batches)
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return [torch.stack(list(terms.values())).detach(), *gradients]

    def step(self, feed: Iterator[Drawn]) -> dict[str, Tensor]:
        plan = self.plan
        step = self.progress.step
        self.model.train()
        totals: Any = None
        for seed, examples in itertools.islice(feed, self.batches // processes.count()):
            torch.manual_seed(seed)  # for stages with dropout
            on_device = (tensor.to(self.device, non_blocking=True) for tensor in examples)
            terms, *own = self._differentiate(*on_device)
            totals = torch._foreach_add(totals, own) if totals else own
        gradients = torch._foreach_div(totals, LOSS_SCALE)
        processes.sum_in_place(gradients)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
            parameter.grad.nan_to_num_(0, 0, 0)  # one overflow mustn't cost the run
        torch.nn.utils.clip_grad_norm_(self.parameters, plan.clip_norm)
        warming = (step + 1) / max(plan.warmup_steps, 1)
        share = min(warming, 1, (1 - self._done()) / plan.decay_share)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group.setdefault("peak_lr", group["lr"]) * share
            optimiser.step()
            optimiser.zero_grad()
        for stage in self.model.stages:
            stage.keep_within_limits()
        return dict(zip(["loss", *self.objective.weights], terms, strict=True))

    @torch.no_grad()
    def _validate(self, held_out: Sequence[Examples], board: SummaryWriter) -> None:
        """Score the held-out batches, keep the model if it is the best, and save the run."""
        self.model.eval()
        progress = self.progress
        scores = [self._terms(batch) for batch in held_out]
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
        resuming.save(self.out, self.model, self.optimisers, progress)

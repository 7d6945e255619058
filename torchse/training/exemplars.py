"""Collecting an LLE post-filter's exemplars from what its front-end makes of noisy speech."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from torchse.enhancer import SILENCE, Enhancer
from torchse.methods.lle import LLE, nearest
from torchse.training.examples import Batches, Examples


@dataclass(frozen=True)
class ExemplarSettings:
    """`conf/train/exemplars.yaml` explains each setting."""

    count: int
    frames_each: int
    batch_size: int
    seed: int


@torch.no_grad()
def collect_exemplars(
    model: Enhancer, index: int, batches: Batches, settings: ExemplarSettings
) -> None:
    """Give the stage at `index` its exemplars: frames drawn at random, each then averaged with the
    later frames that lie nearest to it, which steadies its target."""
    rng, stage = np.random.default_rng(settings.seed), model.stages[index]
    assert isinstance(stage, LLE)
    wanted, pairs = settings.count * settings.frames_each, list[Tensor]()
    with tqdm(total=wanted, unit="frame", disable=None) as bar:
        while sum(len(frames) for frames in pairs) < wanted:
            pairs.append(_frames(model, index, batches(settings.batch_size, rng)))
            bar.update(len(pairs[-1]))
    frames = torch.cat(pairs)
    frames = frames[torch.from_numpy(rng.permutation(len(frames))[:wanted]).to(frames.device)]
    first, later = frames[: settings.count], frames[settings.count :]
    if len(later):
        owner = nearest(later[:, 0], first[:, 0].contiguous(), 1)[:, 0]
        sizes = torch.bincount(owner, minlength=len(first)) + 1
        first = first.index_add(0, owner, later) / sizes[:, None, None]
    stage.set_exemplars(*first.unbind(1))


def _frames(model: Enhancer, index: int, examples: Examples) -> Tensor:
    """`(frame, 2, feature)`: sources and targets, at the level at which a stage sees them."""
    noisy, clean, _ = examples
    lengths = torch.full((len(noisy),), noisy.shape[1], device=noisy.device)
    mixed, level = model.prepare(noisy, lengths)
    target = model.analyse(clean / level.clamp_min(SILENCE))
    estimate, valid = mixed, torch.ones_like(mixed.real[..., :1])
    for stage in model.stages[:index]:
        estimate = stage(mixed, estimate, valid)
    features = [model.stages[index].features(x, mixed) for x in (estimate, target)]
    return torch.stack(features, 2).flatten(0, 1)

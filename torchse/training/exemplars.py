"""Collecting an LLE post-filter's exemplars from what its front-end makes of noisy speech."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from torchse.core.domains import SILENCE, levelled_spectrum
from torchse.core.enhancer import Enhancer
from torchse.dsp.stft import analyse
from torchse.errors import require
from torchse.methods.lle import nearest
from torchse.models import checkpoint
from torchse.models.loading import load, load_untuned
from torchse.stages.shared.exemplars import ExemplarStage
from torchse.training.examples import Batches, Examples
from torchse.training.plans import ExemplarPlan
from torchse.training.run import Run
from torchse.training.sources import batches_for


def train_exemplars(name: str, settings: Mapping[str, Any], plan: ExemplarPlan, run: Run) -> None:
    run.sources.require_mixtures()
    old = load(name, **settings).stages
    found = [index for index, stage in enumerate(old) if isinstance(stage, ExemplarStage)]
    require(bool(found), "the model has no LLE post-filter")
    stages = list(load_untuned(name, settings, found[:1]).stages)
    front_end = list(load(plan.front_end).stages) if plan.front_end else stages[: found[0]]
    model = Enhancer([*front_end, *stages[found[0] :]]).to(run.device).eval()
    require(not model.is_array, "exemplars are collected after single-channel stages")

    only = set(map(str, plan.only))
    rate = stages[found[0]].framing.sample_rate
    whole = run.corpora(rate, plan.held_out | only)
    corpora = {role: corpus.without(plan.held_out) for role, corpus in whole.items()}
    if only:
        speakers = "pairs" if "pairs" in corpora else "speech"
        corpora[speakers] = corpora[speakers].only(only)
    collect_exemplars(
        model, len(front_end), batches_for(model, corpora, plan.data, run.device), plan
    )
    checkpoint.save(model, run.out)


@torch.no_grad()
def collect_exemplars(model: Enhancer, index: int, batches: Batches, plan: ExemplarPlan) -> None:
    """Give the stage at `index` its exemplars: frames drawn at random, each then averaged with the
    later frames that lie nearest to it, which steadies its target."""
    rng = np.random.default_rng(plan.seed)
    stage = model.stages[index]
    wanted = plan.count * plan.frames_each
    pairs = list[Tensor]()
    with tqdm(total=wanted, unit="frame", disable=None) as bar:
        while sum(len(frames) for frames in pairs) < wanted:
            pairs.append(_frames(model, index, batches(plan.batch_size, rng)))
            bar.update(len(pairs[-1]))
    frames = torch.cat(pairs)
    frames = frames[torch.from_numpy(rng.permutation(len(frames))[:wanted]).to(frames.device)]
    first = frames[: plan.count]
    later = frames[plan.count :]
    if len(later):
        owner = nearest(later[:, 0], first[:, 0].contiguous(), 1)[:, 0]
        sizes = torch.bincount(owner, minlength=len(first)) + 1
        first = first.index_add(0, owner, later) / sizes[:, None, None]
    stage.set_exemplars(*first.unbind(1))


def _frames(model: Enhancer, index: int, examples: Examples) -> Tensor:
    """`(frame, 2, feature)`: sources and targets, at the level at which a stage sees them."""
    noisy, clean, _ = examples
    lengths = torch.full((len(noisy),), noisy.shape[1], device=noisy.device)
    stage = model.stages[index]
    mixed, level = levelled_spectrum(noisy, lengths, stage.framing, drops_offset=True)
    front_end = Enhancer(model.stages[:index]) if index else None
    enhanced = front_end(noisy, None, stage.framing.sample_rate) if front_end else noisy
    spectra = (
        analyse(wave / level.clamp_min(SILENCE), stage.framing) for wave in (enhanced, clean)
    )
    return torch.stack([stage.features(spectrum, mixed) for spectrum in spectra], 2).flatten(0, 1)

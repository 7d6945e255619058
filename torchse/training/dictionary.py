"""Learning a dictionary in mini-batches, from running sums of the update's two halves."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import trange

from torchse.core.enhancer import Enhancer
from torchse.dsp.framing import Framing
from torchse.dsp.stft import analyse, power
from torchse.errors import require
from torchse.methods.nmf import DATA_FLOOR, FLOOR, NMF, Factors, Slopes, divergence, normalised
from torchse.methods.noise import above_rumble
from torchse.models import checkpoint
from torchse.models.loading import load, load_untuned
from torchse.stages.shared.dictionaries import DictionaryStage
from torchse.training.corpus import Corpus
from torchse.training.plans import DictionaryPlan
from torchse.training.run import Run

FIRST_BATCHES = 4  # factorised together, to give the atoms their start
RECORD_EVERY = 5
KNOWN_NOISE_TIE = 0.5  # trained noise atoms need less help from the noise tracker


def train_dictionaries(
    name: str, settings: Mapping[str, Any], plan: DictionaryPlan, run: Run
) -> None:
    """Those that there is a corpus for are replaced, and any other is kept."""
    given = run.sources.given()
    require(
        bool(given) and given.keys() <= {"speech", "noise"},
        "dictionaries are learnt from --speech, --noise or both; for pairs, add train=finetune",
    )
    model = _for_new_atoms(name, settings, given)
    stages = [stage for stage in model.stages if isinstance(stage, DictionaryStage)]
    require(bool(stages), "the model has no dictionaries")
    with SummaryWriter(run.out / "logs") as board:
        for stage in stages:
            for source, whole in run.corpora(stage.framing.sample_rate, plan.held_out).items():
                corpus = whole.without(plan.held_out)
                nmf = stage.factoriser(getattr(plan.atoms, source))
                record = functools.partial(board.add_scalar, f"train/{source} divergence")
                is_speech = source == "speech"
                atoms = learn_dictionary(
                    corpus, is_speech, stage.framing, nmf, plan, run.device, record
                )
                stage.set_atoms(source, atoms.cpu())
    checkpoint.save(model, run.out)


def _for_new_atoms(name: str, settings: Mapping[str, Any], sources: Collection[str]) -> Enhancer:
    """Settings that were tuned together with the old dictionaries don't suit the new ones."""
    tuned = []
    ties = {}
    for index, stage in enumerate(load(name, **settings).stages):
        if not isinstance(stage, DictionaryStage):
            continue
        if "speech" in sources and any(readout.any() for readout in stage.log_readout.values()):
            tuned.append(index)
        if "noise" in sources:
            ties[f"{index}.tie"] = KNOWN_NOISE_TIE
    return load_untuned(name, {**ties, **settings}, tuned)


@torch.no_grad()
def learn_dictionary(
    corpus: Corpus,
    is_speech: bool,
    framing: Framing,
    nmf: NMF,
    plan: DictionaryPlan,
    device: torch.device,
    record: Callable[[float, int], None] = lambda loss, step: None,
) -> Tensor:
    """Atoms `(atom, bin)` for the magnitude spectra in this framing. Each batch is new to the
    atoms, so the divergence that is recorded is also a validation.
    """
    rng = np.random.default_rng(plan.seed)
    samples = max(round(plan.crop_seconds * corpus.sample_rate), 2 * framing.n_fft)

    def batch() -> Tensor:
        crops = corpus.crops(plan.batch_size, samples, rng, device)[..., 0]
        frames = analyse(crops, framing)[:, 1:-2]  # less the cut edges
        magnitudes = power(frames).sqrt().flatten(0, 1)
        if is_speech:  # or atoms of the corpus's own rumble would pass for speech
            magnitudes *= above_rumble(framing, magnitudes)
        return magnitudes / (magnitudes.mean() + FLOOR) + DATA_FLOOR

    data = torch.cat([batch() for _ in range(FIRST_BATCHES)])
    first = nmf.start(data, None)
    first.fit(data, nmf.beta, nmf.iterations)
    atoms = normalised(first.atoms)
    prior = None if first.prior is None else first.prior / FIRST_BATCHES
    down = torch.zeros_like(atoms)
    up = torch.zeros_like(atoms)
    for step in trange(plan.steps, unit="step", disable=None):
        data = batch()
        penalty = nmf.penalty(data, data.mean()) if nmf.sparsity else None
        factors = Factors(Factors.even(data, atoms), atoms, penalty=penalty, prior=prior)
        factors.fit(data, nmf.beta, plan.iterations)
        if step % RECORD_EVERY == 0:
            record(divergence(data, factors.model(), nmf.beta).item() / data.numel(), step)
        factors.free = len(atoms)
        new_down, new_up = factors.atom_statistics(Slopes.of(data, factors.model(), nmf.beta))
        down = plan.forgetting * down + new_down
        up = plan.forgetting * up + new_up
        atoms = normalised((down / up).clamp_min(FLOOR))
    return atoms

"""Learning a dictionary in mini-batches, from running sums of the update's two halves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from torchse.dsp.stft import power
from torchse.enhancer import Enhancer
from torchse.methods.nmf import FLOOR, NMF, Factors, Slopes, divergence, normalised
from torchse.methods.noise import above_rumble
from torchse.training.corpus import Corpus

FIRST_BATCHES = 4  # factorised together, to give the atoms their start
RECORD_EVERY = 5


@dataclass(frozen=True)
class DictionarySettings:
    """`conf/train/dictionary.yaml` explains each setting."""

    steps: int
    batch_size: int
    crop_seconds: float
    iterations: int
    forgetting: float
    seed: int


@torch.no_grad()
def learn_dictionary(
    corpus: Corpus,
    is_speech: bool,
    model: Enhancer,
    nmf: NMF,
    settings: DictionarySettings,
    device: torch.device,
    record: Callable[[float, int], None] = lambda loss, step: None,
) -> Tensor:
    """Atoms `(atom, bin)` for the magnitude spectra that `model` sees. Each batch is new to the
    atoms, so the divergence that is recorded is also a validation.
    """
    rng = np.random.default_rng(settings.seed)
    samples = max(round(settings.crop_seconds * corpus.sample_rate), 2 * model.framing.n_fft)

    def batch() -> Tensor:
        crops = corpus.crops(settings.batch_size, samples, rng, device)[..., 0]
        frames = model.analyse(crops)[:, 1:-2]  # less the cut edges
        magnitudes = power(frames).sqrt().flatten(0, 1)
        if is_speech:  # or atoms of the corpus's own rumble would pass for speech
            magnitudes *= above_rumble(model.framing, magnitudes)
        return magnitudes / (magnitudes.mean() + FLOOR) + 1e3 * FLOOR

    data = torch.cat([batch() for _ in range(FIRST_BATCHES)])
    first = nmf.start(data, None)
    first.fit(data, nmf.beta, nmf.iterations)
    atoms = normalised(first.atoms)
    prior = None if first.prior is None else first.prior / FIRST_BATCHES
    down, up = torch.zeros_like(atoms), torch.zeros_like(atoms)
    for step in trange(settings.steps, unit="step", disable=None):
        data = batch()
        penalty = nmf.penalty(data, data.mean()) if nmf.sparsity else None
        factors = Factors(Factors.even(data, atoms), atoms, penalty=penalty, prior=prior)
        factors.fit(data, nmf.beta, settings.iterations)
        if step % RECORD_EVERY == 0:
            record(divergence(data, factors.model(), nmf.beta).item() / data.numel(), step)
        factors.free = len(atoms)
        new_down, new_up = factors.atom_statistics(Slopes.of(data, factors.model(), nmf.beta))
        down, up = settings.forgetting * down + new_down, settings.forgetting * up + new_up
        atoms = normalised((down / up).clamp_min(FLOOR))
    return atoms

"""What a training batch is, and batches cropped from recorded pairs."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor

from torchse.training.corpus import Corpus


class Examples(NamedTuple):
    noisy: Tensor  # (batch, time), or (batch, channel, time) for an array
    clean: Tensor  # (batch, time)
    weight: Tensor  # multiplies the waves before the loss, to level the talkers


Batches = Callable[[int, Generator], Examples]


class Pairs:
    """Batches cropped from a corpus whose two tracks are noisy and clean."""

    def __init__(self, corpus: Corpus, seconds: float, device: torch.device) -> None:
        self.corpus = corpus
        self.device = device
        self.samples = round(seconds * corpus.sample_rate)

    def __call__(self, size: int, rng: Generator) -> Examples:
        crops = self.corpus.crops(size, self.samples, rng, self.device, overhang=0)
        noisy, clean = crops.unbind(-1)
        return Examples(noisy, clean, crops.new_ones(1))

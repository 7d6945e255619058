"""What every kind of training is given."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import torch

from torchse.training.corpus import Corpus
from torchse.training.sources import Sources


@dataclass(frozen=True)
class Run:
    sources: Sources
    out: Path
    cache: Path
    device: torch.device

    def corpora(self, rate: int, named: Collection[str]) -> dict[str, Corpus]:
        return self.sources.corpora(rate, self.cache, named)

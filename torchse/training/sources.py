"""The audio that a run learns from: its corpora, and batches of examples from them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from torchse.core.enhancer import Enhancer
from torchse.errors import require, require_known
from torchse.training import processes
from torchse.training.cache import cached_corpus, cached_pairs
from torchse.training.corpus import Corpus
from torchse.training.examples import Batches, Pairs
from torchse.training.mixing.arrays import ArrayMixer
from torchse.training.mixing.mixer import Mixer
from torchse.training.mixing.settings import MixSettings

LEAST_SECONDS = {"speech": 2, "pairs": 2, "noise": 0.5}


@dataclass(frozen=True)
class Sources:
    speech: Path | None = None
    noise: Path | None = None
    clean: Path | None = None
    noisy: Path | None = None

    def given(self) -> dict[str, Path]:
        return {name: Path(path) for name, path in vars(self).items() if path is not None}

    def require_mixtures(self) -> None:
        require(
            self.given().keys() in ({"speech", "noise"}, {"clean", "noisy"}),
            "this model trains on --speech with --noise, or on --clean with --noisy",
        )

    def corpora(self, rate: int, cache: Path, named: Collection[str]) -> dict[str, Corpus]:
        """`speech` and `noise`, or `pairs`. They must have the `named` speakers and noises."""
        given = self.given()
        with processes.first_goes_first():
            if "noisy" in given:
                corpora = {"pairs": cached_pairs(given["noisy"], given["clean"], rate, cache)}
            else:
                corpora = {name: cached_corpus(path, rate, cache) for name, path in given.items()}
        for name, corpus in corpora.items():
            seconds = len(corpus.samples) / rate
            message = f"{seconds:.2f} s of {name} is too little: it takes {LEAST_SECONDS[name]} s"
            require(seconds >= LEAST_SECONDS[name], message)
        groups = (group for corpus in corpora.values() for group in corpus.group_lengths())
        require_known("speaker or kind of noise", named, groups)
        return corpora


def batches_for(
    model: Enhancer, corpora: Mapping[str, Corpus], data: MixSettings, device: torch.device
) -> Batches:
    if "pairs" in corpora:
        require(not model.is_array, "an array model trains on --speech with --noise")
        return Pairs(corpora["pairs"], data.seconds, device)
    mixer = Mixer(corpora["speech"], corpora["noise"], data, device)
    return ArrayMixer(mixer, model.reference) if model.is_array else mixer

"""Decoded recordings: random crops of them, and splits by speaker or kind of noise."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from torchse.errors import require


@dataclass(frozen=True)
class Span:
    group: str  # the speaker, or the kind of noise
    start: int
    length: int


@dataclass(frozen=True)
class Corpus:
    """Clips within one `(time, track)` array: one track of mono audio, or two for pairs."""

    samples: np.ndarray
    clips: Sequence[Span]
    sample_rate: int
    favour: Sequence[Sequence[Any]] = ()  # patterns of groups, each with a factor for their chances

    @cached_property
    def _odds(self) -> np.ndarray:
        """Cumulative chances: a group counts by its duration to the power 0.7, so that no speaker
        or noise dominates, and within it every second counts alike."""
        per_sample = {
            group: total**-0.3 * self._favour_of(group)
            for group, total in self.group_lengths().items()
        }
        weights = np.cumsum([clip.length * per_sample[clip.group] for clip in self.clips])
        return weights / weights[-1]

    def _favour_of(self, group: str) -> float:
        return math.prod(by for pattern, by in self.favour if fnmatchcase(group, str(pattern)))

    def favouring(self, favour: Sequence[Sequence[Any]]) -> "Corpus":
        return replace(self, favour=favour)

    def group_lengths(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for clip in self.clips:
            totals[clip.group] += clip.length
        return totals

    @cached_property
    def _spans(self) -> np.ndarray:
        return np.array([(clip.start, clip.length) for clip in self.clips])

    @cached_property
    def _stores(self) -> dict[torch.device, Tensor]:
        return {}

    def _store(self, device: torch.device) -> Tensor:
        """The samples: on a GPU if they take little of it, since the host can't crop as fast."""
        if device not in self._stores:
            with warnings.catch_warnings(action="ignore"):  # that the mapped file is read-only
                store = torch.from_numpy(self.samples)
            fits = device.type == "cuda" and store.nbytes < torch.cuda.mem_get_info(device)[0] / 8
            self._stores[device] = store.to(device) if fits else store
        return self._stores[device]

    def crops(
        self,
        count: int,
        samples: int,
        rng: Generator,
        device: torch.device,
        overhang: float | None = None,
    ) -> Tensor:
        """`(count, samples, track)` in float32. A clip that is too short repeats or, with an
        `overhang`, has silence around it, as have the others for up to that share of a crop."""
        starts, lengths = self._spans[np.searchsorted(self._odds, rng.random(count))].T
        spare = lengths - samples
        if overhang is None:
            offsets = rng.integers(np.where(spare < 0, lengths, spare + 1))
        else:
            margin = np.rint(overhang * np.minimum(samples, lengths)).astype(int)
            offsets = rng.integers(spare.clip(max=0) - margin, spare.clip(min=0) + margin + 1)
        store = self._store(device)

        crops = store.new_zeros(count, samples, store.shape[1])
        spans = zip(starts.tolist(), lengths.tolist(), offsets.tolist(), strict=True)
        for row, (start, length, offset) in zip(crops, spans, strict=True):
            repeats = range(-offset, samples, length) if overhang is None else [-offset]
            for place in repeats:  # of the clip's first sample, in the crop
                first = max(place, 0)
                last = min(place + length, samples)
                row[first:last] = store[start + first - place : start + last - place]
        return crops.to(device, non_blocking=True).float()

    def only(self, groups: Collection[str]) -> "Corpus":
        return replace(self, clips=[clip for clip in self.clips if clip.group in groups])

    def without(self, groups: Collection[str]) -> "Corpus":
        rest = self.only(self.group_lengths().keys() - groups)
        require(bool(rest.clips), "`holdout` leaves nothing to train on")
        return rest

    def split(self, holdout: Collection[str], share: float) -> tuple["Corpus", "Corpus"]:
        """Training and validation parts with no group in common.

        The groups named in `holdout` validate or, if it names none of them, a fixed pseudo-random
        choice that makes up about `share` of the audio. A lone recording is cut in two.
        """
        totals = self.group_lengths()
        if len(totals) == 1:
            clip = self.clips[0]
            kept = round(clip.length * (1 - share))
            parts = replace(clip, length=kept), Span("", clip.start + kept, clip.length - kept)
            require(0 < kept < clip.length, "too little audio to train and validate on")
            return replace(self, clips=parts[:1]), replace(self, clips=parts[1:])
        held = totals.keys() & holdout
        if not held:
            room = share * totals.total()
            for group in np.random.default_rng(0).permutation(sorted(totals)).tolist():
                if totals[group] <= room:
                    held.add(group)
                    room -= totals[group]
        held = held or {totals.most_common()[-1][0]}
        return self.without(held), self.only(held)

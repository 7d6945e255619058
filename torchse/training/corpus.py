"""Decoded recordings: random crops of them, and splits by speaker or kind of noise."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator

from torchse.errors import require


@dataclass(frozen=True)
class Clip:
    group: str  # the speaker, or the kind of noise
    start: int
    length: int


@dataclass(frozen=True)
class Corpus:
    """Clips within one `(time, track)` array: one track of mono audio, or two for pairs."""

    samples: np.ndarray
    clips: Sequence[Clip]
    sample_rate: int

    @cached_property
    def _odds(self) -> np.ndarray:
        """Cumulative chances: a group counts by its duration to the power 0.7, so that no speaker
        or noise dominates, and within it every second counts alike."""
        totals = self.group_lengths()
        weights = np.cumsum([clip.length * totals[clip.group] ** -0.3 for clip in self.clips])
        return weights / weights[-1]

    def group_lengths(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for clip in self.clips:
            totals[clip.group] += clip.length
        return totals

    def _pick(self, rng: Generator) -> Clip:
        return self.clips[int(np.searchsorted(self._odds, rng.random()))]

    def read(self, clip: Clip, start: int, stop: int) -> np.ndarray:
        """`(track, time)` in float32; shorter than asked where the clip ends."""
        part = self.samples[clip.start + max(start, 0) : clip.start + min(stop, clip.length)]
        return torch.from_numpy(np.array(part)).float().numpy().T  # torch converts halves faster

    def crop(self, samples: int, rng: Generator, overhang: float = 0.0) -> np.ndarray:
        """`(track, samples)`, of which up to the share `overhang` is silence beyond the clip."""
        clip = self._pick(rng)
        margin, spare = round(overhang * min(samples, clip.length)), clip.length - samples
        start = int(rng.integers(min(spare, 0) - margin, max(spare, 0) + margin + 1))
        part = self.read(clip, start, start + samples)
        crop = np.zeros((len(part), samples), np.float32)
        crop[:, max(-start, 0) :][:, : part.shape[1]] = part
        return crop

    def loop(self, samples: int, rng: Generator) -> np.ndarray:
        """`(samples,)` of the first track; a clip that is too short repeats."""
        clip = self._pick(rng)
        if clip.length < samples:
            whole = self.read(clip, 0, clip.length)[0]
            return np.resize(np.roll(whole, rng.integers(clip.length)), samples)
        start = int(rng.integers(clip.length - samples + 1))
        return self.read(clip, start, start + samples)[0]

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
            parts = replace(clip, length=kept), Clip("", clip.start + kept, clip.length - kept)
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

"""A reference and an estimate of any length, taken a segment at a time."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import fft

from torchse.audio.spool import Track

SEGMENT_SECONDS = 18  # the PESQ library overruns its 50 utterance slots on longer signals
STRETCH_SEGMENTS = 7
SIMILAR_DB = 10  # the most by which the segments of a stretch differ in level
LOUD_DB = -30  # a segment over this, against the loudest, holds speech
FAINT_DB = -80  # and so does one over this, if its level swings
SWING_DB = 15  # by this much, as syllables do and a room's noise doesn't
SILENT_DB = -120  # an estimate this far under its reference
MOST_DELAY_SECONDS = 0.5
LEAST_CORRELATION = 0.25  # under which no delay is believed
LEAST_GAIN_DB = 1  # of SI-SDR, for a delay to be worth removing

Signal = np.ndarray | Track


@dataclass
class Pair:
    """`(time,)` signals of one length. `results` keeps what several measures need."""

    clean: Signal
    estimate: Signal
    rate: int
    results: dict[Any, Any] = field(default_factory=dict)

    def read(self, part: slice) -> np.ndarray:
        """`(2, time)` in float64, the clean signal first."""
        return np.stack([np.asarray(wave[part], float) for wave in (self.clean, self.estimate)])

    @functools.cached_property
    def segments(self) -> list[slice]:
        count = max(1, math.ceil(len(self.clean) / (SEGMENT_SECONDS * self.rate)))
        edges = [len(self.clean) * k // count for k in range(count + 1)]
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    @functools.cached_property
    def spoken(self) -> list[tuple[slice, float]]:
        """The segments in which the reference has speech, however quiet, with its level in dB."""
        levels = [_levels(np.asarray(self.clean[part], float), self.rate) for part in self.segments]
        loudest = max(level for level, _ in levels)
        return [
            (part, level)
            for part, (level, swing) in zip(self.segments, levels, strict=True)
            if level > loudest + (FAINT_DB if swing > SWING_DB else LOUD_DB)
        ]

    def stretches(self) -> Iterator[slice]:
        """Runs of spoken segments of a similar level. Some measures ignore whatever is far under
        the loudest moment, and over a whole recording that would be a quiet talker."""
        run: list[tuple[slice, float]] = []
        for part, level in self.spoken:
            is_alike = run and run[-1][0].stop == part.start and abs(level - run[0][1]) < SIMILAR_DB
            if run and not (is_alike and len(run) < STRETCH_SEGMENTS):
                yield slice(run[0][0].start, run[-1][0].stop)
                run = []
            run.append((part, level))
        if run:
            yield slice(run[0][0].start, run[-1][0].stop)

    @functools.cached_property
    def products(self) -> np.ndarray:
        """The inner products of the reference, the estimate and a signal of ones, `(3, 3)`."""
        total = np.zeros((3, 3))
        for waves in map(self.read, self.segments):
            rows = np.vstack([waves, np.ones(waves.shape[1])])
            total += rows @ rows.T
        return total

    @property
    def centred(self) -> np.ndarray:
        """Those of the two signals less their means, `(2, 2)`."""
        sums = self.products[:2, 2]
        count = max(1, self.products[2, 2])
        return self.products[:2, :2] - np.outer(sums, sums) / count

    @property
    def is_silent(self) -> bool:
        """Whether the estimate is nothing, or a constant."""
        least = max(self.centred[0, 0], self.products[1, 1]) * 10 ** (SILENT_DB / 10)
        return bool(self.centred[1, 1] <= least)


def _levels(wave: np.ndarray, rate: int) -> tuple[float, float]:
    """In dB: the mean power, and that of the loud 32 ms frames over the quiet ones'."""
    size = max(1, min(len(wave), round(0.032 * rate)))
    powers = np.square(np.resize(wave, (max(1, len(wave) // size), size))).mean(1) + 1e-300
    quiet, loud = 10 * np.log10(np.quantile(powers, [0.1, 0.95]))
    return 10 * math.log10(powers.mean()), loud - quiet


def correlation(first: Signal, second: Signal, earliest: int, latest: int) -> np.ndarray:
    """`Σ first[t] second[t + lag]` for each lag from `earliest` to `latest`."""
    step = max(2**18, 4 * (latest - earliest))
    total = np.zeros(latest - earliest + 1)
    for start in range(0, len(first), step):
        ours = np.asarray(first[start : start + step], float)
        theirs = second[max(0, start + earliest) : max(0, start + len(ours) + latest)]
        padded = np.pad(np.asarray(theirs, float), (max(0, -start - earliest), 0))
        size = fft.next_fast_len(len(ours) + len(total), real=True)
        total += fft.irfft(fft.rfft(ours, size).conj() * fft.rfft(padded, size), size)[: len(total)]
    return total


def find_delay(clean: Signal, estimate: Signal, rate: int) -> int:
    """By how many samples the estimate lags, or 0 if no other delay is clearly better."""
    length = min(len(clean), len(estimate))
    reach = min(round(MOST_DELAY_SECONDS * rate), length // 4)
    pair = Pair(clean[:length], estimate[:length], rate)
    energies = pair.products[0, 0] * pair.products[1, 1]
    if not energies:
        return 0
    explained = (correlation(clean, estimate, -reach, reach) ** 2 / energies).clip(1e-12, 1 - 1e-9)
    si_sdr = 10 * np.log10(explained / (1 - explained))
    best = int(explained.argmax())
    is_clear = explained[best] > LEAST_CORRELATION**2
    return best - reach if is_clear and si_sdr[best] > si_sdr[reach] + LEAST_GAIN_DB else 0


def aligned(clean: Signal, estimate: Signal, rate: int, delay: int) -> Pair:
    clean = clean[max(0, -delay) :]
    estimate = estimate[max(0, delay) :]
    length = min(len(clean), len(estimate))
    return Pair(clean[:length], estimate[:length], rate)

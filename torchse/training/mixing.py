"""Training examples: speech and noise mixed on the fly, or crops of recorded pairs.

The host only draws the random numbers. Speed, equalisation, reverberation and bandwidth are applied
on the training device, between one forward and one inverse FFT per source.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate

from torchse.dsp.masked import rms
from torchse.errors import require
from torchse.training.corpus import Corpus

SPEED_STEPS = 24  # speeds are multiples of 1/24, which keeps every FFT length smooth
SPEED_GROUPS = 4  # the clips of a batch share this many speeds


@dataclass(frozen=True)
class MixSettings:
    """How examples are made. `conf/data/mixed.yaml` explains each setting."""

    seconds: float
    snr_db: Sequence[float]
    level_db: Sequence[float]
    speech_speeds: Sequence[float]
    noise_speeds: Sequence[float]
    speech_eq_db: float
    noise_eq_db: float
    treble_db: float
    babble: float
    coloured: float
    second_noise: float
    fluctuating: float
    reverberant: float
    direct_db: Sequence[float]
    microphones: int
    telephone: float
    faint_noise: float
    speech_alone: float
    noise_alone: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_speeds"):
                fits = bool(value) and all(_is_number(v) and 0.25 <= v <= 4 for v in value)
                require(fits, f"data.{name} must list speeds from 0.25 to 4")
            elif name in ("snr_db", "level_db", "direct_db"):
                fits = len(value) == 2 and all(map(_is_number, value)) and value[0] <= value[1]
                require(fits, f"data.{name} must be [lowest, highest]")
            elif name == "microphones":
                require(2 <= value <= 64, "data.microphones must be from 2 to 64")
            else:
                most = 600 if name == "seconds" or name.endswith("_db") else 1
                require(0 <= value <= most, f"data.{name} must be from 0 to {most}")


class Mixer:
    """Batches of `(noisy, clean)`, each `(batch, time)`, that depend on the generator alone."""

    def __init__(
        self, speech: Corpus, noise: Corpus, settings: MixSettings, device: torch.device
    ) -> None:
        self.speech, self.noise, self.settings, self.device = speech, noise, settings, device
        self.rate = speech.sample_rate
        unit = 256 * SPEED_STEPS
        self.samples = unit * max(1, round(settings.seconds * self.rate / unit))
        self.hertz = torch.fft.rfftfreq(self.samples, 1 / self.rate, device=device)
        self.octaves = torch.log2(1 + self.hertz / 60)
        # Equalisers are sums of these ripples over log frequency; the first is the tilt.
        order = torch.arange(1, 9, device=device)[:, None]
        self.ripples = torch.cos(order * torch.pi * self.octaves / self.octaves[-1]) / order**0.7

    def __call__(self, size: int, rng: Generator) -> tuple[Tensor, Tensor]:
        s = self.settings
        speech = self._spectra(size, rng, noise=False) * self._equaliser(size, rng, s.speech_eq_db)
        noise = self._spectra(size, rng, noise=True) * self._equaliser(size, rng, s.noise_eq_db)
        speech *= self._treble(size, rng)
        for row in np.flatnonzero(rng.random(size) < s.reverberant):
            speech[row] *= self.room(rng, rng.uniform(s.direct_db[0], s.direct_db[1]))[0]
        for row in np.flatnonzero(rng.random(size) < s.telephone):
            line = self._telephone(rng)
            speech[row] *= line
            noise[row] *= line
        speech, noise = torch.fft.irfft(speech), torch.fft.irfft(noise)
        for row in np.flatnonzero(rng.random(size) < s.fluctuating):
            knots = self._tensor(10 ** rng.normal(0, 0.25, (1, 1, rng.integers(2, 16))))
            noise[row] *= interpolate(knots, self.samples, mode="linear")[0, 0]

        snr_db = rng.triangular(s.snr_db[0], np.dot(s.snr_db, [0.6, 0.4]), s.snr_db[1] + 1e-6, size)
        snr_db += (rng.random(size) < s.faint_noise) * rng.uniform(10, 20, size)
        kind = rng.random(size)
        clean = speech * (self._tensor(kind >= s.noise_alone)[:, None] / _rms(speech))
        noise_gain = 10 ** (-snr_db / 20) * (kind < 1 - s.speech_alone)
        noisy = clean + noise * (self._tensor(noise_gain)[:, None] / _rms(noise))
        level = self._tensor(10 ** (rng.uniform(s.level_db[0], s.level_db[1], size) / 20))[
            :, None
        ] / _rms(noisy)
        return noisy * level, clean * level

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32, copy=False)).to(
            self.device, non_blocking=True
        )

    def _spectra(self, size: int, rng: Generator, noise: bool) -> Tensor:
        """Crops at changed speeds: a longer crop, cut to the same bins, plays faster."""
        speeds = self.settings.noise_speeds if noise else self.settings.speech_speeds
        spectra = torch.zeros(size, len(self.hertz), dtype=torch.complex64, device=self.device)
        for group in spectra.chunk(SPEED_GROUPS):
            samples = self.samples // SPEED_STEPS * round(rng.choice(speeds) * SPEED_STEPS)
            if noise:
                crops = self._noise_crops(len(group), samples, rng)
            else:
                crops = self.speech.crops(len(group), samples, rng, self.device, overhang=0.5)[
                    ..., 0
                ]
            spectrum = torch.fft.rfft(crops)[:, : len(self.hertz)]
            group[:, : spectrum.shape[1]] = spectrum
        return spectra

    def _noise_crops(self, count: int, samples: int, rng: Generator) -> Tensor:
        def summed(corpus: Corpus, each: np.ndarray, low: float, high: float) -> Tensor:
            """For each row, that many crops at random levels, between these powers of 10."""
            crops = corpus.crops(int(each.sum()), samples, rng, self.device)[..., 0]
            owners = np.repeat(np.arange(count), each) == np.arange(count)[:, None]
            return (
                self._tensor(owners * 10 ** rng.uniform(low, high, len(crops))) / _rms(crops).T
            ) @ crops

        s, kind = self.settings, rng.random(count)
        is_babble, is_recorded = kind < s.babble, kind >= s.babble + s.coloured
        first = summed(self.speech, is_babble * rng.integers(4, 13, count), -0.3, 0)
        first += summed(self.noise, is_recorded, 0, 0)
        for row in np.flatnonzero(~is_babble & ~is_recorded):
            first[row] = self._tensor(rng.standard_normal(samples, np.float32))
        return first / _rms(first) + summed(
            self.noise, rng.random(count) < s.second_noise, -0.8, 0.2
        )

    def _equaliser(self, size: int, rng: Generator, spread_db: float) -> Tensor:
        weights = rng.normal(0, spread_db * math.log(10) / 20, (size, len(self.ripples)))
        return torch.exp(self._tensor(weights) @ self.ripples)

    def _treble(self, size: int, rng: Generator) -> Tensor:
        """A high shelf. Training speech is often duller than a close microphone's sibilants."""
        lift = rng.uniform(-0.5, 1, (size, 1)).clip(0) * self.settings.treble_db * math.log(10) / 20
        corner = self._tensor(rng.uniform(4000, 7000, (size, 1)))
        return torch.exp(self._tensor(lift) * torch.sigmoid((self.hertz - corner) / 500))

    def room(self, rng: Generator, direct_db: float, channels: int = 1) -> Tensor:
        """`(channel, bin)` responses: a direct path, and an exponentially decaying diffuse tail."""
        taps = min(self.samples, round(rng.uniform(0.15, 0.8) * self.rate))
        response = rng.standard_normal((channels, taps)) * np.logspace(0, -3, taps)
        response *= 10 ** (-direct_db / 20) / np.linalg.norm(response, axis=1, keepdims=True)
        response[:, 0] = 1
        return torch.fft.rfft(self._tensor(response), self.samples)

    def _telephone(self, rng: Generator) -> Tensor:
        """Nothing above 4 kHz, as in an 8 kHz file, and half of the time a handset's low cut."""
        top = torch.sigmoid((rng.uniform(3400, 3850) - self.hertz) / 30) * (self.hertz < 4000)
        cut = rng.uniform(100, 400) if rng.random() < 0.5 else 1.0
        return top * (1 - 1 / (1 + (self.hertz / cut) ** 4))


class Pairs:
    """Batches of `(noisy, clean)` cropped from a corpus whose two tracks are such pairs."""

    def __init__(self, corpus: Corpus, seconds: float, device: torch.device) -> None:
        self.corpus, self.device = corpus, device
        self.samples = round(seconds * corpus.sample_rate)

    def __call__(self, size: int, rng: Generator) -> tuple[Tensor, Tensor]:
        noisy, clean = self.corpus.crops(size, self.samples, rng, self.device, overhang=0).unbind(
            -1
        )
        return noisy, clean


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _rms(waves: Tensor) -> Tensor:
    return rms(waves).clamp_min(1e-12)

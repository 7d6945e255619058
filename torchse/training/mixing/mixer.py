"""Speech and noise, mixed on the training device from random numbers that the host draws."""

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from torch import Tensor

from torchse.training.corpus import Corpus
from torchse.training.examples import Examples
from torchse.training.mixing import noises
from torchse.training.mixing.canvas import Canvas, chosen, level, unit
from torchse.training.mixing.filters import Filters
from torchse.training.mixing.settings import MixSettings
from torchse.training.mixing.voices import HIGH_SPEEDS, Voices

SPEED_GROUPS = 4  # the clips of a batch share this many speeds
NOISE_DIRECT_DB = (-12, 6)
INTERMITTENT = 0.35  # the share of second noises that last for only a part of the example
# The shares of turns in which:
SIMILAR_LEVELS = 0.3  # the talkers are within 8 dB of each other
PAUSE = 0.2  # nobody takes the quiet turn
GAIN_CHANGE = 0.2  # the noise rises with the louder talker


class Mixer:
    """Batches of `(batch, time)` examples that depend on the generator alone."""

    def __init__(
        self, speech: Corpus, noise: Corpus, settings: MixSettings, device: torch.device
    ) -> None:
        self.speech = speech.favouring(settings.favour)
        self.noise = noise.favouring(settings.favour)
        self.settings = settings
        self.canvas = Canvas(settings.seconds, speech.sample_rate, device)
        self.filters = Filters(self.canvas)
        self.voices = Voices(self.canvas)
        self.low_cut = self.filters.low_cut(settings.low_cut_hz, order=8)

    def __call__(self, size: int, rng: Generator) -> Examples:
        s = self.settings
        canvas = self.canvas
        talkers = self._speech(size, rng)
        kind = rng.random(size)
        clean = talkers * canvas.tensor(kind >= s.noise_alone)[:, None]
        noise_gain = 10 ** (-self._snr_db(size, rng) / 20) * (kind < 1 - s.speech_alone)
        noise = self._noise(size, rng) * canvas.tensor(noise_gain)[:, None]

        weight = torch.ones_like(clean)
        for row in chosen(s.turns, size, rng):
            other = talkers[rng.integers(size)]
            clean[row], noise[row], weight[row] = self._turn(clean[row], other, noise[row], rng)
        waves = torch.stack([clean + noise, clean], 1)
        for row in chosen(s.telephone, size, rng):
            waves[row] = torch.fft.irfft(torch.fft.rfft(waves[row]) * self.filters.telephone(rng))
        for row in chosen(s.low_passed, size, rng) if s.low_passed else ():
            waves[row] = torch.fft.irfft(torch.fft.rfft(waves[row]) * self.filters.codec(rng))
        quietest, loudest = s.level_db
        wanted = canvas.tensor(10 ** (rng.uniform(quietest, loudest, (size, 1, 1)) / 20))
        waves *= wanted / level(waves[:, :1])
        return Examples(waves[:, 0], waves[:, 1], weight)

    def _snr_db(self, size: int, rng: Generator) -> np.ndarray:
        low, high = self.settings.snr_db
        snr_db = rng.triangular(low, 0.6 * low + 0.4 * high, high + 1e-6, size)
        return snr_db + (rng.random(size) < self.settings.faint_noise) * rng.uniform(10, 20, size)

    def _turn(
        self, speech: Tensor, other: Tensor, noise: Tensor, rng: Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Give a part of the example to another, louder talker. The SNR stays the quieter one's.

        Returns the speech, the noise, and a weight that turns the louder part down for the loss.
        """
        s = self.settings
        canvas = self.canvas
        step_db = rng.uniform(-8, 8) if rng.random() < SIMILAR_LEVELS else rng.uniform(0, s.turn_db)
        louder = 10 ** (min(step_db, s.turn_db) / 20)
        part = self.part(rng)
        turn = canvas.curve(part)
        speech = speech * (1 - turn) * (rng.random() >= PAUSE) + other * turn * louder
        if rng.random() < GAIN_CHANGE:
            noise = noise * (1 + turn * (louder - 1))
        near_turn = maximum_filter1d(part, 25)  # the louder voice spreads by a frame or two
        return speech, noise, canvas.curve((1 + near_turn * (louder - 1)) ** -s.turn_levelling)

    def part(self, rng: Generator) -> np.ndarray:
        """A slow curve that is 1 for the start, the end, the middle or both ends of an example."""
        start = rng.uniform(0.15, 0.85)
        end = start + rng.uniform(0.2, 1)
        position = self.canvas.times / self.canvas.seconds
        is_inside = ((position > start) & (position < end)) ^ (rng.random() < 0.5)
        return gaussian_filter1d(is_inside.astype(float), 3)

    def _speech(self, size: int, rng: Generator) -> Tensor:
        s = self.settings
        canvas = self.canvas
        filters = self.filters
        groups = []
        for count in _group_sizes(size):
            speed = rng.choice(s.speech_speeds)
            groups.append(canvas.spectrum(self._speech_crops(count, speed, rng, overhang=0.4)))
        spectra = torch.cat(groups)
        kinds = list(s.voices)
        drawn = np.searchsorted(np.cumsum(list(s.voices.values())), rng.random(size))
        for row in np.flatnonzero(drawn < len(kinds)):
            spectra[row] = torch.fft.rfft(self._voice(kinds[drawn[row]], rng))
        colour = filters.equaliser(size, s.speech_eq_db, rng) * filters.treble(
            size, s.treble_db, rng
        )
        spectra *= colour * self.low_cut
        farthest, nearest = s.direct_db
        for row in chosen(s.reverberant, size, rng):
            spectra[row] *= filters.room(rng.uniform(farthest, nearest), rng)[0]
        return unit(torch.fft.irfft(spectra))

    def _voice(self, kind: str, rng: Generator) -> Tensor:
        speed = rng.choice(HIGH_SPEEDS) if kind == "high" else 1
        return getattr(self.voices, kind)(self._speech_crops(1, speed, rng, overhang=0.2)[0], rng)

    def _speech_crops(self, count: int, speed: float, rng: Generator, overhang: float) -> Tensor:
        samples = self.canvas.samples_at(speed)
        return self.speech.crops(count, samples, rng, self.canvas.device, overhang)[..., 0]

    def _noise(self, size: int, rng: Generator) -> Tensor:
        s = self.settings
        canvas = self.canvas
        filters = self.filters
        groups = []
        for count in _group_sizes(size):
            samples = canvas.samples_at(rng.choice(s.noise_speeds))
            groups.append(canvas.spectrum(self._noise_crops(count, samples, rng)))
        spectra = torch.cat(groups) * filters.equaliser(size, s.noise_eq_db, rng)
        for row in chosen(s.reverberant_noise, size, rng):
            spectra[row] *= filters.room(rng.uniform(*NOISE_DIRECT_DB), rng)[0]
        noise = unit(torch.fft.irfft(spectra))
        for row in chosen(s.fluctuating, size, rng):
            noise[row] *= canvas.curve(10 ** rng.normal(0, 0.25, rng.integers(2, 16)))
        for make, share in (
            (noises.hum, s.hum),
            (noises.clicks, s.clicks),
            (noises.rumble, s.rumble),
        ):
            for row in chosen(share, size, rng):
                noise[row] = noise[row] * 10 ** rng.uniform(-1.5, 0.3) + make(canvas, rng)
        return unit(noise)

    def _noise_crops(self, count: int, samples: int, rng: Generator) -> Tensor:
        s = self.settings
        canvas = self.canvas

        def summed(corpus: Corpus, each: np.ndarray, low: float, high: float) -> Tensor:
            """For each row, that many crops at random levels, between these powers of 10."""
            crops = corpus.crops(int(each.sum()), samples, rng, canvas.device)[..., 0]
            owners = np.repeat(np.arange(count), each) == np.arange(count)[:, None]
            gains = canvas.tensor(owners * 10 ** rng.uniform(low, high, len(crops)))
            return (gains / level(crops).T) @ crops

        kind = rng.random(count)
        is_babble = kind < s.babble
        is_recorded = kind >= s.babble + s.coloured
        first = summed(self.speech, is_babble * rng.integers(4, 13, count), -0.3, 0)
        first += summed(self.noise, is_recorded, 0, 0)
        for row in np.flatnonzero(~is_babble & ~is_recorded):
            first[row] = canvas.tensor(rng.standard_normal(samples, np.float32))
        second = summed(self.noise, rng.random(count) < s.second_noise, -0.8, 0.4)
        for row in chosen(INTERMITTENT, count, rng):
            second[row] *= canvas.curve(self.part(rng), samples)
        return unit(first) + second


def _group_sizes(size: int) -> list[int]:
    return [len(rows) for rows in np.array_split(range(size), min(size, SPEED_GROUPS))]

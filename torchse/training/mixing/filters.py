"""Random frequency responses: equalisers, rooms and telephone lines."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from torchse.training.mixing.canvas import Canvas, log_uniform

NEPERS_PER_DB = math.log(10) / 20
T60_SECONDS = (0.15, 1.1)


class Filters:
    """Each response has the bins of the canvas on its last axis."""

    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self.hertz = canvas.hertz
        octaves = torch.log2(1 + self.hertz / 60)
        # Equalisers are sums of these ripples over log frequency; the first is the tilt.
        order = torch.arange(1, 9, device=canvas.device)[:, None]
        self.ripples = torch.cos(order * torch.pi * octaves / octaves[-1]) / order**0.7
        self.brightness = (self.hertz / 8000).clamp_max(1) ** 0.7

    def equaliser(self, size: int, spread_db: float, rng: Generator) -> Tensor:
        weights = rng.normal(0, spread_db * NEPERS_PER_DB, (size, len(self.ripples)))
        return torch.exp(self.canvas.tensor(weights) @ self.ripples)

    def treble(self, size: int, most_db: float, rng: Generator) -> Tensor:
        """A high shelf. Training speech is often duller than a close microphone's sibilants."""
        lift = rng.uniform(-0.5, 1, (size, 1)).clip(0) * most_db * NEPERS_PER_DB
        corner = self.canvas.tensor(rng.uniform(4000, 7000, (size, 1)))
        return torch.exp(self.canvas.tensor(lift) * torch.sigmoid((self.hertz - corner) / 500))

    def low_cut(self, corner_hz: float, order: int) -> Tensor:
        return 1 - 1 / (1 + (self.hertz / max(corner_hz, 1e-3)) ** order)

    def telephone(self, rng: Generator) -> Tensor:
        """Nothing above 4 kHz, as in an 8 kHz file, and half of the time a handset's low cut."""
        top = torch.sigmoid((rng.uniform(3400, 3850) - self.hertz) / 30) * (self.hertz < 4000)
        return top * self.low_cut(rng.uniform(100, 400) if rng.random() < 0.5 else 0, order=4)

    def codec(self, rng: Generator) -> Tensor:
        return torch.sigmoid((rng.uniform(8000, 20_000) - self.hertz) / log_uniform(10, 100, rng))

    def room(self, direct_db: float, rng: Generator, channels: int = 1) -> Tensor:
        """`(channel, bin)`: a direct path, then echoes that thicken into a decaying tail, whose
        treble dies sooner than its bass."""
        canvas = self.canvas
        t60 = log_uniform(*T60_SECONDS, rng)
        treble_t60 = t60 * rng.uniform(0.4, 1)
        time = np.arange(min(canvas.samples, round(t60 * canvas.rate)), dtype="f") / canvas.rate
        density = np.minimum(0.01 + (time / rng.uniform(0.02, 0.1)) ** 2, 1)
        shape = channels, len(time)
        is_echo = (rng.random(shape, "f") < density) & (time > rng.uniform(0.001, 0.008))
        echoes = rng.standard_normal(shape, "f") * is_echo / np.sqrt(density)
        tails = np.stack([echoes * 1e-3 ** (time / decay) for decay in (t60, treble_t60)])
        tails *= 10 ** (-direct_db / 20) / np.linalg.norm(tails.mean(0), axis=1, keepdims=True)
        bass, treble = torch.fft.rfft(canvas.tensor(tails), canvas.samples)
        return 1 + bass + self.brightness * (treble - bass)

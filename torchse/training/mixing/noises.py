"""Noises that are common in recordings but rare in noise corpora. Each has an RMS of 1."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from torchse.training.mixing.canvas import Canvas, log_uniform, unit

WHINE_SHARE = 0.25
LOWEST_WHINE_HZ = 1300  # above any sung note
CYCLE = 4096  # samples in the table of one period


def hum(canvas: Canvas, rng: Generator) -> Tensor:
    """Mains hum with its harmonics, or the whine of a motor or a screen."""
    top = 0.49 * canvas.rate
    if rng.random() < WHINE_SHARE:
        pitch = log_uniform(LOWEST_WHINE_HZ, top, rng)
    else:
        pitch = rng.choice([50, 60, 50, 60, 100, 120]) * rng.uniform(0.995, 1.005)
    order = np.arange(1, np.clip(top // pitch, 1, rng.integers(8, 80)) + 1)
    sizes = order ** -rng.uniform(0, 2.2) * 10 ** rng.normal(0, 0.35, len(order))
    cycle = np.fft.irfft(np.r_[0, sizes * np.exp(2j * np.pi * rng.random(len(order)))], CYCLE)
    position = np.arange(canvas.samples) * (CYCLE * pitch / canvas.rate) % CYCLE
    return unit(canvas.tensor(np.interp(position, np.arange(CYCLE + 1), np.r_[cycle, cycle[0]])))


def clicks(canvas: Canvas, rng: Generator) -> Tensor:
    """From a click a second to dense crackle."""
    count = 1 + round(log_uniform(1, 150, rng) * canvas.seconds)
    wave = np.zeros(canvas.samples, np.float32)
    wave[rng.integers(canvas.samples, size=count)] = rng.standard_t(3, count)
    return unit(canvas.tensor(wave))


def rumble(canvas: Canvas, rng: Generator) -> Tensor:
    """Traffic, ventilation or a knocked stand: low noise that swells and fades."""
    response = 1 / (1 + (canvas.hertz / log_uniform(20, 120, rng)) ** rng.uniform(2, 5))
    wave = torch.fft.irfft(torch.fft.rfft(canvas.white(rng)) * response)
    return unit(wave * canvas.curve(10 ** rng.normal(0, rng.uniform(0, 0.4), rng.integers(2, 24))))

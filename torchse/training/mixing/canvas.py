"""The length, rate and device that all parts of an example share."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate, pad

from torchse.dsp.masked import rms

SPEED_STEPS = 24  # speeds are multiples of 1/24, which keeps every FFT length smooth
CONTROL_STEP = 64  # samples between the points of a slow curve, such as a gain or a pitch


class Canvas:
    def __init__(self, seconds: float, rate: int, device: torch.device) -> None:
        unit = 256 * SPEED_STEPS
        self.samples = unit * max(1, round(seconds * rate / unit))
        self.rate = rate
        self.device = device
        self.hertz = torch.fft.rfftfreq(self.samples, 1 / rate, device=device)
        self.times = np.arange(0, self.samples, CONTROL_STEP) / rate  # of a slow curve's points
        self.seconds = self.samples / rate

    def tensor(self, array: np.ndarray) -> Tensor:
        values = torch.from_numpy(array.astype(np.float32, copy=False))
        return values.to(self.device, non_blocking=True)

    def white(self, rng: Generator) -> Tensor:
        return self.tensor(rng.standard_normal(self.samples, np.float32))

    def curve(self, points: np.ndarray, samples: int | None = None) -> Tensor:
        """Evenly spaced points, joined by straight lines over the example or over `samples`."""
        line = interpolate(self.tensor(points)[None, None], samples or self.samples, mode="linear")
        return line[0, 0]

    def samples_at(self, speed: float) -> int:
        """The length of a crop that fills the example when it is played at this speed."""
        return self.samples // SPEED_STEPS * round(speed * SPEED_STEPS)

    def spectrum(self, crops: Tensor) -> Tensor:
        """The spectra of crops of any length: a longer one, cut to the same bins, plays faster."""
        spectra = torch.fft.rfft(crops)
        return pad(spectra, (0, len(self.hertz) - spectra.shape[-1]))


def level(waves: Tensor) -> Tensor:
    """The RMS, safe to divide by."""
    return rms(waves).clamp_min(1e-12)


def unit(waves: Tensor) -> Tensor:
    return waves / level(waves)


def chosen(share: float, size: int, rng: Generator) -> np.ndarray:
    """The rows of a batch that get something which this share of all examples has."""
    return np.flatnonzero(rng.random(size) < share)


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return low * (high / low) ** rng.random()

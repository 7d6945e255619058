"""Changing the sample rate with matrix products, so on any device and with gradients.

The filter is a root-raised cosine around the lower of the two Nyquist frequencies. Its square is
free of interference between samples, so going up and back down returns the signal.
"""

import functools
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.precision import full_precision

ROLL_OFF = 0.07  # the transition reaches this share of the lower Nyquist frequency to either side
REACH = 56  # samples of the lower rate, to either side
LARGEST_TERM = 640  # of a ratio. That holds the usual rates exactly, and any other within 0.1%
LEAST_BLOCK = 48  # samples of the lower rate in one product
_IN_GRAPHS = set[Tensor]()  # filters that must outlive the cache, since a CUDA graph points to them


class Ratio(NamedTuple):
    """`up` samples come out for every `down` that go in."""

    up: int
    down: int

    @classmethod
    def between(cls, rate: int, new_rate: int) -> "Ratio":
        low, high = _terms(min(rate, new_rate), max(rate, new_rate))
        return cls(low, high) if new_rate < rate else cls(high, low)

    @property
    def inverse(self) -> "Ratio":
        return Ratio(self.down, self.up)

    def scaled(self, samples: Tensor) -> Tensor:
        return (samples * self.up + self.down - 1) // self.down


@functools.cache
def _terms(low: int, high: int) -> tuple[int, int]:
    return Fraction(low, high).limit_denominator(max(LARGEST_TERM, high // low)).as_integer_ratio()


@full_precision
def resample(wave: Tensor, ratio: Ratio, is_final: bool = False) -> Tensor:
    """`(..., time)` at the new rate, with no delay. The signal is taken as 0 beyond its ends.

    For a result that `is_final`, the filter ends at the Nyquist frequency, so that nothing aliases.
    """
    if ratio.up == ratio.down:
        return wave
    matrix, step, reach = _filter(ratio, is_final, wave.dtype, wave.device)
    if wave.is_cuda and torch.cuda.is_current_stream_capturing():
        _IN_GRAPHS.add(matrix)
    samples = wave.shape[-1]
    blocks = pad(wave, (reach, reach + -samples % step)).unfold(-1, len(matrix), step)
    return (blocks.contiguous() @ matrix).flatten(-2)[..., : -(-samples * ratio.up // ratio.down)]


@functools.lru_cache(32)
@torch.inference_mode(False)  # since it is kept, and later calls may want gradients
def _filter(
    ratio: Ratio, is_final: bool, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, int, int]:
    """A matrix that takes a block of samples, its length, and the samples needed on each side."""
    repeats = -(-LEAST_BLOCK // min(ratio))
    step = repeats * ratio.down
    fine = max(ratio)  # steps of the common grid in one sample of the lower rate
    reach = -(-REACH * fine // ratio.up)
    inputs = ratio.up * np.arange(-reach, step + reach)[:, None]
    outputs = ratio.down * np.arange(repeats * ratio.up)
    response = _impulse_response(fine, 1 - ROLL_OFF * is_final) * ratio.up
    lags = np.abs(outputs - inputs)
    taps = response[lags.clip(max=REACH * fine)] * (lags < REACH * fine)
    return torch.tensor(taps, dtype=dtype, device=device), step, reach


def _impulse_response(fine: int, cutoff: float) -> np.ndarray:
    """From lag 0 on, on a grid that is `fine` times as dense as the lower rate's samples."""
    size = 16 * REACH * fine
    frequency = 2 * fine * np.fft.rfftfreq(size)  # 1 is the lower Nyquist frequency
    position = ((frequency - cutoff) / (2 * ROLL_OFF) + 0.5).clip(0, 1)
    smooth = position**2 * (3 - 2 * position)
    return np.fft.irfft(np.cos(np.pi / 2 * smooth), size)

"""From integer samples to floats within ±1, and back."""

import torch
from torch import Tensor

UNSIGNED_ZERO = 128


def precision(*types: torch.dtype) -> torch.dtype:
    """The float that holds samples of these types exactly."""
    return torch.float64 if {torch.int32, torch.float64} & set(types) else torch.float32


def from_pcm(samples: Tensor, dtype: torch.dtype) -> Tensor:
    wave = samples.to(dtype)
    if samples.is_floating_point():
        return wave
    if samples.dtype == torch.uint8:
        wave -= UNSIGNED_ZERO
    return wave.mul_(2.0 ** (1 - 8 * samples.itemsize))


def to_pcm(wave: Tensor, bits: int, out: Tensor) -> Tensor:
    """Round to `bits`, which fill the top of `out`'s type. The wave is overwritten."""
    scale = 2.0 ** (bits - 1)
    levels = wave.mul_(scale).round_().clamp_(-scale, scale - 1)
    if spare := 8 * out.itemsize - bits:
        levels *= 2**spare
    if out.dtype == torch.uint8:
        levels += UNSIGNED_ZERO
    return out.copy_(levels)

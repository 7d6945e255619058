"""Keeping a DC offset and rumble from setting a recording's level."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.masked import masked
from torchse.dsp.precision import full_precision

CUTOFF_HZ = 32  # half the amplitude: all is gone under 18 Hz, and all is kept over 42 Hz
BLOCK_SECONDS = 0.008  # the low band is held as one sample for each block
SPAN = 16  # blocks under the low-pass kernel
VOICE_HZ = 100  # the level is measured above this


@full_precision
def remove_offset(wave: Tensor, lengths: Tensor, sample_rate: int) -> Tensor:
    """The wave less its DC offset and what is too low to hear, which would leak into every bin.

    It is `(batch, time)` or `(batch, channel, time)`. Samples past `lengths` are 0, and stay so.
    """
    if wave.ndim == 3:
        row_lengths = lengths[:, None].expand(wave.shape[:2]).flatten()
        rows = remove_offset(wave.flatten(0, 1), row_lengths, sample_rate)
        return rows.view_as(wave)
    block = max(1, round(BLOCK_SECONDS * sample_rate))
    kernel = _low_pass(block, sample_rate, wave)
    blocks = _mirrored(wave, lengths, (SPAN - 1) * block, block).unflatten(1, (-1, block))
    parts = blocks @ (kernel / kernel.sum()).T
    slow = parts.unfold(1, SPAN, 1).diagonal(dim1=2, dim2=3).sum(-1)
    low = slow.unfold(1, SPAN, 1).contiguous() @ (kernel / kernel.sum(0)).flip(0)
    return masked(wave - low.flatten(1)[:, : wave.shape[1]], lengths)


def _low_pass(block: int, sample_rate: int, like: Tensor) -> Tensor:
    """A sinc under a Hann window, as `(SPAN, block)`."""
    taps = SPAN * block
    offset = torch.arange(taps, dtype=like.dtype, device=like.device) - (taps - 1) / 2
    window = torch.cos(offset * (math.pi / taps)).square()
    return (torch.sinc(offset * (2 * CUTOFF_HZ / sample_rate)) * window).view(SPAN, block)


def _mirrored(wave: Tensor, lengths: Tensor, reach: int, block: int) -> Tensor:
    """Each clip between mirror images of its ends, where zeros would make an offset a step."""
    steps = torch.arange(reach, device=wave.device)
    last = (lengths[:, None] - 1).clamp(0, wave.shape[1] - 1)
    padded = pad(wave, (reach, reach + -wave.shape[1] % block))
    padded[:, :reach] = wave.gather(1, steps.flip(0).minimum(last))
    return padded.scatter_(1, reach + last + 1 + steps, wave.gather(1, (last - steps).clamp_min(0)))


def voice_level(spectrum: Tensor, lengths: Tensor, sample_rate: int, hop: int) -> Tensor:
    """The RMS above `VOICE_HZ`, `(batch, 1)`, from a root-Hann `(batch, frame, bin)` spectrum."""
    n_fft = 2 * (spectrum.shape[-1] - 1)
    first = min(math.ceil(VOICE_HZ * n_fft / sample_rate), n_fft // 2)
    frames = torch.view_as_real(spectrum)[:, :, first:].flatten(2).norm(dim=-1)
    gain = n_fft**2 / (4 * hop)  # from the wave's energy to the spectrum's
    samples = lengths[:, None].clamp_min(1).to(frames)
    return frames.norm(dim=-1, keepdim=True) * (gain * samples).rsqrt()

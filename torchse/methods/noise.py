"""Tracking the noise power with a speech presence probability, looking both ways in time."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from torchse.dsp.masked import smooth_bins, sounding
from torchse.methods.stage import Framing

BLOCK = 4  # frames that are judged together
RUMBLE_HZ = 60


def above_rumble(framing: Framing, like: Tensor) -> Tensor:
    """A magnitude response, `(bin,)`, that leaves out what lies under any voice's pitch."""
    bins = torch.arange(framing.bins, dtype=like.dtype, device=like.device)
    ratio = (bins * (framing.sample_rate / framing.n_fft / RUMBLE_HZ)) ** 4
    return (ratio + 1e-3) / (ratio + 1)


def speech_presence(snr: Tensor, speech_snr: float, looks: float = 1.0) -> Tensor:
    """`P(speech | γ) = 1 / (1 + [(1 + ξ) exp(-γ ξ / (1 + ξ))]^L)`, after Gerkmann and Hendriks.

    `γ` is the power over the noise power, averaged over `L` independent looks, and `ξ` the fixed
    SNR that speech is taken to have where it is present.
    """
    slope = looks * speech_snr / (1 + speech_snr)
    return torch.sigmoid(snr * slope - looks * math.log1p(speech_snr))


def track_noise(
    power: Tensor, valid: Tensor, span: int, speech_snr: float = 10.0, passes: int = 2
) -> Tensor:
    """The noise power under each frame, `(batch, frame, bin)`.

    It starts from the harmonic mean of the power over about `span` frames, which the quietest
    moments dominate, so no part of the recording has to be noise alone. Each pass then averages the
    power where speech is absent. No step is a recursion: all frames are computed at once.
    """
    frames = power.shape[1]
    share = sounding(power, valid)
    weight = _blocks(share)
    level = _blocks(power * share) / (weight + 1e-9) + 1e-10
    smoothed = smooth_bins(level, 0.25)
    reach = max(1, span // (2 * BLOCK))
    inside = _blocks(valid) > 0
    noise = (_local_mean(weight, reach, inside) + 1e-12) / (
        _local_mean(weight / smoothed, reach, inside) + 1e-12
    )
    for _ in range(passes):
        absent = weight * (1 - speech_presence(smoothed / noise, speech_snr, looks=2))
        # The last estimate counts a little too, and fills in under unbroken speech.
        total = _local_mean(absent * level, reach, inside) + 0.02 * noise
        noise = total / (_local_mean(absent, reach, inside) + 0.02)
    return noise.repeat_interleave(BLOCK, 1)[:, :frames]


def _blocks(values: Tensor) -> Tensor:
    return pad(values, (0, 0, 0, -values.shape[1] % BLOCK)).unflatten(1, (-1, BLOCK)).mean(2)


def _local_mean(values: Tensor, reach: int, inside: Tensor) -> Tensor:
    """A triangular moving average over blocks, as two boxes."""
    half = (reach + 1) // 2
    for _ in range(2):
        image = pad(values * inside, (0, 0, half, half))[:, :, None].permute(0, 3, 1, 2)
        values = avg_pool2d(image, (2 * half + 1, 1), 1).permute(0, 2, 3, 1)[:, :, 0]
    return values

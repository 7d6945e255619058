"""Keeping peaks within full scale without clipping them."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool1d, pad


def limit_peaks(audio: Tensor, block: int) -> Tensor:
    """Turn each channel of `(channel, time)` down smoothly around its peaks over 1.

    Samples more than three blocks from such a peak are unchanged.
    """
    samples = audio.shape[-1]
    peaks = pad(audio.abs(), (0, -samples % block)).unflatten(1, (-1, block)).amax(-1)[None]
    gain = 1 / max_pool1d(peaks.clamp_min(1), 3, 1, 1)
    smooth = interpolate(gain, scale_factor=block, mode="linear")[0, :, :samples]
    return torch.clamp(audio * smooth, -1, 1)  # against rounding only

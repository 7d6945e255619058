"""Keeping peaks within full scale without clipping them."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool1d, pad


def peak_of(audio: Tensor) -> Tensor:
    """The largest magnitude, or NaN if there is one."""
    least, most = torch.aminmax(audio)
    return most.maximum(-least)


def limit_peaks(audio: Tensor, block: int, ceiling: Tensor | float = 1.0) -> Tensor:
    """Turn each channel of `(batch, channel, time)` down smoothly around its peaks over `ceiling`.

    Samples more than three blocks from such a peak are unchanged.
    """
    samples = audio.shape[-1]
    peaks = pad(audio.abs(), (0, -samples % block)).unflatten(-1, (-1, block)).amax(-1)
    cut = 1 - 1 / max_pool1d((peaks / ceiling).clamp_min(1), 3, 1, 1)
    smooth = interpolate(cut, scale_factor=block, mode="linear")[..., :samples]
    limited = torch.addcmul(audio, audio, smooth, value=-1)
    return limited.clamp_(max=ceiling).clamp_(min=-ceiling)  # against rounding only

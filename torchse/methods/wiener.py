"""The a priori SNR behind a Wiener gain. Values are `(batch, frame, bin)`.

After Y. Ephraim and D. Malah, "Speech enhancement using a minimum mean-square error short-time
spectral amplitude estimator", IEEE Transactions on Acoustics, Speech, and Signal Processing, 1984.
"""

import math

import torch
from torch import Tensor

from torchse.dsp.masked import neighbours, smooth_bins


def decision_directed(
    snr: Tensor, valid: Tensor, smoothing: Tensor | float, spread: Tensor | float, sweeps: int
) -> Tensor:
    """The a priori SNR `ξ`, from the a posteriori SNR `γ`:

    `ξ_t = α (S_{t-1} + S_{t+1}) / 2 + (1 - α) max(γ_t - 1, 0)`, with `S = (ξ / (1 + ξ))² γ`.

    Ephraim and Malah's rule looks back only, so it lags at onsets and runs frame by frame. This
    form looks both ways, and is solved by a few sweeps over all frames at once. `spread` is the
    weight of each neighbouring bin in `S`.
    """
    snr = snr * valid
    prior = (snr - 1).relu()
    instant = prior * (1 - smoothing)
    for _ in range(sweeps):
        before, _, after = neighbours((prior / (prior + 1)).square() * snr)
        prior = instant + smooth_bins(before + after, spread) * (smoothing / 2)
    return prior


def with_floor(gain: Tensor, floor_db: Tensor) -> Tensor:
    """Map gains from `[0, 1]` to `[floor, 1]`, which unlike a clamp keeps their gradients."""
    floor = torch.exp(floor_db * (math.log(10) / 20))
    return torch.addcmul(floor, gain, 1 - floor)

"""The statistical baseline: a Wiener gain from a decision-directed a priori SNR."""

import math

import torch
from torch import Tensor

from torchse.dsp.masked import neighbours, smooth_bins
from torchse.dsp.stft import power
from torchse.methods.noise import above_rumble, track_noise
from torchse.methods.stage import Stage, Tunable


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


class Wiener(Stage):
    """Needs no training, and suits noise that changes slowly."""

    drops_offset = True

    noise_seconds: float = 4.0  # how far the noise tracker looks
    speech_snr: float = 10.0  # the SNR at which the tracker expects speech
    noise_scale: Tunable = 1.3  # higher removes more noise, and more speech
    smoothing: Tunable = 0.95
    spread: Tunable = 0.05
    sweeps: int = 3
    floor_db: Tunable = -17.0

    limits = {
        "noise_seconds": (0.1, 600),
        "speech_snr": (0.1, 1000),
        "noise_scale": (0.01, 100),
        "smoothing": (0, 1),
        "spread": (0, 0.5),
        "sweeps": (0, 100),
        "floor_db": (-120, 0),
    }

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        observed = power(estimate)
        noise = track_noise(observed, valid, self.framing, self.noise_seconds, self.speech_snr)
        noise = noise * self.tuned("noise_scale")
        smoothing, spread = self.tuned("smoothing"), self.tuned("spread")
        prior = decision_directed(observed / noise, valid, smoothing, spread, self.sweeps)
        gain = prior / (prior + 1) * above_rumble(self.framing, prior)
        return estimate * with_floor(gain, self.tuned("floor_db"))

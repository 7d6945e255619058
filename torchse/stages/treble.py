"""A small network for the band above 7.5 kHz, behind a model that works at 16 kHz.

Speech has little fine structure up there, so it predicts one gain for each 500 Hz. It sees the
noisy treble beside what the model kept and removed below it, which says when the speech is there.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.core.settings import setting
from torchse.core.treble import TrebleStage
from torchse.dsp.masked import frame_mean, neighbours, sounding
from torchse.errors import require
from torchse.methods.treble import FLOOR, GROUP, Split, crossover

BANDS = 33  # up to 24 kHz. Any that lie higher take the last one's gain
POWER_FLOOR = 1e-7  # 70 dB under the mean of the band below


class Context(nn.Module):
    """A residual layer over a frame and the two that lie `reach` frames away."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.norm = nn.LayerNorm(width)
        self.gather = nn.Linear(3 * width, width)
        self.mix = nn.Linear(width, width)

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        frames = neighbours(self.norm(x) * valid, self.reach)[:: self.reach]
        return x + self.mix(self.gather(torch.cat(frames, -1)).relu())


class Treble(TrebleStage):
    width: int = setting(96, "of its layers", 2, 4096)
    depth: int = setting(4, "layers, each of which sees twice as far as the last", 1, 8)

    def build(self) -> None:
        require(self.framing.sample_rate == 16000, "treble follows a model that works at 16 kHz")
        lower = crossover(self.framing.sample_rate) // GROUP
        self.embed = nn.Linear(3 * lower + 2 * BANDS, self.width)
        self.background = nn.Linear(2 * lower + 3 * BANDS, self.width)
        self.context = nn.ModuleList(Context(self.width, 2**k) for k in range(self.depth))
        self.norm = nn.LayerNorm(self.width)
        self.spread = nn.Linear(self.width, 3 * BANDS)
        self.spread.weight.data *= 0.1

    def gains(self, bands: Split, valid: Tensor) -> tuple[Tensor, Tensor]:
        count = bands.upper.shape[-1]
        upper = pad(bands.upper, (0, BANDS - count))
        removed = ((bands.noisy + FLOOR).sqrt() - (bands.kept + FLOOR).sqrt()).square()
        level, kept, lost = map(_log, (upper, bands.kept, removed))

        # The treble as it is on average in the quietest moments, in speech and in pauses.
        weight = sounding(bands.noisy, valid)
        share = ((bands.kept + POWER_FLOOR) / (bands.noisy + POWER_FLOOR)).clamp_max(1)
        presence = share[..., 1:].mean(-1, keepdim=True)
        floor = -_log(frame_mean(1 / (upper + POWER_FLOOR), weight))
        in_speech = frame_mean(level, weight * presence)
        in_pauses = frame_mean(level, weight * (1 - presence) ** 4 + 1e-4 * weight)
        background = [
            floor,
            in_speech,
            in_pauses,
            frame_mean(kept, weight),
            frame_mean(lost, weight),
        ]

        snr = level - floor
        hidden = self.embed(torch.cat([level, snr, kept, lost, share], -1))
        hidden = hidden + self.background(torch.cat(background, -1))
        for layer in self.context:
            hidden = layer(hidden, valid)
        offset, by_snr, by_level = self.spread(self.norm(hidden)).chunk(3, -1)
        gains = torch.sigmoid(offset + 4 * (by_snr * snr + by_level * level))
        return pad(gains, (0, count - BANDS), "replicate"), bands.notches


def _log(powers: Tensor) -> Tensor:
    """With about a unit spread."""
    return (powers + POWER_FLOOR).log() / 5

"""A small network for the band above 7.5 kHz, behind a model that works at 16 kHz.

Speech has little fine structure up there, so it works on bands of 500 Hz. Dense layers follow the
whole spectrum through time, with what the model kept and removed below, which says when the speech
is there. Convolutions that all bands share then give each band its gain.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.core.settings import setting
from torchse.core.treble import TrebleStage
from torchse.dsp.masked import frame_mean, neighbours, sounding
from torchse.errors import require
from torchse.methods.treble import FLOOR, GROUP, PARTS, Split, crossover
from torchse.stages.shared.layers import Local

BANDS = 33  # up to 24 kHz. Any that lie higher take the last one's gain
POWER_FLOOR = 1e-7  # 70 dB under the mean of the band below
LEAST_WEIGHT = 1e-4  # of every frame in the mean of the pauses
HINTS = 3  # that the dense layers give each band
OWN_FEATURES = 7  # of each band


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
    width: int = setting(96, "of the dense layers", 2, 4096)
    depth: int = setting(5, "dense layers, each of which sees twice as far as the last", 1, 8)
    channels: int = setting(16, "of the convolutions", 1, 1024)

    def build(self) -> None:
        require(self.framing.sample_rate == 16000, "treble follows a model that works at 16 kHz")
        lower = crossover(self.framing.sample_rate) // GROUP
        self.embed = nn.Linear(3 * lower + 3 * BANDS, self.width)
        self.background = nn.Linear(2 * lower + 3 * BANDS, self.width)
        self.context = nn.ModuleList(Context(self.width, 2**k) for k in range(self.depth))
        self.norm = nn.LayerNorm(self.width)
        self.hints = nn.Linear(self.width, HINTS * BANDS)
        self.common = nn.Linear(self.width, self.channels)
        self.encode = Local(OWN_FEATURES + HINTS, self.channels, 3, 1)
        shapes = (1, 3), (3, 1)
        self.local = nn.ModuleList(Local(self.channels, self.channels, *s) for s in shapes)
        self.decide = nn.Linear(self.channels, 3)
        self.decide.weight.data *= 0.1

    def gains(self, bands: Split, valid: Tensor) -> tuple[Tensor, Tensor]:
        count = bands.upper.shape[2]
        parts = pad(bands.upper, (0, 0, 0, BANDS - count))
        upper = parts @ parts.new_full((PARTS,), 1 / PARTS)
        level = _log(upper)
        detail = _log(parts) - level[..., None]
        roughness = detail @ parts.new_full((PARTS,), -1.0)  # high where a band holds a peak
        removed = ((bands.noisy + FLOOR).sqrt() - (bands.kept + FLOOR).sqrt()).square()
        kept = _log(bands.kept)
        lost = _log(removed)
        share = ((bands.kept + POWER_FLOOR) / (bands.noisy + POWER_FLOOR)).clamp_max(1)

        # The treble as it is in the quietest moments, and on average in speech and in pauses.
        weight = sounding(bands.noisy, valid)
        presence = share[..., 1:].mean(-1, keepdim=True)
        floor = -_log(frame_mean(1 / (upper + POWER_FLOOR), weight))
        in_speech = frame_mean(level, weight * presence)
        in_pauses = frame_mean(level, weight * ((1 - presence) ** 4 + LEAST_WEIGHT))
        means = [floor, in_speech, in_pauses, frame_mean(kept, weight), frame_mean(lost, weight)]

        hidden = self.embed(torch.cat([level, level - floor, roughness, kept, lost, share], -1))
        hidden = hidden + self.background(torch.cat(means, -1))
        for layer in self.context:
            hidden = layer(hidden, valid)
        hidden = self.norm(hidden)

        references = floor, in_speech, in_pauses, kept[..., -1:], lost[..., -1:]
        own = torch.stack([level, roughness, *(2 * (level - x) for x in references)], -1)
        hints = self.hints(hidden).unflatten(-1, (BANDS, HINTS))
        local = self.encode(torch.cat([own, hints], -1), valid)
        local = (local + self.common(hidden)[:, :, None]).relu()
        for layer in self.local:
            local = local + layer(local, valid).relu()
        offset, by_snr, by_detail = self.decide(local).split(1, -1)
        logits = offset + hints[..., :1] + 2 * by_snr * own[..., 2:3] + 5 * by_detail * detail
        return pad(logits.sigmoid(), (0, 0, 0, count - BANDS), "replicate"), bands.notches


def _log(powers: Tensor) -> Tensor:
    """With about a unit spread."""
    return (powers + POWER_FLOOR).log() / 5

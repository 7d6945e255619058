"""RDAE: a recurrent denoising autoencoder that works at two scales.

Bidirectional LSTMs see the whole spectrum and seconds of context, at half the frame rate. Small
convolutions see the low bins in detail, phase included, and turn the LSTMs' mask there into a
complex filter over neighbouring frames and bins. Unlike a real mask, it can correct the phase.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.core.settings import setting
from torchse.core.stage import Needs, Stage
from torchse.dsp.masked import neighbours, reverse
from torchse.dsp.stft import power
from torchse.errors import require
from torchse.methods.hum import remove_hum
from torchse.stages.shared.features import POWER_FLOOR, log_levels
from torchse.stages.shared.layers import Local
from torchse.stages.shared.lstm import run_lstm

GROUP = 4  # bins per position of the convolutions, and per band above them
STRIDE = 2  # frames per step of the LSTMs
SUMMARY = 4  # channels that pass between the two scales at each position
FEATURES = 6  # per bin: level, SNR, and the complex phase steps to the next frame and bin
TAPS = 4  # complex outputs per bin: its own gain, the frames before and after, the bins beside


class Recurrent(nn.Module):
    """A residual bidirectional LSTM whose backward pass starts at each clip's own end."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.onwards = nn.LSTM(width, width // 2, batch_first=True)
        self.backwards = nn.LSTM(width, width // 2, batch_first=True)
        self.mix = nn.Linear(width, width)

    def train(self, mode: bool = True) -> Self:
        return super().train(True)  # nothing differs, but cuDNN gives gradients only in this mode

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        normed = self.norm(x)
        future = reverse(run_lstm(self.backwards, reverse(normed, valid)), valid)
        return x + self.mix(torch.cat([run_lstm(self.onwards, normed), future], -1))


class RDAE(Stage):
    """The default network. For a larger one, raise the first four settings."""

    needs = Needs(drops_offset=True, is_network=True, takes_half=True)

    width: int = setting(160, "of the LSTMs", 2, 4096)
    depth: int = setting(2, "layers of LSTMs", 1, 32)
    channels: int = setting(32, "of the convolutions", 1, 1024)
    local_depth: int = setting(3, "layers of convolutions after the LSTMs", 1, 32)
    detail_bins: int = setting(96, "the low bins that the convolutions see; 96 is 3 kHz", 4, 2**15)
    dehum: bool = setting(False, "first subtract any mains hum", is_late=True)

    def build(self) -> None:
        low = self.detail_bins
        top = self.framing.bins - 1
        width = self.width
        channels = self.channels
        require(width % 2 == 0, "width must be even")
        require(
            0 < low < top and low % GROUP == top % GROUP == 0,
            f"detail_bins must be a multiple of {GROUP} below n_fft / 2, as must n_fft / 2 be",
        )
        positions = low // GROUP
        bands = (top - low) // GROUP
        self.sizes = [low, bands, positions * SUMMARY]
        self.embed = Local(GROUP * FEATURES, channels, 1, 3)
        self.position = nn.Parameter(torch.zeros(positions, channels))
        self.encode = Local(channels, channels, 3, 1)
        self.summarise = nn.Linear(channels, SUMMARY, bias=False)
        self.gather = nn.Linear(STRIDE * sum(self.sizes), width)
        self.background = nn.Linear(2 * (low + bands), width)
        self.recurrent = nn.ModuleList(Recurrent(width) for _ in range(self.depth))
        self.norm = nn.LayerNorm(width)
        self.spread = nn.Linear(width, STRIDE * sum(self.sizes))
        self.snr_slope = nn.Parameter(torch.zeros(bands))
        self.inform = nn.Linear(SUMMARY + GROUP, channels, bias=False)
        shapes = [(3, 1) if layer % 2 else (1, 3) for layer in range(self.local_depth)]
        self.decode = nn.ModuleList(Local(channels, channels, *shape) for shape in shapes)
        self.taps = nn.Linear(channels, GROUP * TAPS * 2, bias=False)
        self.taps.weight.data *= 0.1

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        if self.dehum:
            estimate = remove_hum(estimate, valid, self.framing)
        low = self.detail_bins
        observed = power(estimate)
        first, *others = (observed[..., low + k : -1 : GROUP] for k in range(GROUP))
        banded = torch.cat([observed[..., :low], sum(others, first) / GROUP], -1)
        level, mean, floor = log_levels(banded, valid)
        snr = level - floor

        features = _detail(estimate[..., : low + 1], observed[..., : low + 1], level, snr)
        local = self.embed(features, valid).add_(self.position).relu_()
        local = _plus(self.encode(local, valid).relu_(), local)

        frames = torch.cat([level - mean, self.summarise(local).flatten(2)], -1) * valid
        context = self._context(frames, torch.cat([mean, floor], -1) / 2, valid)
        low_logits, high_logits, from_context = context.split(self.sizes, -1)

        hints = [x.unflatten(-1, (low // GROUP, -1)) for x in (from_context, low_logits / 2)]
        local = self.inform(torch.cat(hints, -1)).add_(local).relu_()
        for layer in self.decode:
            local = _plus(layer(local, valid).relu_(), local)
        taps = self.taps(local).to(level.dtype).view(*low_logits.shape, TAPS, 2)

        high_gain = torch.sigmoid(high_logits + 4 * self.snr_slope * snr[..., low:])
        high_gain = torch.cat([high_gain.repeat_interleave(GROUP, -1), high_gain[..., -1:]], -1)
        filtered = _filter(estimate[..., : low + 1], low_logits, torch.view_as_complex(taps))
        return torch.cat([filtered, estimate[..., low:] * high_gain], -1)

    def _context(self, frames: Tensor, background: Tensor, valid: Tensor) -> Tensor:
        batch, count, size = frames.shape
        steps = pad(frames, (0, 0, 0, -count % STRIDE)).view(batch, -1, STRIDE * size)
        hidden = self.gather(steps) + self.background(background)
        for layer in self.recurrent:
            hidden = layer(hidden, valid[:, ::STRIDE])
        return self.spread(self.norm(hidden)).view(batch, -1, size)[:, :count].to(valid.dtype)


def _plus(branch: Tensor, trunk: Tensor) -> Tensor:
    """A residual sum, in place unless a gradient needs the branch."""
    return branch + trunk if branch.requires_grad else branch.add_(trunk)


def _detail(spectrum: Tensor, observed: Tensor, level: Tensor, snr: Tensor) -> Tensor:
    """`(batch, frame, position, GROUP * FEATURES)`, for all but the last of these bins."""
    low = spectrum.shape[-1] - 1
    phasor = spectrum * (observed + POWER_FLOOR).rsqrt()
    inverse = phasor[..., :low].conj().resolve_conj()
    pairs = [
        torch.complex(level[..., :low] / 2, snr[..., :low]),
        neighbours(phasor[..., :low])[2] * inverse,
        phasor[..., 1:] * inverse,
    ]
    return torch.view_as_real(torch.stack(pairs, -1)).view(*level.shape[:2], low // GROUP, -1)


def _filter(spectrum: Tensor, logits: Tensor, taps: Tensor) -> Tensor:
    """A mask `m`, plus complex taps scaled by `2 m (1 - m)`.

    Where the mask is sure the taps vanish, so clean speech passes and plain noise goes exactly.
    """
    own, earlier, later, beside = taps.unbind(-1)
    mask = torch.sigmoid(logits + own.real)
    uncertainty = 2 * mask * (1 - mask)
    before, now, after = neighbours(spectrum[..., :-1])
    slope = spectrum[..., 1:] - pad(spectrum[..., :-2], (1, 0))
    correction = earlier * before + later * after + beside * slope
    return torch.complex(mask, own.imag * uncertainty) * now + correction * uncertainty

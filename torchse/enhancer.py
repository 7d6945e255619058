"""Waveform in, waveform out: a cascade of stages inside one STFT round trip."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from torchse.dsp.masked import length_mask
from torchse.dsp.stft import frame_count, istft, root_hann, stft
from torchse.errors import require
from torchse.methods.stage import RecursiveStage, Stage


@dataclass
class Carry:
    """What one window of a long recording hands to the next, which starts `step` samples later.

    All windows share the first one's level, so that a stage's state keeps its scale.
    """

    step: int
    level: Tensor | None = None
    states: dict[int, Any] = field(default_factory=dict)


class Enhancer(nn.Module):
    """Scales each clip to an RMS of 1, runs the stages on its spectrum, and scales it back."""

    def __init__(self, stages: Iterable[Stage]) -> None:
        super().__init__()
        stages = list(stages)
        require(bool(stages), "a model needs at least one stage")
        self.framing = stages[0].framing
        for stage in stages:
            require(
                stage.framing == self.framing,
                f"{stage.name()} works at {stage.framing}, but the cascade at {self.framing}",
            )
        self.stages: Any = nn.ModuleList(stages)

    @property
    def sample_rate(self) -> int:
        return self.framing.sample_rate

    @property
    def is_recursive(self) -> bool:
        return any(isinstance(stage, RecursiveStage) for stage in self.stages)

    def analyse(self, wave: Tensor) -> Tensor:
        return stft(wave, root_hann(self.framing.n_fft, wave), self.framing.hop)

    def forward(
        self, wave: Tensor, lengths: Tensor | None = None, carry: Carry | None = None
    ) -> Tensor:
        """`(batch, time)` to `(batch, time)`. Samples past `lengths` are ignored and come out 0."""
        require(wave.ndim == 2, f"expected a (batch, time) tensor, not {tuple(wave.shape)}")
        require(wave.is_floating_point(), f"expected floating-point samples, not {wave.dtype}")
        if wave.numel() == 0:
            return wave
        dtype = wave.dtype
        wave = wave.to(torch.promote_types(dtype, torch.float32))  # FFTs need full precision
        batch, samples = wave.shape
        n_fft, hop = self.framing.n_fft, self.framing.hop
        if lengths is None:
            lengths = torch.full((batch,), samples, device=wave.device)
        lengths = torch.as_tensor(lengths, device=wave.device)
        inside = length_mask(lengths, samples, torch.bool)
        wave = torch.where(inside, wave, 0)
        level = wave.norm(dim=-1, keepdim=True) * lengths[:, None].clamp_min(1).to(wave) ** -0.5
        audible = level > 1e-15
        if carry is not None:
            if carry.level is not None:
                level = torch.where(carry.level > 1e-15, carry.level, level)
            carry.level = level

        noisy = estimate = self.analyse(wave / level.clamp_min(1e-15))
        valid = length_mask(frame_count(lengths, n_fft, hop), noisy.shape[1], wave.dtype)[..., None]
        for index, stage in enumerate(self.stages):
            if index:
                estimate = estimate * valid
            if carry is not None and isinstance(stage, RecursiveStage):
                estimate = _hand_over(stage, index, carry, noisy, estimate, valid)
            else:
                estimate = stage(noisy, estimate, valid)
        clean = istft(estimate, root_hann(n_fft, wave), hop, samples)
        return torch.where(inside, clean * (level * audible), 0).to(dtype)


def _hand_over(stage: RecursiveStage, index: int, carry: Carry, *inputs: Tensor) -> Tensor:
    """Run a stage on from its state, and keep its state at the start of the next window."""
    frame = carry.step // stage.framing.hop
    noisy, estimate, valid = (x[:, :frame] for x in inputs)
    head, carry.states[index] = stage.advance(noisy, estimate, valid, carry.states.get(index))
    noisy, estimate, valid = (x[:, frame:] for x in inputs)
    if noisy.shape[1] == 0:
        return head
    return torch.cat([head, stage.advance(noisy, estimate, valid, carry.states[index])[0]], 1)

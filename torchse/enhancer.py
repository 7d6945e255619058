"""Waveform in, waveform out: a cascade, whose spectral stages share one STFT round trip."""

import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from torchse.dsp.masked import masked
from torchse.dsp.microphones import microphone_order
from torchse.dsp.rumble import remove_offset, voice_level
from torchse.dsp.stft import istft, root_hann, stft, valid_frames
from torchse.errors import AudioError, require
from torchse.methods.stage import ArrayStage, Carry, Stage

SILENCE = 1e-15  # a level under this is taken as 0


class Enhancer(nn.Module):
    """Runs its stages in order. With an array stage among them, it takes several microphones."""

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
        arrays = [stage for stage in stages if isinstance(stage, ArrayStage)]
        require(len({stage.reference for stage in arrays}) < 2, "the stages differ in `reference`")
        require(
            all(stage.output_channels == 1 or stage is stages[-1] for stage in arrays),
            "only the last stage can return two signals",
        )
        self.stages: Any = nn.ModuleList(stages)
        self.is_array = bool(arrays)
        self.reference = arrays[0].reference if arrays else 0

    @property
    def sample_rate(self) -> int:
        return self.framing.sample_rate

    def output_channels(self, channels: int) -> int:
        return getattr(self.stages[-1], "output_channels", 1) if self.is_array else channels

    def analyse(self, wave: Tensor) -> Tensor:
        return stft(wave, root_hann(self.framing.n_fft, wave), self.framing.hop)

    def microphone_order(self, microphones: Tensor) -> Tensor:
        """`(batch, channel)`: the reference first, unless it is dead."""
        channels = microphones.shape[1]
        if channels < 2:
            raise AudioError(
                "this model needs two or more microphones, but the audio is mono: give it one "
                "multichannel file, or files named like x.CH1.wav, x.CH2.wav"
            )
        if self.reference >= channels:
            raise AudioError(
                f"reference={self.reference}, but the channels are 0 to {channels - 1}"
            )
        return microphone_order(microphones, self.reference)

    def forward(self, wave: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`(batch, time)`, or `(batch, channel, time)` for an array model, to `(batch, time)`.

        Samples past `lengths` are ignored and come out 0.
        """
        shape = "(batch, channel, time)" if self.is_array else "(batch, time)"
        require(wave.ndim == 2 + self.is_array, f"expected {shape}, not {tuple(wave.shape)}")
        require(wave.is_floating_point(), f"expected floating-point samples, not {wave.dtype}")
        if wave.numel() == 0:
            return wave.sum(1) if self.is_array else wave
        if lengths is None:
            lengths = torch.full((len(wave),), wave.shape[-1], device=wave.device)
        lengths = torch.as_tensor(lengths, device=wave.device)
        # FFTs need full precision.
        inputs = masked(wave.to(torch.promote_types(wave.dtype, torch.float32)), lengths)
        if self.is_array:
            inputs = inputs.take_along_dim(self.microphone_order(inputs)[..., None], 1)
        return self.cascade(inputs, lengths).to(wave.dtype)

    def cascade(self, wave: Tensor, lengths: Tensor, carry: Carry | None = None) -> Tensor:
        """`forward`, for input that is 0 past `lengths` and whose microphones are in order."""
        estimate = wave[:, 0] if self.is_array else wave
        for is_array, run in itertools.groupby(
            list(self.stages), key=lambda s: isinstance(s, ArrayStage)
        ):
            if is_array:
                for stage in run:
                    estimate = masked(stage(wave, estimate, lengths, carry), lengths)
            else:
                estimate = masked(self._spectral(run, estimate, lengths), lengths)
        return estimate

    def prepare(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The spectrum that the stages see, and the `(batch, 1)` level that it was divided by."""
        spectrum = self.analyse(remove_offset(wave, lengths, self.sample_rate))
        level = voice_level(spectrum, lengths, self.sample_rate, self.framing.hop)
        if not any(stage.drops_offset for stage in self.stages):
            spectrum = self.analyse(wave)
        level = level * (level > SILENCE)
        scaled = torch.view_as_real(spectrum) / level.clamp_min(SILENCE)[..., None, None]
        return torch.view_as_complex(scaled), level

    def _spectral(self, stages: Iterable[Stage], wave: Tensor, lengths: Tensor) -> Tensor:
        """Bring each clip to a level of 1, run the stages on its spectrum, and scale it back."""
        n_fft, hop = self.framing.n_fft, self.framing.hop
        noisy, level = self.prepare(wave, lengths)
        estimate = noisy
        valid = valid_frames(lengths, noisy, hop)
        for index, stage in enumerate(stages):
            estimate = stage(noisy, estimate * valid if index else estimate, valid)
        return istft(estimate, root_hann(n_fft, wave), hop, wave.shape[1]) * level

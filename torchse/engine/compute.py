"""All that happens to a batch, as tensor code on the model's device, with no wait for the host."""

import math
from concurrent.futures import Future
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.core.enhancer import Enhancer, Handover
from torchse.dsp.downmix import downmix
from torchse.dsp.limiter import limit_peaks, peak_of
from torchse.dsp.pcm import from_pcm, precision, to_pcm
from torchse.engine.batches import SHAPE_STEP, Form, Traits
from torchse.engine.pipeline import Result, frame_size
from torchse.engine.shortcuts import Run
from torchse.engine.windows import STEP
from torchse.errors import require

CPU_BATCH_SECONDS = 40  # of one channel; a CPU is fastest when a batch fits its cache
LIMITER_SECONDS = 0.005  # of each block


def check_strength(strength: float) -> None:
    require(0 <= strength <= 1, f"the strength must be from 0 to 1, not {strength}")


def traits_of(model: Enhancer, batch_seconds: float = CPU_BATCH_SECONDS) -> Traits:
    outputs = model.output_channels(0) or None
    return Traits(model.context_seconds, model.has_state, outputs, batch_seconds, model.sample_rate)


@dataclass
class Seam:
    """What joins a batch of windows to its neighbours, which other threads may be computing."""

    handover: Handover | None
    before: Future[Tensor] | None = None  # the end of the last window before it
    after: Future[Tensor] = field(default_factory=Future)


class Engine:
    """`run` stands in for the model's own, as a faster way to the same result."""

    def __init__(
        self, model: Enhancer, device: torch.device, strength: float = 1.0, run: Run | None = None
    ) -> None:
        check_strength(strength)
        self.model = model
        self.device = device
        self.strength = strength
        self._run = run or model.run
        self._dtype = model.dtype or torch.float32
        self.traits = traits_of(model)
        if device.type == "cuda":
            memory = torch.cuda.get_device_properties(device).total_memory
            self.traits = traits_of(model, memory / model.bytes_per_second)

    def seam(self, first_window: int | None, last: Seam | None) -> Seam | None:
        """That of a batch, from that of the batch before it."""
        if first_window is None:
            return None
        if first_window and last:
            return Seam(last.handover, last.after)
        seconds = STEP * self.model.context_seconds
        return Seam(Handover(seconds) if self.model.has_state else None)

    @torch.no_grad()
    def __call__(
        self,
        audio: Tensor,
        lengths: list[int],
        form: Form,
        seam: Seam | None,
        out: Tensor | None = None,
    ) -> Result:
        """`(row, channel, time)`, which may be overwritten, to the result in its final type."""
        try:
            return self._result(from_pcm(audio, precision(audio.dtype)), lengths, form, seam, out)
        except BaseException as error:
            if seam and not seam.after.done():
                seam.after.set_exception(error)
            raise

    def _result(
        self, wave: Tensor, lengths: list[int], form: Form, seam: Seam | None, out: Tensor | None
    ) -> Result:
        sizes = torch.tensor(lengths).to(self.device, non_blocking=True)
        is_array = self.model.is_array and not form.is_bypassed
        if form.is_mono and form.channels > 1 and not is_array:
            wave = downmix(wave, sizes, form.rate)
        result, powers = wave, None
        if not form.is_bypassed:
            result, powers = self._mixed(wave, sizes, form, seam.handover if seam else None)
        result = result[:, :1] if form.is_mono else result
        peak = peak_of(result)
        if form.target is None:
            return Result(result[..., :0], peak, powers)
        if form.ceiling is not None and not (peak.is_cpu and peak <= form.ceiling):
            result = limit_peaks(result, max(1, int(LIMITER_SECONDS * form.rate)), form.ceiling)
        if seam:
            self._cross_fade(result, seam, self.model.context_seconds * form.rate)
        return Result(_stored(result, getattr(torch, form.target), form.bits, out), peak, powers)

    def _mixed(
        self, wave: Tensor, lengths: Tensor, form: Form, handover: Handover | None
    ) -> tuple[Tensor, Tensor | None]:
        """The model's result at its strength, and any powers."""
        if not (self.strength or form.is_measured):
            return self.model.untouched(wave), None
        rows, channels, samples = wave.shape
        together = self.model.channels_together(channels)
        groups = wave.to(self._dtype).reshape(-1, together, samples)
        sizes = lengths[:, None].expand(rows, channels // together).flatten()
        fitting = max(1, self.traits.budget(form.rate) // max(1, together * (samples - SHAPE_STEP)))
        enhanced = self._in_parts(groups, sizes, form.rate, handover, fitting)
        enhanced = enhanced.reshape(rows, -1, samples).to(wave.dtype)
        if self.strength == 1 and not form.is_measured:
            return enhanced, None
        untouched = self.model.untouched(wave)
        powers = _powers(untouched, enhanced, frame_size(form.rate)) if form.is_measured else None
        return enhanced if self.strength == 1 else untouched.lerp(enhanced, self.strength), powers

    def _in_parts(
        self, wave: Tensor, lengths: Tensor, rate: int, handover: Handover | None, rows: int
    ) -> Tensor:
        """That many rows at a time, or half as many for as long as they don't fit the memory."""
        try:
            pairs = zip(wave.split(rows), lengths.split(rows), strict=True)
            parts = [self._run(part, sizes, rate, handover) for part, sizes in pairs]
            return parts[0] if len(parts) == 1 else torch.cat(parts)
        except torch.OutOfMemoryError:
            if (rows := min(rows, len(wave)) // 2) == 0:
                raise
        return self._in_parts(wave, lengths, rate, handover, rows)

    def _cross_fade(self, windows: Tensor, seam: Seam, overlap: int) -> None:
        """Fade each window in over the end of the one before, in place.

        The outer quarters of an overlap are context only: each window is at its worst there.
        """
        ends = windows[..., STEP * overlap : (STEP + 1) * overlap]
        seam.after.set_result(ends[-1:].clone())
        earlier = [seam.before.result()] if seam.before else []
        earlier += [ends[:-1]] if len(windows) > 1 else []
        if earlier:
            ramp = torch.linspace(-0.5, 1.5, overlap, dtype=windows.dtype, device=windows.device)
            fade_out = (ramp.clamp(0, 1) * (math.pi / 2)).cos().square()
            windows[0 if seam.before else 1 :, :, :overlap].lerp_(torch.cat(earlier), fade_out)


def _powers(noisy: Tensor, enhanced: Tensor, size: int) -> Tensor:
    """`(row, 2, frame)`: each frame's power, less any offset, shared out as the model shares it.

    Products with the input do that. The parts' own powers would miss the noise under the speech.
    """
    waves = pad(torch.stack([noisy, enhanced]), (0, -noisy.shape[-1] % size))
    heard, kept = waves.unflatten(-1, (-1, size))
    heard = heard - heard.mean(-1, keepdim=True)
    speech = (heard * kept).sum((1, 3))
    return torch.stack([speech, (heard * (heard - kept)).sum((1, 3))], 1).float()


def _stored(wave: Tensor, dtype: torch.dtype, bits: int | None, out: Tensor | None) -> Tensor:
    if not bits:
        return wave.to(dtype) if out is None else out.copy_(wave)
    out = torch.empty_like(wave, dtype=dtype) if out is None else out
    return to_pcm(wave.double() if bits > 24 else wave, bits, out)

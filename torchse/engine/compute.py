"""All that happens to a batch, as tensor code on the model's device, with no wait for the host."""

import math
from concurrent.futures import Future
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchse.core.enhancer import Enhancer, Handover
from torchse.dsp.limiter import limit_peaks, peak_of
from torchse.dsp.pcm import from_pcm, precision, to_pcm
from torchse.engine.batches import Form, Traits
from torchse.engine.pipeline import Result
from torchse.engine.shortcuts import Run
from torchse.engine.windows import STEP
from torchse.errors import require

CPU_BATCH_SECONDS = 40  # of one channel; a CPU is fastest when a batch fits its cache
LIMITER_SECONDS = 0.005  # of each block


def check_strength(strength: float) -> None:
    require(0 <= strength <= 1, f"the strength must be from 0 to 1, not {strength}")


def traits_of(model: Enhancer, batch_seconds: float = CPU_BATCH_SECONDS) -> Traits:
    outputs = model.output_channels(0) or None
    most_rate = 2 * model.sample_rate
    return Traits(model.context_seconds, model.has_state, outputs, batch_seconds, most_rate)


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
        target = getattr(torch, form.target)
        try:
            wave = from_pcm(audio, precision(audio.dtype))
            result = self._mixed(wave, lengths, form.rate, seam.handover if seam else None)
            peak = peak_of(result)
            if form.ceiling is not None and not (peak.is_cpu and peak <= form.ceiling):
                result = limit_peaks(result, max(1, int(LIMITER_SECONDS * form.rate)), form.ceiling)
            if seam:
                self._cross_fade(result, seam, self.model.context_seconds * form.rate)
        except BaseException as error:
            if seam and not seam.after.done():
                seam.after.set_exception(error)
            raise
        if form.bits:
            out = torch.empty_like(result, dtype=target) if out is None else out
            exact = torch.float64 if form.bits > 24 else result.dtype
            return Result(to_pcm(result.to(exact), form.bits, out), peak)
        return Result(result.to(target) if out is None else out.copy_(result), peak)

    def _mixed(
        self, wave: Tensor, lengths: list[int], rate: int, handover: Handover | None
    ) -> Tensor:
        if not self.strength:
            return self.model.untouched(wave)
        rows, channels, samples = wave.shape
        together = self.model.channels_together(channels)
        groups = wave.to(self._dtype).reshape(-1, together, samples)
        sizes = torch.tensor([length for length in lengths for _ in range(channels // together)])
        fitting = max(1, self.traits.budget(rate) // (together * max(lengths)))
        sizes = sizes.to(self.device, non_blocking=True)
        enhanced = self._in_parts(groups, sizes, rate, handover, fitting)
        enhanced = enhanced.reshape(rows, -1, samples).to(wave.dtype)
        if self.strength == 1:
            return enhanced
        return torch.lerp(self.model.untouched(wave), enhanced, self.strength)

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

"""Clips of any rate and channel count through a model, in batches of similar duration."""

import contextlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from torchse.batch.rates import at_clip_rate, at_model_rate
from torchse.dsp.limiter import limit_peaks
from torchse.dsp.stereo import MAX_LINKED, link_channels
from torchse.enhancer import Enhancer
from torchse.errors import require
from torchse.methods.stage import ArrayStage, Carry

CPU_BATCH_SECONDS = 40  # of one channel; a CPU is fastest when a batch fits its cache
GPU_BYTES_PER_SECOND = 40e6  # so that several workers' batches fit: 2,100 s for 80 GiB
SHAPE_STEP = 4096  # padded lengths are multiples of this, so that kernels are reused
_ONE_BATCH_ON_THE_GPU = threading.Lock()


class Clip(NamedTuple):
    audio: np.ndarray  # (channel, time)
    rate: int
    is_bounded: bool  # its output must stay within full scale
    is_linked: bool = True  # its rows are the channels of one recording, not separate clips


@dataclass
class Handover:
    """The state of a long recording whose windows start `seconds` apart."""

    seconds: int
    order: list[int] | None = None  # of its microphones
    states: dict[Any, Any] = field(default_factory=dict)


def check_strength(strength: float) -> None:
    require(0 <= strength <= 1, f"the strength must be from 0 to 1, not {strength}")


@dataclass
class Engine:
    """`map` may be a thread pool's, to spread the batches and the resampling over cores."""

    model: Enhancer
    device: torch.device
    strength: float = 1.0
    map: Callable[..., Iterator[Any]] = map
    threads: int = 1

    def __post_init__(self) -> None:
        check_strength(self.strength)
        self.batch_seconds: float = CPU_BATCH_SECONDS
        if self.device.type == "cuda":
            memory = torch.cuda.get_device_properties(self.device).total_memory
            self.batch_seconds = memory / GPU_BYTES_PER_SECOND
        # A first stage that works at any rate gets the clip's own, unless others need its input.
        first, *rest = self.model.stages
        is_apart = rest and _takes_any_rate([first])
        is_apart = is_apart and not any(isinstance(stage, ArrayStage) for stage in rest)
        self._parts = [Enhancer([first]), Enhancer(rest)] if is_apart else [self.model]

    def enhance(self, clips: Sequence[Clip], handover: Handover | None = None) -> list[np.ndarray]:
        """Each clip's `(channel, time)` result, at its own rate and precision."""
        if self.model.is_array:
            clips = [self._in_order(clip, handover) for clip in clips]
        results = [clip.audio for clip in clips]
        for part in self._parts if self.strength else ():
            results = self._through(part, results, clips, handover)
        return list(self.map(self._finish, clips, results))

    def _in_order(self, clip: Clip, handover: Handover | None) -> Clip:
        order = self.model.microphone_order(torch.from_numpy(clip.audio)[None])[0].tolist()
        if handover and handover.order != order:
            handover.order, handover.states = order, {}
        return clip._replace(audio=clip.audio[order])

    def _through(
        self,
        model: Enhancer,
        waves: list[np.ndarray],
        clips: Sequence[Clip],
        handover: Handover | None,
    ) -> list[np.ndarray]:
        rates = [clip.rate for clip in clips]
        inner = rates if _takes_any_rate(model.stages) else [model.sample_rate] * len(rates)
        inputs = list(self.map(at_model_rate, waves, rates, inner))
        rows = inputs if model.is_array else [row for audio in inputs for row in audio]
        carry = Carry(handover.seconds * inner[0], handover.states) if handover else None
        batches = self._batches(rows)
        done = self.map(lambda batch: self._run(model, [rows[i] for i in batch], carry), batches)
        placed = dict(zip(itertools.chain(*batches), itertools.chain(*done), strict=True))
        results = (placed[index] for index in range(len(rows)))
        if model.is_array:
            outputs = [np.atleast_2d(result) for result in results]
        else:
            outputs = [np.stack([next(results) for _ in audio]) for audio in inputs]
            outputs = list(self.map(_linked, clips, inputs, outputs, inner))
        models = [model] * len(clips)
        return list(self.map(at_clip_rate, models, waves, rates, inner, inputs, outputs))

    def _batches(self, rows: Sequence[np.ndarray]) -> list[list[int]]:
        """Indices, longest first, so that each batch fits the budget and has little padding."""
        budget, by_shape = self.batch_seconds * self.model.sample_rate, defaultdict(list)
        for index in sorted(range(len(rows)), key=lambda index: -rows[index].size):
            by_shape[rows[index].shape[:-1]].append(index)
        batches = []
        for first, *others in by_shape.values():
            batches.append([first])
            padding = 0
            for index in others:
                longest = rows[batches[-1][0]].size
                padding += longest - rows[index].size
                if (len(batches[-1]) + 1) * longest <= budget and padding <= budget / 8:
                    batches[-1].append(index)
                else:
                    batches.append([index])
                    padding = 0
        return batches

    def _run(
        self, model: Enhancer, rows: list[np.ndarray], carry: Carry | None
    ) -> list[np.ndarray]:
        """Halve the batch for as long as it doesn't fit the device's memory."""
        try:
            return self._run_whole(model, rows, carry)
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise
        half = len(rows) // 2
        return self._run(model, rows[:half], carry) + self._run(model, rows[half:], carry)

    @torch.no_grad()
    def _run_whole(
        self, model: Enhancer, rows: list[np.ndarray], carry: Carry | None
    ) -> list[np.ndarray]:
        lengths, on_gpu = [row.shape[-1] for row in rows], self.device.type == "cuda"
        shape = len(rows), *rows[0].shape[:-1], max(lengths) + -max(lengths) % SHAPE_STEP
        batch = torch.empty(shape, dtype=torch.float32, device="cpu", pin_memory=on_gpu)
        for padded, row, length in zip(batch.numpy(), rows, lengths, strict=True):
            padded[..., :length], padded[..., length:] = row, 0
        dtype = next((p.dtype for p in self.model.parameters()), torch.float32)
        with _ONE_BATCH_ON_THE_GPU if on_gpu else contextlib.nullcontext():
            sizes = torch.tensor(lengths).to(self.device, non_blocking=True)
            result = model.cascade(batch.to(self.device, dtype, non_blocking=True), sizes, carry)
            result = result.to("cpu", torch.float32, non_blocking=True)  # into pinned memory
            if on_gpu:
                torch.cuda.current_stream(self.device).synchronize()
        return [row[..., :length] for row, length in zip(result.numpy(), lengths, strict=True)]

    def _finish(self, clip: Clip, result: np.ndarray) -> np.ndarray:
        channels = self.model.output_channels(len(clip.audio))
        audio, result = clip.audio[:channels], result[:channels]
        if 0 < self.strength < 1:
            result = audio + self.strength * (result - audio)
        result = result.astype(audio.dtype, copy=False)
        if clip.is_bounded and max(result.max(), -result.min()) > 1:
            return limit_peaks(torch.tensor(result), max(1, clip.rate // 200)).numpy()
        return result


def _linked(clip: Clip, noisy: np.ndarray, result: np.ndarray, rate: int) -> np.ndarray:
    if not (clip.is_linked and 1 < len(result) <= MAX_LINKED) or (result == result[0]).all():
        return result
    return link_channels(torch.from_numpy(noisy), torch.from_numpy(result), rate).numpy()


def _takes_any_rate(stages: Sequence[Any]) -> bool:
    return all(isinstance(stage, ArrayStage) and stage.works_at_any_rate for stage in stages)

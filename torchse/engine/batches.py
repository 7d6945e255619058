"""Clips of any rate and channel count through a model, in batches of similar duration."""

import contextlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from torchse.core.enhancer import Enhancer, Handover
from torchse.dsp.limiter import limit_peaks
from torchse.errors import require

CPU_BATCH_SECONDS = 40  # of one channel; a CPU is fastest when a batch fits its cache
MOST_PADDING = 1 / 8  # of a full batch
SHAPE_STEP = 4096  # padded lengths are multiples of this, so that kernels are reused
LIMITER_SECONDS = 0.005  # of each block
_ONE_BATCH_ON_THE_GPU = threading.Lock()


class Clip(NamedTuple):
    audio: np.ndarray  # (channel, time)
    rate: int
    is_bounded: bool  # its output must stay within full scale
    is_linked: bool = True  # its rows are the channels of one recording, not separate clips


def check_strength(strength: float) -> None:
    require(0 <= strength <= 1, f"the strength must be from 0 to 1, not {strength}")


@dataclass
class Engine:
    """`map` may be a thread pool's, to spread the batches over cores."""

    model: Enhancer
    device: torch.device
    strength: float = 1.0
    map: Callable[..., Iterator[Any]] = map
    threads: int = 1

    def __post_init__(self) -> None:
        check_strength(self.strength)
        self.dtype = self.model.dtype or torch.float32
        self.batch_seconds: float = CPU_BATCH_SECONDS
        if self.device.type == "cuda":
            memory = torch.cuda.get_device_properties(self.device).total_memory
            self.batch_seconds = memory / self.model.bytes_per_second

    def enhance(self, clips: Sequence[Clip], handover: Handover | None = None) -> list[np.ndarray]:
        """Each clip's `(channel, time)` result, at its own rate and precision."""
        if not self.strength:
            return [self._finish(clip, [self._untouched(clip)]) for clip in clips]
        groups = [self._parts(clip) for clip in clips]
        parts = list(itertools.chain(*groups))
        batches = self._batches(parts)
        done = self.map(lambda batch: self._run([parts[k] for k in batch], handover), batches)
        by_index = dict(zip(itertools.chain(*batches), itertools.chain(*done), strict=True))
        results = (by_index[index] for index in range(len(parts)))
        by_clip = [list(itertools.islice(results, len(group))) for group in groups]
        return list(self.map(self._finish, clips, by_clip))

    def _parts(self, clip: Clip) -> list[Clip]:
        """Its channels, in the groups that the model takes together."""
        size = self.model.channels_together(len(clip.audio), clip.is_linked)
        starts = range(0, len(clip.audio), size)
        return [clip._replace(audio=clip.audio[start : start + size]) for start in starts]

    def _batches(self, clips: Sequence[Clip]) -> list[list[int]]:
        """Indices, longest first, so that each batch fits the budget and has little padding."""
        by_form = defaultdict(list)
        for index in sorted(range(len(clips)), key=lambda index: -clips[index].audio.size):
            by_form[len(clips[index].audio), clips[index].rate].append(index)
        batches = []
        for (_, rate), (first, *others) in by_form.items():
            budget = self.batch_seconds * min(rate, 2 * self.model.sample_rate)
            batches.append([first])
            padding = 0
            for index in others:
                longest = clips[batches[-1][0]].audio.size
                padding += longest - clips[index].audio.size
                if (len(batches[-1]) + 1) * longest <= budget and padding <= MOST_PADDING * budget:
                    batches[-1].append(index)
                else:
                    batches.append([index])
                    padding = 0
        return batches

    def _run(self, clips: list[Clip], handover: Handover | None) -> list[np.ndarray]:
        """Halve the batch for as long as it doesn't fit the device's memory."""
        try:
            return self._run_whole(clips, handover)
        except torch.OutOfMemoryError:
            if len(clips) == 1:
                raise
        half = len(clips) // 2
        return self._run(clips[:half], handover) + self._run(clips[half:], handover)

    @torch.no_grad()
    def _run_whole(self, clips: list[Clip], handover: Handover | None) -> list[np.ndarray]:
        on_gpu = self.device.type == "cuda"
        lengths = [clip.audio.shape[1] for clip in clips]
        shape = len(clips), len(clips[0].audio), max(lengths) + -max(lengths) % SHAPE_STEP
        batch = torch.empty(shape, dtype=torch.float32, device="cpu", pin_memory=on_gpu)
        for padded, clip, length in zip(batch.numpy(), clips, lengths, strict=True):
            padded[:, :length] = clip.audio
            padded[:, length:] = 0
        with _ONE_BATCH_ON_THE_GPU if on_gpu else contextlib.nullcontext():
            sizes = torch.tensor(lengths).to(self.device, non_blocking=True)
            wave = batch.to(self.device, self.dtype, non_blocking=True)
            result = self.model.run(wave, sizes, clips[0].rate, handover)
            result = result.to("cpu", torch.float32, non_blocking=True)  # into pinned memory
            if on_gpu:
                torch.cuda.current_stream(self.device).synchronize()
        return [row[:, :length] for row, length in zip(result.numpy(), lengths, strict=True)]

    def _untouched(self, clip: Clip) -> np.ndarray:
        return self.model.untouched(torch.from_numpy(clip.audio)[None])[0].numpy()

    def _finish(self, clip: Clip, parts: list[np.ndarray]) -> np.ndarray:
        result = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if 0 < self.strength < 1:
            audio = self._untouched(clip)
            result = audio + self.strength * (result - audio)
        result = result.astype(clip.audio.dtype, copy=False)
        if clip.is_bounded and max(result.max(), -result.min()) > 1:
            block = max(1, int(LIMITER_SECONDS * clip.rate))
            return limit_peaks(torch.tensor(result), block).numpy()
        return result

"""Clips of any rate and channel count through a model, in batches of similar duration."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from torchse.audio.reading import resample
from torchse.dsp.limiter import limit_peaks
from torchse.dsp.stft import power
from torchse.enhancer import Carry, Enhancer
from torchse.errors import require

BATCH_SECONDS = {"cpu": 40, "cuda": 2400}  # a CPU is fastest when a batch fits its cache
SHAPE_STEP = 4096  # padded lengths are multiples of this, so that kernels are reused
_ONE_BATCH_ON_THE_GPU = threading.Lock()


class Clip(NamedTuple):
    audio: np.ndarray  # (channel, time)
    rate: int
    is_bounded: bool  # its output must stay within full scale


@dataclass
class Engine:
    """`map` may be a thread pool's, to spread the batches and the resampling over cores."""

    model: Enhancer
    device: torch.device
    strength: float = 1.0
    map: Callable[..., Iterator[Any]] = map
    threads: int = 1

    def __post_init__(self) -> None:
        require(0 <= self.strength <= 1, f"the strength must be from 0 to 1, not {self.strength}")

    @property
    def batch_seconds(self) -> float:
        return BATCH_SECONDS[self.device.type]

    def enhance(self, clips: Sequence[Clip], carry: Carry | None = None) -> list[np.ndarray]:
        """Each clip's result, in its own shape, rate and precision."""
        if self.strength == 0:
            return [_limited(clip.audio, clip) for clip in clips]
        inputs = list(self.map(self._at_model_rate, clips))
        rows = [row for audio in inputs for row in audio]
        if carry is not None:
            results = self._run(rows, carry)
        else:
            batches = self._batches([len(row) for row in rows])
            done = self.map(lambda batch: self._run([rows[i] for i in batch]), batches)
            placed = {
                i: row
                for batch, out in zip(batches, done, strict=True)
                for i, row in zip(batch, out, strict=True)
            }
            results = [placed[i] for i in range(len(rows))]
        remaining = iter(results)
        outputs = [np.stack([next(remaining) for _ in audio]) for audio in inputs]
        return list(self.map(self._finish, clips, inputs, outputs))

    def _at_model_rate(self, clip: Clip) -> np.ndarray:
        audio = clip.audio.astype(np.float32, copy=False)
        if clip.rate != self.model.sample_rate:
            audio = np.pad(audio, ((0, 0), (0, clip.rate // 250)))  # room for rounded lengths
        return resample(audio, clip.rate, self.model.sample_rate)

    def _batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """Indices, longest first, so that each batch fits the budget and has little padding."""
        budget = round(self.batch_seconds * self.model.sample_rate)
        batches: list[list[int]] = []
        padding = 0
        for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
            longest = lengths[batches[-1][0]] if batches else budget
            padding += longest - lengths[index]
            if batches and (len(batches[-1]) + 1) * longest <= budget and padding <= budget / 8:
                batches[-1].append(index)
            else:
                batches.append([index])
                padding = 0
        return batches

    def _run(self, rows: Sequence[np.ndarray], carry: Carry | None = None) -> list[np.ndarray]:
        lengths = [len(row) for row in rows]
        on_gpu = self.device.type == "cuda"
        width = max(lengths) + -max(lengths) % SHAPE_STEP
        batch = torch.empty(len(rows), width, dtype=torch.float32, device="cpu", pin_memory=on_gpu)
        for padded, row in zip(batch.numpy(), rows, strict=True):
            padded[: len(row)] = row  # the model ignores the rest
        dtype = next((p.dtype for p in self.model.parameters()), torch.float32)
        try:
            with _ONE_BATCH_ON_THE_GPU if on_gpu else contextlib.nullcontext(), torch.no_grad():
                wave = batch.to(self.device, dtype, non_blocking=True)
                batch.copy_(self.model(wave, torch.tensor(lengths, device=self.device), carry))
        except torch.OutOfMemoryError:
            if len(rows) == 1 or carry is not None:
                raise
        else:
            return [row[:length] for row, length in zip(batch.numpy(), lengths, strict=True)]
        return self._run(rows[: len(rows) // 2]) + self._run(rows[len(rows) // 2 :])

    def _finish(self, clip: Clip, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        if clip.rate != self.model.sample_rate:
            after = self._at_clip_rate(clip, before, after)
        if self.strength < 1:
            after = clip.audio + self.strength * (after - clip.audio)
        return _limited(after.astype(clip.audio.dtype, copy=False), clip)

    def _at_clip_rate(self, clip: Clip, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """`g x + resample(after - g before)`: the model's result where it has one, and above that
        the clip itself, under the gain `g` that the model gave its own top octave at the time."""
        framing, samples = self.model.framing, clip.audio.shape[1]
        top = round((framing.bins - 1) * min(1, clip.rate / framing.sample_rate))
        was, now = (
            power(self.model.analyse(torch.from_numpy(audio))[..., top // 2 : top]).sum(-1)
            for audio in (before, after)
        )
        first = framing.n_fft // (2 * framing.hop) - 1  # the frame centred on the first sample
        gain = (now / was.clamp_min(1e-30)).sqrt().clamp_max(1)[:, first:]
        ratio = clip.rate / framing.sample_rate
        rest = after - before * _per_sample(gain, framing.hop, before.shape[1])
        rest = resample(rest, framing.sample_rate, clip.rate)[:, :samples]
        return rest + clip.audio * _per_sample(gain, framing.hop * ratio, samples)


def _per_sample(gain: Tensor, hop: float, samples: int) -> np.ndarray:
    size = round((gain.shape[1] - 1) * hop) + 1
    return interpolate(gain[None], size, mode="linear", align_corners=True)[0, :, :samples].numpy()


def _limited(audio: np.ndarray, clip: Clip) -> np.ndarray:
    if clip.is_bounded and max(audio.max(), -audio.min()) > 1:
        return limit_peaks(torch.tensor(audio), max(1, clip.rate // 200)).numpy()
    return audio

"""Long recordings in bounded, overlapping windows, cross-faded back together."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from torchse.batch.clips import Clip, Engine, Handover

STEP_SECONDS = 28  # whole pairs of frames at the usual rates, so windows share one frame grid
OVERLAP_SECONDS = 2
WHOLE_SECONDS = 40  # a recording, or the rest of one, that is shorter than this isn't split
ARRAY_SCALE = 3  # times those, for array models: their filters gain from hearing further ahead

Read = Callable[[int], np.ndarray]  # the next samples, fewer only at the end


def enhance_stream(engine: Engine, start: Clip, read: Read) -> Iterator[np.ndarray]:
    """Blocks of the result, for a recording that begins with `start` and goes on through `read`."""
    scale = ARRAY_SCALE if engine.model.is_array else 1
    overlap = scale * OVERLAP_SECONDS * start.rate
    # The outer quarters of an overlap are context only: each window is at its worst there.
    fade_in = np.sin(np.clip(np.linspace(-0.5, 1.5, overlap), 0, 1) * np.pi / 2, dtype="f") ** 2
    tail = None
    for result in _enhance_windows(engine, start, read, scale):
        if tail is not None:
            yield tail + fade_in * (result[:, :overlap] - tail)
            result = result[:, overlap:]
        yield result[:, :-overlap]
        tail = result[:, -overlap:]
    if tail is not None:
        yield tail


def _enhance_windows(engine: Engine, start: Clip, read: Read, scale: int) -> Iterator[np.ndarray]:
    windows = (start._replace(audio=audio) for audio in _windows(start, read, scale * start.rate))
    handover = Handover(scale * STEP_SECONDS) if engine.model.is_array else None
    per_batch = max(1, int(engine.batch_seconds // (STEP_SECONDS + OVERLAP_SECONDS)))
    rows = per_batch * (engine.threads if engine.device.type == "cpu" else 1)
    together = 1 if handover else max(1, rows // len(start.audio))
    while group := list(itertools.islice(windows, together)):
        yield from engine.enhance(group, handover)


def _windows(start: Clip, read: Read, unit: int) -> Iterator[np.ndarray]:
    pending, whole = start.audio, WHOLE_SECONDS * unit
    while True:
        if (more := read(whole - pending.shape[1])).size:
            pending = np.concatenate([pending, more], axis=1)
        if pending.shape[1] < whole:
            break
        yield pending[:, : (STEP_SECONDS + OVERLAP_SECONDS) * unit]
        pending = pending[:, STEP_SECONDS * unit :]
    yield pending

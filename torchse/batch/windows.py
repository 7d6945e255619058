"""Long recordings in bounded, overlapping windows, cross-faded back together."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from torchse.batch.clips import Clip, Engine
from torchse.enhancer import Carry

STEP_SECONDS = 28  # whole pairs of frames at the usual rates, so windows share one frame grid
OVERLAP_SECONDS = 2
WHOLE_SECONDS = 40  # a recording, or the rest of one, that is shorter than this isn't split

Read = Callable[[int], np.ndarray]  # the next samples, fewer only at the end


def enhance_stream(engine: Engine, start: Clip, read: Read) -> Iterator[np.ndarray]:
    """Blocks of the result, for a recording that begins with `start` and goes on through `read`."""
    overlap = OVERLAP_SECONDS * start.rate
    # The outer quarters of an overlap are context only: each window is at its worst there.
    fade_in = np.sin(np.clip(np.linspace(-0.5, 1.5, overlap), 0, 1) * np.pi / 2, dtype="f") ** 2
    tail = None
    for result in _enhance_windows(engine, start, read):
        if tail is not None:
            yield tail + fade_in * (result[:, :overlap] - tail)
            result = result[:, overlap:]
        yield result[:, :-overlap]
        tail = result[:, -overlap:]
    if tail is not None:
        yield tail


def _enhance_windows(engine: Engine, start: Clip, read: Read) -> Iterator[np.ndarray]:
    windows = (start._replace(audio=audio) for audio in _windows(start, read))
    carry = Carry(STEP_SECONDS * engine.model.sample_rate) if engine.model.is_recursive else None
    per_batch = max(1, int(engine.batch_seconds // (STEP_SECONDS + OVERLAP_SECONDS)))
    rows = per_batch * (engine.threads if engine.device.type == "cpu" else 1)
    together = 1 if carry else max(1, rows // len(start.audio))
    while group := list(itertools.islice(windows, together)):
        yield from engine.enhance(group, carry)


def _windows(start: Clip, read: Read) -> Iterator[np.ndarray]:
    step, whole = STEP_SECONDS * start.rate, WHOLE_SECONDS * start.rate
    pending = start.audio
    while pending.shape[1] >= whole:
        yield pending[:, : step + OVERLAP_SECONDS * start.rate]
        pending = np.concatenate([pending[:, step:], read(step)], axis=1)
    yield pending

"""Long recordings in bounded, overlapping windows, cross-faded back together.

Their sizes are multiples of the context that the model asks for, which is also their overlap.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from torchse.core.enhancer import Handover
from torchse.engine.batches import Clip, Engine

STEP = 14  # contexts between windows: whole pairs of the usual frames, so they share one grid
WHOLE = 20  # a recording, or the rest of one, that is shorter than this isn't split

Read = Callable[[int], np.ndarray]  # the next samples, fewer only at the end


def whole_seconds(engine: Engine) -> int:
    return WHOLE * engine.model.context_seconds


def enhance_stream(engine: Engine, start: Clip, read: Read) -> Iterator[np.ndarray]:
    """Blocks of the result, for a recording that begins with `start` and goes on through `read`."""
    overlap = engine.model.context_seconds * start.rate
    tail = None
    for result in _enhance_windows(engine, start, read):
        if tail is not None:
            yield tail + _fade_in(overlap) * (result[:, :overlap] - tail)
            result = result[:, overlap:]
        yield result[:, :-overlap]
        tail = result[:, -overlap:]
    if tail is not None:
        yield tail


def _fade_in(samples: int) -> np.ndarray:
    """The outer quarters of an overlap are context only: each window is at its worst there."""
    ramp = np.linspace(-0.5, 1.5, samples, dtype=np.float32).clip(0, 1)
    return np.sin(ramp * (np.pi / 2)) ** 2


def _enhance_windows(engine: Engine, start: Clip, read: Read) -> Iterator[np.ndarray]:
    context = engine.model.context_seconds
    windows = (start._replace(audio=audio) for audio in _windows(start, read, context * start.rate))
    handover = Handover(STEP * context) if engine.model.has_state else None
    per_batch = max(1, int(engine.batch_seconds // ((STEP + 1) * context * len(start.audio))))
    batches = engine.threads if engine.device.type == "cpu" else 1
    while group := list(itertools.islice(windows, 1 if handover else per_batch * batches)):
        yield from engine.enhance(group, handover)


def _windows(start: Clip, read: Read, context: int) -> Iterator[np.ndarray]:
    pending = start.audio
    while True:
        if (more := read(WHOLE * context - pending.shape[1])).size:
            pending = np.concatenate([pending, more], axis=1)
        if pending.shape[1] < WHOLE * context:
            break
        yield pending[:, : (STEP + 1) * context]
        pending = pending[:, STEP * context :]
    yield pending

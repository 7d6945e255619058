"""Long recordings in bounded, overlapping windows.

Their sizes are multiples of the context that the model asks for, which is also their overlap.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from torchse.engine.batches import Array, Batch, Form, Row, Traits

STEP = 14  # contexts between windows: whole pairs of the usual frames, so they share one grid
WHOLE = 20  # a recording, or the rest of one, that is shorter than this isn't split

Span = Callable[[int, int], Array]  # `(channel, time)` from a start to a stop, or to the end


def whole_samples(traits: Traits, rate: int) -> int:
    return WHOLE * traits.context_seconds * rate


def window_batches(key: Any, span: Span, form: Form, traits: Traits) -> Iterator[Batch]:
    context = traits.context_seconds * form.rate
    fitting = traits.budget(form.rate) // ((STEP + 1) * context * form.channels)
    count = 1 if traits.has_state else max(1, fitting)
    windows = _windows(key, span, context)
    for first in itertools.count(0, count):
        if not (rows := list(itertools.islice(windows, count))):
            return
        yield Batch(form, rows, first)


def _windows(key: Any, span: Span, context: int) -> Iterator[Row]:
    for start in itertools.count(0, STEP * context):
        ahead = span(start, start + WHOLE * context)
        if ahead.shape[1] < WHOLE * context:
            yield Row(key, ahead, ahead.shape[1])
            return
        yield Row(key, ahead[:, : (STEP + 1) * context], STEP * context)


class Stream:
    """The spans of audio that can only be read forwards, and whose beginning has been read."""

    def __init__(self, beginning: np.ndarray, read: Callable[[int], np.ndarray]) -> None:
        self._held = beginning
        self._start = 0
        self._read = read

    def __call__(self, start: int, stop: int) -> np.ndarray:
        self._held = self._held[:, start - self._start :]
        self._start = start
        if missing := stop - start - self._held.shape[1]:
            self._held = np.concatenate([self._held, self._read(missing)], axis=1)
        return self._held

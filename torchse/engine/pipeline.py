"""Keeping a runner busy: the next batches are made while the earlier ones are computed."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from torchse.engine.batches import Array, Batch, Row
from torchse.errors import AudioError

MOST_SAMPLES_AHEAD = 2**28
FRAME_SECONDS = 0.032  # of the powers


class Result(NamedTuple):
    audio: Array  # (row, channel, time)
    peak: Array  # of all its samples, before they were limited
    powers: Array = None  # (row, 2, frame): of what the model kept, and of what it removed


class Block(NamedTuple):
    """The finished part of one row's result."""

    row: Row
    audio: Array
    powers: Array


Wait = Callable[[], Result]


class Runner(Protocol):
    """Computes batches, here or in another process."""

    ahead: int  # how many it can take besides the one whose result is in use

    def submit(self, batch: Batch) -> Wait: ...


def pipelined(runner: Runner, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Wait]]:
    """Each batch in order, with a wait for its result, which holds until the next is asked for."""
    pending = deque[tuple[Batch, Wait]]()
    for batch in batches:
        pending.append((batch, runner.submit(batch)))
        while len(pending) > min(runner.ahead, MOST_SAMPLES_AHEAD // math.prod(batch.shape)):
            yield pending.popleft()
    while pending:
        yield pending.popleft()


@contextlib.contextmanager
def made_ahead(batches: Iterator[Batch]) -> Iterator[Iterator[Batch]]:
    """The same batches, each made by another thread while the one before is in use."""

    def results() -> Iterator[Batch]:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch

    with ThreadPoolExecutor(1) as thread:
        yield results()


def frame_size(rate: int) -> int:
    return round(FRAME_SECONDS * rate)


def blocks(batch: Batch, result: Result) -> Iterator[Block]:
    for index, row in enumerate(batch.rows):
        frames = -(-row.kept // frame_size(batch.form.rate))
        powers = None if result.powers is None else result.powers[index, :, :frames]
        yield Block(row, result.audio[index, :, : row.kept], powers)


def check_peak(result: Result) -> Result:
    if not math.isfinite(result.peak):
        raise AudioError("the model's output has NaN or infinite samples")
    return result

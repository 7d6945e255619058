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


class Result(NamedTuple):
    audio: Array  # (row, channel, time)
    peak: Array  # of all its samples, before they were limited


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


def blocks(batch: Batch, result: Result) -> Iterator[tuple[Row, Array]]:
    """The finished `(channel, time)` audio of each row."""
    for row, audio in zip(batch.rows, result.audio, strict=True):
        yield row, audio[:, : row.kept]


def check_peak(peak: Array) -> None:
    if not math.isfinite(peak):
        raise AudioError("the model's output has NaN or infinite samples")

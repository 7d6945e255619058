"""Driving many recordings through a runner: short ones in shared batches, long ones in windows.

Each recording is a generator, its *passage*. It yields the audio that it wants computed, is sent
the results, and may then ask again. If the computing fails, the error is raised where it asked.
"""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchse.engine.batches import Form, Traits, clip_batches
from torchse.engine.pipeline import Block, Runner, blocks, check_peak, made_ahead, pipelined
from torchse.engine.windows import Stream, window_batches

POOL_BATCHES = 6  # short clips wait until they would fill this many batches, to sort well


class Take(NamedTuple):
    form: Form
    audio: np.ndarray  # (channel, time): all of it, or its beginning
    read: Callable[[int], np.ndarray] | None  # the rest, if there is any


Passage = Generator[Take, Iterator[Block], None]
Waiting = list[tuple[Passage, Take]]


class Flow(NamedTuple):
    traits: Traits
    runner: Runner
    has_spare_core: bool = False  # to decode a long recording while the caller encodes it

    def run(self, passages: Iterable[Passage]) -> None:
        pool: Waiting = []
        batches = 0.0
        for passage in passages:
            for waiting in self._past_long_takes(_next(passage, passage.__next__)):
                pool.append(waiting)
                batches += waiting[1].audio.size / self.traits.budget(waiting[1].form.rate)
            if batches > POOL_BATCHES * (1 + self.runner.ahead // 2):
                self._finish(pool)
                pool = []
                batches = 0
        self._finish(pool)

    def _past_long_takes(self, waiting: Waiting) -> Waiting:
        """Serve each passage until it ends or wants a short take."""
        short = []
        while waiting:
            passage, take = waiting.pop()
            if take.read is None:
                short.append((passage, take))
                continue
            batches = window_batches(None, Stream(take.audio, take.read), take.form, self.traits)
            with (made_ahead if self.has_spare_core else contextlib.nullcontext)(batches) as source:
                results = (
                    block
                    for batch, wait in pipelined(self.runner, source)
                    for block in blocks(batch, check_peak(wait()))
                )
                waiting += _next(passage, passage.send, results)
        return short

    def _finish(self, pool: Waiting) -> None:
        while pool:
            pool = self._past_long_takes(self._serve(pool))

    def _serve(self, pool: Sequence[tuple[Passage, Take]]) -> Waiting:
        """Returns what the passages want next."""
        later: Waiting = []
        suspects: Waiting = []
        clips = (((passage, take), take.audio, take.form) for passage, take in pool)
        for batch, wait in pipelined(self.runner, clip_batches(clips, self.traits)):
            members = [row.key for row in batch.rows]
            try:
                result = check_peak(wait())
            except Exception as error:
                if len(members) > 1:
                    suspects += members
                else:
                    later += _next(members[0][0], members[0][0].throw, error)
                continue
            for (passage, _), block in zip(members, blocks(batch, result), strict=True):
                later += _next(passage, passage.send, iter([block]))
        for suspect in suspects:  # one by one, to find which is to blame
            later += self._serve([suspect])
        return later


def _next(passage: Passage, resume: Callable[..., Take], *value: object) -> Waiting:
    try:
        return [(passage, resume(*value))]
    except StopIteration:
        return []

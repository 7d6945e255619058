"""What one worker process does with a task's files: it treats each, and reports on it.

It needs no PyTorch, which only its runner may use.
"""

import contextlib
import errno
import functools
import os
import socket
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchse.audio.microphones import open_recording
from torchse.audio.suffixes import is_archive_name
from torchse.engine.batches import Traits
from torchse.engine.pipeline import Block
from torchse.engine.remote import Remote
from torchse.errors import DeviceError, cause_of
from torchse.jobs.flow import Flow, Passage, Take
from torchse.jobs.ledger import DAMAGED, Entry, Ledger, stamp, stamp_of
from torchse.jobs.measuring import Measures
from torchse.jobs.members import treat_archive
from torchse.jobs.passage import Source, Treater
from torchse.jobs.plan import Item
from torchse.jobs.treatment import Treatment
from torchse.system.unfinished import part_in, remove_abandoned
from torchse.system.workers import Report

FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # every other file would fail too


class Order(NamedTuple):
    treatment: Treatment
    folder: Path
    settings: str | None  # the digest to log; a single-file job keeps no state
    extension: str | None = None  # that the members of archives get


class Outcome(NamedTuple):
    output: str = ""  # its name in the folder
    seconds: float = 0.0  # of audio
    was_taken: bool = False  # something else made the output meanwhile
    error: str | None = None
    measures: dict[str, Measures] | None = None  # by member; a plain file's name is empty
    source_stamp: str = ""


class Advance(NamedTuple):
    """Progress: seconds of audio, and the share of the item that they are."""

    key: int
    seconds: float
    share: float


class FileWorker:
    def __init__(self, order: Order, flow: Flow) -> None:
        self.order = order
        self.flow = flow
        self.treater = Treater(order.treatment, flow.traits)
        self.ledger = Ledger(order.folder) if order.settings else None

    def __call__(self, items: dict[int, Item], report: Report) -> None:
        self.report = report
        self.flow.run(map(self._passage, items, items.values()))

    def _passage(self, key: int, item: Item) -> Passage:
        """Whatever goes wrong is this file's failure."""
        try:
            outcome = yield from self._treat(key, item)
        except DeviceError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in FATAL:
                raise OSError(error.errno, error.strerror, str(self.order.folder)) from error
            outcome = Outcome(error=cause_of(error))
        self.report(key, outcome)

    def _treat(self, key: int, item: Item) -> Generator[Take, Iterator[Block], Outcome]:
        def advance(seconds: float, share: float) -> None:
            self.report(None, Advance(key, seconds, share))

        paths = list(map(Path, item.sources))
        if name := self._taken(item):
            return Outcome(name, was_taken=True)
        with self._part() as part:
            source_stamp = stamp_of(*item.sources)
            if is_archive_name(item.sources[0]):
                name = item.converted
                arguments = paths[0], part, self.order.extension, advance
                seconds, damage, measures = treat_archive(self.flow, self.treater, *arguments)
            else:
                opener = functools.partial(open_recording, paths)
                source = Source(opener, item.kept, item.converted, item.view)
                name, seconds, damage, own = yield from self.treater.treat(source, part, advance)
                measures = {"": own} if own else {}
            is_ours = True
            if self.order.treatment.is_written:
                is_ours = self._commit(part, name, item, DAMAGED if damage else source_stamp)
                damage = damage and f"{damage}; the rest is in {self.order.folder / name}"
            return Outcome(name, seconds, not is_ours, damage, measures, source_stamp)

    def _taken(self, item: Item) -> str | None:
        """The output's name, if another job has made it since this one was planned."""
        if not self.ledger or item.replaces or not self.order.treatment.is_written:
            return None
        names = filter(None, {item.kept, item.converted})
        there = [name for name in names if os.path.lexists(f"{self.order.folder}/{name}")]
        return name if there and (name := item.output_name()) in there else None

    def _part(self) -> contextlib.AbstractContextManager[Path]:
        if self.ledger:
            return self.ledger.part()
        self.order.folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(self.order.folder)
        return part_in(self.order.folder)

    def _commit(self, part: Path, name: str, item: Item, source_stamp: str) -> bool:
        """Whether the output got its name."""
        if not (self.ledger and self.order.settings):
            part.replace(self.order.folder / name)
            return True
        entry = Entry(name, stamp(part.stat()), item.sources[0], source_stamp, self.order.settings)
        return self.ledger.commit(part, entry, item.replaces)


def beside_an_owner(
    order: Order, traits: Traits, doors: Sequence[socket.socket], has_spare_core: bool, number: int
) -> FileWorker:
    runner = Remote(doors[number % len(doors)], traits)
    return FileWorker(order, Flow(traits, runner, has_spare_core))

"""What one worker process does: decode a task's files, have them enhanced, and encode them.

It needs no PyTorch, which only its runner may use.
"""

import contextlib
import errno
import functools
import os
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchse.audio.microphones import open_recording
from torchse.audio.reading import Reader
from torchse.audio.tags import Tags, read_tags
from torchse.audio.writing import LOSSLESS, Format, output_format, write_audio
from torchse.engine.batches import Form, Traits, clip_batches
from torchse.engine.pipeline import Runner, blocks, check_peak, made_ahead, pipelined
from torchse.engine.remote import Remote
from torchse.engine.windows import Stream, whole_samples, window_batches
from torchse.errors import DeviceError, cause_of
from torchse.jobs.ledger import DAMAGED, Entry, Ledger, stamp
from torchse.jobs.plan import Item
from torchse.system.unfinished import atomic, remove_abandoned
from torchse.system.workers import Report

POOL_BATCHES = 6  # short clips wait until they would fill this many batches, to sort well
FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # every other file would fail too


class Destination(NamedTuple):
    folder: Path
    settings: str | None  # the digest to log; a single-file job keeps no state


class Outcome(NamedTuple):
    output: str = ""  # its name in the folder
    seconds: float = 0.0  # of audio, less what `Advance` has reported
    was_taken: bool = False  # something else made the output meanwhile
    error: str | None = None


class Advance(NamedTuple):
    """Progress: seconds of audio, and the share of the item that they are."""

    key: int
    seconds: float
    share: float


class _Opened(NamedTuple):
    key: int
    item: Item
    source_stamp: str
    name: str
    format: Format
    tags: Tags
    form: Form
    audio: np.ndarray  # all of it, or its beginning
    reader: Reader  # closed, unless there is more to read


class FileWorker:
    """With a spare core, it decodes a long file in one thread and encodes it in another."""

    def __init__(
        self, destination: Destination, traits: Traits, runner: Runner, has_spare_core: bool
    ) -> None:
        self.folder, self.settings = destination
        self.traits = traits
        self.runner = runner
        self.has_spare_core = has_spare_core
        self.ledger = Ledger(self.folder) if self.settings else None

    def __call__(self, items: dict[int, Item], report: Report) -> None:
        self.report = report
        pool: list[_Opened] = []
        batches = 0.0
        for file in filter(None, map(self._open, items, items.values())):
            if self._is_long(file):
                with file.reader, self._guard(file.key):
                    self._enhance_long(file)
                continue
            pool.append(file)
            batches += file.audio.size / self.traits.budget(file.form.rate)
            if batches > POOL_BATCHES * (1 + self.runner.ahead // 2):
                self._enhance_short(pool)
                pool = []
                batches = 0
        self._enhance_short(pool)

    @contextlib.contextmanager
    def _guard(self, key: int) -> Iterator[None]:
        """Report whatever goes wrong as this file's failure."""
        try:
            yield
        except DeviceError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in FATAL:
                raise OSError(error.errno, error.strerror, str(self.folder)) from error
            self.report(key, Outcome(error=cause_of(error)))

    def _open(self, key: int, item: Item) -> _Opened | None:
        """The start of a file, or None if it has been reported on."""
        with self._guard(key), contextlib.ExitStack() as stack:
            reader = stack.enter_context(open_recording(list(map(Path, item.sources))))
            source_stamp = stamp(*map(os.stat, item.sources))
            channels = self.traits.output_channels(reader.channels)
            if item.kept and reader.encoding in LOSSLESS:
                name = item.kept
                format = output_format(reader, None, channels)
            else:
                name = item.converted
                format = output_format(reader, name.rpartition(".")[2].lower(), channels)
            if self.ledger and not item.replaces and os.path.lexists(f"{self.folder}/{name}"):
                self.report(key, Outcome(name, was_taken=True))
                return None
            tags = read_tags(reader, format.container, channels)
            audio = reader.read(whole_samples(self.traits, reader.rate), keeps_pcm=True)
            form = Form(reader.rate, reader.channels, audio.dtype.name, *format.samples)
            file = _Opened(key, item, source_stamp, name, format, tags, form, audio, reader)
            if self._is_long(file):
                stack.pop_all()
            return file
        return None

    def _is_long(self, file: _Opened) -> bool:
        return file.audio.shape[1] == whole_samples(self.traits, file.form.rate)

    def _enhance_long(self, file: _Opened) -> None:
        reader = file.reader
        stream = Stream(file.audio, functools.partial(reader.read, keeps_pcm=True))
        batches = window_batches(file.key, stream, file.form, self.traits)

        def results() -> Iterator[np.ndarray]:
            for batch, wait in pipelined(self.runner, source):
                result = wait()
                check_peak(result.peak)
                yield from (np.asarray(block) for _, block in blocks(batch, result))
                samples = sum(row.kept for row in batch.rows)
                share = samples / max(reader.claimed_length, reader.position)
                self.report(None, Advance(file.key, samples / reader.rate, share))

        with (made_ahead if self.has_spare_core else contextlib.nullcontext)(batches) as source:
            self._write(file, results())

    def _enhance_short(self, files: Sequence[_Opened]) -> None:
        suspects: list[_Opened] = []
        batches = clip_batches(((file, file.audio, file.form) for file in files), self.traits)
        for batch, wait in pipelined(self.runner, batches):
            members = [row.key for row in batch.rows]
            try:
                result = wait()
                check_peak(result.peak)
            except Exception:
                if len(members) > 1:
                    suspects += members
                    continue
                with self._guard(members[0].key):
                    raise
                continue
            for file, (row, block) in zip(members, blocks(batch, result), strict=True):
                with self._guard(file.key):
                    self._write(file, [np.asarray(block)], row.kept / file.form.rate)
        for file in suspects:  # one by one, to find which is to blame
            self._enhance_short([file])

    def _write(self, file: _Opened, audio: Iterable[np.ndarray], seconds: float = 0.0) -> None:
        channels = self.traits.output_channels(file.form.channels)
        is_ours = True
        if not self.ledger:
            remove_abandoned(self.folder)
        with self.ledger.part() if self.ledger else atomic(self.folder / file.name) as part:
            write_audio(part, audio, file.form.rate, channels, file.format, file.tags)
            damage = file.reader.damage
            if self.ledger and self.settings:
                source = file.item.sources[0], DAMAGED if damage else file.source_stamp
                entry = Entry(file.name, stamp(part.stat()), *source, self.settings)
                is_ours = self.ledger.commit(part, entry, file.item.replaces)
        error = damage and f"{damage}; the rest is in {self.folder / file.name}"
        self.report(file.key, Outcome(file.name, seconds, not is_ours, error))


def beside_an_owner(
    destination: Destination,
    traits: Traits,
    doors: Sequence[socket.socket],
    has_spare_core: bool,
    number: int,
) -> FileWorker:
    runner = Remote(doors[number % len(doors)], traits)
    return FileWorker(destination, traits, runner, has_spare_core)

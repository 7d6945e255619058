"""What one worker process does: decode a task's files, enhance them together, and encode them."""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from torchse.audio.microphones import open_recording
from torchse.audio.reading import Reader
from torchse.audio.tags import Tags, read_tags
from torchse.audio.writing import LOSSLESS, Format, output_format, write_audio
from torchse.core.enhancer import Enhancer
from torchse.engine.batches import Clip, Engine
from torchse.engine.devices import ready_on
from torchse.engine.windows import enhance_stream, whole_seconds
from torchse.errors import AudioError
from torchse.jobs.ledger import DAMAGED, Entry, Ledger, stamp
from torchse.jobs.plan import Item
from torchse.system.unfinished import atomic, remove_abandoned
from torchse.system.workers import Report

POOL_BATCHES = 10  # short clips wait until they would fill this many batches, to sort well
WORKERS_PER_GPU = 4  # the others decode and encode while one computes
FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # every other file would fail too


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
    form: Format
    tags: Tags
    clip: Clip
    reader: Reader  # closed, unless there is more to read


@dataclass
class FileWorker:
    model: Enhancer
    strength: float
    folder: Path
    settings: str | None  # the digest to log; a single-file job keeps no state
    devices: Sequence[torch.device] = ()
    threads: int = 1

    def start(self, number: int) -> "FileWorker":
        device = self.devices[number % len(self.devices)]
        _prepare_thread(device)
        # Threads take whole batches, which scales best, but with state the windows come one by one.
        each = device, self.threads if self.model.has_state else 1
        pool = ThreadPoolExecutor(self.threads, initializer=_prepare_thread, initargs=each)
        spread = pool.map if self.threads > 1 else map
        model = ready_on(device, self.model)
        self.engine = Engine(model, device, self.strength, spread, self.threads)
        self.ledger = Ledger(self.folder) if self.settings else None
        return self

    def __call__(self, items: dict[int, Item], report: Report) -> None:
        self.report = report
        pool: list[_Opened] = []
        room = full = min(POOL_BATCHES * self.engine.batch_seconds, 3600) * 48000
        keys = list(items)
        for start in range(0, len(keys), self.threads):
            group = keys[start : start + self.threads]
            opened = list(self.engine.map(self._open, group, map(items.get, group)))
            for file in filter(None, opened):
                if self._is_long(file.clip):
                    with file.reader, self._guard(file.key):
                        self._write(file, self._stream(file))
                    continue
                pool.append(file)
                if (room := room - file.clip.audio.size) < 0:
                    self._enhance_short(pool)
                    pool = []
                    room = full
        self._enhance_short(pool)

    @contextlib.contextmanager
    def _guard(self, key: int) -> Iterator[None]:
        """Report whatever goes wrong as this file's failure."""
        try:
            yield
        except AudioError as error:
            self.report(key, Outcome(error=str(error)))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in FATAL:
                raise OSError(error.errno, error.strerror, str(self.folder)) from error
            self.report(key, Outcome(error=f"{type(error).__name__}: {error}"))

    def _open(self, key: int, item: Item) -> _Opened | None:
        """The start of a file, or None if it has been reported on."""
        with self._guard(key), contextlib.ExitStack() as stack:
            reader = stack.enter_context(open_recording(list(map(Path, item.sources))))
            source_stamp = stamp(*map(os.stat, item.sources))
            channels = self.model.output_channels(reader.channels)
            if item.kept and reader.encoding in LOSSLESS:
                name = item.kept
                form = output_format(reader, None, channels)
            else:
                name = item.converted
                form = output_format(reader, name.rpartition(".")[2].lower(), channels)
            if self.ledger and not item.replaces and os.path.lexists(f"{self.folder}/{name}"):
                self.report(key, Outcome(name, was_taken=True))
                return None
            tags = read_tags(reader, form.container, channels)
            start = reader.read(whole_seconds(self.engine) * reader.rate)
            clip = Clip(start, reader.rate, form.is_bounded)
            if self._is_long(clip):
                stack.pop_all()
            return _Opened(key, item, source_stamp, name, form, tags, clip, reader)
        return None

    def _is_long(self, clip: Clip) -> bool:
        return clip.audio.shape[1] == whole_seconds(self.engine) * clip.rate

    def _stream(self, file: _Opened) -> Iterator[np.ndarray]:
        reader = file.reader
        for block in enhance_stream(self.engine, file.clip, reader.read):
            yield block
            share = block.shape[1] / max(reader.claimed_length, reader.position)
            self.report(None, Advance(file.key, block.shape[1] / reader.rate, share))

    def _enhance_short(self, files: list[_Opened]) -> None:
        try:
            results = self.engine.enhance([file.clip for file in files])
        except Exception:  # find the file that is to blame
            for file in files:
                with self._guard(file.key):
                    self._write_short(file, *self.engine.enhance([file.clip]))
        else:
            list(self.engine.map(self._write_short, files, results))

    def _write_short(self, file: _Opened, audio: np.ndarray) -> None:
        with self._guard(file.key):
            self._write(file, [audio], audio.shape[1] / file.clip.rate)

    def _write(self, file: _Opened, blocks: Iterable[np.ndarray], seconds: float = 0.0) -> None:
        channels = self.model.output_channels(len(file.clip.audio))
        is_ours = True
        if not self.ledger:
            remove_abandoned(self.folder)
        with self.ledger.part() if self.ledger else atomic(self.folder / file.name) as part:
            checked = map(_checked, blocks)
            write_audio(part, checked, file.clip.rate, channels, file.form, file.tags)
            damage = file.reader.damage
            if self.ledger and self.settings:
                source = file.item.sources[0], DAMAGED if damage else file.source_stamp
                entry = Entry(file.name, stamp(part.stat()), *source, self.settings)
                is_ours = self.ledger.commit(part, entry, file.item.replaces)
        error = damage and f"{damage}; the rest is in {self.folder / file.name}"
        self.report(file.key, Outcome(file.name, seconds, not is_ours, error))


def _prepare_thread(device: torch.device, threads: int = 1) -> None:
    torch.get_num_threads()  # or PyTorch would apply another thread's setting later
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    if device.type == "cuda":
        torch.cuda.set_device(device)


def _checked(block: np.ndarray) -> np.ndarray:
    if not np.isfinite(block).all():
        raise AudioError("the model's output has NaN or infinite samples")
    return block

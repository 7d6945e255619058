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
from torchse.audio.writing import LOSSLESS, Format, output_format, write_audio
from torchse.batch.clips import Clip, Engine
from torchse.batch.ledger import Entry, Ledger, stamp
from torchse.batch.plan import Item
from torchse.batch.windows import WHOLE_SECONDS, enhance_stream
from torchse.enhancer import Enhancer
from torchse.errors import AudioError
from torchse.system import atomic, remove_unfinished
from torchse.workers import Report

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
    clip: Clip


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
        # Threads take whole batches, which scales best, but an array's windows come one by one.
        each = device, self.threads if self.model.is_array else 1
        pool = ThreadPoolExecutor(self.threads, initializer=_prepare_thread, initargs=each)
        spread = pool.map if self.threads > 1 else map
        self.engine = Engine(self.model.to(device), device, self.strength, spread, self.threads)
        self.ledger = Ledger(self.folder) if self.settings else None
        return self

    def close(self) -> None:
        if self.ledger:
            self.ledger.close()

    def __call__(self, items: dict[int, Item], report: Report) -> None:
        self.report = report
        pool: list[_Opened] = []
        room = full = min(POOL_BATCHES * self.engine.batch_seconds, 3600) * 48000
        keys = list(items)
        for start in range(0, len(keys), self.threads):
            group = keys[start : start + self.threads]
            for opened in list(self.engine.map(self._open, group, map(items.get, group))):
                if opened is None:
                    continue
                file, reader = opened
                if reader is not None:
                    with reader, self._guard(file.key):
                        self._write(file, self._stream(file, reader))
                    continue
                pool.append(file)
                if (room := room - file.clip.audio.size) < 0:
                    self._enhance_short(pool)
                    pool, room = [], full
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

    def _open(self, key: int, item: Item) -> tuple[_Opened, Reader | None] | None:
        """The start of a file and, if there is more of it, its open reader."""
        with self._guard(key), contextlib.ExitStack() as stack:
            reader = stack.enter_context(open_recording(list(map(Path, item.sources))))
            source_stamp = stamp(*map(os.stat, item.sources))
            channels = self.model.output_channels(reader.channels)
            if item.kept and reader.encoding in LOSSLESS:
                name, form = item.kept, output_format(reader, None, channels)
            else:
                name = item.converted
                form = output_format(reader, name.rpartition(".")[2].lower(), channels)
            if self.ledger and not item.replaces and os.path.lexists(f"{self.folder}/{name}"):
                self.report(key, Outcome(name, was_taken=True))
                return None
            whole = WHOLE_SECONDS * reader.rate
            clip = Clip(reader.read(whole), reader.rate, form.is_bounded)
            is_long = clip.audio.shape[1] == whole
            if is_long:
                stack.pop_all()
            return _Opened(key, item, source_stamp, name, form, clip), reader if is_long else None
        return None

    def _stream(self, file: _Opened, reader: Reader) -> Iterator[np.ndarray]:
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
        channels, is_ours = self.model.output_channels(len(file.clip.audio)), True
        if not self.ledger:
            remove_unfinished(self.folder / file.name)
        with self.ledger.part() if self.ledger else atomic(self.folder / file.name) as part:
            write_audio(part, map(_checked, blocks), file.clip.rate, channels, file.form)
            if self.ledger and self.settings:
                source = file.item.sources[0], file.source_stamp
                entry = Entry(file.name, stamp(part.stat()), *source, self.settings)
                is_ours = self.ledger.commit(part, entry, file.item.replaces)
        self.report(file.key, Outcome(file.name, seconds, was_taken=not is_ours))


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

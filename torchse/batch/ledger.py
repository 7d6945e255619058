"""A folder job's state: which outputs we made, from what, and with which settings.

`OUTPUT/.torchse/` holds one append-only log per process. A line is written before its output is
renamed into place, and names the output's size and time, so a line whose rename never happened
matches nothing. No two processes write one file, which makes this safe on NFS.
"""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from torchse.audio.listing import STATE_FOLDER
from torchse.errors import UsageError

FORMAT = 1


def stamp(status: os.stat_result) -> str:
    """Changes when a file does. Whole seconds would miss a quick rewrite."""
    return f"{status.st_size}:{status.st_mtime_ns}"


class Entry(NamedTuple):
    output: str  # below the output folder
    output_stamp: str
    source: str  # absolute
    source_stamp: str
    settings: str  # a digest of the model and the options


def read_entries(folder: Path) -> dict[str, list[Entry]]:
    """All that was ever logged, by output name."""
    entries = defaultdict(list)
    for log in (folder / STATE_FOLDER).glob("*.jsonl"):
        with log.open("rb") as lines:
            for line in lines:
                try:
                    version, *fields = json.loads(line)
                except ValueError:
                    continue  # cut short by a kill or a full disk
                if version > FORMAT:
                    raise UsageError(f"{folder} was written by a newer torchse: upgrade torchse")
                entries[fields[0]].append(Entry(*fields))
    return entries


class Ledger:
    """One process's log, and its unfinished files. It holds a lock for as long as it lives."""

    def __init__(self, folder: Path) -> None:
        self._prefix = f"{folder / STATE_FOLDER / os.urandom(8).hex()}"
        self._lock = FileLock(f"{self._prefix}.lock")
        self._lock.acquire()

    @contextlib.contextmanager
    def part(self) -> Iterator[Path]:
        """Where to write an output until it is whole."""
        path = Path(f"{self._prefix}.{os.urandom(4).hex()}.part")
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def record(self, entry: Entry) -> None:
        with open(f"{self._prefix}.jsonl", "a") as log:
            log.write(json.dumps([FORMAT, *entry]) + "\n")


def sweep(folder: Path) -> None:
    """Remove what dead processes left unfinished."""
    state = folder / STATE_FOLDER
    for lock in state.glob("*.lock"):
        with contextlib.suppress(Timeout):
            with FileLock(lock, timeout=0):
                for part in state.glob(f"{lock.stem}.*.part"):
                    part.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)

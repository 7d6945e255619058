"""A folder job's state: which outputs we made, from what, and with which settings.

`OUTPUT/.torchse/` holds one append-only log per process. A line is written before its output is
renamed into place, and names the output's size and time, so a line whose rename never happened
matches nothing. No two processes write one file, which makes this safe on NFS.
"""

import enum
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio.listing import STATE_FOLDER
from torchse.errors import UsageError
from torchse.system.unfinished import part_in, remove_abandoned

FORMAT = 1
DAMAGED = "damaged"  # in place of a source's stamp, so that every run tries it and reports it again


def stamp(*statuses: os.stat_result) -> str:
    """Changes when any of these files does. Whole seconds would miss a quick rewrite."""
    return ",".join([f"{status.st_size}:{status.st_mtime_ns}" for status in statuses])


def stamp_of(*paths: str | Path) -> str:
    """Empty if any of them is missing."""
    try:
        return stamp(*map(os.stat, paths))
    except (OSError, ValueError):
        return ""


class Entry(NamedTuple):
    output: str  # below the output folder
    output_stamp: str
    source: str  # absolute
    source_stamp: str
    settings: str  # a digest of the model and the options


class Standing(enum.Enum):
    """What an existing output is to a job."""

    DONE = "done"
    STALE = "made before its input changed"
    DIFFERENT = "made from another input or with other settings"
    FOREIGN = "not ours"


def entries(folder: Path) -> Iterator[Entry]:
    """All that was ever logged, less any line that a kill, a full disk or an editor spoilt."""
    for log in (folder / STATE_FOLDER).glob("[0-9a-f]" * 16 + ".jsonl"):
        with log.open("rb") as lines:
            while block := list(itertools.islice(lines, 4096)):
                for line in _parsed(block):
                    match line:
                        case [int(version), *_] if version > FORMAT:
                            raise UsageError(f"{folder} is from a newer torchse: upgrade torchse")
                        case [int(), str(), str(), str(), str(), str()]:
                            yield Entry(*line[1:])


class History:
    """The entries of a folder. Hashes stand for the text, which would take five times the room."""

    def __init__(self, folder: Path) -> None:
        self._files = {
            hash((output, made)): (hash(source), hash(settings), hash(source_stamp))
            for output, made, source, source_stamp, settings in entries(folder)
        }

    def made(self, output: str, status: os.stat_result, source: str) -> bool:
        known = self._files.get(hash((output, stamp(status))))
        return known is not None and known[0] == hash(source)

    def standing(self, *entry: str) -> Standing:
        """Takes the fields of the `Entry` that the job would want to find."""
        output, made, source, source_stamp, settings = entry
        known = self._files.get(hash((output, made)))
        if known is None:
            return Standing.FOREIGN
        if known[:2] != (hash(source), hash(settings)):
            return Standing.DIFFERENT
        return Standing.DONE if known[2] == hash(source_stamp) else Standing.STALE


def _parsed(lines: list[bytes]) -> list[Any]:
    """Many lines in one call, which is several times faster."""
    try:
        return json.loads(b"[%b]" % b",".join(lines))
    except (ValueError, RecursionError):
        return [entry for line in lines for entry in _parsed([line])] if len(lines) > 1 else []


class Ledger:
    """One process's log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._log = folder / STATE_FOLDER / f"{os.urandom(8).hex()}.jsonl"

    def part(self) -> AbstractContextManager[Path]:
        """Where to write an output until it is whole."""
        return part_in(self._log.parent)

    def commit(self, part: Path, entry: Entry, replaces: bool) -> bool:
        """Log a finished part and give it its name, unless that is taken and mustn't be."""
        target = self.folder / entry.output
        if not replaces and os.path.lexists(target):
            return False
        with self._log.open("a") as log:
            log.write(json.dumps([FORMAT, *entry]) + "\n")
        if "/" in entry.output:
            target.parent.mkdir(parents=True, exist_ok=True)
        if not replaces:
            try:
                os.link(part, target)  # unlike a rename, this loses a race with another job
                return True
            except FileExistsError:
                return False
            except OSError:
                pass  # a file system without links
        part.replace(target)
        return True


def sweep(folder: Path) -> None:
    """Remove what dead processes left unfinished."""
    remove_abandoned(folder / STATE_FOLDER, "*.part")

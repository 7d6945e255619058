"""Digests of what recordings hold, for telling whether work that was done on them still stands."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torchse.audio.listing import Recording
from torchse.system.machine import usable_cores
from torchse.system.unfinished import atomic

DIGITS = 16


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:DIGITS]


def file_digest(path: Path) -> str:
    """Empty for what can't be read."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def content_digest(recordings: Sequence[Recording], cache: Path) -> str:
    """Of their names and bytes. `cache` remembers it for as long as no file is touched."""
    paths = [recording.path for recording in recordings]
    names = [recording.name for recording in recordings]
    memo = cache / f"{digest_of(names, *map(_stamp, paths))}.digest"
    if memo.exists() and len(digest := memo.read_text("ascii", "replace")) == DIGITS:
        return digest
    with ThreadPoolExecutor(usable_cores()) as pool:
        digest = digest_of(names, *pool.map(file_digest, paths))
    with atomic(memo) as part:
        part.write_text(digest)
    return digest


def _stamp(path: Path) -> tuple[int, ...]:
    """With the time of the last change, which no program can set back."""
    if not os.path.exists(path):
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

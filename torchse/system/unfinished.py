"""Files that appear whole or not at all, and clearing up after the processes that were killed.

An unfinished file's name says which machine and process write it. No lock is involved, since a
network file system may have none, or keep each node's to itself.
"""

import contextlib
import functools
import os
import re
import socket
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

ABANDONED_SECONDS = 24 * 3600  # with no write, after which another machine's file is removed
_NAME = re.compile(r"\.torchse-(?P<machine>[0-9a-f]{8})-(?P<process>\d+)-[0-9a-f]+\.part")


@contextlib.contextmanager
def part_in(folder: Path) -> Iterator[Path]:
    """A hidden path, for the block to write and rename."""
    path = folder / f".torchse-{_machine()}-{os.getpid()}-{os.urandom(6).hex()}.part"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with part_in(path.parent) as part:
        yield part
        part.replace(path)


def remove_abandoned(folder: Path, pattern: str = ".torchse-*.part") -> None:
    for part in folder.glob(pattern):
        with contextlib.suppress(OSError):  # finished meanwhile, or another user's
            if _has_died(part.name) or time.time() - part.stat().st_mtime > ABANDONED_SECONDS:
                part.unlink()


def _has_died(name: str) -> bool:
    import psutil

    writer = _NAME.fullmatch(name)
    if not writer or writer["machine"] != _machine():
        return False
    try:
        return psutil.Process(int(writer["process"])).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@functools.cache
def _machine() -> str:
    """The same for processes that can see each other: a container counts as another machine."""
    identity = socket.gethostname()
    with contextlib.suppress(OSError):  # only Linux has these
        identity += Path("/proc/sys/kernel/random/boot_id").read_text()
        identity += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(identity.encode()):08x}"

"""What this process may use of the machine, and files that appear whole or not at all."""

import contextlib
import ctypes
import math
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def usable_cores() -> int:
    """The cores in this process's affinity mask, capped by its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    root = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / name).read_text() for name in files).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_part_prefix(path)}{os.urandom(6).hex()}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_unfinished(path: Path) -> None:
    """Remove what `atomic` left of this path when its process was killed."""
    for part in path.parent.glob(f"{_part_prefix(path)}*.part"):
        part.unlink(missing_ok=True)


def _part_prefix(path: Path) -> str:
    return f".torchse-{zlib.crc32(os.fsencode(path.name)):08x}-"


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks, in a process of our own.

    By default it returns each large tensor to the kernel, and faulting the pages back in costs a
    third of a network's time.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**30), (mmap_max, 0), (arena_max, 1)):
            mallopt(option, value)


def keep_some_freed_memory() -> None:
    """The same within 62 MB, and without changing a setting of the caller's process: glibc raises
    its own limits when it sees a block of this size freed."""
    np.empty(31 << 20, np.uint8)

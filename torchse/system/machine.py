"""What this process may use of the machine, and how it finds files."""

import contextlib
import ctypes
import math
import os
import sys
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


def has_bfloat16() -> bool:
    """Whether the cores multiply in it. Elsewhere it is emulated, and slow."""
    cores = Path("/proc/cpuinfo")
    return cores.exists() and "avx512_bf16" in cores.read_text()


def starts_with(path: Path, text: str) -> bool:
    """How a file that we wrote is told from a user's own."""
    start = text.encode()
    with path.open("rb") as file:
        return file.read(len(start)) == start


def absolute(path: str | Path) -> str:
    """Like `os.path.abspath`, but `link/..` is where the system takes it to be."""
    plain = os.path.abspath(path)
    start, climb, rest = f"{path}/".rpartition("../")
    if not climb or "\0" in plain or os.path.realpath(plain) == os.path.realpath(path):
        return plain
    return os.path.normpath(os.path.join(os.path.realpath(start + climb), rest))


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks, in a process of our own.

    By default it returns each large tensor to the kernel, and faulting the pages back in costs a
    third of a network's time.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold = -1
        mmap_max = -4
        arena_max = -8
        for option, value in ((trim_threshold, 2**30), (mmap_max, 0), (arena_max, 1)):
            mallopt(option, value)


def keep_some_freed_memory() -> None:
    """The same within 62 MB, and without changing a setting of the caller's process: glibc raises
    its own limits when it sees a block of this size freed."""
    np.empty(31 << 20, np.uint8)

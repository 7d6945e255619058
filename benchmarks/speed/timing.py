"""Audio to time on, and stopwatches."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import soundfile
import torch
from threadpoolctl import threadpool_limits

from torchse.system.machine import usable_cores
from torchse.system.paths import SAMPLE

RATE = 16000
TORCHSE = [sys.executable, "-m", "torchse"]
ENHANCE = [*TORCHSE, "enhance", "--device", "cpu"]
Rows = Iterator[tuple[str, ...]]
rng = np.random.default_rng(0)
_sample = functools.cache(lambda: soundfile.read(SAMPLE)[0])


def audio(seconds: float, rate: int = RATE) -> np.ndarray:
    """The bundled sample from a random point on, at a random speed, in fresh noise."""
    sample, count = _sample(), round(seconds * rate)
    steps = rng.uniform(0.8, 1.25) * RATE / rate * np.arange(count)
    wave = np.interp(
        (rng.integers(len(sample)) + steps) % len(sample), np.arange(len(sample)), sample
    )
    return (wave + rng.normal(0, 0.005, count)).astype(np.float32)


def microphones(seconds: float, count: int, rate: int = RATE) -> np.ndarray:
    """`(channel, time)`: that audio and a point noise, from different directions."""
    wave, noise = audio(seconds, rate), rng.normal(0, 0.02, round(seconds * rate)).astype("f")
    return np.stack(
        [np.roll(wave, k) / (1 + k) + np.roll(noise, -k) * (1 + k) ** 0.5 for k in range(count)]
    )


def write_long(path: Path, minutes: int, channels: int = 1, rate: int = RATE) -> Path:
    minute = microphones(60, channels, rate).T
    with soundfile.SoundFile(path, "w", rate, channels) as file:
        for _ in range(minutes):
            file.write(minute)
    return path


def write_clips(folder: Path, seconds: np.ndarray, channels: int = 1) -> Path:
    folder.mkdir()
    for number, length in enumerate(seconds):
        wave = audio(length) if channels == 1 else microphones(length, channels).T
        soundfile.write(folder / f"{number}.wav", wave, RATE)
    return folder


def write_corpus(folder: Path, count: int, rate: int, suffix: str) -> float:
    """Files of 2 to 10 s. Returns their seconds."""
    folder.mkdir()
    long = audio(120, rate)
    lengths = (rng.uniform(2, 10, count) * rate).astype(int)
    for number, length in enumerate(lengths):
        start = rng.integers(len(long) - length)
        soundfile.write(folder / f"{number}.{suffix}", long[start : start + length], rate)
    return lengths.sum() / rate


def writing_seconds(out: Path) -> float:
    """From a job's first output to its last, which leaves out the start-up."""
    return float(np.ptp([path.stat().st_mtime for path in out.glob("[0-9]*")]))


def timed(call: Callable[[], Any], repeats: int = 1) -> float:
    """The shortest of some runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*words: Any, repeats: int = 1, **environment: str) -> float:
    options = {"check": True, "capture_output": True, "env": os.environ | environment}
    return timed(lambda: subprocess.run(list(map(str, words)), **options), repeats)


def watched(*words: Any) -> tuple[float, float]:
    """A command's seconds, and the peak of its processes' memory in MB, shared pages once."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, words)), stderr=subprocess.DEVNULL) as process:
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                assert process.wait(0.25) == 0, words
                return time.perf_counter() - start, peak / 1e6
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    with threadpool_limits(count):
        torch.set_num_threads(count)
        yield
    torch.set_num_threads(usable_cores())


def race(what: str, ours: float, peer: float) -> tuple[str, ...]:
    return what, f"{ours:.3g} s", f"{peer:.3g} s", f"{peer / ours:.1f}x"

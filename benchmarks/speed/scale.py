"""Large corpora: many files, a job run again, Ray, and what each codec costs."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import soundfile
from timing import ENHANCE, RATE, Rows, audio, command, on_cores, rng, timed, watched, write_clips

from torchse.audio.reading import read_audio, resample
from torchse.audio.writing import Format, write_audio


def many_files(folder: Path) -> Rows:
    clips, runs = list(write_clips(folder / "clips", rng.uniform(0.5, 1.5, 500)).iterdir()), {}
    for count in (10_000, 100_000):
        for number in range(count):
            (place := folder / f"in{count}/{number // 1000}").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(clips[number % len(clips)], place / f"{number}.wav")
        os.sync()
        runs[count] = watched(*ENHANCE, place.parent, folder / f"out{count}")
    (few, small), (many, large) = runs.values()
    yield (
        "100,000 files of 0.5-1.5 s, against 10,000",
        f"{many:.1f} s",
        f"{few:.1f} s",
        f"{many / few:.1f}",
    )
    yield "their peak memory", f"{large:.0f} MB", f"{small:.0f} MB", f"{large / small:.2f}"
    again = command(*ENHANCE, place.parent, folder / "out100000")
    yield (
        "the finished job again, against its first run",
        f"{again:.1f} s",
        f"{many:.1f} s",
        f"{again / many:.1%}",
    )


def ray(folder: Path) -> Rows:
    """From each job's first output to its last, which leaves out the start-up."""
    source, speeds = write_clips(folder / "clips", rng.uniform(2, 10, 3600)), []
    for name, options in (("ray", ["--ray", "local"]), ("local", [])):
        total = command(*ENHANCE, source, folder / name, *options)
        times = [path.stat().st_mtime for path in (folder / name).glob("*.wav")]
        speeds.append((3600 * 6 / (max(times) - min(times)), total - (max(times) - min(times))))
    (on_ray, ray_rest), (local, local_rest) = speeds
    yield (
        "6 h of clips on Ray, against local workers",
        f"{on_ray:.0f}x",
        f"{local:.0f}x",
        f"{on_ray / local:.0%}",
    )
    yield "start-up and shutdown", f"{ray_rest:.1f} s", f"{local_rest:.1f} s", ""


def codecs(folder: Path) -> Rows:
    """Times real time on one core, for mono clips of 6 s."""
    kinds = [
        ("wav", RATE, "WAV"),
        ("flac", RATE, "FLAC"),
        ("flac", 48000, "FLAC"),
        ("mp3", 48000, "FLAC"),
        ("opus", RATE, "FLAC"),
    ]
    for suffix, rate, container in kinds:
        path, wave = folder / f"{rate}.{suffix}", audio(6, rate)[None]
        soundfile.write(path, wave[0], rate, *(("OPUS", None, "OGG") if suffix == "opus" else ()))
        steps = [
            lambda path=path: read_audio(path),
            lambda x=wave, rate=rate: resample(resample(x, rate, RATE), RATE, rate),
            lambda x=wave, r=rate, c=container: write_audio(
                folder / str(time.time()), [x], r, 1, Format(c, "PCM_16")
            ),
        ]
        with on_cores(1):
            seconds = np.array([timed(step, 30) for step in steps])
        yield (
            f"{rate // 1000} kHz {suffix} to {container}",
            *(f"{6 / s:,.0f}" if s > 1e-5 else "" for s in [*seconds, seconds.sum()]),
        )


codecs.header = "files", "decoding", "resampling both ways", "encoding", "all three"

BENCHMARKS = [many_files, ray, codecs]

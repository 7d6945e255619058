"""From a raw corpus to a training set: converting, scoring, and tar shards."""

import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundfile
from timing import (
    ENHANCE,
    TORCHSE,
    Rows,
    command,
    microphones,
    race,
    rng,
    timed,
    watched,
    write_clips,
)

from torchse.system.machine import usable_cores

HERE = Path(__file__).parent


def converting(folder: Path) -> Rows:
    """It needs the `ffmpeg` program."""
    cores = usable_cores()
    (source := folder / "mp3").mkdir()
    (between := folder / "between").mkdir()
    for number in range(600):  # like Common Voice's
        path = source / f"{number}.mp3"
        if number < 40:
            soundfile.write(path, microphones(rng.uniform(2, 10), 1, 48000).T, 48000)
        else:
            shutil.copyfile(source / f"{number % 40}.mp3", path)

    def convert(path: Path) -> None:
        command("ffmpeg", "-i", path, "-ar", 16000, "-ac", 1, between / f"{path.stem}.flac")

    with ThreadPoolExecutor(cores) as pool:
        peer = timed(lambda: list(pool.map(convert, source.iterdir())))
    script = sys.executable, HERE / "peer_pool.py", "noisereduce"
    peer += command(*script, between, folder / "peer", cores, OMP_NUM_THREADS="1")
    ours = command(*ENHANCE, source, folder / "ours", "--rate", 16000, "--mono", "--float32")
    yield race("1 h of 48 kHz MP3 to 16 kHz FLAC, against ffmpeg then noisereduce", ours, peer)
    for name, files in (("those files", source), ("them as 16 kHz FLAC", between)):
        scored = command(*TORCHSE, "score", files, "--out", folder / name, "--device", "cpu")
        enhanced = command(*ENHANCE, files, folder / f"{name} enhanced")
        yield race(f"`score` on {name}, against `enhance`", scored, enhanced)


def shards(folder: Path) -> Rows:
    clips = list(write_clips(folder / "clips", rng.uniform(0.3, 0.7, 500)).iterdir())
    for count in (50, 5):
        (folder / f"{count}").mkdir()
        for number in range(count):
            with tarfile.open(folder / f"{count}/{number}.tar", "w") as shard:
                for index in range(1000):
                    shard.add(clips[index % len(clips)], f"{number}/{index}.wav")
    for path in (folder / "50").iterdir():
        shutil.unpack_archive(path, folder / "loose")
    (packed, most), (loose, _), (_, least) = (
        watched(*ENHANCE, folder / name, folder / f"{name}-out") for name in ("50", "loose", "5")
    )
    yield race("50,000 clips of 0.5 s in 50 shards, against loose files", packed, loose)
    yield "their peak memory, against 5 shards", f"{most:.0f} MB", f"{least:.0f} MB", ""


BENCHMARKS = [converting, shards]

"""The command line and the Python call, beside the tools that people use for the same job."""

import json
import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

import noisereduce
import numpy as np
import soundfile
import torch
from timing import (
    ENHANCE,
    RATE,
    TORCHSE,
    Rows,
    audio,
    command,
    microphones,
    on_cores,
    race,
    rng,
    timed,
    write_clips,
    write_long,
)

import torchse
from torchse.system.machine import keep_freed_memory, keep_some_freed_memory, usable_cores
from torchse.system.paths import SAMPLE

HERE = Path(__file__).parent


def time_bare_model(name: str) -> float:
    """Its best speed on one core, in times real time."""
    keep_freed_memory()
    model, clips = torchse.load(name), torch.from_numpy(np.stack([audio(6) for _ in range(6)]))
    with on_cores(1), torch.no_grad():
        return 20 * 36 / timed(lambda: [model(clips) for _ in range(20)], 2)


def files(folder: Path) -> Rows:
    seconds, cores = rng.uniform(2, 10, 1200), usable_cores()
    source = write_clips(folder / "clips", seconds)
    script = HERE / "peer_pool.py", "noisereduce"
    peer = command(sys.executable, *script, source, folder / "peer", cores, OMP_NUM_THREADS="1")
    for model in ("default", "wiener"):
        ours = command(*ENHANCE, source, folder / model, "-m", model, "--float32")
        yield race(f"`{model}`, 2 h of 2-10 s WAV files, against noisereduce", ours, peer)
        start_up = command(
            *ENHANCE, source, folder / "one", "-m", model, "--limit", 1, "--overwrite"
        )
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            bare = sum(pool.map(time_bare_model, [model] * cores, chunksize=1))
        speed = seconds.sum() / (ours - start_up)
        yield (
            "the same after start-up, against the bare model on every core",
            f"{speed:.0f}x",
            f"{bare:.0f}x",
            f"{speed / bare:.0%}",
        )


def full_band(folder: Path) -> Rows:
    """48 kHz stereo FLAC. DeepFilterNet3 is timed on two files a core, without its start-up."""
    cores = usable_cores()
    source, few = folder / "all", folder / "few"
    for place, count in ((source, 60), (few, 2 * cores)):
        place.mkdir()
        for number in range(count):
            soundfile.write(place / f"{number}.flac", microphones(30, 2, 48000).T, 48000)
    ours = command(*ENHANCE, source, folder / "ours", "--float32")
    pool = sys.executable, HERE / "peer_pool.py"
    peer = command(*pool, "noisereduce", source, folder / "a", cores, OMP_NUM_THREADS="1")
    yield race("30 minutes in 60 files, against noisereduce", ours, peer)
    (nothing := folder / "nothing").mkdir()
    idle, busy = (command(*pool, "deepfilternet", x, f"{x}-out", cores) for x in (nothing, few))
    yield race("against DeepFilterNet3", ours, (busy - idle) * 60 / (2 * cores))
    long = write_long(folder / "long.flac", 30, 2, 48000)
    alone = command(*ENHANCE, long, folder / "ours", "--float32")
    yield race("the same in one file, against 60", alone, ours)


def time_noisereduce(count: int, seconds: float, warm: bool) -> float:
    """Much of noisereduce's time goes on page faults, unless the allocator keeps freed memory."""
    clips = [audio(seconds) for _ in range(count)]
    if warm:
        keep_some_freed_memory()
    with on_cores(1):
        return timed(lambda: [noisereduce.reduce_noise(clip, RATE) for clip in clips], 3)


def in_memory(folder: Path) -> Rows:
    """The peer runs in fresh processes, a share of the clips each. Their start isn't counted."""
    clips = np.stack([audio(10) for _ in range(48)])
    for cores in sorted({1, usable_cores()}):
        with on_cores(cores):
            ours = timed(lambda: torchse.enhance(clips, RATE, device="cpu"), 3)
            each = timed(lambda: [torchse.enhance(clip, RATE, device="cpu") for clip in clips], 3)
        for warm in (False, True):
            with multiprocessing.get_context("spawn").Pool(cores) as pool:
                shares = [(len(share), 10, warm) for share in np.array_split(clips, cores)]
                peer = max(pool.starmap(time_noisereduce, shares, chunksize=1))
            yield race(f"`default`, 48 10 s clips, cores: {cores}, warm peer: {warm}", ours, peer)
            yield race("the same, a call per clip", each, peer)


def one_call(folder: Path) -> Rows:
    """In one process, which is the peer's best case: torchse has warmed the allocator."""
    for what, wave, repeats in (
        ("a 3 s clip", audio(3), 20),
        ("an hour", np.tile(audio(60), 60), 1),
    ):
        ours = timed(lambda x=wave: torchse.enhance(x, RATE, device="cpu"), repeats)
        peer = min(
            timed(lambda x=wave, jobs=jobs: noisereduce.reduce_noise(x, RATE, n_jobs=jobs), repeats)
            for jobs in {1, usable_cores()}
        )
        yield race(
            f"`torchse.enhance` on {what}, against noisereduce at its best n_jobs", ours, peer
        )


def start(folder: Path) -> Rows:
    ours = command(*ENHANCE, SAMPLE, folder / "a.flac", "--overwrite", repeats=5)
    for what, script in (("", ""), (" with no clean-up at exit", "; import os; os._exit(0)")):
        bare = command(sys.executable, "-c", f"import torch{script}", repeats=5)
        yield (
            f"one short file from cold, against `import torch`{what}",
            f"{ours:.3g} s",
            f"{bare:.3g} s",
            f"{ours - bare:+.2f} s",
        )
    yield "`torchse --help`", f"{command(*TORCHSE, '--help', repeats=5):.2g} s", "", ""


def evaluate(folder: Path) -> Rows:
    clean, noisy = write_clips(folder / "clean", rng.uniform(2, 6, 200)), folder / "noisy"
    noisy.mkdir()
    for path in clean.iterdir():
        wave = soundfile.read(path)[0]
        soundfile.write(noisy / path.name, wave + rng.normal(0, 0.02, len(wave)), RATE)
    ours = command(*TORCHSE, "evaluate", clean, noisy, "--out", folder, "--metrics", "pesq,stoi")
    begin = time.perf_counter()
    printed = subprocess.check_output([sys.executable, HERE / "plain_scoring.py", clean, noisy])
    peer = time.perf_counter() - begin
    means = json.loads((folder / "summary.json").read_text())["mean"]
    np.testing.assert_allclose(list(map(float, printed.split())), list(means.values()), atol=1e-6)
    yield race("`evaluate`, PESQ and STOI of 200 files, against a plain loop", ours, peer)


BENCHMARKS = [files, full_band, in_memory, one_call, start, evaluate]

"""Helpers for tests that run whole jobs."""

import subprocess
import sys

import numpy as np
import soundfile
from signals import files_in, noisy, save

WIENER = ("-m", "wiener")


def command(*arguments, model="wiener"):
    options = "-m", model, "--float32"
    return [sys.executable, "-m", "torchse", "enhance", *map(str, arguments), *options]


def make_corpus(folder, count):
    rng, wave = np.random.default_rng(0), noisy(50)
    for k in range(count):
        samples = 45 * 16000 if k % 100 == 0 else rng.integers(8000, 80000)
        save(folder / f"{k % 7}/{k}.wav", wave[rng.integers(80000) :][:samples])


def assert_like_an_unbroken_run(source, out, model="wiener"):
    """Every output is there and within 1 LSB, and nothing unfinished is left."""
    unbroken = out.with_name("unbroken")
    subprocess.run(command(source, unbroken, model=model), check=True)
    assert files_in(out) == files_in(source)
    for name in files_in(source):
        ours, theirs = (
            soundfile.read(folder / name, dtype="int16")[0] for folder in (out, unbroken)
        )
        assert np.abs(ours.astype(int) - theirs).max() <= 1
    assert {path.suffix for path in (out / ".torchse").iterdir()} == {".jsonl", ".root"}

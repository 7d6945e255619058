"""Times torchse beside its peers, on generated audio. Run it on a quiet machine.

python benchmarks/speed.py [NAME ...]

The names are files, in_memory, harmonic, nmf, convolutive, memory, mixing and start.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import logmmse
import noisereduce
import numpy as np
import soundfile
import torch
import torchnmf
from sklearn.decomposition import non_negative_factorization
from threadpoolctl import threadpool_limits

import torchse
from torchse import config
from torchse.methods.nmf import NMF, divergence
from torchse.methods.scrnmf import ConvolutiveNMF
from torchse.paths import SAMPLE
from torchse.system import keep_some_freed_memory, usable_cores
from torchse.tables import markdown
from torchse.training.cache import cached_corpus
from torchse.training.loop import LoopSettings, Trainer
from torchse.training.mixing import Mixer, MixSettings
from torchse.training.plan import pick

RATE = 16000
ENHANCE = [sys.executable, "-m", "torchse", "enhance", "--device", "cpu"]
Rows = Iterator[tuple[str, str, str, str]]
rng = np.random.default_rng(0)
np.seterr(all="ignore")  # importing logmmse makes every underflow an error


def audio(seconds: float) -> np.ndarray:
    """The bundled sample from a random point on, at a random speed, in fresh noise."""
    sample, count = soundfile.read(SAMPLE)[0], round(seconds * RATE)
    position = (rng.integers(len(sample)) + rng.uniform(0.8, 1.25) * np.arange(count)) % len(sample)
    wave = np.interp(position, np.arange(len(sample)), sample) + rng.normal(0, 0.005, count)
    return wave.astype(np.float32)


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


def race(what: str, ours: float, peer: float) -> tuple[str, str, str, str]:
    return what, f"{ours:.3g} s", f"{peer:.3g} s", f"{peer / ours:.1f}x"


def files(folder: Path) -> Rows:
    (source := folder / "clips").mkdir()
    for number, seconds in enumerate(rng.uniform(2, 10, 1200)):
        soundfile.write(source / f"{number}.wav", audio(seconds), RATE)
    script = Path(__file__).with_name("noisereduce_pool.py")
    peer = command(
        sys.executable, script, source, folder / "peer", usable_cores(), OMP_NUM_THREADS="1"
    )
    for model in ("default", "wiener", "nmf", "enmf", "ddae"):
        ours = command(*ENHANCE, source, folder / model, "-m", model)
        yield race(f"`{model}`, 2 h of 2-10 s WAV files, against noisereduce", ours, peer)


def time_noisereduce(count: int, warm: bool) -> float:
    """Most of noisereduce's time goes on page faults, unless the allocator keeps freed memory."""
    clips = [audio(10) for _ in range(count)]
    if warm:
        keep_some_freed_memory()
    with threadpool_limits(1):
        return timed(lambda: [noisereduce.reduce_noise(clip, RATE) for clip in clips], 2)


def in_memory(folder: Path) -> Rows:
    """The peer runs in fresh processes, a share of the clips each. Their start isn't counted."""
    clips = np.stack([audio(10) for _ in range(48)])
    for cores in sorted({1, usable_cores()}):
        torch.set_num_threads(cores)
        ours = timed(lambda: torchse.enhance(clips, RATE, device="cpu"), 3)
        each = timed(lambda: [torchse.enhance(clip, RATE, device="cpu") for clip in clips], 2)
        for warm in (False, True):
            with multiprocessing.get_context("spawn").Pool(cores) as pool:
                shares = [(len(share), warm) for share in np.array_split(clips, cores)]
                peer = max(pool.starmap(time_noisereduce, shares, chunksize=1))
            what = f"`default`, 48 10 s clips in memory, cores: {cores}, warm peer: {warm}"
            yield race(what, ours, peer)
            yield race("the same, a call per clip", each, peer)


def harmonic(folder: Path) -> Rows:
    clips = (np.stack([audio(6) for _ in range(24)]) * 2**15).astype(np.int16)
    with threadpool_limits(1):
        torch.set_num_threads(1)
        peer = timed(lambda: [logmmse.logmmse(clip, RATE) for clip in clips], 3)
        for model in ("hnm", "enmf_hnm", "scrnmf", "ddae_ldc"):
            ours = timed(lambda model=model: torchse.enhance(clips, RATE, model, device="cpu"), 3)
            yield race(f"`{model}`, 24 6 s clips in memory, 1 core, against logmmse", ours, peer)
    torch.set_num_threads(usable_cores())


def convolutive(folder: Path) -> Rows:
    """torchnmf's default of 200 steps, against the first of our fits that is as good."""
    data = (
        torchse.load("wiener")
        .analyse(torch.from_numpy(np.concatenate([audio(5) for _ in range(6)])))
        .abs()[None]
        + 1e-6
    )
    torch.manual_seed(0)
    nmfd = torchnmf.nmf.NMFD(data.mT.shape, rank=16, T=8)
    peer = timed(lambda: nmfd.fit(data.mT.contiguous(), beta=1, tol=0))
    goal = divergence(data.double(), nmfd().detach().mT.double(), 1)

    def fit(steps: int) -> torch.Tensor:
        return ConvolutiveNMF(16, 8, noise_rank=0, iterations=steps)(data, sparsity=0).speech

    ours = time_to_reach(goal, fit, data, 1)
    yield race("convolutive NMF, 16 atoms of 8 frames, 30 s, against torchnmf", ours, peer)


def time_to_reach(
    goal: torch.Tensor, fit: Callable[[int], torch.Tensor], data: torch.Tensor, beta: int
) -> float:
    for steps in range(10, 401, 10):
        start = time.perf_counter()
        model = fit(steps)
        seconds = time.perf_counter() - start
        if divergence(data.double(), model.double(), beta) <= goal:
            return seconds
    raise RuntimeError("the peer's divergence wasn't reached")


def nmf(folder: Path) -> Rows:
    """scikit-learn's default of 200 steps, against the first of our fits that is as good."""
    wave = torch.from_numpy(np.concatenate([audio(5) for _ in range(24)]))
    data = torchse.load("wiener").analyse(wave).abs() + 1e-6
    for beta in (0, 1, 2):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            h, w, _ = non_negative_factorization(
                data.numpy(),
                n_components=64,
                init="random",
                solver="mu",
                beta_loss=beta,
                tol=0,
                random_state=0,
            )
        peer = time.perf_counter() - start
        goal = divergence(data.double(), torch.from_numpy(h @ w).double(), beta)

        def fit(steps: int, beta: int = beta) -> torch.Tensor:
            return torch.matmul(*NMF(64, beta, iterations=steps)(data))

        ours = time_to_reach(goal, fit, data, beta)
        yield race(f"NMF, beta {beta}, 64 atoms, 2 min, against scikit-learn", ours, peer)


def memory(folder: Path) -> Rows:
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    for minutes in (5, 50):
        soundfile.write(folder / f"{minutes}.wav", np.tile(audio(60), minutes), RATE)
    for model in ("default", "enmf"):
        long, short = (
            float(
                subprocess.check_output(
                    [
                        sys.executable,
                        "-c",
                        script,
                        *ENHANCE,
                        folder / name,
                        folder / model,
                        "-m",
                        model,
                    ]
                )
            )
            for name in ("50.wav", "5.wav")
        )
        what = f"`{model}`, peak memory, a 50 min file against a 5 min one"
        yield what, f"{long:.0f} MB", f"{short:.0f} MB", f"{long / short:.2f}"


def mixing(folder: Path) -> Rows:
    for number in range(20):
        soundfile.write(folder / f"{number}.wav", audio(30), RATE)
    corpus, cpu = cached_corpus(folder, RATE, folder), torch.device("cpu")
    plan = config.compose(config.options("train")["rdae"])
    settings = pick(LoopSettings, plan)
    mixer = Mixer(
        corpus, corpus, MixSettings(**config.read_yaml(config.options("data")["mixed"])), cpu
    )
    trainer = Trainer(torchse.load("rdae", weights=None), settings, cpu, folder)
    step = timed(lambda: [trainer.step(mixer) for _ in range(5)], 2) / 5
    mix = timed(lambda: [mixer(settings.batch_size, rng) for _ in range(5)], 2) / 5
    yield (
        "reading and mixing, against a whole `rdae` step",
        f"{mix:.3g} s",
        f"{step:.3g} s",
        f"{mix / step:.0%}",
    )


def start(folder: Path) -> Rows:
    ours = command(*ENHANCE, SAMPLE, folder / "a.flac", "--overwrite", repeats=3)
    bare = command(sys.executable, "-c", "import torch", repeats=3)
    yield (
        "one short file from cold, against `import torch`",
        f"{ours:.3g} s",
        f"{bare:.3g} s",
        f"{ours - bare:+.2f} s",
    )


if __name__ == "__main__":
    benchmarks = {
        f.__name__: f for f in (files, in_memory, harmonic, nmf, convolutive, memory, mixing, start)
    }
    table = [("what", "torchse", "other", "ratio")]
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            table += benchmarks[name](Path(folder))
    print(markdown(table))

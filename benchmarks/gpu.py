"""The CUDA tests, and the GPU's speeds on generated audio, less the rows that lack a library.

python benchmarks/gpu.py

`--device cpu --scale 0.01` only checks that the script works.
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchse.core.enhancer import Enhancer
from torchse.dsp.framing import Framing
from torchse.dsp.stft import analyse
from torchse.methods.nmf import NMF, divergence
from torchse.models.loading import load
from torchse.stages.pmwf import PMWF
from torchse.system.tables import markdown

RATE = 16000
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", type=torch.device, default="cuda")
parser.add_argument("--scale", type=float, default=1.0, help="of every amount of audio")
ARGS = parser.parse_args()


def scaled(count: int) -> int:
    return max(2, round(count * ARGS.scale))


def voices(count: int, seconds: int) -> torch.Tensor:
    """Buzzes in bursts like syllables, in noise."""
    time = torch.arange(seconds * RATE, device=ARGS.device) / RATE
    pitch = 100 + 150 * torch.rand(count, 1, device=ARGS.device)
    buzz = ((pitch * (time + 0.02 * (3 * time).sin())) % 1 - 0.5) * (12 * time + pitch).sin().relu()
    return 0.3 * buzz + 0.02 * torch.randn_like(buzz)


def timed(call: Callable[[], Any], repeats: int = 5) -> float:
    """The shortest of some runs, each to its last kernel's end."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        if ARGS.device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def shipped(name: str) -> Enhancer:
    return load(name).to(ARGS.device)


@torch.no_grad()
def on_the_device(name: str) -> str:
    model, waves = shipped(name), voices(scaled(256), 10)
    return f"{10 * len(waves) / timed(lambda: model(waves)):,.0f}x real time"


@torch.no_grad()
def pmwf() -> str:
    model, waves = Enhancer([PMWF()]).to(ARGS.device), voices(scaled(64), 10)
    waves = torch.stack([waves.roll(k, 1) + 0.01 * torch.randn_like(waves) for k in range(4)], 1)
    return f"{10 * len(waves) / timed(lambda: model(waves)):,.0f}x real time"


def nmf() -> str:
    """torchnmf's default of 200 steps, against the first of our fits that is as good."""
    import torchnmf

    data = analyse(voices(scaled(120), 10), Framing()).abs().flatten(0, 1) + 1e-6
    torchnmf.nmf.NMF(data.shape, 128).to(ARGS.device).fit(data, beta=1, max_iter=5)  # warms up
    peer = torchnmf.nmf.NMF(data.shape, 128).to(ARGS.device)
    seconds = timed(lambda: peer.fit(data, beta=1, tol=0), 1)
    goal = divergence(data.double(), peer().detach().double(), 1)
    for steps in range(10, 401, 10):
        fit = functools.partial(NMF(128, 1, iterations=steps), data)
        if divergence(data.double(), torch.matmul(*fit()).double(), 1) <= goal:
            return f"{seconds / timed(fit, 2):.1f}x torchnmf"
    return "torchnmf's divergence wasn't reached"


def files() -> str:
    import soundfile

    from torchse.jobs.job import enhance_files

    clips, count = voices(200, 10).cpu().numpy(), scaled(30_000)
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "in")).mkdir()
        for number, seconds in enumerate(np.random.default_rng(0).uniform(2, 10, count)):
            soundfile.write(
                source / f"{number}.wav", clips[number % 200, : int(seconds * RATE)], RATE
            )
        start = time.perf_counter()
        done = enhance_files(
            source, Path(folder, "out"), shipped("rdae").cpu(), device=str(ARGS.device)
        )
        return f"{done.seconds / (time.perf_counter() - start):,.0f}x real time, with start-up"


def training(name: str) -> str:
    from torchse.training.corpus import Corpus, Span
    from torchse.training.dictionary import learn_dictionary
    from torchse.training.loop import Trainer
    from torchse.training.mixing.mixer import Mixer
    from torchse.training.plans import make_plan

    samples = voices(60, 10).half().reshape(-1, 1).cpu().numpy()
    corpus = Corpus(samples, [Span(str(k), 10 * RATE * k, 10 * RATE) for k in range(60)], RATE)
    if name == "enmf":
        plan = make_plan("dictionary", {"batch_size": scaled(2048), "steps": 10})
        arguments = corpus, True, Framing(), load(name).stages[0].factoriser(128), plan, ARGS.device
        seconds = timed(lambda: learn_dictionary(*arguments), 2)
        each = plan.crop_seconds
    else:
        plan = make_plan(name, {"batch_size": scaled(256), "steps": 10})
        trainer = Trainer(load(name, weights=None), plan, ARGS.device, Path())
        mixer = Mixer(corpus, corpus, plan.data, ARGS.device)
        seconds = timed(lambda: [trainer.step(mixer) for _ in range(10)], 2)
        each = mixer.canvas.seconds
    return f"{10 * plan.batch_size * each / seconds:,.0f} s of audio a second"


ROWS = {
    "`default`, tensors on the device": functools.partial(on_the_device, "rdae"),
    "`default`, WAV files in to files out": files,
    "`enmf`": functools.partial(on_the_device, "enmf"),
    "its NMF": nmf,
    "`pmwf`, 4 channels": pmwf,
    **{f"`train {name}`": functools.partial(training, name) for name in ("ddae", "rdae", "enmf")},
}

if __name__ == "__main__":
    if ARGS.device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("there is no GPU")
    tests = [sys.executable, "-m", "pytest", "-q", "-k", "cuda"]
    status = subprocess.run(tests, cwd=Path(__file__).parent.parent).returncode
    name = torch.cuda.get_device_name(ARGS.device) if ARGS.device.type == "cuda" else "the CPU"
    table = [
        ["work", f"on {name}"],
        ["the CUDA tests", "failed or can't run" if status else "no failures"],
    ]
    for what, measure in ROWS.items():
        try:
            table.append([what, measure()])
        except ImportError as error:
            print(f"left out {what}: no {error.name}")
    print(markdown(table))

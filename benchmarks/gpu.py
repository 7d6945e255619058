"""A GPU's speeds, on generated audio.

python benchmarks/gpu.py

`--device cpu --scale 0.01` only checks that the script works.
"""

import argparse
import functools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from torchse import enhance, load
from torchse.dsp.framing import Framing
from torchse.dsp.stft import analyse
from torchse.methods.nmf import NMF, divergence
from torchse.system.machine import usable_cores
from torchse.system.paths import SAMPLE
from torchse.training.corpus import Corpus, Span
from torchse.training.loop import Trainer
from torchse.training.mixing.mixer import Mixer
from torchse.training.plans import make_plan

SPEED = Path(__file__).parent / "speed"
sys.path.insert(0, str(SPEED))
from timing import TORCHSE, command, write_corpus, writing_seconds  # noqa: E402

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


def speed(seconds: float, call: Callable[[], Any], repeats: int = 5) -> str:
    return f"{seconds / timed(call, repeats):,.0f}x real time"


@torch.no_grad()
def bare(is_half: bool) -> str:
    model, waves = load().to(ARGS.device), voices(scaled(256), 10)
    with torch.autocast(ARGS.device.type, torch.float16, is_half and ARGS.device.type == "cuda"):
        return speed(10 * len(waves), lambda: model(waves))


@torch.no_grad()
def torch_gate() -> str:
    from noisereduce.torchgate import TorchGate

    gate, waves = TorchGate(RATE, nonstationary=True).to(ARGS.device), voices(scaled(256), 10)
    return speed(10 * len(waves), lambda: gate(waves))


def call(count: int, seconds: int, is_joined: bool, is_numpy: bool) -> str:
    waves = voices(scaled(count), seconds)
    waves = waves.flatten() if is_joined else waves
    audio = waves.cpu().numpy() if is_numpy else waves
    return speed(waves.numel() / RATE, lambda: enhance(audio, RATE, device=ARGS.device))


def short_clip() -> str:
    (clip,) = voices(1, 3)
    return f"{1000 * timed(lambda: enhance(clip, RATE), 20):.2f} ms"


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


def files(count: int, rate: int, suffix: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, ours, bare = (Path(folder, name) for name in ("in", "ours", "bare"))
        seconds = write_corpus(source, scaled(count), rate, suffix)
        total = command(*TORCHSE, "enhance", source, ours, "--device", ARGS.device)
        command(sys.executable, SPEED / "bare_loop.py", source, bare, usable_cores(), "int16")
        share = writing_seconds(bare) / writing_seconds(ours)
        return f"{seconds / total:,.0f}x real time; after start-up, {share:.0%} of the codecs alone"


def short_file() -> str:
    with tempfile.TemporaryDirectory() as folder:
        job = *TORCHSE, "enhance", SAMPLE, folder, "--overwrite"
        usual, on_cpu = (command(*job, *more, repeats=3) for more in ((), ("--device", "cpu")))
        return f"{usual:.2f} s; with `--device cpu`, {on_cpu:.2f} s"


def training() -> str:
    samples = voices(60, 10).half().reshape(-1, 1).cpu().numpy()
    corpus = Corpus(samples, [Span(str(k), 10 * RATE * k, 10 * RATE) for k in range(60)], RATE)
    plan = make_plan("rdae", {"batch_size": scaled(64)})
    trainer = Trainer(load("rdae", weights=None), plan, ARGS.device, Path())
    mixer = Mixer(corpus, corpus, plan.data, trainer.mixing_device)
    feed, steps = trainer.feed(mixer), scaled(100)
    seconds = timed(lambda: [trainer.step(feed) for _ in range(steps)], 3)
    return f"{steps * plan.batch_size * mixer.canvas.seconds / seconds:,.0f} s of audio a second"


ROWS = {
    "the bare module in float32": functools.partial(bare, False),
    "the same under autocast": functools.partial(bare, True),
    "noisereduce's `TorchGate`": torch_gate,
    "`torchse.enhance` on an hour, as a tensor": functools.partial(call, 360, 10, True, False),
    "the same from NumPy": functools.partial(call, 360, 10, True, True),
    "1,000 clips of 6 s from NumPy": functools.partial(call, 1000, 6, False, True),
    "30,000 WAV files, start-up included": functools.partial(files, 30_000, RATE, "wav"),
    "5,000 FLAC files at 48 kHz": functools.partial(files, 5000, 48000, "flac"),
    "one short file": short_file,
    "a 3 s clip on the device": short_clip,
    "NMF": nmf,
    "`train rdae` at batch 64": training,
}

if __name__ == "__main__":
    if ARGS.device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("there is no GPU")
    name = torch.cuda.get_device_name(ARGS.device) if ARGS.device.type == "cuda" else "the CPU"
    print(f"| `default` | on {name} |\n| --- | --- |")
    for what, measure in ROWS.items():
        try:
            figure = measure()
        except ImportError as error:
            figure = f"needs {error.name}"
        print(f"| {what} | {figure} |", flush=True)

"""Every model through every interface, and every kind of training. Speeds are times real time."""

import time
from pathlib import Path

import numpy as np
import torch
from timing import (
    ENHANCE,
    RATE,
    TORCHSE,
    Rows,
    command,
    microphones,
    rng,
    timed,
    watched,
    write_clips,
    write_long,
)

import torchse
from torchse.config.files import options
from torchse.training.cache import cached_corpus
from torchse.training.dictionary import learn_dictionary
from torchse.training.loop import Trainer
from torchse.training.mixing.mixer import Mixer
from torchse.training.plans import make_plan

CLIPS, CLIP_SECONDS, RECIPE_CLIPS = 2000, 1.5, 100


def models(folder: Path) -> Rows:
    """The commands' figures include their start-up."""
    stereo = [write_long(folder / f"stereo.{kind}", 5, 2, 48000) for kind in ("flac", "mp3")]
    inputs = {}
    for channels in (1, 2, 4):
        seconds = rng.uniform(0.5, 1.5, CLIPS) * CLIP_SECONDS
        inputs[channels] = [
            write_clips(folder / f"clips{channels}", seconds, channels),
            write_clips(folder / f"few{channels}", np.full(RECIPE_CLIPS, 3), channels),
            *(write_long(folder / f"{channels}-{m}.wav", m, channels) for m in (6, 60)),
        ]
    for name in sorted(options("model").keys() - {"rdae"}):
        model, out = torchse.load(name), folder / name
        channels = 2 if name == "dfrls" else 4 if model.is_array else 1
        clips, few, short, hour = inputs[channels]
        clip = microphones(3, channels).squeeze()
        call = timed(lambda x=clip, name=name: torchse.enhance(x, RATE, name, device="cpu"), 10)
        batch = torch.from_numpy(np.stack([microphones(10, channels).squeeze() for _ in range(4)]))
        with torch.no_grad():
            forward = timed(lambda m=model, x=batch: m(x), 3)
        both = timed(lambda m=model, x=batch: m(x.requires_grad_()).square().sum().backward(), 2)
        many = command(*ENHANCE, clips, out / "clips", "-m", name)
        (tenth, _), (whole, peak) = (watched(*ENHANCE, f, out, "-m", name) for f in (short, hour))
        coded = [command(*ENHANCE, f, out / f.suffix[1:], "-m", name) for f in stereo]
        settings = f"noisy={few}", f"clean={few}", f"model={name}", "test.metrics=[si_sdr]"
        recipe = command(*TORCHSE, "run", "compare", *settings, "--device", "cpu", "--out", out)
        speeds = (
            40 / forward,
            40 / both,
            CLIPS * CLIP_SECONDS / many,
            3600 / whole,
            *(300 / s for s in coded),
            3 * RECIPE_CLIPS / recipe,
        )
        yield (
            f"`{name}`",
            str(channels),
            *(f"{speed:.0f}" for speed in speeds),
            f"{1000 * call:.0f} ms",
            f"{whole / tenth:.1f}",
            f"{peak:.0f} MB",
        )


models.header = (
    "model",
    "channels",
    "module",
    "with backward",
    "2,000 clips",
    "an hour",
    "48 kHz stereo FLAC",
    "MP3",
    "recipe",
    "3 s call",
    "an hour over 6 min",
    "the hour's memory",
)


def training(folder: Path) -> Rows:
    corpus = cached_corpus(write_clips(folder / "speech", np.full(20, 30)), RATE, folder)
    cpu = torch.device("cpu")
    for name in ("ddae", "rdae"):
        plan = make_plan(name)
        mixer = Mixer(corpus, corpus, plan.data, cpu)
        trainer = Trainer(torchse.load(name, weights=None), plan, cpu, folder)
        feed = trainer.feed(mixer)
        step = timed(lambda t=trainer, f=feed: [t.step(f) for _ in range(5)], 2) / 5
        mix = timed(lambda m=mixer, p=plan: [m(p.batch_size, rng) for _ in range(5)], 2) / 5
        seconds = plan.batch_size * mixer.canvas.seconds
        yield f"`{name}`", f"{seconds / step:.0f}", f"{mix / step:.0%}"
    for name, preset in (("nmf", "nmf"), ("enmf", "dictionary")):
        plan = make_plan(preset)
        (stage,) = torchse.load(name).stages
        start = time.perf_counter()
        learn_dictionary(
            corpus, True, stage.framing, stage.factoriser(plan.atoms.speech), plan, cpu
        )
        seconds = plan.steps * plan.batch_size * plan.crop_seconds
        yield f"`{name}`", f"{seconds / (time.perf_counter() - start):.0f}", ""


training.header = "training", "seconds of audio a second", "share of reading and mixing"

BENCHMARKS = [models, training]

"""Where a model struggles: music, a competing talker, and heavy reverberation.

python benchmarks/hard_cases.py SPEECH OTHER_TALKER MUSIC [MODEL]

Each argument is a folder of recordings. The interference is 5 dB under the speech.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

import torchse
from torchse.audio.listing import find_recordings
from torchse.audio.reading import read_mono
from torchse.evaluation.metrics import measure
from torchse.evaluation.pairs import Pair
from torchse.system.tables import markdown

RATE, CLIPS, METRICS = 16000, 20, ("pesq", "stoi", "si_sdr")
rng = np.random.default_rng(0)


def recordings(folder: str) -> list[np.ndarray]:
    found = find_recordings(Path(folder))[:CLIPS]
    return [read_mono(recording.path, RATE) for recording in found]


def mixed(speech: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    other = others[rng.integers(len(others))]
    other = np.resize(np.roll(other, rng.integers(len(other))), len(speech))
    return speech + other * np.linalg.norm(speech) / np.linalg.norm(other) * 10 ** (-5 / 20)


def reverberant(speech: np.ndarray) -> np.ndarray:
    """A T60 of 1 s, and as much reverberation as direct sound."""
    tail = rng.standard_normal(RATE) * np.logspace(0, -3, RATE)
    return speech + fftconvolve(speech, tail / np.linalg.norm(tail))[: len(speech)]


def scores(cleans: list[np.ndarray], estimates: list[np.ndarray]) -> str:
    pairs = [
        Pair(c.astype(float), e.astype(float), RATE) for c, e in zip(cleans, estimates, strict=True)
    ]
    return "{:.2f} / {:.3f} / {:.1f}".format(
        *(np.mean([measure(m, p) for p in pairs]) for m in METRICS)
    )


if __name__ == "__main__":
    speech, talker, music = map(recordings, sys.argv[1:4])
    model = torchse.load(*sys.argv[4:5])
    hiss = fftconvolve(rng.standard_normal(20 * RATE), 0.8 ** np.arange(40))
    cases = {
        "steady noise, for comparison": [mixed(s, [hiss]) for s in speech],
        "music": [mixed(s, music) for s in speech],
        "a competing talker": [mixed(s, talker) for s in speech],
        "heavy reverberation": [reverberant(s) for s in speech],
    }
    rows = [
        [
            name,
            scores(speech, inputs),
            scores(speech, [torchse.enhance(x, RATE, model) for x in inputs]),
        ]
        for name, inputs in cases.items()
    ]
    print(markdown([["PESQ / STOI / SI-SDR", "input", "output"], *rows]))

"""Whether a model keeps every voice, and what it does to noise alone, hum and the stereo image.

python benchmarks/voices.py DNS SPEECH VOICES [MODEL]

DNS holds that test set's `clean` and `noisy`. SPEECH has a folder for each talker, and VOICES
one for each unusual kind, such as `singing`. The synthetic voices are those of the tests.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import butter, fftconvolve, lfilter, sosfilt

import torchse
from torchse.audio.listing import find_recordings
from torchse.audio.pairing import References
from torchse.audio.reading import read_mono, resample
from torchse.evaluation.reporting import erased
from torchse.experiments.mixtures import joined
from torchse.system.tables import markdown

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from signals import level_db, noise  # noqa: E402
from voices import RATE, VOICES, at_level, hum, loss_db  # noqa: E402

TALK_DB = -22
SNR_DB = 14  # of each voice
DNS, SPEECH, UNUSUAL = map(Path, sys.argv[1:4])
MODEL = torchse.load(*sys.argv[4:5])
HIGH_PASS = butter(8, 60, "high", fs=RATE, output="sos")  # a recording's rumble is no voice
TALKS = [sosfilt(HIGH_PASS, joined(folder, RATE)) for folder in sorted(SPEECH.iterdir())]
Rows = Iterator[tuple[str, str]]


def enhance(wave: np.ndarray) -> np.ndarray:
    return torchse.enhance(wave.astype(np.float32), RATE, MODEL)


def talk(number: int, seconds: float) -> np.ndarray:
    return at_level(np.resize(TALKS[number % len(TALKS)], round(seconds * RATE)), TALK_DB)


def trials(voice: np.ndarray) -> Iterator[tuple[float, bool]]:
    """Its loss, and whether the report flags it: alone and after a talker, in noise and without."""
    for before in (voice[:0], talk(0, 9), talk(1, 27)):
        clean = np.append(before, voice)
        for snr_db in (SNR_DB, 80):
            heard = clean + at_level(noise(len(clean) / RATE), level_db(voice) - snr_db)
            result = enhance(heard)
            stretches = erased.erased_stretches(
                *resample(np.stack([heard, result]), RATE, erased.RATE)
            )
            is_flagged = any(end * RATE > len(before) for _, end in stretches)
            yield loss_db(voice, result[len(before) :]), is_flagged


def voices() -> Rows:
    kinds = {name: [at_level(make(), TALK_DB + level)] for name, (make, level) in VOICES.items()}
    kinds["real talkers, 35 dB quieter"] = [talk(k, 6) * 10 ** (-35 / 20) for k in (2, 3, 4)]
    for folder in sorted(UNUSUAL.iterdir()):
        waves = (read_mono(one.path, RATE)[: 12 * RATE] for one in find_recordings(folder))
        kinds[f"real: {folder.name}"] = [at_level(wave, TALK_DB - 12) for wave in waves]
    lost = []
    for name, waves in kinds.items():
        results = [trial for wave in waves for trial in trials(wave)]
        lost += [is_flagged for loss, is_flagged in results if loss > 10]
        yield f"{name}: the worst loss", f"{max(loss for loss, _ in results):.1f} dB"
    yield "losses over 10 dB that the report flags", f"{sum(lost)} of {len(lost)}"
    quiet = talk(0, 10) * 10 ** ((-50 - TALK_DB) / 20)
    yield "speech at -50 dBFS on an offset of 0.1", f"{loss_db(quiet, enhance(quiet + 0.1)):.1f} dB"


def noises() -> Rows:
    def drop(wave: np.ndarray) -> float:
        return level_db(wave) - level_db(enhance(wave))

    steady = (lfilter([1], [1, -pole], noise(180)) for pole in (0, 0.95, 0.999))
    yield (
        "3 minutes of steady noise, the least",
        f"{min(drop(at_level(x, -30)) for x in steady):.1f} dB down",
    )
    crowd = sum(np.roll(talk(k, 30), 5 * RATE * k) for k in range(12))
    babble = fftconvolve(crowd, noise(0.6) * np.logspace(0, -3, round(0.6 * RATE)))[: 30 * RATE]
    babble = at_level(babble, TALK_DB - 15)
    result = enhance(np.concatenate([talk(0, 10), np.zeros(10 * RATE), talk(0, 10)]) + babble)
    pause = slice(11 * RATE, 19 * RATE)
    yield (
        "distant babble in a pause",
        f"{level_db(babble[pause]) - level_db(result[pause]):.1f} dB down",
    )
    references = References(find_recordings(DNS / "clean"))
    parts = [
        read_mono(one.path, RATE) - read_mono(references.match(one.name).path, RATE)
        for one in find_recordings(DNS / "noisy")
    ]
    yield "the noises of DNS, end to end", f"{drop(np.concatenate(parts)):.1f} dB down"
    yield "each by itself, the median", f"{np.median(list(map(drop, parts))):.1f} dB down"


def hum_and_stereo() -> Rows:
    clean = talk(0, 20)
    words = np.repeat(clean.reshape(-1, 500).var(1) > 0.1 * clean.var(), 500)
    for mains in (50, 60):
        buzz = at_level(hum(20, mains, drift=0.02), TALK_DB - 10)
        left = (enhance(clean + buzz) - enhance(clean - buzz)) / 2
        yield (
            f"{mains} Hz hum during words",
            f"{level_db(buzz) - level_db(left[words]):.1f} dB down",
        )
    panned = np.stack([clean, clean / 4])
    result = enhance(panned + at_level(np.stack([noise(20), noise(20, seed=1)]), TALK_DB - 12))
    balance = np.diff(10 * np.log10(result.reshape(2, -1, 500).var(-1) + 1e-20), axis=0)[0]
    moved = np.abs(balance + 12)[words[::500]] > 6
    yield "a panned talker: frames that move over 6 dB", f"{moved.mean():.1%}"


if __name__ == "__main__":
    print(markdown([["case", "result"], *voices(), *noises(), *hum_and_stereo()]))

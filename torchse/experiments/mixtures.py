"""A test set of speech in noise, and the rest of that speech and noise to train on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchse.audio.listing import find_recordings
from torchse.audio.reading import read_audio, resample
from torchse.audio.writing import Format, write_audio
from torchse.errors import AudioError, require
from torchse.system import atomic

RATE = 16000


def make_mixtures(
    out: Path, seed: int, speech: Path, noise: Path, clips: int, snr_db: Sequence[float]
) -> None:
    """`clean/` and `noisy/` hold `clips` utterances, each in the second half of one noise after
    another, at every SNR. `speech.txt` lists the other utterances, and `noise/` has the
    first halves."""
    rng = np.random.default_rng(seed)
    utterances, noises = find_recordings(speech), find_recordings(noise)
    require(0 < clips <= len(utterances), f"clips must be from 1 to {len(utterances)}")
    order = rng.permutation(len(utterances))
    unheard = []
    for number, recording in enumerate(noises):
        first, second = np.array_split(_read(recording.path), 2)
        _write(out / "noise" / f"{number}-{recording.path.stem}.wav", first)
        unheard.append(second)
    for number, index in enumerate(order[:clips]):
        clean, kind = _read(utterances[index].path), number % len(noises)
        _write(out / "clean" / f"utterance{number}.wav", clean)
        crop = np.resize(np.roll(unheard[kind], rng.integers(len(unheard[kind]))), len(clean))
        for level in snr_db:
            gain = np.linalg.norm(clean) / (np.linalg.norm(crop) + 1e-12) * 10 ** (-level / 20)
            name = f"utterance{number}_in_{noises[kind].path.stem}_snr{level}.wav"
            _write(out / "noisy" / name, clean + gain * crop)
    with atomic(out / "speech.txt") as part:
        part.write_text(
            "".join(f"{utterances[i].path.absolute()}\n" for i in order[clips:]), "utf-8"
        )


def _read(path: Path) -> np.ndarray:
    try:
        audio, rate = read_audio(path)
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    return resample(audio[:1], rate, RATE)[0]


def _write(path: Path, wave: np.ndarray) -> None:
    with atomic(path) as part:
        write_audio(part, [wave[None]], RATE, 1, Format("WAV", "FLOAT"))

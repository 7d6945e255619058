"""Sets of noisy and clean pairs for experiments, from folders of speech and noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from torchse.audio.listing import find_recordings
from torchse.audio.reading import read_mono
from torchse.audio.writing import Format, write_audio
from torchse.errors import require
from torchse.system.unfinished import atomic

RATE = 16000
DONE = "speech.txt"  # written last


@dataclass(frozen=True)
class Mix:
    """Every chosen utterance in every noise at every SNR.

    The folder gets `clean/`, `noisy/NOISE/SNRdB/`, the noise that was used in `noise/`, and a list
    of the utterances in `speech.txt`.
    """

    speech: Path
    noise: Mapping[str, Path]  # by name; a folder's recordings are joined end to end
    snr_db: Sequence[float] = ()
    utterances: Sequence[int | None] = (None, None)  # a slice of them, in name order
    half: str = "second"  # of each noise, so that a test can use other noise than training
    talkers: Mapping[str, int] | None = None  # how many shifted copies of a noise sound at once
    folds: int = 1
    fold: int = 0  # keep every `folds`-th utterance from this one on
    other_folds: bool = False  # or keep all but those
    sample_rate: int = field(default=RATE, repr=False)  # a folder is named after the repr

    def write(self, out: Path, seed: int) -> None:
        require(self.half in ("first", "second"), "half must be first or second")
        sliced = find_recordings(self.speech)[slice(*self.utterances)]
        chosen = [
            r for k, r in enumerate(sliced) if (k % self.folds == self.fold) != self.other_folds
        ]
        require(bool(chosen), f"no utterances of {self.speech} are chosen")
        noises = {name: self._noise(name) for name in self.noise}
        for name, noise in noises.items():
            write_wave(out / "noise" / f"{name}.wav", noise, self.sample_rate)
        rng = np.random.default_rng([seed, self.fold, self.other_folds])
        are_unique = len({r.path.stem.casefold() for r in chosen}) == len(chosen)
        for number, recording in enumerate(chosen if self.snr_db else []):
            clean = read_mono(recording.path, self.sample_rate)
            file = f"{recording.path.stem}.wav"
            file = file if are_unique else f"{number}-{file}"
            write_wave(out / "clean" / file, clean, self.sample_rate)
            for name, noise in noises.items():
                for level in self.snr_db:
                    crop = looped(noise, len(clean), rng)
                    gain = np.linalg.norm(clean) / (np.linalg.norm(crop) + 1e-12)
                    mixture = clean + gain * 10 ** (-level / 20) * crop
                    write_wave(
                        out / "noisy" / name / f"{level}dB" / file, mixture, self.sample_rate
                    )
        with atomic(out / DONE) as part:
            part.write_text("".join(f"{r.path.absolute()}\n" for r in chosen), "utf-8")

    def _noise(self, name: str) -> np.ndarray:
        whole = joined(self.noise[name], self.sample_rate)
        half = np.array_split(whole, 2)[self.half == "second"]
        copies = (self.talkers or {}).get(name, 1)
        return np.sum([np.roll(half, k * len(half) // copies) for k in range(copies)], axis=0)


def joined(source: Path, rate: int) -> np.ndarray:
    """A file, or a folder's recordings end to end."""
    wave = np.concatenate(
        [read_mono(recording.path, rate) for recording in find_recordings(source)]
    )
    require(bool(wave.any()), f"{source} is silent")
    return wave


def looped(noise: np.ndarray, samples: int, rng: np.random.Generator) -> np.ndarray:
    return noise.take(rng.integers(len(noise)) + np.arange(samples), mode="wrap")


def write_wave(path: Path, wave: np.ndarray, rate: int = RATE) -> None:
    with atomic(path) as part:
        write_audio(part, [wave[None]], rate, 1, Format("WAV", "FLOAT"))

"""Gabrea and Tadj's experiment: identifying speakers through two microphones with crosstalk."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from tqdm import tqdm

from torchse.audio.listing import Recording, find_recordings, group_names
from torchse.audio.reading import read_mono
from torchse.core.enhancer import Enhancer
from torchse.engine.in_memory import enhance
from torchse.errors import require
from torchse.evaluation.metrics import measure
from torchse.evaluation.pairs import Pair
from torchse.evaluation.reporting.page import INPUT
from torchse.evaluation.scores import Row
from torchse.experiments.mixtures import joined, looped
from torchse.speakers.identify import features_of
from torchse.speakers.models import RATE, SpeakerModels

CLEAN = "clean speech"
TAPS = 10


class _Speaker(NamedTuple):
    enrolment: np.ndarray
    tests: np.ndarray  # (test, time)
    is_other_chapter: bool


def crosstalk(speech: np.ndarray, noise: np.ndarray, snr_db: float, rng: Generator) -> np.ndarray:
    """`p₁ = s + h₁ ∗ b` and `p₂ = b + h₂ ∗ s`, through random filters of ten taps.

    Each has a peak gain of 0.5 to 0.95, and one of them a delay. `snr_db` is that of `p₁`.
    """
    filters = rng.standard_normal((2, TAPS)) * 0.8 ** np.arange(TAPS)
    filters[rng.integers(2), 0] = 0
    filters *= (rng.uniform(0.5, 0.95, 2) / np.abs(np.fft.rfft(filters, 512)).max(1))[:, None]
    leak, echo = (
        np.convolve(x, h)[: len(x)] for x, h in zip((noise, speech), filters, strict=True)
    )
    gain = 10 ** (-snr_db / 20) * np.linalg.norm(speech) / np.linalg.norm(leak)
    return np.stack([speech + gain * leak, gain * noise + echo])


@dataclass(frozen=True)
class Speakers:
    """Enrols on clean speech, and tests on another chapter where a speaker has a long enough one.

    A chapter is a folder inside the speaker's, or else the middle of a name like `19-198-0001`.
    """

    speech: Path  # a folder for each speaker
    noise: Mapping[str, Path]  # by name
    count: int = 45  # those with the most speech
    tests: int = 2  # for each speaker
    test_seconds: float = 30.0
    enrol_seconds: float = 120.0
    snr_db: float | Mapping[str, float] = 0.0  # for all noises, or by name
    snr_spread_db: float = 0.0  # its standard deviation over the tests

    def run(
        self, models: Mapping[str, Enhancer], out: Path, seed: int
    ) -> Iterator[tuple[str, Row]]:
        require(
            min(self.count, self.tests, self.test_seconds, self.enrol_seconds) > 0,
            "the counts and seconds must be positive",
        )
        levels = (
            self.snr_db
            if isinstance(self.snr_db, Mapping)
            else dict.fromkeys(self.noise, self.snr_db)
        )
        require(self.noise.keys() <= levels.keys(), "snr_db needs a value for each noise")
        speakers = self._speakers()
        noises = {n: joined(p, RATE) for n, p in self.noise.items()}
        enrolled = SpeakerModels.enrol(
            {n: features_of(s.enrolment[None], RATE) for n, s in speakers.items()}
        )
        for number, (name, speaker) in enumerate(
            tqdm(speakers.items(), unit="speaker", leave=False, disable=None)
        ):
            rng = np.random.default_rng([seed, number])
            occasion = "other_chapter" if speaker.is_other_chapter else "same_chapter"
            for test, clean in enumerate(speaker.tests):
                for kind, noise in noises.items():
                    level = rng.normal(levels[kind], self.snr_spread_db)
                    pair = crosstalk(clean, looped(noise, len(clean), rng), level, rng).astype("f")
                    heard = {CLEAN: clean, INPUT: pair[0]}
                    heard |= {
                        s: enhance(pair if m.is_array else pair[0], RATE, m)
                        for s, m in models.items()
                    }
                    for system, wave in heard.items():
                        wave = np.atleast_2d(wave)[:1]
                        with torch.no_grad():
                            is_right = enrolled(features_of(wave, RATE)).argmax().item() == number
                        scores = dict.fromkeys(["identified", occasion], 100.0 * is_right)
                        if system != CLEAN:
                            scores["snr"] = measure("snr", Pair(clean, wave[0], RATE))
                        yield system, Row(f"{kind}/{name}-{test}", scores=scores)

    def _speakers(self) -> dict[str, _Speaker]:
        recordings = find_recordings(self.speech)
        own = defaultdict[str, list[Recording]](list)
        for name, recording in zip(
            group_names([r.name for r in recordings]), recordings, strict=True
        ):
            own[name].append(recording)
        require(len(own) >= self.count, f"{self.speech} has {len(own)} speakers, not {self.count}")
        most = sorted(own, key=lambda name: -sum(r.path.stat().st_size for r in own[name]))
        return {name: self._split(name, own[name]) for name in sorted(most[: self.count])}

    def _split(self, name: str, recordings: Sequence[Recording]) -> _Speaker:
        tested = self.tests * round(self.test_seconds * RATE)
        enrolled = round(self.enrol_seconds * RATE)
        parts = defaultdict(list)
        for recording in recordings:
            path = recording.path
            parts[path.parent, *path.stem.split("-")[1:-1]].append(read_mono(path, RATE))
        chapters = sorted(map(np.concatenate, parts.values()), key=len)
        for index, chapter in enumerate(chapters):
            others = np.concatenate([np.zeros(0, "f"), *chapters[:index], *chapters[index + 1 :]])
            if len(chapter) >= tested and len(others) >= enrolled:
                return _Speaker(others[:enrolled], chapter[:tested].reshape(self.tests, -1), True)
        whole = np.concatenate(chapters)
        require(
            len(whole) >= tested + enrolled,
            f"speaker {name} has only {len(whole) / RATE:.0f} s of speech",
        )
        return _Speaker(
            whole[-tested - enrolled : -tested], whole[-tested:].reshape(self.tests, -1), False
        )

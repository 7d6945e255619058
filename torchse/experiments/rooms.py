"""The PMWF slides' experiment: a talker and a noise in simulated rooms, heard by an array."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from torchse.audio.listing import Recording, find_recordings
from torchse.audio.reading import read_mono
from torchse.core.enhancer import Enhancer
from torchse.engine.in_memory import enhance
from torchse.errors import UsageError, require, require_extra
from torchse.evaluation.metrics import measure
from torchse.evaluation.pairs import Pair
from torchse.evaluation.reporting.page import INPUT
from torchse.evaluation.scores import Row
from torchse.experiments.mixtures import RATE, joined, looped, write_wave
from torchse.stages.pmwf import PMWF


@dataclass(frozen=True)
class Rooms:
    """Shoeboxes of 4 to 8 by 3.5 to 6 m, with each source 1 to 3 m from a circular array."""

    speech: Path
    noise: Mapping[str, Path]  # by name
    count: int = 20
    microphones: int = 4
    radius: float = 0.04  # m
    t60: float = 0.3
    snr_db: float = 0.0  # at the reference microphone
    noise_sources: int = 1
    sensor_db: float = -40.0  # each microphone's own noise, against the speech
    seconds: float = 8.0

    def run(
        self, models: Mapping[str, Enhancer], out: Path, seed: int
    ) -> Iterator[tuple[str, Row]]:
        """Each system's scores for each noise in each room. The audio goes to `out`."""
        require_extra("rooms", "pyroomacoustics")
        require(
            min(self.count, self.noise_sources, self.seconds) > 0,
            "count, noise_sources and seconds must be positive",
        )
        require(
            self.microphones > 1 and 0 < self.radius <= 0.5,
            "an array has 2 or more microphones, within a radius of 0.5 m",
        )
        utterances = find_recordings(self.speech)
        noises = {n: joined(p, RATE) for n, p in self.noise.items()}
        for number in range(self.count):
            rng = np.random.default_rng([seed, number])
            talker, *others = self._responses(rng)
            speech = _image(self._talk(utterances, rng), talker)
            speech *= 0.05 / speech[0].std()
            for kind, recording in noises.items():
                noise = np.sum(
                    [_image(looped(recording, speech.shape[1], rng), h) for h in others], 0
                )
                noise *= 0.05 * 10 ** (-self.snr_db / 20) / noise[0].std()
                noise += rng.normal(0, 0.05 * 10 ** (self.sensor_db / 20), noise.shape)
                yield from _compare(models, f"{kind}/room{number}.wav", speech, noise, out)

    def _talk(self, utterances: list[Recording], rng: Generator) -> np.ndarray:
        """Consecutive utterances, so mostly those of one speaker."""
        wave = np.zeros(0)
        start = rng.integers(len(utterances))
        while len(wave) < self.seconds * RATE:
            wave = np.append(wave, read_mono(utterances[start % len(utterances)].path, RATE))
            start += 1
        return wave[: round(self.seconds * RATE)]

    def _responses(self, rng: Generator) -> list[list[np.ndarray]]:
        """By source and microphone."""
        import pyroomacoustics as pra

        size = rng.uniform([4, 3.5, 2.5], [8, 6, 3.2])
        try:
            absorption, order = pra.inverse_sabine(self.t60, size)
        except ValueError as error:
            raise UsageError(f"no such room has a t60 as short as {self.t60}") from error
        room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=order)
        centre = rng.uniform(0.7, size - 0.7)
        angles = np.linspace(0, 2 * np.pi, self.microphones, False)
        circle = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
        room.add_microphone_array(centre[:, None] + self.radius * circle)
        while len(room.sources) <= self.noise_sources:
            if 1 < np.linalg.norm((place := rng.uniform(0.5, size - 0.5)) - centre) < 3:
                room.add_source(place)
        room.compute_rir()
        return [list(responses) for responses in zip(*room.rir, strict=True)]


def _image(wave: np.ndarray, responses: list[np.ndarray]) -> np.ndarray:
    from scipy.signal import oaconvolve

    return np.stack([oaconvolve(wave, response)[: len(wave)] for response in responses])


def _compare(
    models: Mapping[str, Enhancer], name: str, speech: np.ndarray, noise: np.ndarray, out: Path
) -> Iterator[tuple[str, Row]]:
    mixture = (speech + noise).astype(np.float32)
    write_wave(clean := out / "clean" / name, speech[0])
    for number, (system, model) in enumerate({INPUT: None, **models}.items()):
        require(not (model and model.reference), "in these rooms, the reference microphone is 0")
        heard = mixture if model and model.is_array else mixture[0]
        scores = {}
        result = np.atleast_2d(enhance(heard, RATE, model, device="cpu") if model else heard)[0]
        if model and isinstance(model.stages[-1], PMWF) and model.sample_rate == RATE:
            scores = filter_scores(model, speech, noise)
        pair = Pair(speech[0], result.astype(np.float64), RATE)
        scores = {metric: measure(metric, pair) for metric in ("si_sdr", "stoi")} | scores
        write_wave(estimate := out / f"system{number}" / name, result)
        yield system, Row(name, clean, estimate, scores=scores)


@torch.no_grad()
def filter_scores(model: Enhancer, speech: np.ndarray, noise: np.ndarray) -> dict[str, float]:
    """ΔSINR, NR and SD in dB, from passing the two images through the mixture's last filter."""
    *earlier, stage = model.stages
    images = torch.from_numpy(np.stack([speech, noise]) / (speech + noise)[0].std()).float()
    mixture = images.sum(0, keepdim=True)
    lengths = torch.tensor([images.shape[-1]])
    estimate = mixture[:, 0]
    if earlier:
        front = Enhancer(earlier)
        estimate = front(mixture if front.is_array else estimate)
    design, _ = stage.design(stage.analyse(mixture), estimate, lengths, {}, 0)
    passed, left = stage.apply_filter(design, stage.analyse(images), images.shape[-1])

    def decibels(wave: torch.Tensor, against: torch.Tensor) -> float:
        return 20 * (wave.norm() / against.norm()).log10().item()

    return {
        "sinr_gain": decibels(passed, left) - decibels(*images[:, 0]),
        "noise_reduction": decibels(images[1, 0], left),
        "distortion": decibels(passed - images[0, 0], images[0, 0]),
    }

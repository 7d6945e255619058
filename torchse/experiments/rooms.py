"""A talker and a noise in simulated rooms, heard by an array."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from torchse.audio.listing import Recording, find_recordings
from torchse.audio.reading import read_mono
from torchse.core.enhancer import Enhancer
from torchse.engine.in_memory import enhance
from torchse.errors import require, require_extra, require_known
from torchse.evaluation.metrics import measure
from torchse.evaluation.pairs import Pair
from torchse.evaluation.reporting.page import INPUT
from torchse.evaluation.scores import Row
from torchse.evaluation.scoring import metric_names
from torchse.experiments.acoustics import SHAPES, Response, Room, image, moving_image
from torchse.experiments.mixtures import RATE, joined, looped, write_wave
from torchse.stages.pmwf import PMWF
from torchse.stages.pmwf_paper import PaperPMWF

SPEECH_LEVEL = 0.05  # RMS, at the reference microphone
LONGEST_WALK = 2  # m: the smallest room has space for that


class Scene(NamedTuple):
    name: str
    speech: np.ndarray  # (channel, time)
    noise: np.ndarray


@dataclass(frozen=True)
class Rooms:
    """Shoeboxes of 4 to 8 by 3.5 to 6 m, with each source 1 to 3 m from the array."""

    speech: Path
    noise: Mapping[str, Path]  # by name
    count: int = 20
    microphones: int = 4
    shape: str = "circle"  # or line
    radius: float = 0.04  # m, which is half of a line's length
    t60: float = 0.3
    snr_db: float = 0.0  # at the reference microphone
    noise_sources: int = 1
    diffuse: bool = False  # the noise comes from all sides instead
    walk: float = 0.0  # m that the talker moves
    sensor_db: float = -40.0  # each microphone's own noise, against the speech
    seconds: float = 8.0
    metrics: Sequence[str] = ("si_sdr", "stoi")
    conditions: Mapping[str, Mapping[str, Any]] | None = None  # changes to the above, by name

    def run(
        self, models: Mapping[str, Enhancer], out: Path, seed: int
    ) -> Iterator[tuple[str, Row]]:
        """Each system's scores for each noise in each room. The audio goes to `out`."""
        require_extra("rooms", "pyroomacoustics")
        metrics = metric_names(self.metrics, False)
        for folder, rooms in self._variants().items():
            for scene in rooms.scenes(seed):
                yield from _compare(models, scene._replace(name=folder + scene.name), metrics, out)

    def _variants(self) -> dict[str, "Rooms"]:
        """By the folder that their files go in."""
        known = {field.name for field in fields(self)} - {
            "speech",
            "noise",
            "metrics",
            "conditions",
        }
        variants = {}
        for name, changes in (self.conditions or {}).items():
            require_known(f"setting of the condition `{name}`,", changes or {}, known)
            variants[f"{name}/"] = replace(self, **changes or {})
        return variants or {"": self}

    def __post_init__(self) -> None:
        require(
            min(self.count, self.noise_sources, self.seconds) > 0,
            "count, noise_sources and seconds must be positive",
        )
        require(
            self.microphones > 1 and 0 < self.radius <= 0.5,
            "an array has 2 or more microphones, within a radius of 0.5 m",
        )
        require(0 <= self.walk <= LONGEST_WALK, f"walk must be from 0 to {LONGEST_WALK} m")
        require_known("shape", [self.shape], SHAPES)

    def scenes(self, seed: int) -> Iterator[Scene]:
        utterances = find_recordings(self.speech)
        noises = {kind: joined(path, RATE) for kind, path in self.noise.items()}
        for number in range(self.count):
            rng = np.random.default_rng([seed, number])
            room = Room(SHAPES[self.shape](self.microphones, self.radius), self.t60, rng)
            path = [room.response(place) for place in room.walk(self.walk)]
            sources = [room.response(room.place()) for _ in range(self.noise_sources)]
            speech = moving_image(self._talk(utterances, rng), path)
            speech *= SPEECH_LEVEL / speech[0].std()
            for kind, recording in noises.items():
                noise = self._field(recording, room, sources, rng)
                noise *= SPEECH_LEVEL * 10 ** (-self.snr_db / 20) / noise[0].std()
                noise += rng.normal(0, SPEECH_LEVEL * 10 ** (self.sensor_db / 20), noise.shape)
                yield Scene(f"{kind}/room{number}.wav", speech, noise)

    def _talk(self, utterances: list[Recording], rng: Generator) -> np.ndarray:
        """Consecutive utterances, so mostly those of one speaker."""
        wave = np.zeros(0)
        start = rng.integers(len(utterances))
        while len(wave) < self.seconds * RATE:
            wave = np.append(wave, read_mono(utterances[start % len(utterances)].path, RATE))
            start += 1
        return wave[: round(self.seconds * RATE)]

    def _field(
        self, recording: np.ndarray, room: Room, sources: list[Response], rng: Generator
    ) -> np.ndarray:
        """Each source plays the recording from another point. They are evenly spread in it."""
        count = self.microphones if self.diffuse else len(sources)
        whole = looped(recording, len(recording), rng)
        starts = np.arange(count)[:, None] * len(whole) // count
        waves = whole.take(starts + np.arange(round(self.seconds * RATE)), mode="wrap")
        if self.diffuse:
            return room.diffuse(waves)
        return np.sum([image(*pair) for pair in zip(waves, sources, strict=True)], 0)


def _compare(
    models: Mapping[str, Enhancer], scene: Scene, metrics: Sequence[str], out: Path
) -> Iterator[tuple[str, Row]]:
    name, speech, noise = scene
    mixture = (speech + noise).astype(np.float32)
    write_wave(clean := out / "clean" / name, speech[0])
    for number, (system, model) in enumerate({INPUT: None, **models}.items()):
        require(not (model and model.reference), "in these rooms, the reference microphone is 0")
        heard = mixture if model and model.is_array else mixture[0]
        scores = {}
        result = np.atleast_2d(enhance(heard, RATE, model, device="cpu") if model else heard)[0]
        if model and isinstance(model.stages[-1], PMWF | PaperPMWF) and model.sample_rate == RATE:
            scores = filter_scores(model, speech, noise)
        pair = Pair(speech[0], result.astype(np.float64), RATE)
        scores = {metric: measure(metric, pair) for metric in metrics} | scores
        write_wave(estimate := out / f"system{number}" / name, result)
        yield system, Row(name, clean, estimate, scores=scores)


@torch.no_grad()
def filter_scores(model: Enhancer, speech: np.ndarray, noise: np.ndarray) -> dict[str, float]:
    """ΔSINR, NR and SD in dB, from passing the two images through the mixture's last filter."""
    *earlier, stage = model.stages
    images = torch.from_numpy(np.stack([speech, noise]) / (speech + noise)[0].std()).float()
    mixture = images.sum(0, keepdim=True)
    estimate = mixture[:, 0]
    if earlier:
        front = Enhancer(earlier)
        estimate = front(mixture if front.is_array else estimate)
    passed, left = stage.filter_parts(images, estimate)

    def decibels(wave: torch.Tensor, against: torch.Tensor) -> float:
        return 20 * (wave.norm() / against.norm()).log10().item()

    return {
        "sinr_gain": decibels(passed, left) - decibels(*images[:, 0]),
        "noise_reduction": decibels(images[1, 0], left),
        "distortion": decibels(passed - images[0, 0], images[0, 0]),
    }

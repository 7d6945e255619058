"""`torchse enrol` and `torchse identify`: who is speaking, after any enhancer."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from torchse.audio.listing import Recording, find_recordings, group_names
from torchse.audio.microphones import find_joined, open_recording
from torchse.audio.reading import resample
from torchse.audio.suffixes import split_suffix
from torchse.core.enhancer import Enhancer
from torchse.engine.in_memory import enhance
from torchse.errors import AudioError, CheckpointError, require, require_path
from torchse.models.checkpoint import read_tensors, write_tensors
from torchse.speakers.models import HOP, RATE, STREAMS, SpeakerModels, speech_features
from torchse.system.tables import Table

log = logging.getLogger(__name__)

FILE_NAME = "speakers.safetensors"
MOST_SECONDS = 600  # that count, of a recording and of a speaker's speech
LEAST_FRAMES = 100  # of speech, to enrol a speaker


def features_of(
    audio: np.ndarray, rate: int, model: Enhancer | None = None, device: torch.device | None = None
) -> Tensor:
    """The features of `(channel, time)`: of its loudest channel, unless the model takes several."""
    if not (model and model.is_array):
        audio = audio[[audio.std(1).argmax()]]
    audio = enhance(audio, rate, model, device=device) if model else audio
    wave = resample(np.atleast_2d(audio)[:1].astype(np.float32), rate, RATE)[0]
    features = speech_features(torch.from_numpy(wave)) if len(wave) else None
    if features is None or len(features) < 2:
        raise AudioError("it has no speech")
    return features


def _recordings(source: Path, model: Enhancer | None) -> list[Recording]:
    return find_joined(source) if model and model.is_array else find_recordings(source)


def _features(
    recordings: Sequence[Recording], model: Enhancer | None, device: torch.device
) -> Iterator[Tensor | str]:
    """Each recording's features, or else the cause of its failure."""
    for recording in tqdm(recordings, unit="file", leave=False, disable=None):
        try:
            with open_recording(recording.paths) as reader:
                yield features_of(
                    reader.read(MOST_SECONDS * reader.rate), reader.rate, model, device
                )
        except AudioError as error:
            log.warning("failed: %s: %s", recording.path, error)
            yield str(error)


def enrol(
    source: Path, out: Path, model: Enhancer | None, device: torch.device, overwrite: bool
) -> bool:
    """A speaker is a folder of `source`, or else a file. Returns whether every file was used."""
    require(not out.is_file(), f"{out} is a file, not a folder")
    require(
        overwrite or not (out / FILE_NAME).exists(),
        f"{out} holds speakers: add --overwrite to replace them",
    )
    recordings = _recordings(source, model)
    heard = defaultdict[str, list[Tensor]](list)
    is_whole = True
    speakers = group_names([recording.name for recording in recordings])
    for speaker, recording, features in zip(
        speakers, recordings, _features(recordings, model, device), strict=True
    ):
        own = heard[split_suffix(speaker)[0] if speaker == recording.path.name else speaker]
        if isinstance(features, str):
            is_whole = False
        elif sum(map(len, own)) < MOST_SECONDS * RATE // HOP:
            own.append(features)
    scarce = [name for name, parts in heard.items() if sum(map(len, parts)) < LEAST_FRAMES]
    require(not scarce, f"there is under a second of speech from {', '.join(scarce[:5])}")
    require(len(heard) > 1, f"{source} needs a folder or a file for each of two or more speakers")
    models = SpeakerModels.enrol(
        {name: torch.cat(parts).to(device) for name, parts in heard.items()}
    )
    write_tensors(out / FILE_NAME, dict(models.mixtures), {"speakers": models.names})
    log.info("enrolled %d speakers: %s", len(heard), out)
    return is_whole


def load_speakers(path: Path) -> SpeakerModels:
    require_path(file := path / FILE_NAME if path.is_dir() else path)
    mixtures, plain = read_tensors(file)
    if mixtures.keys() != STREAMS.keys():
        raise CheckpointError(f"{path} wasn't written by `torchse enrol`")
    return SpeakerModels(plain["speakers"], mixtures)


@torch.no_grad()
def identify(speakers: Path, source: Path, model: Enhancer | None, device: torch.device) -> Table:
    """For each recording, the likeliest speaker and their lead in log likelihood a frame."""
    models = load_speakers(speakers).to(device)
    recordings = _recordings(source, model)
    table: list[list[object]] = [["file", "speaker", "lead", "runner_up", "error"]]
    for recording, features in zip(recordings, _features(recordings, model, device), strict=True):
        if isinstance(features, str):
            table.append([recording.name, None, None, None, features])
            continue
        (best, second), (first, other) = (x.tolist() for x in models(features.to(device)).topk(2))
        table.append(
            [recording.name, models.names[first], best - second, models.names[other], None]
        )
    return table

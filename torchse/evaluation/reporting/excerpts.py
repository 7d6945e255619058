"""Excerpts to look at and listen to, as data URLs."""

import base64
import contextlib
import io
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from torchse.audio.microphones import open_recording
from torchse.audio.reading import Reader, resample
from torchse.errors import AudioError

SECONDS = 10  # the most that is played
MARGIN_SECONDS = 0.3  # on each side of a stretch
SURVEY_RATE = 8000
BLOCK_SECONDS = 20  # read at once
RANGE_DB = 75
PICTURE_SIZE = (640, 128)
COLOURS = [(0, 0, 8), (70, 16, 110), (180, 55, 120), (250, 135, 95), (252, 250, 190)]


class Track(NamedTuple):
    label: str
    picture: str
    sound: str


class Excerpt(NamedTuple):
    channel: int | None  # of a recording that has several
    start: float
    seconds: float
    kilohertz: int  # at the top of the pictures
    tracks: list[Track]

    @property
    def size(self) -> int:
        return sum(len(track.picture) + len(track.sound) for track in self.tracks)


class Stretch(NamedTuple):
    channel: int
    start: float  # in seconds
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Survey(NamedTuple):
    """For each version of a recording, `(channel, second)` arrays."""

    powers: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]  # the power of its difference from the last version


Focus = Callable[[Survey], np.ndarray]  # how much each channel's seconds deserve to be heard


def excerpt(versions: Mapping[str, Sequence[Path]], part: Focus | Stretch) -> Excerpt:
    """The same stretch of each version of a recording, under one gain and one colour scale."""
    stretch = part if isinstance(part, Stretch) else _most_telling(part(_survey(versions)))
    start = max(0, stretch.start - MARGIN_SECONDS * isinstance(part, Stretch))
    seconds = min(SECONDS, stretch.seconds + 2 * MARGIN_SECONDS)
    waves = []
    rate = 0
    channels = 1
    for paths in versions.values():
        with open_recording(paths) as reader:
            rate = rate or next((r for r in (8000, 16000) if reader.rate <= r), 32000)
            channels = max(channels, reader.channels)
            reader.skip(round(start * reader.rate))
            audio = reader.read(round(seconds * reader.rate))
            waves.append(
                resample(audio[None, min(stretch.channel, len(audio) - 1)], reader.rate, rate)[0]
            )
    parts = np.stack([wave[: min(map(len, waves))] for wave in waves])
    parts *= 0.9 / np.abs(parts).max(initial=1e-9)
    tracks = [
        Track(label, _picture(level), _sound(part, rate))
        for label, level, part in zip(versions, spectrograms(parts, rate), parts, strict=True)
    ]
    channel = stretch.channel if channels > 1 else None
    return Excerpt(channel, start, parts.shape[1] / rate, rate // 2000, tracks)


def _most_telling(interest: np.ndarray) -> Stretch:
    sums = sliding_window_view(interest, min(SECONDS, interest.shape[1]), 1).sum(-1)
    channel, start = map(int, np.unravel_index(sums.argmax(), sums.shape))
    return Stretch(channel, start, start + SECONDS)


def _survey(versions: Mapping[str, Sequence[Path]]) -> Survey:
    powers = defaultdict(list)
    errors = defaultdict(list)
    with contextlib.ExitStack() as stack:
        readers = [stack.enter_context(open_recording(paths)) for paths in versions.values()]
        while (seconds := _next_seconds(readers)).size:
            for label, own in zip(versions, seconds, strict=True):
                powers[label].append(own.var(-1))
                errors[label].append((own - seconds[-1]).var(-1))
    if not powers:
        raise AudioError("it is too short to play")
    joined = ({k: np.hstack(v) + 1e-20 for k, v in part.items()} for part in (powers, errors))
    return Survey(*joined)


def _next_seconds(readers: Sequence[Reader]) -> np.ndarray:
    """`(version, channel, second, sample)`, as far as all versions go."""
    blocks = [resample(r.read(BLOCK_SECONDS * r.rate), r.rate, SURVEY_RATE) for r in readers]
    channels, samples = np.min([block.shape for block in blocks], 0)
    waves = np.stack([block[:channels, :samples] for block in blocks])
    waves = np.pad(waves, ((0, 0), (0, 0), (0, -samples % SURVEY_RATE)))
    return waves.reshape(len(blocks), channels, waves.shape[-1] // SURVEY_RATE, SURVEY_RATE)


def spectrograms(waves: np.ndarray, rate: int) -> np.ndarray:
    """`(version, bin, frame)`, from 0 to 1 over the top of their common range in dB."""
    size = rate // 32
    padded = np.pad(waves, ((0, 0), (size // 2, size // 2)))
    frames = sliding_window_view(padded, size, 1)[:, :: size // 4] * np.hanning(size)
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames)) + 1e-9).swapaxes(1, 2)
    return np.clip(1 + (decibels - max(decibels.max(), -60)) / RANGE_DB, 0, 1)


def _picture(levels: np.ndarray) -> str:
    stops = np.linspace(0, 1, len(COLOURS))
    pixels = np.stack(
        [np.interp(levels[::-1], stops, tone) for tone in zip(*COLOURS, strict=True)], -1
    )
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).resize(PICTURE_SIZE).save(file, "JPEG", quality=75)
    return _url("image/jpeg", file)


def _sound(wave: np.ndarray, rate: int) -> str:
    file = io.BytesIO()
    quality = {8000: 0.3, 16000: 0.65, 32000: 0.9}[rate]  # 48 to 64 kbit/s
    soundfile.write(
        file, wave, rate, format="MP3", compression_level=quality, bitrate_mode="CONSTANT"
    )
    return _url("audio/mpeg", file)


def _url(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

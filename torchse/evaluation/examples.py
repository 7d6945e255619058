"""Excerpts to look at and listen to, as data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from torchse.audio.microphones import open_recording
from torchse.audio.reading import resample

SECONDS, SEARCHED_SECONDS = 10, 120
RANGE_DB, PICTURE_SIZE = 75, (640, 128)
COLOURS = [(0, 0, 8), (70, 16, 110), (180, 55, 120), (250, 135, 95), (252, 250, 190)]


class Track(NamedTuple):
    label: str
    picture: str
    sound: str


class Excerpt(NamedTuple):
    start: float
    seconds: float
    kilohertz: int  # at the top of the pictures
    tracks: list[Track]


def excerpt(versions: Mapping[str, Sequence[Path]]) -> Excerpt:
    """The same stretch of each version of a recording, under one gain and one colour scale.

    Of a long recording, it is where the first two versions differ most in the first minutes.
    """
    waves, rate = [], 0
    for paths in versions.values():
        with open_recording(paths) as reader:
            rate = rate or next((r for r in (8000, 16000) if reader.rate <= r), 32000)
            waves.append(
                resample(reader.read(SEARCHED_SECONDS * reader.rate)[:1], reader.rate, rate)[0]
            )
    shortest, start = min(map(len, waves)), 0
    if (whole := shortest // rate) > SECONDS and len(waves) > 1:
        gaps = (waves[0][: whole * rate] - waves[1][: whole * rate]).reshape(whole, rate).var(1)
        start = int(np.convolve(gaps, np.ones(SECONDS), "valid").argmax()) * rate
    parts = np.stack([wave[start : min(shortest, start + SECONDS * rate)] for wave in waves])
    parts *= 0.9 / max(np.abs(parts).max(), 1e-9)
    levels = spectrograms(parts, rate)
    tracks = [
        Track(label, _picture(level), _sound(part, rate))
        for label, level, part in zip(versions, levels, parts, strict=True)
    ]
    return Excerpt(start / rate, parts.shape[1] / rate, rate // 2000, tracks)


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

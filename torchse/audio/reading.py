"""Decoding a recording from start to end, in blocks, whatever its header claims."""

import contextlib
import mmap
import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
import soundfile
import soxr

from torchse.errors import AudioError

MAX_CHANNELS = 256
MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_SAMPLES_PER_SECOND = 256 * 48_000  # over all channels
LENGTH_TOLERANCE = 0.1  # seconds; codecs pad this much, but a larger gap means other recordings
SMALL_CONTAINERS = ("WAV", "WAVEX", "AIFF")  # their sizes have 32 bits
BLOCK_SAMPLES = 2**22  # the most that is set aside on a header's word


def check_limits(rate: float, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"{channels} channels are more than the limit of {MAX_CHANNELS}")
    if rate * channels > MAX_SAMPLES_PER_SECOND:
        raise AudioError(
            f"{channels} channels at {rate} Hz are over the limit of "
            f"{MAX_SAMPLES_PER_SECOND:,} samples a second"
        )


def check_finite(audio: np.ndarray) -> None:
    if not np.isfinite(audio).all():
        raise AudioError("the audio has NaN or infinite samples")


class _Forward(soundfile.SoundFile):
    """Never seeks. soundfile does after each read, which fails on a FLAC stream with no length."""

    def seekable(self) -> bool:
        return False


def _open(path: Path) -> Any:
    """By libsndfile, unless it can't read the file, or would stop before its end."""
    if path.suffix.lower() != ".mp3":
        with contextlib.suppress(soundfile.LibsndfileError):
            file = _Forward(bytes(path) if path.anchor in ("", "/") else str(path))
            if not (
                file.subtype.startswith("MPEG") or (file.format == "OGG" and _is_chained(path))
            ):
                return file
            file.close()
    from torchse.audio.ffmpeg import Decoder  # slow to import, and most corpora don't need it

    return Decoder(path)


def _is_chained(ogg: Path) -> bool:
    """Whether a second stream begins in it, as in joined files and recorded broadcasts."""
    with ogg.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"OggS\0\2", 1) >= 0


class Reader:
    """An open recording. Audio is `(channel, time)`, in float32 unless the file holds more."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as probe:  # for the cause, which the decoders don't give
                if not probe.read(1):
                    raise AudioError("the file is empty")
                is_overlong = probe.seek(0, os.SEEK_END) > 2**32 + 2**20
            self._file = _open(path)
        except OSError as error:
            raise AudioError(error.strerror) from error
        self.rate: int = self._file.samplerate
        self.channels: int = self._file.channels
        self.container: str = self._file.format
        self.encoding: str = self._file.subtype
        self.endian: str = self._file.endian
        self.claimed_length: int = self._file.frames
        self.position = 0
        if is_overlong and self.container in SMALL_CONTAINERS:
            raise AudioError(f"it is over 4 GiB, more than a {self.container} header can describe")
        check_limits(self.rate, self.channels)

    def read(self, samples: int) -> np.ndarray:
        """The next samples: fewer than asked only at the end."""
        step, blocks = BLOCK_SAMPLES // self.channels, list[np.ndarray]()
        while not blocks or (len(blocks[-1]) == step and samples):
            blocks.append(self._read_block(min(samples, step)))
            samples -= len(blocks[-1])
        return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks)).T

    def _read_block(self, samples: int) -> np.ndarray:
        dtype = np.float64 if self.encoding in ("PCM_32", "DOUBLE") else np.float32
        try:
            block = self._file.read(out=np.empty((samples, self.channels), dtype))
        except soundfile.LibsndfileError as error:
            raise AudioError(f"decoding failed: {error.error_string}") from error
        self.position += len(block)
        if self.position == 0:
            raise AudioError("the file holds no samples")
        if not self.encoding.startswith("PCM"):
            check_finite(block)
        return block if len(block) == samples else block.copy()

    def __enter__(self) -> "Reader":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """A whole recording as `(channel, time)`, and its rate."""
    with Reader(path) as reader:
        return reader.read(sys.maxsize), reader.rate


def resample(audio: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """`(channel, time)` at another rate, with no delay."""
    return audio if rate == new_rate else soxr.resample(audio.T, rate, new_rate).T


def read_mono(path: Path, rate: int) -> np.ndarray:
    """The first channel in float32 at this rate. Unlike the others, its errors name the file."""
    try:
        audio, own_rate = read_audio(path)
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    return resample(audio[:1].astype(np.float32), own_rate, rate)[0]

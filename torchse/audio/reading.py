"""Decoding a recording from start to end, in blocks, whatever its header claims."""

import contextlib
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
import soundfile
import soxr

from torchse.errors import AudioError

MAX_CHANNELS = 256
MIN_RATE, MAX_RATE = 1_000, 768_000


def check_limits(rate: float, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"{channels} channels are more than the limit of {MAX_CHANNELS}")


def check_finite(audio: np.ndarray) -> None:
    if not np.isfinite(audio).all():
        raise AudioError("the audio has NaN or infinite samples")


class _Forward(soundfile.SoundFile):
    """Never seeks. soundfile does after each read, which fails on a FLAC stream with no length."""

    def seekable(self) -> bool:
        return False


def _open(path: Path) -> Any:
    if path.suffix.lower() != ".mp3":
        with contextlib.suppress(soundfile.LibsndfileError):
            file = _Forward(bytes(path) if path.anchor in ("", "/") else str(path))
            if not file.subtype.startswith("MPEG"):
                return file
            file.close()
    from torchse.audio.ffmpeg import Decoder  # slow to import, and most corpora don't need it

    return Decoder(path)


class Reader:
    """An open recording. Audio is `(channel, time)`, in float32 unless the file holds more."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as probe:  # for the cause, which the decoders don't give
                if not probe.read(1):
                    raise AudioError("the file is empty")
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
        check_limits(self.rate, self.channels)

    def read(self, samples: int) -> np.ndarray:
        """The next samples: fewer than asked only at the end."""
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
        return (block if len(block) == samples else block.copy()).T

    def __enter__(self) -> "Reader":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """A whole recording as `(channel, time)`, and its rate."""
    with Reader(path) as reader:
        blocks = [reader.read(2**20)]
        while blocks[-1].shape[1] == 2**20:
            blocks.append(reader.read(2**20))
    return np.concatenate(blocks, axis=1), reader.rate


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

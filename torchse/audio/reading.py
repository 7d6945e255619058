"""Decoding a recording from start to end, in blocks, whatever its header claims."""

import contextlib
import mmap
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr

from torchse.audio import chunks
from torchse.audio.ogg import ONE_STREAM, check_pages
from torchse.audio.suffixes import HEADERLESS
from torchse.errors import AudioError

MAX_CHANNELS = 256
MIN_RATE = 1_000
MAX_RATE = 768_000
MAX_SAMPLES_PER_SECOND = 256 * 48_000  # over all channels
LENGTH_TOLERANCE = 0.1  # seconds; codecs pad this much, but a larger gap means other recordings
SMALL_CONTAINERS = ("WAV", "WAVEX", "AIFF")  # their sizes have 32 bits
BLOCK_SAMPLES = 2**22  # the most that is set aside on a header's word
FLAC_START = b"fLaC\0\0\0\x22"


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


def _by_libsndfile(path: Path, file: BinaryIO) -> _Forward | None:
    if path.suffix.lower() in (".mp3", *HEADERLESS):
        return None
    name = bytes(path) if path.anchor in ("", "/") else str(path)
    try:
        return _Forward(file if isinstance(file, chunks.Corrected) else name)
    except soundfile.LibsndfileError:
        return None


def _by_ffmpeg(path: Path, file: BinaryIO, rate: int | None) -> Any:
    from torchse.audio.ffmpeg import Decoder  # slow to import, and most corpora don't need it

    return Decoder(path, file, rate)


def _is_misread(sound: soundfile.SoundFile, file: BinaryIO) -> bool:
    """The files that libsndfile opens, but would get wrong without a word."""
    if sound.subtype.startswith("MPEG"):  # it guesses the length from the first frames
        return True
    if sound.subtype.startswith("ALAC"):  # it drops the last packet
        return True
    if sound.format == "VOC":  # it plays the headers between the blocks
        return True
    if sound.format == "OGG":  # it leaves the channels in Ogg's own order
        return sound.channels > 2
    if sound.format == "FLAC":  # it stops where a second file is joined on
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(FLAC_START, content.find(b"fLaC") + 1) > 0
    if sound.format == "W64":  # it takes floats in the extensible format for integers
        return b"\3\0\0\0\0\0\x10\0\x80\0\0\xaa" in chunks.read_at(file, 0, 128)
    return False


class Reader:
    """An open recording. Audio is `(channel, time)`, in float32 unless the file holds more.

    What can't be decoded is silent or, at the end, left out, and `damage` tells of it.
    """

    _decoder: Any  # a `SoundFile`, or FFmpeg's stand-in for one

    def __init__(self, source: Path | BinaryIO) -> None:
        """A path, or a pipe."""
        self.path = source if isinstance(source, Path) else Path("-")
        self.position = 0
        self._lock = threading.RLock()  # one thread may close it while another reads ahead
        with contextlib.ExitStack() as self._stack:
            try:
                self._open() if isinstance(source, Path) else self._open_pipe(source)
            except OSError as error:
                raise AudioError(error.strerror) from error
            check_limits(self.rate, self.channels)
            self._stack = self._stack.pop_all()

    def _open_pipe(self, pipe: BinaryIO) -> None:
        self.file = pipe
        self._extent: chunks.Extent | None = None
        self._is_torn = False
        self._use_ffmpeg(None)
        self._describe(None)

    def _open(self) -> None:
        status = self.path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise AudioError("it is a pipe, a device or a folder, not a file")
        if not status.st_size:
            raise AudioError("the file is empty")
        self.file = self._stack.enter_context(self.path.open("rb"))
        self._extent = chunks.extent(self.file)
        if self._extent and self._extent.correction:
            self.file = self._stack.enter_context(
                chunks.Corrected(self.path, *self._extent.correction)
            )
        pages = check_pages(self.file) if chunks.read_at(self.file, 0, 4) == b"OggS" else ONE_STREAM
        self._is_torn = not pages.are_sound
        self.file.seek(0)
        sound: Any = _by_libsndfile(self.path, self.file)
        if sound is not None:
            self._stack.enter_context(sound)
            if status.st_size > 2**32 + 2**20 and sound.format in SMALL_CONTAINERS:
                raise AudioError(f"it is over 4 GiB, more than a {sound.format} header allows")
        self._decoder = sound
        if sound is None or pages != ONE_STREAM or _is_misread(sound, self.file):
            self._use_ffmpeg(None if sound is None else sound.samplerate)
        self._describe(sound)

    def _describe(self, sound: soundfile.SoundFile | None) -> None:
        self.rate: int = self._decoder.samplerate
        self.channels: int = self._decoder.channels
        self.claimed_length: int = self._decoder.frames
        described = self._decoder if sound is None else sound
        self.container: str = described.format
        self.encoding: str = described.subtype
        self.endian: str = described.endian
        if self.container == "W64" and self._decoder is not sound:
            self.encoding = "FLOAT"

    def _use_ffmpeg(self, rate: int | None) -> None:
        self._decoder = _by_ffmpeg(self.path, self.file, rate)
        self._stack.callback(self._decoder.close)

    @property
    def damage(self) -> str | None:
        """Once the file has been read to its end."""
        lost = getattr(self._decoder, "lost_seconds", 0)
        if self._extent:
            lost = max(lost, self._extent.missing * self.position / self.rate)
        if lost >= 0.05:
            return f"damaged: {lost:.1f} s of it are lost"
        if lost >= 1e-3 or self._is_torn:
            return "damaged: a short or final part of it is lost"
        return None

    def read(self, samples: int, keeps_pcm: bool = False) -> np.ndarray:
        """The next samples: fewer than asked only at the end. 16-bit ones may stay integers."""
        dtype = "float64" if self.encoding in ("PCM_32", "DOUBLE") else "float32"
        dtype = "int16" if keeps_pcm and self.encoding == "PCM_16" else dtype
        step = BLOCK_SAMPLES // self.channels
        blocks = list[np.ndarray]()
        while not blocks or (len(blocks[-1]) == step and samples):
            blocks.append(self._read_block(min(samples, step), dtype))
            samples -= len(blocks[-1])
        return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks)).T

    def skip(self, samples: int) -> None:
        """By decoding them, since seeking is not exact in every format."""
        step = BLOCK_SAMPLES // self.channels
        for start in range(0, samples, step):
            self.read(min(step, samples - start))

    def _read_block(self, samples: int, dtype: str) -> np.ndarray:
        with self._lock:
            block = self._decode(np.empty((samples, self.channels), dtype))
        self.position += len(block)
        if self.position == 0:
            raise AudioError("the file holds no samples")
        if not self.encoding.startswith("PCM"):
            check_finite(block)
        return block if len(block) == samples else block.copy()

    def _decode(self, out: np.ndarray) -> np.ndarray:
        """Where libsndfile gives up, FFmpeg goes on, since it can get past a bad stretch."""
        with contextlib.suppress(soundfile.LibsndfileError):
            block = self._decoder.read(out=out)
            is_early = len(block) < len(out) and self.position + len(block) < self.claimed_length
            if not (is_early and self._decoder.format == "FLAC" and self.claimed_length < 2**40):
                return block
        self._use_ffmpeg(self.rate)
        done = self.position
        self.position = 0
        self.skip(done)
        return self._decoder.read(out=out)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._stack.close()


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """A whole recording as `(channel, time)`, and its rate. A damaged one is an error."""
    with Reader(path) as reader:
        audio = reader.read(sys.maxsize)
        if damage := reader.damage:
            raise AudioError(damage)
        return audio, reader.rate


def resample(audio: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """`(channel, time)` at another rate, with no delay."""
    return audio if rate == new_rate else soxr.resample(audio.T, rate, new_rate).T


def resample_blocks(
    blocks: Iterable[np.ndarray], rate: int, new_rate: int, channels: int
) -> Iterator[np.ndarray]:
    """The same for a recording that comes in blocks."""
    if rate == new_rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, new_rate, channels)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block.T, np.float32)).T
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True).T


def read_mono(path: Path, rate: int) -> np.ndarray:
    """The first channel in float32 at this rate. Unlike the others, its errors name the file."""
    try:
        audio, own_rate = read_audio(path)
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    return resample(audio[:1].astype(np.float32), own_rate, rate)[0]

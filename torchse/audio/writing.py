"""Choosing an output's format, and encoding it without losing a sample unnoticed."""

import contextlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from torchse.audio.reading import SMALL_CONTAINERS, Reader
from torchse.errors import AudioError

# Encodings that can be written again without a second lossy generation, and their bits.
LOSSLESS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
LOSSLESS |= {"ULAW": 16, "ALAW": 16, "FLOAT": 32, "DOUBLE": 64}
CONTAINERS = {"wav": "WAV", "flac": "FLAC", "aiff": "AIFF", "aif": "AIFF", "w64": "W64"}
CONTAINERS |= {"rf64": "RF64", "caf": "CAF", "au": "AU", "sph": "NIST"}
CONTAINERS |= {"mp3": "MP3", "ogg": "OGG", "opus": "OGG"}
LOSSY = {"mp3": "MPEG_LAYER_III", "ogg": "VORBIS", "opus": "OPUS"}


class Format(NamedTuple):
    container: str
    encoding: str
    endian: str = "FILE"

    @property
    def is_bounded(self) -> bool:
        """Whether samples must stay within full scale."""
        return self.encoding not in ("FLOAT", "DOUBLE")


def output_format(source: Reader, extension: str | None, channels: int) -> Format:
    """The source's own format or, with an extension, that one at no less precision if it can."""
    if extension is None:
        container, encoding = source.container, source.encoding
    elif extension in LOSSY:
        container, encoding = CONTAINERS[extension], LOSSY[extension]
    else:
        container = CONTAINERS[extension]
        is_deep = LOSSLESS.get(source.encoding, 0) > 16 or source.encoding[-2:] in ("20", "24")
        encoding = "PCM_24" if is_deep else "PCM_16"
        if source.encoding in LOSSLESS and soundfile.check_format(container, source.encoding):
            encoding = source.encoding
    size = source.claimed_length * channels * LOSSLESS.get(encoding, 0) // 8
    if size > 2**32 - 2**20:
        if container in ("WAV", "WAVEX"):
            return Format("RF64", encoding)
        if container in ("AIFF", "AU") and source.claimed_length < 2**62:
            raise AudioError(f"the output is too large for {container}: use --format wav")
    return Format(container, encoding, source.endian if extension is None else "FILE")


def quantise(audio: np.ndarray, bits: int, dtype: Any) -> np.ndarray:
    """Round to `bits`, in the top bits of a signed integer type. (libsndfile would round down.)"""
    scale = 2.0 ** (bits - 1)
    levels = np.rint(np.multiply(audio, scale, dtype=np.float32 if bits <= 24 else np.float64))
    integers = np.clip(levels, -scale, scale - 1, out=levels).astype(dtype, order="C")
    return integers << (8 * integers.itemsize - bits)


class _Sink(io.FileIO):
    """Remembers a failed write, which libsndfile overlooks when it finishes a compressed file."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            written = 0
            while written < len(data):
                written += super().write(data[written:])
        except OSError as error:
            self.error = error
        return len(data)


class _Encoder(soundfile.SoundFile):
    def flush(self) -> None:
        """Don't wait for the disk after each file: that takes longer than enhancing it."""


def write_audio(
    path: Path, blocks: Iterable[np.ndarray], rate: int, channels: int, form: Format
) -> None:
    """Encode `(channel, time)` blocks. Raises `OSError` if any byte wasn't stored."""
    bits = LOSSLESS.get(form.encoding) if form.is_bounded else None
    with _Sink(path, "w+") as sink, contextlib.ExitStack() as stack:
        try:
            encoder = _Encoder(
                sink, "w", rate, channels, form.encoding, form.endian, form.container
            )
            stack.enter_context(encoder)
            for block in blocks:
                frames = block.T
                if bits:
                    frames = quantise(frames, bits, np.int16 if bits <= 16 else np.int32)
                for start in range(0, len(frames), 2**18):  # Vorbis crashes on long writes
                    encoder.write(frames[start : start + 2**18])
                if sink.error:
                    break
                if form.container in SMALL_CONTAINERS and sink.tell() >= 2**32:
                    raise AudioError(
                        f"the output is too large for {form.container}: use --format rf64"
                    )
        except (soundfile.LibsndfileError, ValueError) as error:
            if isinstance(error, AudioError):
                raise
            raise AudioError(
                f"{form.container} {form.encoding} can't hold {channels} channels at {rate} Hz: "
                "use --format wav"
            ) from error
    if sink.error:
        raise sink.error

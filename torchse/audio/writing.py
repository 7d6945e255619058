"""Choosing an output's format, and encoding it without losing a sample unnoticed."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from torchse.audio.facts import Shape
from torchse.audio.reading import SMALL_CONTAINERS, Reader, resample_blocks
from torchse.audio.tags import NO_TAGS, Tags, embed
from torchse.errors import AudioError

# Encodings that can be written again without a second lossy generation, and their bits.
LOSSLESS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
LOSSLESS |= {"ULAW": 16, "ALAW": 16, "FLOAT": 32, "DOUBLE": 64}
CONTAINERS = {"wav": "WAV", "flac": "FLAC", "aiff": "AIFF", "aif": "AIFF", "w64": "W64"}
CONTAINERS |= {"rf64": "RF64", "caf": "CAF", "au": "AU", "sph": "NIST"}
CONTAINERS |= {"mp3": "MP3", "ogg": "OGG", "opus": "OGG"}
LOSSY = {"mp3": "MPEG_LAYER_III", "ogg": "VORBIS", "opus": "OPUS"}
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
RATES = {"MPEG_LAYER_III": _MP3_RATES, "OPUS": (8000, 12000, 16000, 24000, 48000)}
VORBIS_RATES = (8000, 192_000)  # the lowest and the highest
MOST_CHANNELS = {"MP3": 2, "FLAC": 8, "OGG": 255}
FLAC_RATE = 655_350  # the highest
# Ogg has the centre second and the bass channel last. These are the places in WAV's order.
OGG_ORDER = {3: [0, 2, 1], 5: [0, 2, 1, 3, 4], 6: [0, 2, 1, 4, 5, 3]}
OGG_ORDER |= {7: [0, 2, 1, 5, 6, 4, 3], 8: [0, 2, 1, 6, 7, 4, 5, 3]}


class Format(NamedTuple):
    container: str
    encoding: str
    endian: str = "FILE"

    @property
    def samples(self) -> tuple[str, int | None, float | None]:
        """The type that its encoder takes, the bits to round to, and the highest peak.

        libsndfile would round floats down.
        """
        if self.encoding in ("FLOAT", "DOUBLE"):
            return f"float{LOSSLESS[self.encoding]}", None, None
        if bits := LOSSLESS.get(self.encoding):
            return "int16" if bits <= 16 else "int32", bits, 1.0
        return "float32", None, 1.0


def is_deep(encoding: str) -> bool:
    """Whether its samples have more than 16 bits."""
    return encoding.endswith(("20", "24", "32", "FLOAT", "DOUBLE"))


def output_format(source: Reader, extension: str | None, shape: Shape) -> Format:
    """The source's own format or, with an extension, that one at no less precision if it can."""
    rate, channels, samples = shape
    if extension is None:
        container = source.container
        encoding = source.encoding
    elif extension in LOSSY:
        container = CONTAINERS[extension]
        encoding = LOSSY[extension]
    else:
        container = CONTAINERS[extension]
        encoding = "PCM_24" if is_deep(source.encoding) else "PCM_16"
        if source.encoding in LOSSLESS and soundfile.check_format(container, source.encoding):
            encoding = source.encoding
    is_too_fast = container == "FLAC" and rate > FLAC_RATE
    if is_too_fast or channels > MOST_CHANNELS.get(container, channels):
        raise _cannot_hold(container, channels, rate)
    if container == "WAV" and extension and channels > 2:
        container = "WAVEX"  # which says where each channel's loudspeaker is
    size = samples * channels * LOSSLESS.get(encoding, 0) // 8
    if size > 2**32 - 2**20:
        if container in ("WAV", "WAVEX"):
            return Format("RF64", encoding)
        if container in ("AIFF", "AU") and samples < 2**62:
            raise AudioError(f"the output is too large for {container}: use --format wav")
    return Format(container, encoding, source.endian if extension is None else "FILE")


def _cannot_hold(name: str, channels: int, rate: int) -> AudioError:
    return AudioError(f"{name} can't hold {channels} channels at {rate} Hz: use --format wav")


def encoded_rate(encoding: str, rate: int) -> int:
    """The same rate or, if the encoder can't take it, the next that it can."""
    if encoding == "VORBIS":
        return int(np.clip(rate, *VORBIS_RATES))
    rates = RATES.get(encoding, (rate,))
    return next((allowed for allowed in rates if allowed >= rate), rates[-1])


class _Sink(io.FileIO):
    """Remembers a failed write, which libsndfile overlooks when it finishes a compressed file.

    The encoder doesn't see the first `margin` bytes, which makes room for tags.
    """

    error: OSError | None = None
    margin = 0

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        shift = self.margin if whence == io.SEEK_SET else 0
        return super().seek(position + shift, whence) - self.margin

    def tell(self) -> int:
        return super().tell() - self.margin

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
    path: Path,
    blocks: Iterable[np.ndarray],
    rate: int,
    channels: int,
    form: Format,
    tags: Tags = NO_TAGS,
) -> None:
    """Encode `(channel, time)` blocks. Raises `OSError` if any byte wasn't stored."""
    new_rate = encoded_rate(form.encoding, rate)
    with _Sink(path, "w+") as sink:
        sink.write(tags.before)
        sink.margin = len(tags.before)
        try:
            encoder = _Encoder(
                sink, "w", new_rate, channels, form.encoding, form.endian, form.container
            )
        except (soundfile.LibsndfileError, ValueError) as error:
            name = f"{form.container} {form.encoding}"
            raise sink.error or _cannot_hold(name, channels, rate) from error
        with encoder:
            for name, text in tags.text.items():
                with contextlib.suppress(soundfile.LibsndfileError):  # not every format has it
                    setattr(encoder, name, text)
            for frames in _frames(blocks, rate, new_rate, channels, form):
                for start in range(0, len(frames), 2**18):  # Vorbis crashes on long writes
                    encoder.write(frames[start : start + 2**18])
                if sink.error:
                    break
                size = sink.tell() + len(tags.before) + len(tags.after)
                if form.container in SMALL_CONTAINERS and size >= 2**32:
                    raise AudioError(
                        f"the output is too large for {form.container}: use --format rf64"
                    )
    if sink.error:
        raise sink.error
    embed(tags, path)


def _frames(
    blocks: Iterable[np.ndarray], rate: int, new_rate: int, channels: int, form: Format
) -> Iterator[np.ndarray]:
    """`(time, channel)`, as the encoder takes them."""
    if form.container == "OGG" and channels in OGG_ORDER:
        blocks = (block[OGG_ORDER[channels]] for block in blocks)
    return (block.T for block in resample_blocks(blocks, rate, new_rate, channels))

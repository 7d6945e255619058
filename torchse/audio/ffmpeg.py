"""Decoding through PyAV: what libsndfile can't read, and MP3.

libsndfile stops an MP3 at the length that it guesses from the first frames, which silently cuts
short a variable-rate file without a header, or several files joined into one.
"""

from collections.abc import Generator
from pathlib import Path

import av
import numpy as np

from torchse.errors import AudioError

# Containers that hold their own audio. A playlist could make FFmpeg open other files or hosts.
CONTAINERS = "mp3,mov,aac,flac,matroska,asf,amr,ogg,wav,avi,flv,mpeg,mpegts"


class Decoder:
    """The part of `soundfile.SoundFile`'s interface that a `Reader` uses."""

    format, endian = "FFMPEG", "FILE"

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        try:
            self._container = av.open(self._file, "r", options={"format_whitelist": CONTAINERS})
            stream = self._container.streams.audio[0]
            self.samplerate, self.channels = stream.rate, stream.channels
            is_deep = stream.name in ("flac", "alac") and stream.format.bits > 16
        except (av.FFmpegError, IndexError, AttributeError, OSError) as error:
            self._file.close()
            has_none = isinstance(error, IndexError)
            raise AudioError(
                "it has no audio track" if has_none else "not readable as audio"
            ) from error
        self.subtype = "CODED_24" if is_deep else "CODED"
        self.frames = round((self._container.duration or 0) / av.time_base * self.samplerate)
        self._blocks, self._rest = self._decode(stream), np.empty((0, self.channels), np.float32)

    def _decode(self, stream: av.AudioStream) -> Generator[np.ndarray, None, None]:
        stream.codec_context.thread_count = 1  # files are decoded side by side, in forked workers
        for packet in self._container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if stream.codec_context.codec.canonical_name == "mp3":
                    continue  # a tag between frames
                raise
            for frame in frames:
                if (frame.rate, frame.layout.nb_channels) != (self.samplerate, self.channels):
                    raise AudioError("its rate or channels change partway")
                samples = frame.to_ndarray()
                if samples.dtype.kind != "f":
                    samples = samples / 2 ** (frame.format.bits - 1) - (samples.dtype.kind == "u")
                yield samples.T if frame.format.is_planar else samples.reshape(-1, self.channels)

    def read(self, out: np.ndarray) -> np.ndarray:
        filled = 0
        try:
            while True:
                count = min(len(self._rest), len(out) - filled)
                out[filled : filled + count], self._rest = self._rest[:count], self._rest[count:]
                filled += count
                if filled == len(out) or (block := next(self._blocks, None)) is None:
                    return out[:filled]
                self._rest = block
        except av.FFmpegError as error:
            raise AudioError(f"decoding failed: {error.strerror}") from error

    def close(self) -> None:
        self._blocks.close()
        self._container.close()
        self._file.close()

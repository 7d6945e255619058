"""A decoded recording of any length, with any part of it at hand and little of it in memory."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from torchse.audio.reading import BLOCK_SAMPLES, Reader, resample_blocks
from torchse.errors import AudioError

IN_MEMORY_BYTES = 2**25  # a longer recording goes to a temporary file
SAMPLE_BYTES = 4


@dataclass(frozen=True)
class Track:
    """One channel, which has a length and slices as an array has."""

    file: IO[bytes]
    channel: int
    channels: int
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, part: slice) -> "Track":
        kept = range(self.start, self.stop)[part]
        return Track(self.file, self.channel, self.channels, kept.start, kept.start + len(kept))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        frame_bytes = self.channels * SAMPLE_BYTES
        self.file.seek(self.start * frame_bytes)
        frames = np.frombuffer(self.file.read(len(self) * frame_bytes), np.float32)
        return np.array(frames[self.channel :: self.channels], dtype)


@contextlib.contextmanager
def spooled(path: Path, rate: int | None = None) -> Iterator[tuple[list[Track], int]]:
    """The channels, at this rate or else their own, and that rate. A damaged file is an error."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        with Reader(path) as reader:
            rate = rate or reader.rate
            for block in resample_blocks(_blocks(reader), reader.rate, rate, reader.channels):
                file.write(block.T.astype(np.float32).tobytes())
            if damage := reader.damage:
                raise AudioError(damage)
        length = file.tell() // (reader.channels * SAMPLE_BYTES)
        yield [Track(file, k, reader.channels, 0, length) for k in range(reader.channels)], rate


def _blocks(reader: Reader) -> Iterator[np.ndarray]:
    while (block := reader.read(BLOCK_SAMPLES // 4 // reader.channels)).size:
        yield block

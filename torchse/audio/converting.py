"""Reading a recording at another rate, or one of its channels."""

from collections.abc import Callable

import numpy as np
import soxr

from torchse.audio.reading import Reader

Listener = Callable[[np.ndarray], None]


class Converter:
    """`listener` hears each block at its own rate."""

    def __init__(
        self, reader: Reader, rate: int, channel: int | None, listener: Listener | None
    ) -> None:
        self.rate = rate
        self.channels = reader.channels if channel is None else 1
        self._reader = reader
        self._chosen = slice(None) if channel is None else slice(channel, channel + 1)
        self._listener = listener
        self._stream = None
        if rate != reader.rate:
            self._stream = soxr.ResampleStream(reader.rate, rate, self.channels)
        self._held = np.empty((0, self.channels), np.float32)
        self._has_ended = False

    def read(self, samples: int) -> np.ndarray:
        """The next `(channel, time)` samples: fewer than asked only at the end."""
        if self._stream is None:
            return self._read_own(samples, keeps_pcm=True)
        while len(self._held) < samples and not self._has_ended:
            wanted = (samples - len(self._held)) * self._reader.rate // self.rate + 4096
            block = np.ascontiguousarray(self._read_own(wanted, keeps_pcm=False).T, np.float32)
            self._has_ended = len(block) < wanted
            converted = self._stream.resample_chunk(block, last=self._has_ended)
            self._held = np.concatenate([self._held, converted])
        block, self._held = self._held[:samples], self._held[samples:]
        return block.T

    def _read_own(self, samples: int, keeps_pcm: bool) -> np.ndarray:
        block = self._reader.read(samples, keeps_pcm)[self._chosen]
        if self._listener and block.size:
            self._listener(block)
        return block

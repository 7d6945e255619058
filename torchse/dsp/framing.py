"""A sample rate, and the frames of an STFT at that rate."""

import dataclasses
import functools
import itertools

from torchse.errors import require

USUAL_HOP_SECONDS = 0.016


@dataclasses.dataclass(frozen=True)
class Framing:
    sample_rate: int = 16000
    n_fft: int = 512
    hop: int = 256

    def __post_init__(self) -> None:
        sizes = self.sample_rate, self.n_fft, self.hop
        are_whole = all(type(size) is int and size > 0 for size in sizes)
        require(are_whole, "sample_rate, n_fft and hop must be positive whole numbers")
        fits = self.n_fft % 2 == 0 and 2 * self.hop <= self.n_fft <= 2**16
        require(fits, "n_fft must be even, at least twice the hop, and at most 65536")

    @classmethod
    def lasting(cls, seconds: float, sample_rate: int) -> "Framing":
        """Frames of about this length, which overlap by half."""
        hop = max(1, round(seconds * sample_rate / 2))
        return cls(sample_rate, 2 * hop, hop)

    @classmethod
    def at(cls, sample_rate: int) -> "Framing":
        """Frames of about 32 ms, so with bins about 31 Hz apart, of a length that is quick."""
        hop = _quick_length(USUAL_HOP_SECONDS * sample_rate)
        return cls(sample_rate, 2 * hop, hop)

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def overlap(self) -> int:
        """The most frames that lie over one sample."""
        return -(-self.n_fft // self.hop)

    def frames(self, seconds: float) -> int:
        return max(1, round(seconds * self.sample_rate / self.hop))

    def __str__(self) -> str:
        return f"{self.sample_rate} Hz, n_fft {self.n_fft}, hop {self.hop}"


@functools.cache
def _quick_length(wanted: float) -> int:
    """The nearest that has only small prime factors."""
    powers = itertools.product(range(1, 15), range(5), range(3), range(2))
    lengths = [2**a * 3**b * 5**c * 7**d for a, b, c, d in powers]
    gaps = [abs(length - wanted) for length in lengths]
    return lengths[gaps.index(min(gaps))]

"""Measuring a recording block by block: its loudness, bandwidth and clipping."""

import functools
import math

import numpy as np

STEP_SECONDS = 0.1  # so the bins of a step's spectrum are 10 Hz apart
GATE_STEPS = 4
ABSOLUTE_GATE = -70  # LUFS
OFFSET = -0.691  # dB, the K-weighting's gain at 1 kHz
# ITU-R BS.1770's shelf and high-pass at 48 kHz, as numerators and denominators.
SHELF_NUMERATOR = 1.53512485958697, -2.69169618940638, 1.19839281085285
SHELF = SHELF_NUMERATOR, (1, -1.69065929318241, 0.73248077421585)
HIGH_PASS = (1, -2, 1), (1, -1.99004745483398, 0.99007225036621)
SURROUND = {5: [1, 1, 1, 1.41, 1.41], 6: [1, 1, 1, 0, 1.41, 1.41]}  # the channels' weights

BAND_BINS = 10
SURE_DB = 55  # a band that is within this of the strongest surely holds sound
EMPTY_DB = 85  # and one that is this far under it holds none
NEAR_PEAK = 0.9995
FEWEST_CLIPPED = 10  # samples; fewer are just the highest peak


class Meter:
    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.samples = 0
        self._step = round(STEP_SECONDS * rate)
        self._rest: np.ndarray | None = None
        self._powers = [np.zeros(0)]  # K-weighted, of each step
        self._spectrum = np.zeros(self._step // 2 - 1)
        self._peaks: list[tuple[float, float]] = []  # each block's, and its samples that are there

    def hear(self, block: np.ndarray) -> None:
        """`(channel, time)`, in floats or 16-bit integers."""
        scale = 2.0**-15 if block.dtype == np.int16 else 1.0
        block = np.multiply(block, scale, dtype=np.float32, order="C")
        self.samples += block.shape[1]
        self._note_peak(np.abs(block))
        if self._rest is not None:
            block = np.concatenate([self._rest, block], 1)
        whole = block.shape[1] - block.shape[1] % self._step
        self._rest = block[:, whole:].copy()
        spectra = np.fft.rfft(block[:, :whole].reshape(len(block), -1, self._step))
        squares = np.square(spectra.view(np.float32)) @ _weighting(self._step, self.rate)
        self._powers.append(SURROUND.get(len(block), np.ones(len(block))) @ squares)
        some = spectra[:, ::3]
        windowed = 2 * some[..., 1:-1] - some[..., :-2] - some[..., 2:]  # by a Hann window
        self._spectrum += np.square(np.abs(windowed)).sum((0, 1))

    def _note_peak(self, magnitudes: np.ndarray) -> None:
        peak = float(magnitudes.max())
        peak = min(peak, 1) if peak < 2 else peak  # a codec leaves ripples on what was clipped
        self._peaks.append(
            (peak, np.count_nonzero(magnitudes >= NEAR_PEAK * peak) / len(magnitudes))
        )

    def loudness(self) -> float:
        """The integrated loudness of BS.1770 in LUFS, or NaN for silence."""
        steps = np.concatenate(self._powers)
        if not len(steps):
            return math.nan
        span = min(GATE_STEPS, len(steps))
        blocks = np.convolve(steps, np.ones(span) / span, "valid")
        blocks = blocks[blocks > 10 ** ((ABSOLUTE_GATE - OFFSET) / 10)]
        if not len(blocks):
            return math.nan
        return OFFSET + 10 * math.log10(blocks[blocks > blocks.mean() / 10].mean())

    def bandwidth(self) -> float:
        """The frequency in Hz above which there is only a floor, as after a low-pass filter."""
        if not self._spectrum.any():
            return math.nan
        count = len(self._spectrum) // BAND_BINS
        bands = np.median(self._spectrum[: count * BAND_BINS].reshape(count, -1), 1)  # less tones
        levels = 10 * np.log10(bands + 1e-30)
        strongest = levels[2:].max()
        least = np.clip(np.quantile(levels, 0.05) + 10, strongest - EMPTY_DB, strongest - SURE_DB)
        highest = np.flatnonzero(levels >= least)[-1] + 1
        return self.rate / 2 if highest == count else highest * BAND_BINS * self.rate / self._step

    def clipping(self) -> float:
        """The share of the samples that lie flat against the peak."""
        highest = max(peak for peak, _ in self._peaks)
        count = sum(count for peak, count in self._peaks if peak >= NEAR_PEAK * highest)
        return count / self.samples if highest and count >= FEWEST_CLIPPED else 0.0


@functools.lru_cache(32)
def _weighting(step: int, rate: int) -> np.ndarray:
    """From the squared real and imaginary parts of a step's spectrum to its K-weighted power."""
    delay = np.exp(-2j * np.pi * np.minimum(np.fft.rfftfreq(step, 1 / rate) / 48000, 0.5))
    gains = [np.polyval(b[::-1], delay) / np.polyval(a[::-1], delay) for b, a in (SHELF, HIGH_PASS)]
    return np.repeat(2 * np.abs(np.prod(gains, 0) / step) ** 2, 2).astype(np.float32)

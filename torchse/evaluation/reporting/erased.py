"""Finding voices that an enhancer removed, by comparing its input and its output.

No network is asked, so this also catches what a network was never taught to keep.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from torchse.evaluation.reporting.excerpts import Stretch

RATE = 8000  # a voice shows below 4 kHz
FRAME = 384
HOP = 128
N_FFT = 512
FRAME_RATE = RATE / HOP
HERTZ = np.fft.rfftfreq(N_FFT, 1 / RATE)
WINDOW = np.hanning(FRAME + 2)[1:-1].astype(np.float32)
VOICE_BAND = (HERTZ > 110) & (HERTZ < 3700)
SHAPE_BANDS = np.searchsorted(HERTZ, np.geomspace(350, 3700, 13))  # where each one starts

REMOVED_DB = 9  # a frame that falls by this much was removed
PROMINENT_DB = 7  # and it must have stood this far over the noise around it
NOISE_SECONDS = 12  # the span within which the noise is the quietest moment
LONGEST_NOTE_SECONDS = 20
PITCH_HZ = (75, 1200)
PERIODICITY = 0.4  # the least autocorrelation of a voiced frame
SHAPE_CHANGE_DB = 3.5  # the least by which a whisper's formants move in a tenth of a second
ROUGHNESS_DB = 5.5  # the most by which its level jumps between frames; knocks and clicks jump more
GAP_SECONDS = 0.7  # removed frames this close together are one stretch
VOICED_SECONDS = 0.15  # of such frames, for a stretch to count
WHISPER_SECONDS = 0.6
FLOOR = 1e-20


def erased_stretches(before: np.ndarray, after: np.ndarray) -> list[tuple[float, float]]:
    """When a voice was removed, in seconds, from one channel's `(time,)` waves at `RATE`."""
    if len(before) < VOICED_SECONDS * RATE:
        return []
    heard = _powers(before)
    kept = _powers(after)
    energy = heard.sum(1)
    is_removed = _decibels(energy / (kept.sum(1) + FLOOR)) > REMOVED_DB
    is_one_note = len(before) < LONGEST_NOTE_SECONDS * RATE and is_removed.mean() > 0.7
    noise = _noise(heard, is_one_note)
    frames = np.flatnonzero(is_removed & (_decibels(energy / noise.sum(1)) > PROMINENT_DB))
    is_voiced = _periodicity(heard[frames], noise[frames]) > PERIODICITY
    breaks = 1 + np.flatnonzero(np.diff(frames) > GAP_SECONDS * FRAME_RATE)
    return [
        (run[0] / FRAME_RATE, (run[-1] * HOP + FRAME) / RATE)
        for run, voiced in zip(np.split(frames, breaks), np.split(is_voiced, breaks), strict=True)
        if _is_voiced(voiced) or _is_whisper(heard[run], run)
    ]


def _powers(wave: np.ndarray) -> np.ndarray:
    """`(frame, bin)`, within the band of voices."""
    frames = sliding_window_view(wave.astype(np.float32), FRAME)[::HOP]
    spectra = fft.rfft((frames - frames.mean(1, keepdims=True)) * WINDOW, N_FFT)
    return (spectra.real**2 + spectra.imag**2) * VOICE_BAND + np.float32(FLOOR)


def _decibels(ratio: np.ndarray) -> np.ndarray:
    return 10 * np.log10(ratio)


def _noise(powers: np.ndarray, is_one_note: bool) -> np.ndarray:
    """Each bin's least power nearby. A note that fills the clip has only the valleys between its
    partials to show the noise."""
    block = 12  # frames, over which the least mean is about a third of the noise's power
    starts = np.arange(0, max(1, len(powers) - block + 1), block)
    means = np.add.reduceat(powers, starts) / np.diff([*starts, len(powers)])[:, None]
    least = ndimage.minimum_filter1d(means, round(NOISE_SECONDS * FRAME_RATE / block), axis=0)
    if is_one_note:
        least = ndimage.grey_opening(least, (1, 21))
    return 3 * least[np.minimum(np.arange(len(powers)) // block, len(starts) - 1)]


def _periodicity(powers: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The highest autocorrelation at a voice's period. The root flattens the spectrum, so that a
    single resonance doesn't pass for a pitch."""
    correlation = fft.irfft(np.sqrt(np.maximum(powers - 2 * noise, 0)))
    shortest, longest = (RATE // hertz for hertz in PITCH_HZ[::-1])
    has_dipped = np.minimum.accumulate(correlation[:, :longest], 1) < 0
    peaks = (correlation[:, :longest] * has_dipped)[:, shortest:].max(1, initial=0)
    return peaks / (correlation[:, 0] + FLOOR)


def _is_voiced(voiced: np.ndarray) -> bool:
    return voiced.sum() >= max(VOICED_SECONDS * FRAME_RATE, 0.25 * len(voiced))


def _is_whisper(powers: np.ndarray, frames: np.ndarray) -> bool:
    """Whether these frames swell and fade smoothly, and change their formants as syllables do."""
    lag = round(0.1 * FRAME_RATE)
    is_unbroken = frames[lag:] - frames[:-lag] == lag
    if len(frames) < WHISPER_SECONDS * FRAME_RATE or is_unbroken.mean() < 0.25:
        return False
    bands = np.add.reduceat(powers, SHAPE_BANDS, 1)[:, :-1]
    shape = _decibels(ndimage.uniform_filter1d(bands.astype(float), 3, 0).clip(FLOOR))
    change = (shape[lag:] - shape[:-lag])[is_unbroken].std(1)
    roughness = np.abs(np.diff(_decibels(bands.sum(1)), 2))
    return bool(np.median(change) > SHAPE_CHANGE_DB and np.mean(roughness) < ROUGHNESS_DB)


def joined(stretches: list[Stretch]) -> list[Stretch]:
    """In order, with those that nearly touch as one."""
    result: list[Stretch] = []
    for stretch in sorted(stretches):
        last = result[-1] if result else None
        if last and last.channel == stretch.channel and stretch.start - last.end < GAP_SECONDS:
            result[-1] = last._replace(end=stretch.end)
        else:
            result.append(stretch)
    return result

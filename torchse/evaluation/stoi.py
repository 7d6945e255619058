"""STOI (Taal et al. 2011) and ESTOI (Jensen and Taal 2016), on all frames at once.

The values are those of `pystoi`, whose loop over frames would take a third of an evaluation.
"""

import functools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchse.audio.reading import resample

RATE = 10_000
FRAME = 256
HOP = 128
N_FFT = 512
SEGMENT = 30  # frames: 384 ms
RANGE_DB = 40
CLIP = 1 + 10 ** (15 / 20)
TINY = np.finfo(float).eps
BLOCK = 1024  # frames or segments at a time, which keeps long files in the cache

_WINDOW = np.hanning(FRAME + 2)[1:-1]
_EDGES = np.rint(150 * 2 ** ((np.arange(16) - 0.5) / 3) * N_FFT / RATE).astype(int)  # third octaves


def band_envelopes(pair: np.ndarray, rate: int) -> np.ndarray:
    """`(2, time)`, the clean signal first, to `(2, frame, band)`, less the clean one's silences."""
    frames = _frames(_at_10_khz(pair, rate))
    energy = np.einsum("ft,ft,t->f", frames[0], frames[0], _WINDOW**2)
    kept = frames[:, energy > energy.max(initial=0) * 10 ** (-RANGE_DB / 10)] * _WINDOW
    joined = np.zeros((2, kept.shape[1] + 1, HOP))
    joined[:, :-1] += kept[..., :HOP]
    joined[:, 1:] += kept[..., HOP:]
    frames = _frames(joined.reshape(2, -1))
    envelopes = []
    for block in np.array_split(frames, 1 + frames.shape[1] // BLOCK, 1):
        spectra = np.fft.rfft(block * _WINDOW, N_FFT)[..., : _EDGES[-1]]
        envelopes.append(np.add.reduceat(spectra.real**2 + spectra.imag**2, _EDGES[:-1], -1))
    return np.sqrt(np.concatenate(envelopes, 1))


def intelligibility(envelopes: np.ndarray, extended: bool) -> float:
    """Needs at least `SEGMENT` frames."""
    segments = sliding_window_view(envelopes, SEGMENT, 1)
    total = 0.0
    for start in range(0, segments.shape[1], BLOCK):
        clean, other = np.ascontiguousarray(segments[:, start : start + BLOCK])
        if extended:  # correlations over the bands, of envelopes that are standardised over time
            clean, other = (_standard(x).swapaxes(1, 2) for x in (clean, other))
        else:
            other = np.minimum(other * (_norm(clean) / (_norm(other) + TINY)), CLIP * clean)
        total += np.vdot(_standard(clean), _standard(other)) / clean.shape[1]
    return float(total / segments.shape[1])


def _norm(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...t,...t->...", values, values))[..., None]


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(-1, keepdims=True)
    return centred / (_norm(centred) + TINY)


def _frames(pair: np.ndarray) -> np.ndarray:
    if pair.shape[1] <= FRAME:
        return np.zeros((2, 0, FRAME))
    return sliding_window_view(pair[:, :-1], FRAME, 1)[:, ::HOP]


def _at_10_khz(pair: np.ndarray, rate: int) -> np.ndarray:
    """Through the reference code's filter, since the scores depend on it in the third decimal."""
    up, down = (each // math.gcd(RATE, rate) for each in (RATE, rate))
    if up == down or up * down > 10**6:  # for an odd rate, the matrix would be huge
        return resample(pair, rate, RATE)
    matrix, step, reach = _polyphase(up, down)
    padded = np.pad(pair, ((0, 0), (reach, len(matrix))))
    windows = sliding_window_view(padded, len(matrix), 1)[:, ::step]
    blocks = np.array_split(windows, 1 + windows.shape[1] // BLOCK, 1)
    result = np.concatenate([np.ascontiguousarray(block) @ matrix for block in blocks], 1)
    return result.reshape(2, -1)[:, : -(-pair.shape[1] * up // down)]


@functools.lru_cache(8)
def _polyphase(up: int, down: int) -> tuple[np.ndarray, int, int]:
    """A Kaiser-windowed sinc, 60 dB down in its stop band, as a matrix from `step` samples and
    `reach` more on each side."""
    widest = max(up, down)
    half = math.ceil(52 * 20 * widest / 28.714)
    taps = np.sinc(np.arange(-half, half + 1) / widest) * np.kaiser(2 * half + 1, 0.1102 * 51.3)
    repeats = -(-128 // down)
    reach = -(-half // up)
    lags = down * np.arange(repeats * up) - up * np.arange(-reach, repeats * down + reach)[:, None]
    matrix = np.where(np.abs(lags) <= half, taps.take(lags + half, mode="clip"), 0)
    return matrix * (up / taps.sum()), repeats * down, reach

"""Quality measures of one channel. Each returns a number or raises `Unscorable` with the reason.

No fault of the estimate makes a measure unscorable, or leaving speech out would raise the mean.
"""

import functools
import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchse.audio.reading import resample
from torchse.evaluation.pairs import Pair, correlation
from torchse.evaluation.stoi import SEGMENT, band_envelopes, intelligibility

CEILING_DB = 100.0  # what a perfect copy scores
WORST_MOS = 1.0
WORST_RAW_PESQ = -0.5
FRAME_SNR_DB = (-10.0, 35.0)
SPECTRAL_RANGE_DB = 50.0
TREBLE_HZ = 8000
LEAST_TREBLE_DB = -70  # against the whole reference


class Unscorable(Exception):
    pass


def _kept(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a result that several measures of a pair need."""

    def keeping(pair: Pair, *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in pair.results:
            pair.results[key] = function(pair, *arguments)
        return pair.results[key]

    return keeping


def _spoken(pair: Pair, rate: int) -> Iterator[Pair]:
    for part, _ in pair.spoken:
        clean, estimate = resample(pair.read(part), pair.rate, rate)
        yield Pair(clean, estimate, rate)


@_kept
def mos_lqo(pair: Pair, mode: str) -> float:
    """PESQ, as the mean over the segments that hold speech."""
    import pesq

    rate = 16000 if pair.rate >= 16000 else 8000
    if mode == "wb" and rate == 8000:
        raise Unscorable("wide-band PESQ needs a rate of 16 kHz or more")
    scores = []
    for part in _spoken(pair, rate):
        heard = part.clean if part.is_silent else part.estimate  # to learn if it can be scored
        try:
            score = pesq.pesq(rate, part.clean, heard, mode)
        except pesq.BufferTooShortError:
            raise Unscorable("shorter than 0.25 s") from None
        except pesq.NoUtterancesError:
            continue
        except (pesq.PesqError, ValueError):
            score = WORST_MOS
        scores.append(WORST_MOS if part.is_silent else score)
    if not scores:
        raise Unscorable("no speech found in the reference")
    return statistics.fmean(scores)


def raw_pesq(pair: Pair) -> float:
    """Narrow-band MOS-LQO (P.862.1) back on the raw P.862 scale of older papers."""
    mos = mos_lqo(pair, "nb")
    return max(WORST_RAW_PESQ, (4.6607 - math.log(4 / (mos - 0.999) - 1)) / 1.4945)


@_kept
def _ratings(pair: Pair) -> list[dict[str, float]]:
    from torchse.evaluation.dnsmos import predict

    parts = _spoken(pair, 16000)
    return [{} if part.is_silent else predict(np.asarray(part.estimate)) for part in parts]


def dnsmos(pair: Pair, scale: str) -> float:
    return statistics.fmean(rating.get(scale, WORST_MOS) for rating in _ratings(pair))


@_kept
def _intelligibilities(pair: Pair) -> np.ndarray:
    scores = []
    weights = []
    for part in pair.stretches():
        envelopes = band_envelopes(pair.read(part), pair.rate)
        if envelopes.shape[1] >= SEGMENT:
            scores.append([intelligibility(envelopes, extended) for extended in (False, True)])
            weights.append(envelopes.shape[1])
    if not scores:
        raise Unscorable("under 0.4 s of speech")
    return np.average(scores, 0, weights)


def _ratio_db(signal: float, error: float) -> float:
    limit = 10 ** (-CEILING_DB / 10)
    return 10 * math.log10(max(signal, error * limit) / max(error, signal * limit))


def snr(pair: Pair) -> float:
    (clean, both, _), (_, estimate, _), _ = pair.products
    return _ratio_db(clean, clean - 2 * both + estimate)


def si_sdr(pair: Pair) -> float:
    """Le Roux et al.'s scale-invariant SDR, of the signals less their means."""
    (clean, both), (_, estimate) = pair.centred
    if clean <= 1e-12 * pair.products[0, 0]:
        raise Unscorable("the reference is constant")
    explained = both**2 / clean
    return -CEILING_DB if pair.is_silent else _ratio_db(explained, estimate - explained)


def sdr(pair: Pair, taps: int = 512) -> float:
    """BSS Eval's SDR, which forgives any filter of this many taps."""
    from scipy import linalg

    auto = correlation(pair.clean, pair.clean, 0, taps - 1)
    cross = correlation(pair.clean, pair.estimate, 0, taps - 1)
    auto[0] *= 1 + 1e-11  # a band-limited reference is nearly singular
    try:
        explained = linalg.solve(linalg.toeplitz(auto), cross, assume_a="pos") @ cross
    except linalg.LinAlgError as error:
        raise Unscorable("the reference is too simple a signal") from error
    return -CEILING_DB if pair.is_silent else _ratio_db(explained, pair.products[1, 1] - explained)


def treble_snr(pair: Pair) -> float:
    """The SNR above 8 kHz."""
    if pair.rate <= 2 * TREBLE_HZ:
        raise Unscorable("there is no treble at a rate of 16 kHz or less")
    signal = error = 0.0
    for clean, estimate in map(pair.read, pair.segments):
        is_treble = np.fft.rfftfreq(len(clean), 1 / pair.rate) >= TREBLE_HZ
        spectra = np.fft.rfft([clean, estimate - clean])[:, is_treble]
        energies = np.sum(np.abs(spectra) ** 2, 1) * 2 / len(clean)
        signal += energies[0]
        error += energies[1]
    if signal < pair.products[0, 0] * 10 ** (LEAST_TREBLE_DB / 10):
        raise Unscorable("the reference has no treble")
    return _ratio_db(signal, error)


def _over_frames(pair: Pair, per_frame: Callable[..., np.ndarray]) -> float:
    """The mean of a function of a segment's clean and estimated 32 ms frames."""
    size = 2 * round(0.016 * pair.rate)
    if len(pair.clean) < size:
        raise Unscorable("shorter than 32 ms")
    waves = (pair.read(part) for part, _ in pair.spoken)
    frames = (sliding_window_view(w, size, 1)[:, :: size // 2] * np.hanning(size) for w in waves)
    return statistics.fmean(per_frame(*both).mean() for both in frames)


def _frame_snrs(clean: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    signal = np.sum(clean**2, 1)
    error = np.sum((estimate - clean) ** 2, 1)
    tiny = 1e-14 * signal.mean() + 1e-300
    return np.clip(10 * np.log10((signal + 1e4 * tiny) / (error + tiny)), *FRAME_SNR_DB)


def _spectral_distances(clean: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """The RMS difference in dB, within a range under the clean peak."""
    clean, estimate = (np.abs(np.fft.rfft(frames)) ** 2 for frames in (clean, estimate))
    floor = clean.max() * 10 ** (-SPECTRAL_RANGE_DB / 10) + 1e-300
    difference = 10 * np.log10(np.maximum(clean, floor) / np.maximum(estimate, floor))
    return np.sqrt(np.mean(difference**2, 1))


class Metric(NamedTuple):
    score: Callable[[Pair], float]
    worst: float  # which a silent estimate gets
    unit: str = ""


METRICS = {
    "pesq": Metric(lambda pair: mos_lqo(pair, "wb" if pair.rate >= 16000 else "nb"), WORST_MOS),
    "pesq_wb": Metric(lambda pair: mos_lqo(pair, "wb"), WORST_MOS),
    "pesq_nb": Metric(lambda pair: mos_lqo(pair, "nb"), WORST_MOS),
    "pesq_raw": Metric(raw_pesq, WORST_RAW_PESQ),
    "stoi": Metric(lambda pair: _intelligibilities(pair)[0], 0),
    "estoi": Metric(lambda pair: _intelligibilities(pair)[1], 0),
    "snr": Metric(snr, -CEILING_DB, "dB"),
    "seg_snr": Metric(lambda pair: _over_frames(pair, _frame_snrs), FRAME_SNR_DB[0], "dB"),
    "si_sdr": Metric(si_sdr, -CEILING_DB, "dB"),
    "sdr": Metric(sdr, -CEILING_DB, "dB"),
    "lsd": Metric(lambda pair: _over_frames(pair, _spectral_distances), SPECTRAL_RANGE_DB, "dB"),
}
STANDARD = tuple(METRICS)
METRICS["treble_snr"] = Metric(treble_snr, -CEILING_DB, "dB")
DNSMOS = {f"dnsmos_{scale}": scale for scale in ("ovrl", "sig", "bak", "p808")}
METRICS |= {
    name: Metric(functools.partial(dnsmos, scale=scale), WORST_MOS)
    for name, scale in DNSMOS.items()
}
UNITS = {name: metric.unit for name, metric in METRICS.items() if metric.unit} | {"wer": "%"}


def measure(name: str, pair: Pair) -> float:
    if name not in DNSMOS and not pair.products[0, 0]:
        raise Unscorable("the reference is silent")
    score = float(METRICS[name].score(pair))
    return float(METRICS[name].worst) if pair.is_silent or not math.isfinite(score) else score

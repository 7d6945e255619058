"""Quality measures of one channel. Each returns a number or raises `Unscorable` with the reason."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchse.audio.reading import resample
from torchse.evaluation.stoi import SEGMENT, band_envelopes, intelligibility

CEILING_DB = 100.0  # what a perfect copy scores
PESQ_SECONDS = 18  # the library overruns its 50 utterance slots on longer signals


class Unscorable(Exception):
    pass


@dataclass
class Pair:
    """Aligned `(time,)` signals in float64. Results that several measures need are kept."""

    clean: np.ndarray
    estimate: np.ndarray
    rate: int

    def __post_init__(self) -> None:
        self.pesq = functools.cache(self._pesq)
        self.dnsmos = functools.cache(self._dnsmos)

    @functools.cached_property
    def envelopes(self) -> np.ndarray:
        return band_envelopes(np.stack([self.clean, self.estimate]), self.rate)

    def at(self, rate: int) -> np.ndarray:
        return resample(np.stack([self.clean, self.estimate]), self.rate, rate)

    def _pesq(self, mode: str) -> float:
        """MOS-LQO; for a long signal, the mean over the segments that hold speech."""
        import pesq

        rate = 16000 if self.rate >= 16000 else 8000
        if mode == "wb" and rate == 8000:
            raise Unscorable("wide-band PESQ needs a rate of 16 kHz or more")
        signals, scores = self.at(rate), []
        count = math.ceil(signals.shape[1] / (PESQ_SECONDS * rate))
        for clean, estimate in np.array_split(signals, count, axis=1):
            if np.mean(clean**2) < 1e-3 * np.mean(signals[0] ** 2):
                continue
            try:
                scores.append(pesq.pesq(rate, clean, _audible(estimate), mode))
            except pesq.BufferTooShortError:
                raise Unscorable("shorter than 0.25 s") from None
            except pesq.NoUtterancesError:
                continue
            except (pesq.PesqError, ValueError) as error:
                raise Unscorable(f"PESQ failed: {error}") from error
        if not scores:
            raise Unscorable("no speech found in the reference")
        return float(np.mean(scores))

    def _dnsmos(self) -> dict[str, float]:
        from torchse.evaluation.dnsmos import predict

        return predict(_audible(self.at(16000)[1]))


def _audible(estimate: np.ndarray) -> np.ndarray:
    if not estimate.any():
        raise Unscorable("the estimate is silent")
    return estimate


def raw_pesq(mos: float) -> float:
    """Narrow-band MOS-LQO (P.862.1) back on the raw P.862 scale of older papers."""
    return (4.6607 - math.log(4 / (mos - 0.999) - 1)) / 1.4945


def stoi(pair: Pair, extended: bool = False) -> float:
    if pair.envelopes.shape[1] < SEGMENT:
        raise Unscorable("under 0.4 s of speech")
    return intelligibility(pair.envelopes, extended)


def _ratio_db(signal: float, error: float) -> float:
    limit = 10 ** (-CEILING_DB / 10)
    return 10 * math.log10(max(signal, error * limit) / max(error, signal * limit))


def snr(pair: Pair) -> float:
    return _ratio_db(pair.clean @ pair.clean, np.sum((pair.estimate - pair.clean) ** 2))


def si_sdr(pair: Pair) -> float:
    """Le Roux et al.'s scale-invariant SDR, of the signals less their means."""
    clean, estimate = pair.clean - pair.clean.mean(), pair.estimate - pair.estimate.mean()
    if not clean.any():
        raise Unscorable("the reference is constant")
    target = clean * (_audible(estimate) @ clean / (clean @ clean))
    return _ratio_db(target @ target, np.sum((estimate - target) ** 2))


def sdr(pair: Pair, taps: int = 512) -> float:
    """BSS Eval's SDR, which forgives any filter of this many taps."""
    from scipy import fft, linalg

    size = fft.next_fast_len(len(pair.clean) + taps, real=True)
    clean, estimate = fft.rfft(np.stack([pair.clean, _audible(pair.estimate)]), size)
    auto, cross = fft.irfft(clean.conj() * np.stack([clean, estimate]), size)[:, :taps]
    auto[0] *= 1 + 1e-11  # a band-limited reference is nearly singular
    explained = linalg.solve(linalg.toeplitz(auto), cross, assume_a="pos") @ cross
    return _ratio_db(explained, pair.estimate @ pair.estimate - explained)


def _frames(wave: np.ndarray, rate: int) -> np.ndarray:
    size = 2 * round(0.016 * rate)
    if len(wave) < size:
        raise Unscorable("shorter than 32 ms")
    return sliding_window_view(wave, size)[:: size // 2] * np.hanning(size)


def segmental_snr(pair: Pair) -> float:
    """The mean SNR of 32 ms frames, each held between -10 and 35 dB."""
    signal, error = (
        np.sum(_frames(wave, pair.rate) ** 2, 1)
        for wave in (pair.clean, pair.estimate - pair.clean)
    )
    tiny = 1e-12 * np.mean(pair.clean**2)
    return float(np.clip(10 * np.log10((signal + 1e4 * tiny) / (error + tiny)), -10, 35).mean())


def log_spectral_distance(pair: Pair) -> float:
    """The mean over 32 ms frames of the RMS difference in dB, to 50 dB under the clean peak."""
    clean, estimate = (
        np.abs(np.fft.rfft(_frames(wave, pair.rate))) ** 2 for wave in (pair.clean, pair.estimate)
    )
    floor = 1e-5 * clean.max() + 1e-300
    difference = 10 * np.log10(np.maximum(clean, floor) / np.maximum(estimate, floor))
    return float(np.sqrt(np.mean(difference**2, 1)).mean())


METRICS: dict[str, Callable[[Pair], float]] = {
    "pesq": lambda pair: pair.pesq("wb" if pair.rate >= 16000 else "nb"),
    "pesq_wb": lambda pair: pair.pesq("wb"),
    "pesq_nb": lambda pair: pair.pesq("nb"),
    "pesq_raw": lambda pair: raw_pesq(pair.pesq("nb")),
    "stoi": stoi,
    "estoi": lambda pair: stoi(pair, extended=True),
    "snr": snr,
    "seg_snr": segmental_snr,
    "si_sdr": si_sdr,
    "sdr": sdr,
    "lsd": log_spectral_distance,
}
STANDARD = tuple(METRICS)
DNSMOS = {f"dnsmos_{scale}": scale for scale in ("ovrl", "sig", "bak", "p808")}
METRICS |= {
    name: functools.partial(lambda scale, pair: pair.dnsmos()[scale], scale)
    for name, scale in DNSMOS.items()
}


def measure(name: str, pair: Pair) -> float:
    if name not in DNSMOS and not pair.clean.any():
        raise Unscorable("the reference is silent")
    try:
        score = METRICS[name](pair)
    except np.linalg.LinAlgError as error:
        raise Unscorable("the reference is too simple a signal") from error
    if not math.isfinite(score):
        raise Unscorable("the score is not finite")
    return score

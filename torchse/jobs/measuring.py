"""A recording's measures, which need no clean reference."""

import math
from collections.abc import Callable

import numpy as np

from torchse.audio.meters import Meter
from torchse.audio.reading import resample

MEANINGS = {
    "duration": "in seconds",
    "snr_estimate": "what the model keeps over what it removes, in dB",
    "speech_share": "of the time, from 0 to 1",
    "bandwidth": "the frequency in Hz above which the recording is empty",
    "clipping": "the share of the samples that are clipped",
    "loudness": "by BS.1770, in LUFS",
    "rate": "in Hz",
    "channels": "their number",
}
SNR_RANGE_DB = -30, 60
SPEECH_OVER_NOISE = 0.03  # a frame's kept power must be this share of what was removed
SPEECH_UNDER_PEAK = 3e-4  # and this share of the loudest frames'
RATED_SECONDS = 30

Measures = dict[str, float]


class Gauge:
    """It hears the input, and is told the powers of the speech and the noise in each frame."""

    def __init__(self, rate: int, rater: Callable[[np.ndarray], Measures] | None) -> None:
        self.meter = Meter(rate)
        self.powers: list[np.ndarray] = []
        self._rater = rater
        self._ratings: Measures = {}
        self._channels = 0

    def hear(self, block: np.ndarray) -> None:
        if self._rater and not self.meter.samples:
            self._ratings = self._rater(self._excerpt(block))
        self.meter.hear(block)
        self._channels = len(block)

    def _excerpt(self, block: np.ndarray) -> np.ndarray:
        loudest = block[block.std(1).argmax(), None, : RATED_SECONDS * self.meter.rate]
        wave = loudest.astype(np.float32) / (2**15 if block.dtype == np.int16 else 1)
        return resample(wave, self.meter.rate, 16000)[0]

    def snr(self) -> float:
        speech, noise = np.concatenate(self.powers, 1).sum(1, float).clip(0)
        if not speech + noise:
            return math.nan
        return float(np.clip(10 * np.log10((speech + 1e-30) / (noise + 1e-30)), *SNR_RANGE_DB))

    def measures(self) -> Measures:
        meter = self.meter
        speech, noise = np.concatenate(self.powers, 1)
        loud = np.sort(speech)[int(0.99 * len(speech))]
        is_speech = (speech > SPEECH_OVER_NOISE * noise) & (speech > SPEECH_UNDER_PEAK * loud)
        values = meter.samples / meter.rate, self.snr(), is_speech.mean(), meter.bandwidth()
        values += meter.clipping(), meter.loudness(), meter.rate, self._channels  # type: ignore
        return dict(zip(MEANINGS, map(float, values), strict=True)) | self._ratings

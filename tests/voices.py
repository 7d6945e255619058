"""Voices that enhancers are apt to erase. None is made in the way that the training mixer does."""

import numpy as np
import soxr
from scipy import linalg, signal
from signals import level_db, speech

RATE = 16000
FORMANTS = {"a": (750, 1150, 2800), "i": (300, 2300, 3000), "o": (450, 800, 2750)}


def at_level(wave, decibels):
    return (wave * 10 ** ((decibels - level_db(wave)) / 20)).astype(np.float32)


def talker(seconds):
    """Another, deeper voice than that of `speech`."""
    return np.resize(soxr.resample(speech(12)[40000:], RATE, 1.2 * RATE), round(seconds * RATE))


def vocoded(source):
    """The source through the linear predictors of speech, 32 ms at a time."""
    words, window = np.resize(speech(12)[20000:], len(source)), signal.get_window("hann", 512)
    result = np.zeros(len(source))
    for start in range(0, len(source) - 512, 256):
        frame = words[start : start + 512] * window
        lags = np.correlate(frame, frame, "full")[511:528] + 1e-9 * np.eye(17)[0]
        predictor = linalg.solve_toeplitz(lags[:-1], lags[1:])
        gain = np.sqrt(lags[0] - predictor @ lags[1:])
        heard = signal.lfilter(
            [gain], np.r_[1, -predictor], source[max(0, start - 256) : start + 512]
        )
        result[start : start + 512] += heard[-512:] * window
    return result


def whisper(seconds):
    breath = np.random.default_rng(1).standard_normal(round(seconds * RATE))
    return signal.sosfilt(signal.butter(2, 500, "high", fs=RATE, output="sos"), vocoded(breath))


def harmonics(pitch, size):
    """A tone that follows `pitch`, in Hz by sample. `size` gives an amplitude for a frequency."""
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    return sum(size(k * pitch) * np.sin(k * phase) for k in range(1, int(7600 / pitch.max())))


def child(seconds):
    time = np.arange(round(seconds * RATE)) / RATE
    pitch = 380 * (1 + 0.12 * np.sin(5 * time) + 0.05 * np.sin(13 * time))
    return vocoded(harmonics(pitch, lambda hertz: 1))


def vowel(name):
    def size(hertz):
        peaks = [f**2 / np.hypot(f**2 - hertz**2, 110 * hertz) for f in FORMANTS[name]]
        return np.prod(peaks, 0) / hertz

    return size


def note(seconds, pitch, name="a", vibrato=0.025):
    time = np.arange(round(seconds * RATE)) / RATE
    wave = harmonics(pitch * (1 + vibrato * np.sin(2 * np.pi * 5.5 * time)), vowel(name))
    return wave * signal.get_window(("tukey", 0.1 / seconds), len(time))


def laugh(seconds):
    time = np.arange(round(seconds * RATE)) / RATE
    voiced = at_level(harmonics(420 - 70 * (time % 2), vowel("a")), 0)
    breath = np.random.default_rng(2).standard_normal(len(time))
    breath = signal.sosfilt(signal.butter(1, [600, 3000], "band", fs=RATE, output="sos"), breath)
    return (voiced + 0.4 * breath) * np.maximum(0, np.sin(2 * np.pi * 4.7 * time) + 0.3) ** 2


def hum(seconds, mains=50.0, count=20, drift=0.0):
    """Mains hum whose frequency wanders by `drift` Hz, with an RMS of 1."""
    time, rng = np.arange(round(seconds * RATE)) / RATE, np.random.default_rng(3)
    phase = 2 * np.pi * np.cumsum(mains + drift * np.sin(time / 3)) / RATE
    parts = (np.sin(k * phase + rng.uniform(0, 7)) / np.sqrt(k) for k in range(1, count + 1))
    return at_level(sum(parts), 0)


# Each with its level in dB against an ordinary talker.
VOICES = {
    "25 dB quieter": (lambda: talker(6), -25),
    "35 dB quieter": (lambda: talker(6), -35),
    "whisper": (lambda: whisper(6), -18),
    "child": (lambda: child(6), -3),
    "laugh": (lambda: laugh(4), 0),
    "low note": (lambda: note(4, 147, "o"), -3),
    "note": (lambda: note(5, 392), 0),
    "high note": (lambda: note(4, 784, "i"), 3),
    "straight note": (lambda: note(4, 300, vibrato=0), -6),
}


def loss_db(voice, result):
    """How far the part of the result that is the voice lies under the voice itself."""
    voice, result = np.asarray(voice, np.float64), np.asarray(result, np.float64)
    return -20 * np.log10(max(result @ voice / (voice @ voice), 1e-9))

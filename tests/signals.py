"""Signals and measures that the tests share."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

import torchse
from torchse.config.files import options

MODELS = sorted(options("model"))
ARRAY_MODELS = [name for name in MODELS if torchse.load(name).is_array]
MONO_MODELS = [name for name in MODELS if name not in ARRAY_MODELS]
_SPEECH = soundfile.read(Path(__file__).with_name("speech.flac"), dtype="float32")[0]


def speech(seconds, rate=16000):
    """A synthetic voice reading a few sentences, repeated as needed."""
    wave = _SPEECH if rate == 16000 else soxr.resample(_SPEECH, 16000, rate)
    return np.resize(wave, round(seconds * rate))


def voice(seconds, seed=0, pitch=120, rate=16000):
    """A buzz with a wandering pitch, in bursts like syllables."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.1 * np.sin(3 * time + seed))) / rate
    buzz = sum(np.sin(k * phase) / k for k in range(1, 16))
    return (0.15 * buzz * np.maximum(0, np.sin(4 * np.pi * time + seed))).astype(np.float32)


def noise(seconds, rate=16000, seed=0, level=0.02):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * rate), np.float32)


def noisy(seconds, rate=16000, seed=0):
    return speech(seconds, rate) + noise(seconds, rate, seed)


def delayed(wave, samples):
    return np.concatenate([np.zeros(samples, wave.dtype), wave])[: len(wave)]


def two_microphones(clean, interference):
    """The first hears `clean + interference`. The second is nearer the noise."""
    second = 0.5 * delayed(clean, 2) + 1.6 * np.append(interference[1:], interference[:1] * 0)
    return np.stack([clean + interference, second])


def heard_by(model, clean, interference):
    """The mixture in the form that a model takes."""
    return two_microphones(clean, interference) if model.is_array else clean + interference


def snr(clean, estimate):
    clean, estimate = np.asarray(clean, np.float64), np.asarray(estimate, np.float64)
    return 10 * np.log10(np.sum(clean**2) / (np.sum((estimate - clean) ** 2) + 1e-30))


def level_db(wave):
    return 10 * np.log10(np.mean(np.square(wave, dtype=np.float64)) + 1e-30)


def save(path, wave, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate, **options)
    return path


def files_in(folder):
    """Relative names, without the job's state."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if ".torchse" not in path.parts)

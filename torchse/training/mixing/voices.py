"""Voices that speech corpora lack, made from read speech by changing its source or its formants.

A network that has only heard adults read takes whispers, children and singing for noise.
"""

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from torchse.dsp.stft import istft, power, root_hann, stft
from torchse.training.mixing.canvas import CONTROL_STEP, Canvas, log_uniform, unit

ENVELOPE_HZ = 100  # a blur of this width hides the harmonics of an adult's speech
HIGH_SPEEDS = (1.25, 1.333, 1.5, 1.667, 1.875, 2.0)
MELODY_HZ = (110, 850)  # a melody's middle; its notes lie within half an octave of that
SCREAM_HZ = (250, 2200)  # at its highest


class Voices:
    """Each method takes a wave of speech, `(time,)`, and returns one as long as the canvas."""

    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self.hop = round(0.008 * canvas.rate)
        self.window = root_hann(4 * self.hop, canvas.hertz).square()
        self.hertz = torch.fft.rfftfreq(4 * self.hop, 1 / canvas.rate, device=canvas.device)

    def whispered(self, speech: Tensor, rng: Generator) -> Tensor:
        """Noise under the speech's own envelope, with little bass."""
        envelope = self._raised(self._envelope(self._frames(speech)), rng.uniform(1, 1.12))
        tilt = (self.hertz / log_uniform(200, 2500, rng)).clamp_max(1) ** rng.uniform(0.5, 2)
        return self._wave(self._frames(self.canvas.white(rng)) * (envelope * tilt))

    def high(self, speech: Tensor, rng: Generator) -> Tensor:
        """A child or a shout. The crop is longer than the canvas, so its pitch rises by as much,
        but its formants are moved back to rise by less."""
        speed = len(speech) / self.canvas.samples
        frames = self._frames(torch.fft.irfft(self.canvas.spectrum(speech)))
        envelope = self._envelope(frames, speed * ENVELOPE_HZ)
        wanted = self._raised(envelope, min(1, rng.uniform(1.05, 1.45) / speed))
        return self._wave(frames * (wanted / envelope).clamp(0.03, 10))

    def sung(self, speech: Tensor, rng: Generator) -> Tensor:
        """From one held note to a quick melody, with rests, and with or without vibrato."""
        times = self.canvas.times
        count = round(log_uniform(1, 14, rng))
        note = np.searchsorted(np.sort(rng.uniform(0, times[-1], count - 1)), times)
        octaves = np.log2(log_uniform(*MELODY_HZ, rng)) + rng.integers(-5, 6, count) / 12
        pitch = self._smooth(octaves[note], rng.uniform(0.005, 0.03))
        depth = max(0, rng.uniform(-0.03, 0.08))
        pitch += depth * np.sin(2 * np.pi * rng.uniform(4.5, 7) * times)
        pitch += max(0, rng.uniform(-0.3, 1.5)) * self._wander(rng)
        is_sung = rng.random(count) < 0.8
        is_sung[np.bincount(note).argmax()] = True
        loudness = (is_sung * 10 ** rng.normal(0, 0.15, count))[note]
        loudness = self._smooth(loudness, rng.uniform(0.005, 0.06))
        source = self._pulses(2**pitch) + log_uniform(0.002, 0.08, rng) * self.canvas.white(rng)
        return self._vowels(source, speech, note, rng) * self.canvas.curve(loudness)

    def laughing(self, speech: Tensor, rng: Generator) -> Tensor:
        """Bouts of breathy bursts on one vowel, which fall in pitch and fade."""
        times = self.canvas.times
        bout, progress = np.divmod(times / rng.uniform(1.2, 3) + rng.random(), 1)
        beat = (times * rng.uniform(3.5, 7) + 20 * self._wander(rng)) % 1
        burst = np.sin(np.pi * np.minimum(beat / rng.uniform(0.4, 0.85), 1))
        pitch = np.log2(log_uniform(150, 650, rng)) + 4 * self._wander(rng)
        pitch += rng.uniform(0, 0.3) * burst - rng.uniform(0, 0.6) * progress
        source = self._pulses(2**pitch) * self.canvas.curve(burst)
        breath = log_uniform(0.03, 0.7, rng) * self.canvas.curve(0.3 + burst)
        source += breath * self.canvas.white(rng)
        loudness = self._smooth((1 - progress) * (progress < 0.75), 0.01)
        return self._vowels(source, speech, bout.astype(int), rng) * self.canvas.curve(loudness)

    def screaming(self, speech: Tensor, rng: Generator) -> Tensor:
        """Rough cries that rise and fall, with little bass."""
        times = self.canvas.times
        cry, progress = np.divmod(times / rng.uniform(0.6, 3) + rng.random(), 1)
        arc = np.sin(np.pi * np.minimum(progress / rng.uniform(0.25, 0.9), 1)).clip(0) ** 0.4
        pitch = np.log2(log_uniform(*SCREAM_HZ, rng)) + rng.uniform(0.1, 0.7) * (arc - 1)
        pitch += 2 * self._wander(rng) + rng.normal(0, log_uniform(0.01, 0.15, rng), len(times))
        source = self._pulses(2**pitch) + log_uniform(0.05, 0.7, rng) * self.canvas.white(rng)
        frames = self._frames(self._vowels(source, speech, cry.astype(int), rng))
        tilt = (self.hertz / rng.uniform(500, 2000)).clamp_max(1) ** 3
        return self._wave(frames * tilt) * self.canvas.curve(self._smooth(arc, 0.01))

    def _vowels(self, source: Tensor, speech: Tensor, note: np.ndarray, rng: Generator) -> Tensor:
        """The source under one of the speech's vowels for each note, duller or brighter."""
        envelopes = self._envelope(self._frames(speech))
        voicing = envelopes[:, (self.hertz > 200) & (self.hertz < 1500)].mean(1)
        loudest = voicing.topk(max(1, len(voicing) // 8)).indices
        vowels = envelopes[loudest[rng.integers(len(loudest), size=note.max() + 1)]]
        vowels = unit(self._raised(vowels, rng.uniform(1, 1.3)))
        vowels *= (1 + self.hertz / 500) ** rng.uniform(-1.5, 0.7)
        note_of_frame = note[np.linspace(0, len(note) - 1, len(envelopes)).astype(int)]
        blend = gaussian_filter1d(np.eye(len(vowels))[note_of_frame], 3, axis=0)
        return self._wave(self._frames(source) * (self.canvas.tensor(blend) @ vowels))

    def _pulses(self, pitch_hz: np.ndarray) -> Tensor:
        """Equal harmonics up to half the rate, by the closed form of their sum."""
        rate = self.canvas.rate
        per_sample = np.interp(np.arange(self.canvas.samples), self.canvas.times * rate, pitch_hz)
        angle = np.pi * (np.cumsum(per_sample / rate) % 1) + 1e-6
        harmonics = int(0.49 * rate / pitch_hz.max())
        return unit(self.canvas.tensor(np.sin((2 * harmonics + 1) * angle) / np.sin(angle) - 1))

    def _wander(self, rng: Generator) -> np.ndarray:
        """A voice's drift and jitter, in octaves."""
        drift, jitter = rng.standard_normal((2, len(self.canvas.times)))
        return 0.08 * self._smooth(drift, 0.08) + 0.004 * self._smooth(jitter, 0.004)

    def _smooth(self, curve: np.ndarray, seconds: float) -> np.ndarray:
        return gaussian_filter1d(curve, seconds * self.canvas.rate / CONTROL_STEP)

    def _envelope(self, frames: Tensor, width_hz: float = ENVELOPE_HZ) -> Tensor:
        """The magnitudes without their harmonics."""
        blur = torch.exp(-0.5 * ((self.hertz[:, None] - self.hertz) / width_hz).clamp(-6, 6) ** 2)
        return (power(frames) @ (blur / blur.sum(0)) + 1e-12).sqrt()

    def _raised(self, envelope: Tensor, factor: float) -> Tensor:
        """With each formant at `factor` times its frequency."""
        bins = len(self.hertz)
        source = (torch.arange(bins, device=envelope.device) / factor).clamp_max(bins - 1.001)
        return torch.lerp(envelope[:, source.long()], envelope[:, source.long() + 1], source.frac())

    def _frames(self, wave: Tensor) -> Tensor:
        return stft(wave, self.window, self.hop)

    def _wave(self, frames: Tensor) -> Tensor:
        return istft(frames, self.window, self.hop, self.canvas.samples)

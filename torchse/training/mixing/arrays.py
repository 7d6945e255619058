"""Training examples for array models: single-channel mixtures, placed in a statistical room."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate

from torchse.dsp.fields import SOUND_SPEED, diffuse_mixing, plane_wave
from torchse.dsp.masked import rms
from torchse.training.examples import Examples
from torchse.training.mixing.canvas import level, log_uniform, unit
from torchse.training.mixing.mixer import Mixer

RADIUS = 0.015, 0.25  # m
COARSE_BINS = 513  # at which a diffuse field's mixing is computed
PLACES = 8  # along a walk
WALK = 0.3, 2.5  # m
DISTANCE = 2.0  # m to a talker, which says how far a walk turns the direction
MOST_SOURCES = 3
SENSOR_DB = -55, -15  # each microphone's own noise, against the room's
GAIN_SPREAD_DB = 1.5
# The shares of examples in which:
WALKING = 0.33  # a lone talker moves
SEATS = 0.05  # the voice comes from another place for a time, even with no change of talker
DIFFUSE = 0.25  # all the noise comes from all sides
PARTLY_DIFFUSE = 0.3  # some of the noise does, of the other examples
FAULTY = 0.06  # a microphone is dead, or repeats another


class ArrayMixer:
    """Batches of `(batch, channel, time)` mixtures, and the speech at the reference microphone.

    Each batch has from 2 to `data.microphones` channels, and each example an array of its own.
    """

    def __init__(self, mixer: Mixer, reference: int) -> None:
        self.mixer = mixer
        self.reference = reference

    def __call__(self, size: int, rng: Generator) -> Examples:
        noisy, clean, weight = self.mixer(size, rng)
        channels = int(rng.integers(2, self.mixer.settings.microphones + 1))
        channels = max(channels, self.reference + 1)
        heard = []
        targets = []
        for speech, noise, levelling in zip(clean, noisy - clean, weight, strict=True):
            room = Room(self.mixer, channels, rng)
            image = self._at_level_of(speech, room.talker(speech, levelling))
            mixture = image + self._at_level_of(noise, room.noise(noise))
            heard.append(self._recorded(mixture, rng))
            targets.append(image[self.reference])
        return Examples(torch.stack(heard), torch.stack(targets), weight)

    def _at_level_of(self, source: Tensor, image: Tensor) -> Tensor:
        return image * (rms(source) / level(image[self.reference]))

    def _recorded(self, sound: Tensor, rng: Generator) -> Tensor:
        """By microphones whose gains differ from the reference's. One of them may be faulty."""
        decibels = rng.normal(0, GAIN_SPREAD_DB, (len(sound), 1))
        sound = sound * self.mixer.canvas.tensor(10 ** ((decibels - decibels[self.reference]) / 20))
        if rng.random() < FAULTY:
            sound[self.reference - 1] = sound[self.reference] * int(rng.integers(2))
        return sound


class Room:
    """Sound reaches the array as a plane wave, and then as a diffuse tail."""

    def __init__(self, mixer: Mixer, channels: int, rng: Generator) -> None:
        self.mixer = mixer
        self.canvas = mixer.canvas
        self.channels = channels
        self.rng = rng
        extent = np.arange(3) < rng.integers(1, 4)  # a line, a plane or a volume
        places = rng.uniform(-1, 1, (channels, 3)) * extent * log_uniform(*RADIUS, rng)
        self.places = self.canvas.tensor(places)
        hertz = self.canvas.hertz
        coarse = torch.linspace(0, self.canvas.rate / 2, COARSE_BINS, device=hertz.device)
        mixing = diffuse_mixing(self.places.double(), coarse.double()).float().movedim(0, -1)
        self.mixing = interpolate(mixing, len(hertz), mode="linear", align_corners=True)

    def talker(self, wave: Tensor, levelling: Tensor) -> Tensor:
        """The loss's `levelling` changes where another talker takes a turn, from another seat."""
        kind = self.rng.random()
        turn = levelling - levelling.min()
        if kind < SEATS:
            turn = self.canvas.curve(self.mixer.part(self.rng))
        if turn.any():
            turn = turn / turn.max()
            return self._image([wave * turn, wave * (1 - turn)], DISTANCE)
        if kind < SEATS + WALKING:
            parts = [wave * self.canvas.curve(share) for share in np.eye(PLACES)]
            return self._image(parts, self.rng.uniform(*WALK) / (PLACES - 1))
        return self._image([wave])

    def noise(self, wave: Tensor) -> Tensor:
        """Each source plays the wave from another point. The first plays it as it is."""
        rng = self.rng
        shifts = [0, *rng.integers(len(wave), size=max(self.channels, MOST_SOURCES))]
        waves = torch.stack([wave.roll(int(shift)) for shift in shifts])
        diffuse = torch.fft.irfft(self._diffuse(torch.fft.rfft(waves[: self.channels])))
        if rng.random() < DIFFUSE:
            total = diffuse
        else:
            total = diffuse * (rng.random() < PARTLY_DIFFUSE) * 10 ** rng.uniform(-1, 0.2)
            for source in waves[: rng.integers(1, MOST_SOURCES + 1)]:
                total = total + unit(self._image([source])) * rms(wave) * 10 ** rng.uniform(-0.4, 0)
        hiss = torch.stack([self.canvas.white(rng) for _ in total])
        return total + hiss * rms(total[0]) * 10 ** (rng.uniform(*SENSOR_DB) / 20)

    def _diffuse(self, spectra: Tensor) -> Tensor:
        return torch.complex(
            *((self.mixing * part).sum(1) for part in (spectra.real, spectra.imag))
        )

    def _image(self, parts: Sequence[Tensor], stride: float = 0) -> Tensor:
        """`parts` are what a source plays from each of its places, which are `stride` m apart."""
        rng = self.rng
        hertz = self.canvas.hertz
        farthest, nearest = self.mixer.settings.direct_db
        direct_db = rng.uniform(farthest, nearest)
        tails = self.mixer.filters.room(direct_db, rng, len(parts) * self.channels) - 1
        likeness = torch.sinc(2 * hertz * stride / SOUND_SPEED)  # of one place's tail to the next
        direction, heading = self.canvas.tensor(rng.normal(0, 3**-0.5, (2, 3)))
        direct = echoes = tail = 0 * tails[: self.channels]
        for place, (part, fresh) in enumerate(zip(parts, tails.split(self.channels), strict=True)):
            tail = likeness * tail + (1 - likeness**2).sqrt() * fresh if place else fresh
            towards = direction + heading * (place * stride / DISTANCE)
            spectrum = torch.fft.rfft(part)
            direct = direct + spectrum * plane_wave(self.places, towards, hertz)
            echoes = echoes + spectrum * tail
        return torch.fft.irfft(direct + self._diffuse(echoes))

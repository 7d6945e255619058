"""A simulated room with an array in it. It turns `(time,)` waves into `(channel, time)`."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from torchse.dsp.fields import diffuse_mixing
from torchse.errors import UsageError
from torchse.experiments.mixtures import RATE

SMALLEST = 4, 3.5, 2.5  # m
LARGEST = 8, 6, 3.2
NEAREST = 1  # m, from a source to the array
FURTHEST = 3
STRIDE = 0.1  # m between the places at which a walk is simulated

Response = list[np.ndarray]  # by microphone


def circle(microphones: int, radius: float) -> np.ndarray:
    """`(microphone, 3)`, in metres from the centre."""
    angles = np.linspace(0, 2 * np.pi, microphones, False)
    return radius * np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], 1)


def line(microphones: int, radius: float) -> np.ndarray:
    return np.linspace(-radius, radius, microphones)[:, None] * [1, 0, 0]


SHAPES = {"circle": circle, "line": line}


class Room:
    """A shoebox of random size, by the image source method."""

    def __init__(self, array: np.ndarray, t60: float, rng: Generator) -> None:
        self.t60 = t60
        self.rng = rng
        self.size = rng.uniform(SMALLEST, LARGEST)
        self.centre = rng.uniform(0.7, self.size - 0.7)
        self.microphones = self.centre + array

    def place(self) -> np.ndarray:
        while True:
            place = self.rng.uniform(0.5, self.size - 0.5)
            if self._admits(place):
                return place

    def walk(self, metres: float) -> np.ndarray:
        """`(place, 3)`, along a straight and level path."""
        if not metres:
            return self.place()[None]
        steps = np.linspace(0, metres, math.ceil(metres / STRIDE) + 1)[:, None]
        while True:
            angle = self.rng.uniform(0, 2 * np.pi)
            path = self.place() + steps * [np.cos(angle), np.sin(angle), 0]
            if all(map(self._admits, path)):
                return path

    def _admits(self, place: np.ndarray) -> bool:
        is_inside = (place >= 0.5).all() and (place <= self.size - 0.5).all()
        return bool(is_inside and NEAREST < np.linalg.norm(place - self.centre) < FURTHEST)

    def response(self, place: np.ndarray) -> Response:
        import pyroomacoustics as pra

        try:
            absorption, order = pra.inverse_sabine(self.t60, self.size)
        except ValueError as error:
            raise UsageError(f"no such room has a t60 as short as {self.t60}") from error
        room = pra.ShoeBox(self.size, fs=RATE, materials=pra.Material(absorption), max_order=order)
        room.add_microphone_array(self.microphones.T)
        room.add_source(place)
        room.compute_rir()
        return [by_source[0] for by_source in room.rir]

    def diffuse(self, waves: np.ndarray) -> np.ndarray:
        """Noise from all sides, out of an unrelated wave for each microphone."""
        hertz = np.fft.rfftfreq(waves.shape[1], 1 / RATE)
        mixing = diffuse_mixing(torch.from_numpy(self.microphones), torch.from_numpy(hertz)).numpy()
        return np.fft.irfft(np.einsum("fmn,nf->mf", mixing, np.fft.rfft(waves)), waves.shape[1])


def image(wave: np.ndarray, response: Response) -> np.ndarray:
    from scipy.signal import oaconvolve

    return np.stack([oaconvolve(wave, taps)[: len(wave)] for taps in response])


def moving_image(wave: np.ndarray, responses: Sequence[Response]) -> np.ndarray:
    """The source passes these places at a steady pace, fading from each into the next."""
    progress = np.linspace(0, len(responses) - 1, len(wave))
    shares = (np.maximum(1 - np.abs(progress - k), 0) for k in range(len(responses)))
    parts = zip(shares, responses, strict=True)
    return np.sum([image(wave * share, response) for share, response in parts], 0)

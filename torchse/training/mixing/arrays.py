"""Training examples for array models: single-channel mixtures, placed in a simple room."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from torchse.dsp.masked import rms
from torchse.training.examples import Examples
from torchse.training.mixing.canvas import level
from torchse.training.mixing.mixer import Mixer

LONGEST_DELAY = 0.0005  # s between microphones: an array 17 cm across


class ArrayMixer:
    """Batches of `(batch, channel, time)` mixtures, and the speech at the reference microphone.

    The speech and the noise each reach every microphone by a direct path and a diffuse tail.
    """

    def __init__(self, mixer: Mixer, reference: int) -> None:
        self.mixer = mixer
        self.reference = reference

    def __call__(self, size: int, rng: Generator) -> Examples:
        noisy, clean, weight = self.mixer(size, rng)
        channels = max(self.mixer.settings.microphones, self.reference + 1)
        speech, noise = (self._place(source, channels, rng) for source in (clean, noisy - clean))
        return Examples(speech + noise, speech[:, self.reference], weight)

    def _place(self, source: Tensor, channels: int, rng: Generator) -> Tensor:
        mixer = self.mixer
        (low, high) = self.mixer.settings.direct_db
        rooms = [mixer.filters.room(rng.uniform(low, high), rng, channels) for _ in source]
        delays = rng.uniform(0, LONGEST_DELAY, (len(source), channels, 1))
        phases = torch.from_numpy(-2 * np.pi * delays).to(source) * mixer.canvas.hertz
        images = torch.fft.irfft(
            torch.fft.rfft(source)[:, None] * torch.stack(rooms) * torch.exp(1j * phases)
        )
        return images * (rms(source) / level(images[:, self.reference]))[:, None]

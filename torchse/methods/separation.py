"""Factorising a magnitude spectrogram `V`, `(batch, frame, bin)`, into speech `S` and noise `N`."""

from collections.abc import Callable

from torch import Tensor

from torchse.methods.nmf import Factors, Slopes

RAYLEIGH_MEAN = 0.886  # the mean magnitude of complex Gaussian noise of unit power
MAGNITUDE_FLOOR = 1e-4  # for a wave whose level is 1
SPEECH_SHARE = 0.1  # of every bin, in the first guess of the speech


def magnitude_of(power: Tensor) -> Tensor:
    return (power + MAGNITUDE_FLOOR**2).sqrt()


def noise_magnitude(noise_power: Tensor) -> Tensor:
    return RAYLEIGH_MEAN * noise_power.sqrt()


def speech_guess(magnitude: Tensor, noise: Tensor) -> Tensor:
    return (magnitude - noise).relu() + SPEECH_SHARE * magnitude


def separate(
    magnitude: Tensor,
    tracked: Tensor,
    speech: Factors,
    noise: Factors,
    tie: Tensor | float,
    slopes: Callable[[Tensor, Tensor], Slopes],
    iterations: int,
) -> None:
    """Fit the parts `S` and `N` to minimise `(1 - tie) D(V | S + N) + tie D(tracked | N)`.

    `slopes` gives those of `D`, from data and a model. Without the second term, speech leaks into
    the noise atoms, which no penalty holds back.
    """
    for _ in range(iterations):
        speech.look_ahead()
        noise.look_ahead()
        noise_part = noise.model()
        for_speech = slopes(magnitude, speech.model() + noise_part)
        for_noise = for_speech.plus(slopes(tracked, noise_part), tie)
        speech.update_together(for_speech)
        noise.update_together(for_noise)

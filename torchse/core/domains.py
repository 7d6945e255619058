"""The forms in which stages take their input.

A domain is a function. It brings the waves into its form, calls consecutive stages on that, and
returns their result as a wave. A new kind of stage needs only a new function like these.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchse.dsp.framing import Framing
from torchse.dsp.masked import masked
from torchse.dsp.rumble import remove_offset, voice_level
from torchse.dsp.stft import analyse, synthesise, valid_frames

SILENCE = 1e-15  # a level under this is taken as 0


class Waves(NamedTuple):
    """All are 0 past `lengths`."""

    microphones: Tensor  # (batch, channel, time): the reference first, and any dead ones last
    noisy: Tensor  # (batch, time): the reference, or what an array stage has made of them all
    estimate: Tensor  # (batch, time): `noisy` itself, until a stage has run
    lengths: Tensor  # (batch,)
    framing: Framing
    drops_offset: bool = False


Step = Callable[[Tensor, Tensor, Tensor], Tensor]
Domain = Callable[[Sequence[Step], Waves], Tensor]


def spectra(steps: Sequence[Step], waves: Waves) -> Tensor:
    """`step(noisy, estimate, valid)`, on complex `(batch, frame, bin)` spectra at a level of 1.

    `valid` is `(batch, frame, 1)`: 1 on a clip's own frames, and 0 on the padding after them.
    """
    noisy, level = levelled_spectrum(waves.noisy, waves.lengths, waves.framing, waves.drops_offset)
    estimate = noisy
    if waves.estimate is not waves.noisy:
        estimate = analyse(waves.estimate / level.clamp_min(SILENCE), waves.framing)
    valid = valid_frames(waves.lengths, noisy, waves.framing.hop)
    for index, step in enumerate(steps):
        estimate = step(noisy, estimate * valid if index else estimate, valid)
    return synthesise(estimate, waves.framing, waves.noisy.shape[-1]) * level


def levelled_spectrum(
    wave: Tensor, lengths: Tensor, framing: Framing, drops_offset: bool
) -> tuple[Tensor, Tensor]:
    """The spectrum that stages see, and the `(batch, 1)` level that it was divided by."""
    spectrum = analyse(remove_offset(wave, lengths, framing.sample_rate), framing)
    level = voice_level(spectrum, lengths, framing.sample_rate, framing.hop)
    level = level * (level > SILENCE)
    if not drops_offset:
        spectrum = analyse(wave, framing)
    scaled = torch.view_as_real(spectrum) / level.clamp_min(SILENCE)[..., None, None]
    return torch.view_as_complex(scaled), level


def samples(steps: Sequence[Step], waves: Waves) -> Tensor:
    """`step(noisy, estimate, lengths)`, on `(batch, time)` waves at their own level."""
    return _in_turn(steps, waves.noisy, waves)


def microphones(steps: Sequence[Step], waves: Waves) -> Tensor:
    """The same, but `noisy` is `(batch, channel, time)`."""
    return _in_turn(steps, waves.microphones, waves)


def _in_turn(steps: Sequence[Step], noisy: Tensor, waves: Waves) -> Tensor:
    estimate = waves.estimate
    for index, step in enumerate(steps):
        estimate = step(
            noisy, masked(estimate, waves.lengths) if index else estimate, waves.lengths
        )
    return estimate

"""The band above a model's, summed into bands, with any steady tones measured bin by bin.

Spectra here have bins about `BIN_HZ` apart, whatever their rate.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.masked import frame_mean, neighbours, sounding
from torchse.dsp.stft import power
from torchse.methods.noise import without_peaks

BIN_HZ = 31.25
GROUP = 16  # bins in a band: 500 Hz
PARTS = 4  # of a band, which the treble is measured in
TONE_REACH = 12  # bins to either side, beyond which a tone's skirt has fallen away
TONE_MARGIN = 4.0  # a bin whose floor is this many times that of its surroundings holds a tone
TONE_SHARE = 0.1  # of its bin's mean power, from which a tone is notched fully
FLOOR = 1e-10  # of powers, against the mean of the band below


class Split(NamedTuple):
    """Powers, `(batch, frame, band)`, against the mean power of the input's lower bands."""

    noisy: Tensor  # the input below the crossover
    kept: Tensor  # the model's result there
    upper: Tensor  # (batch, frame, band, part): the input above the crossover, less its tones
    notches: Tensor  # (batch, 1, bin): the gains that remove those tones


def crossover(model_rate: int) -> int:
    """The first bin of the treble: the start of the band in which a change of rate fades out."""
    return max(1, int(0.47 * model_rate / BIN_HZ / GROUP)) * GROUP


def split(noisy: Tensor, estimate: Tensor, valid: Tensor, first: int) -> Split:
    observed = power(noisy)
    lower = _band_means(observed[..., :first])
    kept = _band_means(power(estimate[..., :first]))
    # The lowest band may hold a DC offset.
    unit = 1 / (frame_mean(lower[..., 1:].mean(-1, keepdim=True), valid) + 1e-30)
    upper = observed[..., first:] * unit
    notches = _notches(upper, valid)
    parts = _in_bands(upper * notches.square()).unflatten(-1, (PARTS, -1))
    return Split(lower * unit, kept * unit, _mean(parts), notches)


def _band_means(powers: Tensor) -> Tensor:
    return _mean(_in_bands(powers))


def _in_bands(powers: Tensor) -> Tensor:
    """`(..., band, bin)`. The last band is filled up with zeros."""
    return pad(powers, (0, -powers.shape[-1] % GROUP)).unflatten(-1, (-1, GROUP))


def _mean(values: Tensor) -> Tensor:
    """As a product, which beats a sum over an axis this short."""
    return values @ values.new_full(values.shape[-1:], 1 / values.shape[-1])


def _notches(powers: Tensor, valid: Tensor) -> Tensor:
    """A tone stands out from its surroundings even in a bin's quietest moments."""
    before, now, after = neighbours(powers + FLOOR * valid)
    floor = 1 / (frame_mean(1 / (before + now + after + FLOOR), sounding(powers, valid)) + 1e-20)
    # With few frames, floors scatter widely.
    margin = TONE_MARGIN * (1 + 30 / valid.sum(1, keepdim=True).clamp_min(1))
    depth = (1 - margin * without_peaks(floor, TONE_REACH) / floor).relu()
    # A floor that is far under the speech in its bin isn't worth that speech.
    worth = (floor / (TONE_SHARE * frame_mean(before + now + after, valid) + FLOOR)).clamp_max(1)
    return 1 - depth * worth


def joined(noisy: Tensor, estimate: Tensor, gains: Tensor, notches: Tensor) -> Tensor:
    """The estimate below the crossover, and above it the input under these gains.

    They are `(batch, frame, band, part)`, with one part or several.
    """
    first = noisy.shape[-1] - notches.shape[-1]
    gain = (
        gains.flatten(2).repeat_interleave(GROUP // gains.shape[-1], -1)[..., : notches.shape[-1]]
        * notches
    )
    return torch.cat([estimate[..., :first], noisy[..., first:] * gain], -1)

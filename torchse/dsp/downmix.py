"""Several channels as one, with no talker cancelled and no dead channel's noise added."""

import torch
from torch import Tensor

from torchse.dsp.framing import Framing
from torchse.dsp.masked import frame_mean, local_mean, masked, smooth_bins
from torchse.dsp.stft import analyse, power, synthesise, valid_frames

BAND_BINS = 16  # 500 Hz
BANDS = 8  # in which a channel's level is watched
STEADY_SWING = 3.0  # the most that a steady noise's level passes its mean, as a ratio of powers
CHANCE = 0.15  # a coherence that unrelated channels reach too
FLOOR = 1e-20


def downmix(wave: Tensor, lengths: Tensor, sample_rate: int) -> Tensor:
    """`(batch, channel, time)` to `(batch, 1, time)`.

    At each frequency, a channel is turned into phase with the mix so far. What the two share is
    averaged, and what they don't is added, so each talker keeps their level.
    """
    framing = Framing.at(sample_rate)
    scale = wave.abs().amax((1, 2), keepdim=True).clamp_min(FLOOR)
    spectra = analyse(wave / scale, framing)
    valid = valid_frames(lengths, spectra, framing.hop)
    is_live = torch.stack([_is_live(channel, valid) for channel in spectra.unbind(1)], 1)
    is_used = is_live | ~is_live.any(1, keepdim=True)
    mix, *others = (spectra * is_used[..., None, None]).unbind(1)
    for other in others:
        shared, own, theirs = (
            smooth_bins(product.sum(1, keepdim=True), 1 / 3)
            for product in (mix * other.conj(), power(mix), power(other))
        )
        turn = shared + CHANCE * (own * theirs).sqrt() + FLOOR
        overlap = shared.abs() / (own.maximum(theirs) + FLOOR)
        mix = (mix + other * turn.sgn()) / (1 + overlap)
    return masked(synthesise(mix, framing, wave.shape[-1]), lengths)[:, None] * scale


def _is_live(spectrum: Tensor, valid: Tensor) -> Tensor:
    """Whether it holds more than a steady noise: a level that swings in some band."""
    count = min(BANDS, (spectrum.shape[-1] - 4) // BAND_BINS)
    powers = power(spectrum[..., 4 : 4 + count * BAND_BINS]).unflatten(-1, (count, BAND_BINS))
    levels = local_mean(powers.mean(-1), 2, valid)
    return (levels > STEADY_SWING * frame_mean(levels, valid) + FLOOR).flatten(1).any(1)

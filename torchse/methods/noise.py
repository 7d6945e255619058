"""Tracking the noise power with a speech presence probability, looking both ways in time.

After T. Gerkmann and R. C. Hendriks, "Unbiased MMSE-based noise power estimation with low
complexity and low tracking delay", IEEE Transactions on Audio, Speech, and Language Processing,
2012.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.framing import Framing
from torchse.dsp.masked import block_means, frame_mean, local_mean, smooth_bins, sounding

BLOCK = 4  # frames that are judged together
PASSES = 2
RUMBLE_HZ = 60
PARTIAL_HZ = 140  # a partial of a note, with its vibrato, reaches this far to either side
PARTIAL_MARGIN = 2.0  # a peak this many times over the spectrum around it is a partial
LONGEST_NOTE_SECONDS = 20.0
NOTE_SHARE = 0.45  # a short clip is a note if steady tones have this much of its power
MEMORY = 0.02  # the weight of the last estimate, which fills in under unbroken speech
POWER_FLOOR = 1e-10
WEIGHT_FLOOR = 1e-12


def above_rumble(framing: Framing, like: Tensor) -> Tensor:
    """A magnitude response, `(bin,)`, that leaves out what lies under any voice's pitch."""
    bins = torch.arange(framing.bins, dtype=like.dtype, device=like.device)
    ratio = (bins * (framing.sample_rate / framing.n_fft / RUMBLE_HZ)) ** 4
    return (ratio + 1e-3) / (ratio + 1)


def speech_presence(snr: Tensor, speech_snr: float, looks: float = 1.0) -> Tensor:
    """`P(speech | γ) = 1 / (1 + [(1 + ξ) exp(-γ ξ / (1 + ξ))]^L)`, after Gerkmann and Hendriks.

    `γ` is the power over the noise power, averaged over `L` independent looks, and `ξ` the fixed
    SNR that speech is taken to have where it is present.
    """
    slope = looks * speech_snr / (1 + speech_snr)
    return torch.sigmoid(snr * slope - looks * math.log1p(speech_snr))


def track_noise(
    power: Tensor, valid: Tensor, framing: Framing, seconds: float, speech_snr: float = 10.0
) -> Tensor:
    """The noise power under each frame, `(batch, frame, bin)`.

    It starts from the harmonic mean of the power over about `seconds`, which the quietest
    moments dominate, so no part of the recording has to be noise alone. Each pass then averages the
    power where speech is absent. No step is a recursion: all frames are computed at once.
    """
    frames = power.shape[1]
    share = sounding(power, valid)
    weight = block_means(share, BLOCK)
    level = block_means(power * share, BLOCK) / (weight + 1e-9) + POWER_FLOOR
    smoothed = smooth_bins(level, 0.25)
    reach = max(1, framing.frames(seconds) // (2 * BLOCK))
    inside = block_means(valid, BLOCK) > 0
    quietness = local_mean(weight / smoothed, reach, inside) + WEIGHT_FLOOR
    noise = (local_mean(weight, reach, inside) + WEIGHT_FLOOR) / quietness
    for _ in range(PASSES):
        absent = weight * (1 - speech_presence(smoothed / noise, speech_snr, looks=2))
        total = local_mean(absent * level, reach, inside) + MEMORY * noise
        noise = total / (local_mean(absent, reach, inside) + MEMORY)
    noise = _without_notes(noise, level, weight, framing)
    return noise.repeat_interleave(BLOCK, 1)[:, :frames]


def _without_notes(noise: Tensor, level: Tensor, weight: Tensor, framing: Framing) -> Tensor:
    """Cut from the noise the peaks of a held note, which is as steady as any noise.

    A tone stays noise if it lasts through the whole clip, unless the clip is short enough for one
    breath and holds little else.
    """
    broad = PARTIAL_MARGIN * _without_partials(noise, framing)
    tonal = frame_mean((noise - broad).relu().sum(-1, keepdim=True), weight)
    tonal_share = tonal / (frame_mean(level.sum(-1, keepdim=True), weight) + POWER_FLOOR)
    seconds = weight.sum(1, keepdim=True) * (BLOCK * framing.hop / framing.sample_rate)
    is_short = torch.sigmoid(LONGEST_NOTE_SECONDS - seconds)
    is_note = torch.sigmoid(40 * (tonal_share - NOTE_SHARE)) * is_short
    lasting = PARTIAL_MARGIN / (frame_mean(1 / level, weight) + POWER_FLOOR)
    return noise.minimum(broad.maximum(lasting * (1 - is_note)))


def _without_partials(power: Tensor, framing: Framing) -> Tensor:
    """The lowest bins are left as they are, since rumble peaks there."""
    per_hertz = framing.n_fft / framing.sample_rate
    reach = max(1, round(PARTIAL_HZ * per_hertz))
    lowest = min(int(RUMBLE_HZ * per_hertz) + 1, power.shape[-1] - 1)
    return torch.cat([power[..., :lowest], without_peaks(power[..., lowest:], reach)], -1)


def without_peaks(power: Tensor, reach: int) -> Tensor:
    """A morphological opening along the bins: slopes stay, and narrow peaks go."""
    return _sliding(torch.maximum, _sliding(torch.minimum, power, reach), reach)


def _sliding(pick: Callable[[Tensor, Tensor], Tensor], values: Tensor, reach: int) -> Tensor:
    """The least or greatest value within `reach` bins, over windows that double in width."""
    values = pad(values, (reach, reach), "replicate")
    width = 1
    while step := min(width, 2 * reach + 1 - width):
        values = pick(values[..., :-step], values[..., step:])
        width = width + step
    return values

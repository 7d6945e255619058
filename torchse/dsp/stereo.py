"""Keeping a talker's place in the stereo image, after each channel was enhanced by itself.

A talker who is panned to one side is deeper in the noise on the other, and fares worse there. So
each channel is predicted from the one that leads the frame, and takes on that prediction, except
where it differs by much more than its noise: that is another talker, or the room.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.masked import smooth_bins, smooth_frames
from torchse.dsp.stft import istft, power, root_hann, stft

MAX_LINKED = 8  # channels, as in 7.1; more are taken for separate tracks
HOP_SECONDS = 0.016
BLOCK = 32  # frames; a talker's place is measured over three blocks and three bins
TERMS = 9  # so each local mean has this many terms
EVIDENCE = (3.0, 5.0)  # times chance: from different talkers to surely the same one
NOISE_MARGIN = 8.0  # a channel's own sound is half kept when it is this far over the noise's power
FLOOR = 1e-12


class Channel(NamedTuple):
    """Spectra and powers, each `(recording, block, frame, bin)`."""

    noisy: Tensor
    speech: Tensor
    noise: Tensor
    noisy_power: Tensor
    speech_power: Tensor
    noise_power: Tensor


def link_channels(noisy: Tensor, enhanced: Tensor, sample_rate: int) -> Tensor:
    """`(recording, channel, time)`, with each one's weaker channels drawn towards the strongest."""
    may_skip = enhanced.is_cpu  # where a look at the values costs no host sync
    is_mono = (enhanced == enhanced[:, :1]).flatten(1).all(1)
    if may_skip and is_mono.all():
        return enhanced
    hop = max(1, round(HOP_SECONDS * sample_rate))
    samples = enhanced.shape[-1]
    window = root_hann(2 * hop, enhanced)
    scale = enhanced.abs().amax((1, 2), keepdim=True).clamp_min(FLOOR)

    def analyse(*waves: Tensor) -> Channel:
        padded = pad(torch.stack(waves) / scale[:, 0], (0, -(samples + hop) % (BLOCK * hop)))
        before, after = stft(padded, window, hop).unflatten(2, (-1, BLOCK))
        spectra = before, after, before - after
        return Channel(*spectra, *map(power, spectra))

    channels = list(map(analyse, noisy.unbind(1), enhanced.unbind(1)))
    leader = _leader(channels)
    changes = [torch.zeros_like(channel.speech) for channel in channels]
    for index in leader.unique().tolist() if may_skip else range(len(channels)):
        is_led = (leader == index).to(enhanced)[..., None]
        for other, change in zip(channels, changes, strict=True):
            if other is not channels[index]:
                change += _change(channels[index], other, is_led)
    change = istft(torch.stack(changes, 1).flatten(2, 3), window, hop, samples)
    return torch.addcmul(enhanced, change, scale * ~is_mono[:, None, None])


def _leader(channels: list[Channel]) -> Tensor:
    """The strongest channel of each frame or, in frames near the noise, of the blocks around it."""
    speech = torch.stack([channel.speech_power.sum(-1) for channel in channels])
    noise = torch.stack([channel.noise_power.sum(-1) for channel in channels]).sum(0)
    around = torch.stack([smooth_frames(own.mean(-1, keepdim=True), 1 / 3) for own in speech])
    return (speech + noise * around / (around.sum(0) + FLOOR)).argmax(0)


def _change(lead: Channel, other: Channel, is_led: Tensor) -> Tensor:
    transfer, trust = _transfer(lead, other, is_led)
    gap = transfer * lead.speech - other.speech
    noise = NOISE_MARGIN * other.noise_power.maximum(other.noise_power.mean(2, keepdim=True))
    return gap * (trust * is_led * noise / (noise + power(gap) + FLOOR))


def _transfer(lead: Channel, other: Channel, is_led: Tensor) -> tuple[Tensor, Tensor]:
    """For each block, the talker's response from `lead` to `other`, and its trust from 0 to 1.

    The response is fitted to the other channel's input, since its output may have lost the talker.
    """

    def local(values: Tensor) -> Tensor:
        sums = (is_led.mT.to(values) @ values)[:, :, 0]
        return smooth_bins(smooth_frames(sums, 1 / 3), 1 / 3)[:, :, None]

    # Noise that both channels hear, and that passes with the speech, would look like crosstalk.
    shared_noise = (other.noise * lead.noise.conj()).mean(2)
    shared_noise = smooth_frames(shared_noise, 1 / 3)[:, :, None]
    passed = local((lead.speech_power / (lead.noisy_power + FLOOR)).clamp_max(1).sqrt())
    crosstalk = shared_noise * passed
    product = local(other.noisy * lead.speech.conj()) - crosstalk
    speech = local(lead.speech_power) + FLOOR
    chance = local(other.noisy_power * lead.speech_power) / TERMS + power(crosstalk) / 2 + FLOOR**2
    ratio = power(product) / chance
    weight = speech.sqrt()
    evidence = (ratio * weight).sum(-1, keepdim=True) / weight.sum(-1, keepdim=True)
    trust = ((evidence - EVIDENCE[0]) / (EVIDENCE[1] - EVIDENCE[0])).clamp(0, 1)
    transfer = product / speech
    return transfer / power(transfer).clamp_min(1).sqrt(), trust

"""A multichannel Wiener filter, steered by where the speech is present. See `methods/pmwf.py`."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.core.settings import Tunable, setting
from torchse.core.stage import ArrayStage, State
from torchse.dsp.framing import Framing
from torchse.dsp.masked import rms, smooth_bins, smooth_frames, sounding
from torchse.dsp.precision import full_precision
from torchse.dsp.rumble import remove_offset
from torchse.dsp.stft import analyse, power, synthesise, valid_frames
from torchse.errors import require
from torchse.methods.covariance import combine, covariances, to_blocks
from torchse.methods.noise import track_noise
from torchse.methods.pmwf import (
    beamformer,
    loaded,
    presence_odds,
    residual_power,
    speech_covariance,
)
from torchse.stages.shared import gains

MAX_MICROPHONES = 64
SCALING_FLOOR = 0.4  # see `beamformer`
NOISE_SECONDS = 8  # how far the noise tracker looks
SIDE = 0.25  # the weight of each neighbouring frame and bin in a local SNR
BAND_HZ = 1000  # over which speech comes and goes together
SNR_FLOOR = 1e-3  # under the SNRs whose logarithms are taken
PRIOR_FLOOR = 0.01  # under ξ
WEIGHT_FLOOR = 1e-6  # every bin counts this much as noise
POWER_FLOOR = 1e-6
SILENCE = 1e-15
ODDS = -1000, 1000  # the range of the terms of the log odds of speech


class Spectra(NamedTuple):
    """The microphones' spectra, in the two forms that the filter reads."""

    reference: Tensor  # (batch, frame, bin)
    blocks: Tensor


class Filter(NamedTuple):
    """`gain · wᴴy + bypass · y₀`. It is linear, so speech and noise can pass it separately."""

    weights: Tensor  # (batch, block, bin, channel, 1)
    gain: Tensor  # (batch, frame, bin)
    bypass: Tensor | None


class Averager:
    """Covariances that go on from an earlier window's state, and that leave one for the next."""

    def __init__(self, blocks: Tensor, smoothing: float, earlier: State, handed_over: int) -> None:
        self.blocks = blocks
        self.smoothing = smoothing
        self.earlier = earlier
        self.last_block = min(max(handed_over, 1), blocks.shape[1]) - 1
        self.state: State = {}

    def __call__(self, name: str, weights: Tensor) -> Tensor:
        """With each frame and bin counting by its weight."""
        weights = to_blocks(weights[:, None], self.blocks.shape[-1])
        result, states = covariances(self.blocks, weights, self.smoothing, self.earlier.get(name))
        self.state[name] = states[:, self.last_block].clone()
        return result


class PMWF(ArrayStage):
    needs = replace(ArrayStage.needs, has_state=True)

    beta: float = setting(1.0, "β₀: 0 is MVDR, and 1 the multichannel Wiener filter", 0, 1000)
    alpha_beta: float = setting(0.75, "α_β: 1 fixes β; less raises it in pauses", 0.01, 1)
    mmse: bool = setting(True, "fall back on the floor where speech is absent")
    floor_db: float = gains.floor_db(-20.0)
    absence: float = setting(0.15, "q, the prior probability of no speech in a bin", 0.001, 0.999)
    noise_scale: float = gains.noise_scale(2.0)
    guided: bool = setting(False, "take the speech presence from the stages before this one")
    post_filter: float = setting(0.0, "how far their estimate also sets the gain", 0, 1)
    frame_seconds: float = setting(0.128, "long enough to hold most of the room's echo", 0.004, 2)
    memory_seconds: float = setting(6.0, "shorter follows a talker who moves", 0.05, 3600)
    block: int = setting(32, "frames that share one beamformer", 1, 1024)
    passes: int = setting(2, "each judges the presence at the last one's output", 1, 20)
    focus: Tunable = setting(16.0, "μ: higher gives up reverberation to remove noise", 0.01, 1000)
    local_weight: Tunable = setting(2.0, "of a bin's log SNR, in its log odds of speech", *ODDS)
    band_weight: Tunable = setting(5.0, "of the mean of that over a wide band", *ODDS)
    bias: Tunable = setting(-0.7, "the constant in those odds", *ODDS)
    guide_weight: float = setting(1.0, "of the guide's log SNR over its band's mean", *ODDS)

    def build(self) -> None:
        self.hop = max(1, round(self.frame_seconds * self.framing.sample_rate / 2))
        self.own_framing = Framing(self.framing.sample_rate, 2 * self.hop, self.hop)
        require(self.guided or not self.post_filter, "post_filter needs guided=true")

    def forward(self, microphones: Tensor, estimate: Tensor, lengths: Tensor) -> Tensor:
        return self.resume(microphones, estimate, lengths, {}, microphones.shape[-1])[0]

    @full_precision
    def resume(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, state: State, step: int
    ) -> tuple[Tensor, State]:
        _, channels, samples = microphones.shape
        require(channels <= MAX_MICROPHONES, f"pmwf takes at most {MAX_MICROPHONES} microphones")
        microphones = remove_offset(microphones, lengths, self.framing.sample_rate)
        level = rms(microphones[:, 0], lengths).clamp_min(SILENCE)
        spectra = self.analyse(microphones / level[:, None])
        design, state = self.design(spectra, estimate / level, lengths, state, step)
        return self.apply_filter(design, spectra, samples) * level, state

    def analyse(self, microphones: Tensor) -> Spectra:
        spectra = analyse(microphones, self.own_framing)
        return Spectra(spectra[:, 0], to_blocks(spectra, self.block))

    def apply_filter(self, design: Filter, spectra: Spectra, samples: int) -> Tensor:
        """The wave that a filter makes of the microphones' spectra."""
        output = combine(spectra.blocks, design.weights, spectra.reference) * design.gain
        if design.bypass is not None:
            output = output + design.bypass * spectra.reference
        return synthesise(output, self.own_framing, samples)

    def design(
        self, spectra: Spectra, estimate: Tensor, lengths: Tensor, state: State, step: int
    ) -> tuple[Filter, State]:
        """The filter, from waves at a level that gives the reference an RMS of 1."""
        guide = analyse(estimate, self.own_framing) if self.guided else None
        blocks, snr, counted = self._whitened(spectra, lengths)
        smoothing = math.exp(-self.hop / (self.memory_seconds * self.framing.sample_rate))
        covariance = Averager(blocks, smoothing, state, step // self.hop // self.block)
        mixture = covariance("mixture", counted.expand_as(snr))
        prior_odds = self._prior_odds(guide, spectra.reference)
        for index in range(self.passes):
            noise = loaded(covariance(f"noise {index}", counted * self._absence(snr, prior_odds)))
            speech = speech_covariance(mixture, noise)
            weights = beamformer(speech, noise, self.tuned("focus"), SCALING_FLOOR)
            at_unit_noise = weights * residual_power(weights, noise).rsqrt()
            snr = power(combine(blocks, at_unit_noise, spectra.reference))
        snr = snr / self.noise_scale
        prior_snr = self._prior_snr(snr, guide, spectra, weights)
        return Filter(weights, *self._gains(snr, prior_snr)), covariance.state

    def _whitened(self, spectra: Spectra, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The blocks and the reference's power over the tracked noise, and the frames that count.

        That leaves the covariances only directions to learn, not levels.
        """
        observed = power(spectra.reference)
        valid = valid_frames(lengths, spectra.reference, self.hop)
        noise = track_noise(observed, valid, self.own_framing, NOISE_SECONDS)
        blocks = spectra.blocks * to_blocks(noise.rsqrt()[:, None], self.block)
        return blocks, observed / noise, sounding(observed, valid)

    def _prior_odds(self, guide: Tensor | None, reference: Tensor) -> Tensor:
        if guide is None:
            return self.bias
        log_snr = (_ratio(guide, reference) + SNR_FLOOR).log()
        return self.bias + self.guide_weight * (log_snr - self._band_mean(log_snr))

    def _absence(self, snr: Tensor, prior_odds: Tensor) -> Tensor:
        """`1 - p`, which lets a bin into the noise covariance."""
        log_snr = (_local(snr) + SNR_FLOOR).log()
        odds = prior_odds + self.local_weight * log_snr
        odds = odds + self.band_weight * self._band_mean(log_snr)
        return torch.sigmoid(-odds) + WEIGHT_FLOOR

    def _prior_snr(
        self, snr: Tensor, guide: Tensor | None, spectra: Spectra, weights: Tensor
    ) -> Tensor:
        """`ξ` at the beamformer's output."""
        ours = (_local(snr) - 1).relu() + PRIOR_FLOOR
        if guide is None or not self.post_filter:
            return ours
        theirs = _ratio(guide, combine(spectra.blocks, weights, spectra.reference)) + PRIOR_FLOOR
        return ours * (theirs / ours) ** self.post_filter

    def _band_mean(self, values: Tensor) -> Tensor:
        bins = torch.arange(self.hop + 1, device=values.device)
        reach = round(BAND_HZ * self.frame_seconds / 2)
        low = (bins - reach).clamp_min(0)
        high = (bins + reach + 1).clamp_max(len(bins))
        sums = pad(values.cumsum(-1, dtype=torch.float64), (1, 0))
        return (sums[..., high] - sums[..., low]).to(values.dtype) / (high - low)

    def _gains(self, snr: Tensor, prior: Tensor) -> tuple[Tensor, Tensor | None]:
        """`ξ / (β + ξ)` with `β = β₀ / (α_β + (1 - α_β) β₀ p)`, and then the MMSE output."""
        odds = presence_odds(snr, prior) - math.log(self.absence / (1 - self.absence))
        presence = torch.sigmoid(odds)
        beta = self.beta / (self.alpha_beta + (1 - self.alpha_beta) * self.beta * presence)
        gain = prior / (beta + prior)
        if not self.mmse:
            return gain, None
        return presence * gain, (1 - presence) * 10 ** (self.floor_db / 20)


def _local(values: Tensor) -> Tensor:
    return smooth_bins(smooth_frames(values, SIDE), SIDE)


def _ratio(speech: Tensor, noisy: Tensor) -> Tensor:
    """The local SNR of a spectrum, if that is the speech in it."""
    return _local(power(speech)) / (_local(power(noisy - speech)) + POWER_FLOOR)

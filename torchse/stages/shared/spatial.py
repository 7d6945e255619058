"""Offline array filters. They learn the noise's covariance where the speech is absent, and judge
that anew at each pass's output."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.core.stage import ArrayStage, State
from torchse.dsp.framing import Framing
from torchse.dsp.masked import band_mean, rms, smooth_bins, smooth_frames, sounding
from torchse.dsp.precision import full_precision
from torchse.dsp.rumble import remove_offset
from torchse.dsp.stft import analyse, power, valid_frames
from torchse.errors import require
from torchse.methods.covariance import Averager, combine, to_blocks
from torchse.methods.noise import track_noise
from torchse.methods.pmwf import loaded, residual_power

MAX_MICROPHONES = 64
SCALING_FLOOR = 0.4  # see `beamformer`
NOISE_SECONDS = 8  # how far the noise tracker looks
SIDE = 0.25  # the weight of each neighbouring frame and bin in a local SNR
BAND_HZ = 1000  # over which speech comes and goes together
SNR_FLOOR = 1e-3  # under the SNRs whose logarithms are taken
WEIGHT_FLOOR = 1e-6  # every bin counts this much as noise
POWER_FLOOR = 1e-6
SILENCE = 1e-15
ODDS = -1000, 1000  # the range of the terms of the log odds of speech


class Spectra(NamedTuple):
    """The microphones' spectra, in the two forms that the filter reads."""

    reference: Tensor  # (batch, frame, bin)
    blocks: Tensor


class Field:
    """The spectra over the reference's tracked noise, and their covariances.

    That division leaves the covariances only directions to learn, not levels.
    """

    def __init__(
        self, spectra: Spectra, lengths: Tensor, framing: Framing, average: Averager
    ) -> None:
        observed = power(spectra.reference)
        self.valid = valid_frames(lengths, spectra.reference, framing.hop)
        self.scale = track_noise(observed, self.valid, framing, NOISE_SECONDS).rsqrt()
        self.reference = spectra.reference * self.scale
        self.blocks = spectra.blocks * to_blocks(self.scale[:, None], spectra.blocks.shape[-1])
        self.counted = sounding(observed, self.valid)
        self.average = average
        self.mixture = average("mixture", self.blocks, self.counted.expand_as(observed))

    def noise(self, index: int, odds: Tensor) -> Tensor:
        """`Φvv` in one pass, from the log odds of speech in each bin."""
        absence = torch.sigmoid(-odds) + WEIGHT_FLOOR
        return loaded(self.average(f"noise {index}", self.blocks, self.counted * absence))

    def output(self, weights: Tensor) -> Tensor:
        return combine(self.blocks, weights, self.reference)

    def output_snr(self, output: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
        """Of what those weights give, over the noise that they let through."""
        residual = residual_power(weights, noise)[..., 0, 0].to(self.scale.dtype)
        by_frame = residual.repeat_interleave(self.blocks.shape[-1], 1)
        return power(output) / by_frame[:, : output.shape[1]]


class SpatialStage(ArrayStage):
    needs = replace(ArrayStage.needs, has_state=True)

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
        self.own_framing = Framing.lasting(self.frame_seconds, self.framing.sample_rate)
        self.band_reach = round(BAND_HZ * self.frame_seconds / 2)

    def filtered(
        self, spectra: Spectra, estimate: Tensor, lengths: Tensor, average: Averager
    ) -> Tensor:
        """The output wave. All come at a level that gives the reference an RMS of 1."""
        raise NotImplementedError

    @full_precision
    def resume(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, state: State, step: int
    ) -> tuple[Tensor, State]:
        is_allowed = microphones.shape[1] <= MAX_MICROPHONES
        require(is_allowed, f"{self.name()} takes at most {MAX_MICROPHONES} microphones")
        microphones = remove_offset(microphones, lengths, self.framing.sample_rate)
        level = rms(microphones[:, 0], lengths).clamp_min(SILENCE)
        spectra = self.analyse(microphones / level[:, None])
        average = self.averager(state, step)
        return self.filtered(spectra, estimate / level, lengths, average) * level, average.state

    def analyse(self, microphones: Tensor) -> Spectra:
        spectra = analyse(microphones, self.own_framing)
        return Spectra(spectra[:, 0], to_blocks(spectra, self.block))

    def averager(self, state: State, step: int) -> Averager:
        hop = self.own_framing.hop
        smoothing = math.exp(-hop / (self.memory_seconds * self.framing.sample_rate))
        return Averager(smoothing, state, step // hop // self.block)

    def pooled_odds(self, snr: Tensor) -> Tensor:
        """The log odds of speech, as a fitted logistic of the SNR in a bin and in its band."""
        log_snr = (local(snr) + SNR_FLOOR).log()
        pooled = band_mean(log_snr, self.band_reach)
        return self.bias + self.local_weight * log_snr + self.band_weight * pooled

    def guide_odds(self, guide: Tensor, reference: Tensor) -> Tensor:
        """What an earlier stage's estimate adds to them."""
        log_snr = (snr_if(guide, reference) + SNR_FLOOR).log()
        return self.guide_weight * (log_snr - band_mean(log_snr, self.band_reach))


def local(values: Tensor) -> Tensor:
    return smooth_bins(smooth_frames(values, SIDE), SIDE)


def snr_if(speech: Tensor, noisy: Tensor) -> Tensor:
    """The local SNR of a spectrum, if that is the speech in it."""
    return local(power(speech)) / (local(power(noisy - speech)) + POWER_FLOOR)

"""Our offline form of the multichannel Wiener filter. See `methods/pmwf.py`."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchse.core.settings import setting
from torchse.dsp.stft import analyse, power, synthesise
from torchse.errors import require
from torchse.methods.covariance import Averager, combine
from torchse.methods.pmwf import (
    beamformer,
    presence_gains,
    presence_odds,
    rank_one_beamformer,
    speech_covariance,
)
from torchse.stages.shared import gains
from torchse.stages.shared.spatial import (
    SCALING_FLOOR,
    Field,
    SpatialStage,
    Spectra,
    local,
    snr_if,
)

PRIOR_FLOOR = 0.01  # under ξ


class Filter(NamedTuple):
    """`gain · wᴴy + bypass · y₀`."""

    weights: Tensor  # (batch, block, bin, channel, 1)
    gain: Tensor  # (batch, frame, bin)
    bypass: Tensor | None


class PMWF(SpatialStage):
    beta: float = gains.beta()
    alpha_beta: float = gains.alpha_beta()
    mmse: bool = gains.mmse()
    floor_db: float = gains.floor_db(-20.0)
    absence: float = gains.absence(0.15)
    noise_scale: float = gains.noise_scale(2.0)
    guided: bool = setting(False, "take the speech presence from the stages before this one")
    post_filter: float = setting(0.0, "how far their estimate also sets the gain", 0, 1)
    pooled: bool = setting(True, "gate the noise covariance by our odds, not by p", is_late=True)
    full_rank: bool = setting(True, "allow for reverberation in the beamformer", is_late=True)

    def build(self) -> None:
        super().build()
        require(self.guided or not self.post_filter, "post_filter needs guided=true")

    def filtered(
        self, spectra: Spectra, estimate: Tensor, lengths: Tensor, average: Averager
    ) -> Tensor:
        design = self._design(spectra, estimate, lengths, average)
        return self._apply_filter(design, spectra, estimate.shape[-1])

    def filter_parts(self, parts: Tensor, estimate: Tensor) -> Tensor:
        """What the filter for their sum makes of each of `(part, channel, time)`."""
        samples = parts.shape[-1]
        mixture = self.analyse(parts.sum(0, keepdim=True))
        design = self._design(mixture, estimate, torch.tensor([samples]), self.averager({}, 0))
        return self._apply_filter(design, self.analyse(parts), samples)

    def _apply_filter(self, design: Filter, spectra: Spectra, samples: int) -> Tensor:
        output = combine(spectra.blocks, design.weights, spectra.reference) * design.gain
        if design.bypass is not None:
            output = output + design.bypass * spectra.reference
        return synthesise(output, self.own_framing, samples)

    def _design(
        self, spectra: Spectra, estimate: Tensor, lengths: Tensor, average: Averager
    ) -> Filter:
        field = Field(spectra, lengths, self.own_framing, average)
        guide = analyse(estimate, self.own_framing) if self.guided else None
        guide_odds = 0.0 if guide is None else self.guide_odds(guide, spectra.reference)
        snr = power(field.reference)
        for index in range(self.passes):
            noise = field.noise(index, self._gate(snr) + guide_odds)
            weights = self._beamformer(speech_covariance(field.mixture, noise), noise)
            snr = field.output_snr(field.output(weights), weights, noise)
        snr = snr / self.noise_scale
        prior = _prior_snr(snr)
        if guide is not None and self.post_filter:
            output = combine(spectra.blocks, weights, spectra.reference)
            prior = prior * ((snr_if(guide, output) + PRIOR_FLOOR) / prior) ** self.post_filter
        presence = torch.sigmoid(presence_odds(snr, prior, self.absence))
        floor_db = self.floor_db if self.mmse else None
        return Filter(
            weights, *presence_gains(prior, presence, self.beta, self.alpha_beta, floor_db)
        )

    def _gate(self, snr: Tensor) -> Tensor:
        """The log odds of speech that keep a bin out of the noise covariance."""
        if self.pooled:
            return self.pooled_odds(snr)
        snr = snr / self.noise_scale
        return presence_odds(snr, _prior_snr(snr), self.absence)

    def _beamformer(self, speech: Tensor, noise: Tensor) -> Tensor:
        if self.full_rank:
            return beamformer(speech, noise, self.tuned("focus"), SCALING_FLOOR)
        return rank_one_beamformer(speech, noise)


def _prior_snr(snr: Tensor) -> Tensor:
    """`ξ` at the beamformer's output."""
    return (local(snr) - 1).relu() + PRIOR_FLOOR

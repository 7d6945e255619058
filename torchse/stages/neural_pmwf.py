"""The offline array filter, with one small network to gate it and another to finish its output.

Both read only the powers of beamformers' outputs, so they take any number of microphones in any
arrangement. The stages before this one must give a first estimate of the speech.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.dsp.framing import Framing
from torchse.dsp.masked import masked
from torchse.dsp.stft import analyse, power, synthesise, valid_frames
from torchse.methods.covariance import Averager, quadratic_form
from torchse.methods.pmwf import beamformer, loaded, speech_covariance
from torchse.stages.shared.bin_network import BinNetwork
from torchse.stages.shared.features import log_levels
from torchse.stages.shared.spatial import SCALING_FLOOR, Field, SpatialStage, Spectra

BLEND_SECONDS = 0.064  # the frames in which the candidates are blended
CANDIDATES = 5  # the reference, the guide, and the three of `_beams`
FIRST_BLEND = -2.0, 0.0, 0.0, 0.0, 1.0, -1.0  # the logits of those and of silence, untrained
GATE_FEATURES = 9
BLEND_FEATURES = 12
DEPTH = 1e-3  # no feature lies further under the reference's power


class NeuralPMWF(SpatialStage):
    needs = replace(SpatialStage.needs, is_network=True)

    frame_seconds: float = 0.192
    block: int = 22
    passes: int = 3
    focus: Tunable = 6.0
    local_weight: Tunable = 0.7
    band_weight: Tunable = 1.75
    bias: Tunable = 0.3
    gentle_focus: Tunable = setting(1.0, "μ of a second beamformer, for loud speech", 0.01, 1000)
    width: int = setting(32, "of the networks", 1, 1024)

    def build(self) -> None:
        super().build()
        self.blend_framing = Framing.lasting(BLEND_SECONDS, self.framing.sample_rate)
        self.gate = BinNetwork(GATE_FEATURES, (0.0, 1.0), self.width, depth=1)
        self.blend = BinNetwork(BLEND_FEATURES, FIRST_BLEND, self.width, depth=2)

    def filtered(
        self, spectra: Spectra, estimate: Tensor, lengths: Tensor, average: Averager
    ) -> Tensor:
        samples = estimate.shape[-1]
        field = Field(spectra, lengths, self.own_framing, average)
        beams = self._beams(field, analyse(estimate, self.own_framing) * field.scale)
        outputs = torch.stack([spectra.reference, *(beam / field.scale for beam in beams)], 1)
        waves = masked(synthesise(outputs, self.own_framing, samples), lengths)
        heard, *others = waves.unbind(1)
        candidates = analyse(torch.stack([heard, estimate, *others], 1), self.blend_framing)
        valid = valid_frames(lengths, candidates, self.blend_framing.hop)
        return synthesise(self._blended(candidates, valid), self.blend_framing, samples)

    def _beams(self, field: Field, guide: Tensor) -> list[Tensor]:
        """The outputs of a gentle beamformer, of a focused one, and of that one under a mask."""
        heard = field.reference
        loudness = power(heard)
        total = loudness + 1
        surprise = _distance(field, loaded(field.mixture))
        fixed = [total.log() / 4, *_shares([power(guide), power(heard - guide), surprise], total)]

        def judge(beam: Tensor, snr: Tensor, distance: Tensor, hidden: Tensor | None) -> Any:
            powers = [power(beam), power(heard - beam), power(beam - guide), snr, distance]
            return self.gate([*fixed, *_shares(powers, total)], field.valid, hidden)

        guide_odds = self.guide_odds(guide, heard)
        snr = loudness
        (odds, mask), hidden = judge(heard, snr, loudness, None)
        for index in range(self.passes):
            noise = field.noise(index, odds + self.pooled_odds(snr) + guide_odds)
            speech = speech_covariance(field.mixture, noise)
            weights = beamformer(speech, noise, self.tuned("focus"), SCALING_FLOOR)
            beam = field.output(weights)
            snr = field.output_snr(beam, weights, noise)
            (odds, mask), hidden = judge(beam, snr, _distance(field, noise), hidden)
        gentle = beamformer(speech, noise, self.tuned("gentle_focus"), SCALING_FLOOR)
        return [field.output(gentle), beam, beam * torch.sigmoid(mask)]

    def _blended(self, candidates: Tensor, valid: Tensor) -> Tensor:
        """In each bin, a weighted mean of the `(batch, candidate, frame, bin)` and of silence."""
        heard, guide, gentle, beam, filtered = candidates.unbind(1)
        gaps = heard - guide, heard - beam, heard - filtered, beam - guide, gentle - beam
        loudness = power(heard)
        level, _, floor = log_levels(loudness, valid)
        powers = [power(spectrum) for spectrum in (guide, gentle, beam, filtered, *gaps)]
        noise = (4 * floor).exp()
        total = loudness + noise
        features = [total.log() / 4, *_shares([*powers, noise], total), level - floor]
        logits, _ = self.blend(features, valid)
        weights = torch.stack(logits, 1).softmax(1)[:, :CANDIDATES]
        return (candidates * weights).sum(1)


def _distance(field: Field, covariance: Tensor) -> Tensor:
    """`yᴴ Φ⁻¹ y` over the number of microphones: about 1 for a bin that is typical of `Φ`."""
    inverse = torch.linalg.inv_ex(covariance)[0] / covariance.shape[-1]
    return quadratic_form(field.blocks, inverse, field.reference)


def _shares(powers: Sequence[Tensor], total: Tensor) -> list[Tensor]:
    """The logarithm of each power's share of the total, brought to about unit spread."""
    return [(part / total).add_(DEPTH).log().div_(3).add_(0.5) for part in powers]

"""DDAE: the deep denoising autoencoder of Wu et al., from noisy to clean log-power spectra."""

import itertools

import torch
from torch import Tensor, nn

from torchse.core.settings import setting
from torchse.core.stage import Needs, Stage
from torchse.dsp.masked import neighbours
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power
from torchse.stages.shared.features import POWER_FLOOR, log_levels

HIDDEN = (1200, 300, 300, 514, 300, 300, 1200)
MOST_LOG_GAIN = 8  # nepers


class DDAE(Stage):
    """Seven fully connected hidden layers, frame by frame, with the noisy phase.

    The paper's network is `direct`: it predicts the clean log power outright, which blurs the
    harmonics of clean speech too. Ours predicts the drop from the noisy log power,
    `2 softplus(-z)`, and is also told the clip's noise floor.
    """

    needs = Needs(drops_offset=True, is_network=True, takes_half=True)

    context: int = setting(1, "frames that it sees on each side", 0, 32)
    direct: bool = setting(False, "map log spectra, as the paper does, not to a mask", is_late=True)

    def build(self) -> None:
        bins = self.framing.bins
        self.frames = nn.Linear((2 * self.context + 1) * bins, HIDDEN[0], bias=self.direct)
        if not self.direct:
            self.background = nn.Linear(bins, HIDDEN[0])
        sizes = itertools.pairwise([*HIDDEN, bins])
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in sizes]
        self.layers = nn.ModuleList(layers)
        for layer in layers[:-1]:
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        gain = self._mapping if self.direct else self._mask
        return estimate * gain(power(estimate), valid)

    def _mask(self, observed: Tensor, valid: Tensor) -> Tensor:
        level, _, floor = log_levels(observed, valid)
        hidden = self._first(level - floor, valid) + self.background(floor / 2)
        return torch.sigmoid(self._rest(hidden).to(level.dtype))

    @full_precision
    def _mapping(self, observed: Tensor, valid: Tensor) -> Tensor:
        """The gain that gives each bin its predicted power. No frame grows louder in all."""
        level, _, _ = log_levels(observed, valid)
        predicted = self._rest(self._first(level, valid))
        gain = (2 * (predicted - level)).clamp_max(MOST_LOG_GAIN).exp()
        before = observed.sum(-1, keepdim=True) + POWER_FLOOR
        after = (observed * gain.square()).sum(-1, keepdim=True)
        return gain * (before / after.maximum(before)).sqrt()

    def _first(self, features: Tensor, valid: Tensor) -> Tensor:
        return self.frames(torch.cat(neighbours(features * valid, self.context), -1))

    def _rest(self, hidden: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = layer(hidden.relu_())
        return hidden

    def stored(self, weight: Tensor) -> Tensor:
        return weight.half()

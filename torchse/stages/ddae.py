"""DDAE: the deep denoising autoencoder of Wu et al., from noisy to clean log-power spectra."""

import itertools

import torch
from torch import Tensor, nn

from torchse.core.settings import setting
from torchse.core.stage import Needs, Stage
from torchse.dsp.masked import neighbours
from torchse.dsp.stft import power
from torchse.stages.shared.features import log_levels

HIDDEN = (1200, 300, 300, 514, 300, 300, 1200)


class DDAE(Stage):
    """Seven fully connected hidden layers, frame by frame, with the noisy phase.

    The output layer gives the drop from the noisy log power to the clean one, `2 softplus(-z)`.
    Predicting the clean log power outright would blur the harmonics of clean speech too.
    """

    needs = Needs(drops_offset=True, is_network=True, takes_half=True)

    context: int = setting(1, "frames that it sees on each side", 0, 32)

    def build(self) -> None:
        bins = self.framing.bins
        self.frames = nn.Linear((2 * self.context + 1) * bins, HIDDEN[0], bias=False)
        self.background = nn.Linear(bins, HIDDEN[0])
        sizes = itertools.pairwise([*HIDDEN, bins])
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in sizes]
        self.layers = nn.ModuleList(layers)
        for layer in layers[:-1]:
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        level, _, floor = log_levels(power(estimate), valid)
        features = torch.cat(neighbours((level - floor) * valid, self.context), -1)
        hidden = self.frames(features) + self.background(floor / 2)
        for layer in self.layers:
            hidden = layer(hidden.relu_())
        return estimate * torch.sigmoid(hidden.to(level.dtype))

    def stored(self, weight: Tensor) -> Tensor:
        return weight.half()

"""Wu et al.'s post-filters, for any front-end.

A frame is written as a weighted sum of its nearest source exemplars, and the same weights are
applied to the paired target exemplars. Features are log levels in bands, with their steps from the
frame before; detail within a band comes from the front-end.

The paper's form has a band for each bin, no limit of depth, and a `residual` of 0.
"""

import torch
from torch import Tensor, nn

from torchse.core.settings import Tunable, setting
from torchse.core.stage import Needs, ParameterGroups, Stage
from torchse.dsp.bands import Bands
from torchse.dsp.kalman import kalman_smooth
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power
from torchse.errors import require
from torchse.methods.lle import embedding_weights, nearest
from torchse.stages.shared.features import POWER_FLOOR

BLOCK = 2**22  # values of the neighbourhoods that are held at once
MOST_CORRECTION = 5  # nepers
TINY = 1e-12  # under the powers in a ratio


class ExemplarStage(Stage):
    """The choice of neighbours is held constant for gradients."""

    needs = Needs(drops_offset=True)

    exemplars: int = setting(0, "how many there are; `torchse train` sets this", 0, 2**24)
    bands: int = setting(48, "of the features, on the mel scale", 2, 4096)
    depth_db: float = setting(
        20.0, "how far under the input a feature can lie", 0, 200, is_late=True
    )
    neighbours: int = setting(16, "K, the exemplars that make up each frame", 1, 1024)
    ridge: Tunable = setting(3.0, "r, which evens out their weights", 1e-4, 1000)
    continuity: Tunable = setting(0.5, "the weight of the predicted steps between frames", 0, 100)
    residual: Tunable = setting(0.9, "how much is kept of what they can't reconstruct", 0, 1)
    share: Tunable = setting(1.0, "of the predicted correction that is applied", 0, 2)

    def build(self) -> None:
        require(self.bands <= self.framing.bins, "there can't be more bands than bins")
        self.filterbank = Bands(self.bands, self.framing.bins, self.framing.sample_rate)
        self.set_exemplars(*torch.zeros(2, self.exemplars, 2 * self.bands))

    def set_exemplars(self, sources: Tensor, targets: Tensor) -> None:
        self.exemplars = len(sources)
        self.register_buffer("sources", sources.clone())
        self.log_targets = nn.Parameter(targets.clone())

    def stored(self, weight: Tensor) -> Tensor:
        return weight.half()

    def parameter_groups(self) -> ParameterGroups:
        """Any step in a logarithm is a share of the value."""
        groups = super().parameter_groups()
        groups.relative[self.log_targets] = 1.0
        return groups

    def origin(self, noisy_level: Tensor) -> Tensor | float:
        """What the features are measured from."""
        raise NotImplementedError

    def features(self, spectrum: Tensor, noisy: Tensor) -> Tensor:
        """`(batch, frame, 2 * bands)`: log magnitudes, then their steps from the frame before."""
        own = self.filterbank.average(power(spectrum)) + POWER_FLOOR
        mixed = self.filterbank.average(power(noisy)) + POWER_FLOOR
        level = (own + 10 ** (-self.depth_db / 10) * mixed).log() / 2 - self.origin(mixed.log() / 2)
        return torch.cat([level, level.diff(dim=1, prepend=level[:, :1])], -1)

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        require(
            self.exemplars > 0, f"{self.name()} has no exemplars: build them with torchse train"
        )
        features = self.features(estimate, noisy)
        level, step = self._predict(features.flatten(0, 1)).view_as(features).chunk(2, -1)
        coupling = self.tuned("continuity") * valid
        level = kalman_smooth(level, torch.ones_like(valid), coupling, step)
        correction = self.filterbank.interpolate(level - features[..., : self.bands])
        gain = torch.exp(self.tuned("share") * correction.clamp_max(MOST_CORRECTION))
        most = ((power(noisy) + TINY) / (power(estimate) + TINY)).sqrt()
        return estimate * torch.minimum(gain, most.clamp_min(1))  # never louder than the input

    def _predict(self, queries: Tensor) -> Tensor:
        chosen = nearest(queries, self.get_buffer("sources"), min(self.neighbours, self.exemplars))
        rows = max(1, BLOCK * (1 if queries.is_cpu else 64) // (chosen.shape[1] * queries.shape[1]))
        return torch.cat(list(map(self._embed, queries.split(rows), chosen.split(rows))))

    def _embed(self, queries: Tensor, chosen: Tensor) -> Tensor:
        """`Σ w_k target_k`, plus some of the query's own `x - Σ w_k source_k`."""
        neighbourhood = nn.functional.embedding(chosen, self.get_buffer("sources"))
        weights = embedding_weights(queries, neighbourhood, self.tuned("ridge"))[:, None]
        rebuilt = (weights @ neighbourhood)[:, 0]
        predicted = (weights @ nn.functional.embedding(chosen, self.log_targets))[:, 0]
        return predicted + self.tuned("residual") * (queries - rebuilt)

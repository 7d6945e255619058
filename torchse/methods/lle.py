"""Wu et al.'s post-filters by locally linear embedding, for any front-end.

A frame is written as a weighted sum of its nearest source exemplars, and the same weights are
applied to the paired target exemplars. Features are log levels in bands, with their steps from the
frame before; detail within a band comes from the front-end.
"""

import torch
from torch import Tensor, nn

from torchse.dsp.bands import Bands
from torchse.dsp.kalman import kalman_smooth
from torchse.dsp.stft import power
from torchse.errors import require
from torchse.methods.features import POWER_FLOOR
from torchse.methods.stage import Stage, Tunable

SEARCH_BLOCK = 2**20  # distances held at once on a CPU; 64 times as many on a GPU
DEPTH = 1e-2  # no feature lies more than 20 dB under the noisy power


@torch.no_grad()
def nearest(queries: Tensor, exemplars: Tensor, count: int) -> Tensor:
    """The indices of each query's nearest exemplars, `(query, count)`, found in blocks."""
    rows = max(1, SEARCH_BLOCK * (1 if queries.is_cpu else 64) // len(exemplars))
    closeness = exemplars.square().sum(1) / -2
    blocks = (torch.addmm(closeness, block, exemplars.T) for block in queries.split(rows))
    return torch.cat([scores.topk(count, sorted=False).indices for scores in blocks])


def embedding_weights(queries: Tensor, neighbourhood: Tensor, ridge: Tensor | float) -> Tensor:
    """Weights `(query, neighbour)` that sum to 1 and minimise `‖x - Σ w_k n_k‖² + r ‖w‖²`, where
    `r` is `ridge` times the mean squared distance to the neighbours."""
    offsets = neighbourhood - queries[:, None]
    gram = (offsets @ offsets.mT).to(queries.dtype)
    loading = ridge * gram.diagonal(dim1=1, dim2=2).mean(1) + 1e-4
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    weights = torch.linalg.solve_ex(
        gram + loading[:, None, None] * identity, torch.ones_like(gram[..., 0])
    ).result
    return weights / weights.sum(1, keepdim=True)


class LLE(Stage):
    """The choice of neighbours is held constant for gradients."""

    drops_offset = True

    exemplars: int = 0  # `torchse train` sets this
    bands: int = 48
    neighbours: int = 16
    ridge: Tunable = 3.0
    continuity: Tunable = 0.5  # the weight of the predicted steps in the trajectory
    residual: Tunable = 0.9  # how much is kept of what the neighbours can't reconstruct
    share: Tunable = 1.0  # of the predicted correction

    limits = {
        "exemplars": (0, 2**24),
        "bands": (2, 4096),
        "neighbours": (1, 1024),
        "ridge": (1e-4, 1000),
        "continuity": (0, 100),
        "residual": (0, 1),
        "share": (0, 2),
    }

    def build(self) -> None:
        require(self.bands <= self.framing.bins, "there can't be more bands than bins")
        self.filterbank = Bands(self.bands, self.framing.bins, self.framing.sample_rate)
        self.set_exemplars(*torch.zeros(2, self.exemplars, 2 * self.bands))

    def set_exemplars(self, sources: Tensor, targets: Tensor) -> None:
        self.exemplars = len(sources)
        self.register_buffer("sources", sources.clone())
        self.log_targets = nn.Parameter(targets.clone())

    def weights(self) -> dict[str, Tensor]:
        """In half precision, which keeps the checkpoint small."""
        return {name: tensor.half() for name, tensor in super().weights().items()}

    def origin(self, noisy_level: Tensor) -> Tensor | float:
        """What the features are measured from."""
        raise NotImplementedError

    def features(self, spectrum: Tensor, noisy: Tensor) -> Tensor:
        """`(batch, frame, 2 * bands)`: log magnitudes, then their steps from the frame before."""
        own, mixed = (
            self.filterbank.average(power(x)).to(x.real.dtype) + POWER_FLOOR
            for x in (spectrum, noisy)
        )
        level = (own + DEPTH * mixed).log() / 2 - self.origin(mixed.log() / 2)
        return torch.cat([level, level.diff(dim=1, prepend=level[:, :1])], -1)

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        require(
            self.exemplars > 0, f"{self.name()} has no exemplars: build them with torchse train"
        )
        features, sources = self.features(estimate, noisy), self.get_buffer("sources")
        queries = features.flatten(0, 1)
        chosen = nearest(queries, sources, min(self.neighbours, self.exemplars))
        neighbourhood = nn.functional.embedding(chosen, sources)
        weights = embedding_weights(queries, neighbourhood, self.tuned("ridge"))[:, None]
        rebuilt, predicted = (
            (weights @ x)[:, 0]
            for x in (neighbourhood, nn.functional.embedding(chosen, self.log_targets))
        )
        predicted = predicted + self.tuned("residual") * (queries - rebuilt)
        level, step = predicted.view_as(features).chunk(2, -1)
        coupling = self.tuned("continuity") * valid
        level = kalman_smooth(level, torch.ones_like(valid), coupling, step)
        correction = self.filterbank.interpolate(level - features[..., : self.bands])
        gain = torch.exp(self.tuned("share") * correction.clamp_max(5))
        most = ((power(noisy) + 1e-12) / (power(estimate) + 1e-12)).sqrt()
        return estimate * torch.minimum(gain, most.clamp_min(1))  # never louder than the input


class DL(LLE):
    """Direct LLE: from enhanced speech to clean speech."""

    def origin(self, noisy_level: Tensor) -> Tensor | float:
        return 0.0


class LDC(LLE):
    """LLE difference compensation: from `enhanced - noisy` to `clean - noisy`."""

    def origin(self, noisy_level: Tensor) -> Tensor | float:
        return noisy_level

"""Gaussian mixtures with diagonal covariances, many at once.

A mixture is `(..., component, 1 + 2 dimension)`: the weights that turn a point's `[1, x, x²]` into
each component's log density. Both halves of an EM step are then one matrix product.
"""

import math

import torch
from torch import Tensor

VARIANCE_FLOOR = 1e-3  # of the data's own variance


def moments(points: Tensor) -> Tensor:
    """`(..., point, dimension)` as `[1, x, x²]`."""
    return torch.cat([torch.ones_like(points[..., :1]), points, points.square()], -1)


def mixture_of(weights: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """From `(..., component, 1)` weights, and means and variances by dimension."""
    own = (means.square() / variances + (2 * math.pi * variances).log()).sum(-1, keepdim=True)
    return torch.cat([weights.log() - own / 2, means / variances, -0.5 / variances], -1)


def log_likelihood(mixture: Tensor, points: Tensor) -> Tensor:
    """`(..., point)`."""
    return (mixture @ moments(points).mT).logsumexp(-2)


def fit_mixtures(points: Tensor, counts: Tensor, components: int, iterations: int = 50) -> Tensor:
    """One mixture for each row of `(batch, point, dimension)`, from its first `counts` points.

    It starts from points at even steps through the data, so it draws no random numbers.
    """
    positions = torch.arange(points.shape[1], device=points.device)
    counted = moments(points) * (positions < counts[:, None])[..., None]
    columns = counted.mT.contiguous()

    def estimate(sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mass = sums[..., :1] + 1e-6
        means, squares = (sums[..., 1:] / mass).chunk(2, -1)
        return mass / mass.sum(1, keepdim=True), means, squares - means.square()

    spread = estimate(counted.sum(1, keepdim=True))[2].clamp_min(1e-6)
    steps = 2 * torch.arange(components, device=points.device) + 1
    means = points.take_along_dim((steps * counts[:, None] // (2 * components))[..., None], 1)
    equal = torch.full_like(means[..., :1], 1 / components)
    mixture = mixture_of(equal, means, (spread / 4).expand_as(means))
    for _ in range(iterations):
        # Without a least share, the products would slow down on denormal numbers.
        shares = (mixture @ columns).softmax(1).clamp_min(1e-12)
        weights, means, variances = estimate(shares @ counted)
        mixture = mixture_of(weights, means, variances.maximum(VARIANCE_FLOOR * spread))
    return mixture

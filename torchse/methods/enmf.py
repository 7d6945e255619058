"""ENMF, the mixture of local dictionaries. Shapes are those of `nmf`.

M. Kim and P. Smaragdis, "Mixtures of local dictionaries for unsupervised speech enhancement", IEEE
Signal Processing Letters, 2015.

The atoms form small blocks, each close to the centre of a cluster of spectra, and a row may use
only a few blocks. The model then hugs the data's manifold instead of filling its convex hull.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchse.errors import require
from torchse.methods.nmf import FLOOR, NMF, normalised, scattered, spaced_rows


def cluster_centres(data: Tensor, count: int, iterations: int = 10) -> Tensor:
    """k-means of the rows' shapes by Hellinger distance, `(..., count, feature)`.

    Rows weigh by their totals, as they do in the KL divergence. The assignments carry no gradient.
    """
    roots = normalised(data).sqrt()
    centres = scattered(spaced_rows(data, count), count)
    labels = torch.arange(count, device=data.device)
    for _ in range(iterations):
        nearest = (roots @ centres.sqrt().mT).argmax(-1, keepdim=True)
        centres = normalised((nearest == labels).to(data.dtype).mT @ data + FLOOR * centres)
    return centres


class ENMF(NMF):
    """Minimises `KL(V | HW) + Σ_t λ_t Σ_g log(ε_t + ‖h_t^g‖₁) + η Σ_g KL(μ_g 1ᵀ | W_g)`.

    `λ_t` is `sparsity` times row `t`'s total and `ε_t` is `softness` times it. `η` is
    `concentration` times the data's total per learnt atom. So no setting depends on the level or
    the amount of data. Given `atoms` stay fixed, and `blocks` more blocks are learnt after them.
    """

    def __init__(
        self,
        blocks: int,
        block_size: int = 4,
        sparsity: float = 0.02,
        softness: float = 0.02,
        concentration: float = 0.05,
        iterations: int = 50,
    ) -> None:
        require(block_size > 0 and softness > 0, "block_size and softness must be positive")
        require(concentration >= 0, "concentration can't be negative")
        super().__init__(blocks * block_size, 1, sparsity, iterations)
        self.blocks = blocks
        self.block_size = block_size
        self.softness = softness
        self.concentration = concentration

    def first_atoms(self, data: Tensor) -> tuple[Tensor, Tensor | None]:
        centres = cluster_centres(data, self.blocks).repeat_interleave(self.block_size, -2)
        weight = self.concentration * data.sum((-2, -1), keepdim=True) / self.rank
        return scattered(centres, self.rank), weight * centres

    def penalty(self, data: Tensor, level: Tensor) -> Callable[[Tensor], Tensor]:
        return block_penalty(
            data.sum(-1, keepdim=True), self.block_size, self.sparsity, self.softness
        )


def block_penalty(
    totals: Tensor, block_size: int, sparsity: Tensor | float, softness: Tensor | float
) -> Callable[[Tensor], Tensor]:
    """The gradient of `λ_t Σ_g log(ε_t + ‖h_t^g‖₁)`, for rows with these totals."""
    weight = totals * sparsity
    offset = totals * softness + FLOOR

    def gradient(activations: Tensor) -> Tensor:
        require(activations.shape[-1] % block_size == 0, "the atoms must come in whole blocks")
        block = torch.arange(activations.shape[-1], device=totals.device) // block_size
        members = block[:, None] == block[::block_size]
        # Products with the membership matrix beat sums over an axis this short.
        members = members.to(activations.dtype)
        return (weight / (activations @ members + offset)) @ members.T

    return gradient

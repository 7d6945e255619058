"""Non-negative matrix factorisation under the β-divergence: `data ≈ activations @ atoms`.

Data is `(..., row, feature)`, activations are `(..., row, atom)` and atoms `(..., atom, feature)`.
Each atom sums to 1. Leading axes are independent problems.

The updates are those of C. Févotte and J. Idier, "Algorithms for nonnegative matrix factorization
with the β-divergence", Neural Computation, 2011, for data `V`, activations `H` and atoms `W`.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchse.errors import require

FLOOR = 1e-9  # under every factor, for data of about unit size: no zeros and no denormals
DATA_FLOOR = 1e-6  # under the data, since the divergences take its logarithm
TINY = 1e-30  # under a scale that is divided by
GROWTH = (0.8, 1.5)  # the least and the most by which a step is repeated


def divergence(data: Tensor, model: Tensor, beta: int) -> Tensor:
    """Itakura-Saito (β = 0), Kullback-Leibler (1) or half the squared error (2), per problem."""
    if beta == 2:
        return (data - model).square().sum((-2, -1)) / 2
    ratio = data / model
    terms = torch.xlogy(data, ratio) - data + model if beta == 1 else ratio - ratio.log() - 1
    return terms.sum((-2, -1))


class Slopes(NamedTuple):
    """The divergence's gradient in the model `Λ` is `up - down`: `Λ^(β-1) - V Λ^(β-2)`."""

    down: Tensor
    up: Tensor | float | None  # a constant for β = 1; None for the factors' own product

    @classmethod
    def of(cls, data: Tensor, model: Tensor, beta: int) -> "Slopes":
        if beta == 1:
            return cls(data / model, 1.0)
        if beta == 2:
            return cls(data, model)
        inverse = model.reciprocal()
        return cls(data * inverse * inverse, inverse)

    def plus(self, other: "Slopes", weight: Tensor | float) -> "Slopes":
        """The slopes of a weighted mean of two divergences."""
        assert self.up is not None and other.up is not None
        up = self.up if isinstance(self.up, float) else self.up + weight * (other.up - self.up)
        return Slopes(torch.lerp(self.down, other.down, weight), up)


@dataclass
class Factors:
    """A factorisation in progress. Only the last `free` atoms are learnt.

    The updates are the usual multiplicative ones. Before each, the factor repeats most of its last
    step, as in Nesterov's method; this reaches a given divergence in about a third of the steps.
    """

    activations: Tensor
    atoms: Tensor
    free: int = 0
    penalty: Callable[[Tensor], Tensor | float] | None = None  # its gradient in the activations
    prior: Tensor | None = None  # pseudo-counts for the free atoms
    rows: Tensor | float = 1.0  # (..., row, 1): how much each row teaches the atoms
    momentum: float = 0.95

    def __post_init__(self) -> None:
        self._steps = 0
        self._last_activations = self.activations
        self._last_atoms = self.atoms

    @classmethod
    def even(cls, data: Tensor, atoms: Tensor) -> Tensor:
        """Starting activations that share each row's total evenly."""
        count = atoms.shape[-2]
        return (data.sum(-1, keepdim=True) / count + FLOOR).expand(*data.shape[:-1], count)

    def model(self) -> Tensor:
        return self.activations @ self.atoms

    def look_ahead(self) -> None:
        """Repeat part of the last step. Call it once before each round of updates."""
        weight = min(self.momentum, self._steps / (self._steps + 2))
        self._steps += 1
        activations = self.activations
        atoms = self.atoms
        if weight:
            self.activations = _extrapolate(activations, self._last_activations, weight)
            if self.free:
                self.atoms = _extrapolate(atoms, self._last_atoms, weight)
        self._last_activations = activations
        self._last_atoms = atoms

    def update_activations(self, slopes: Slopes) -> None:
        """`H ← H (down Wᵀ) / (up Wᵀ + penalty)`."""
        atoms = self.atoms.mT
        if slopes.up is None:
            up = self.activations @ (self.atoms @ atoms)
        else:
            up = atoms.sum(-2, keepdim=True) if isinstance(slopes.up, float) else slopes.up @ atoms
        if self.penalty is not None:
            up = up + self.penalty(self.activations)
        self.activations = (self.activations * (slopes.down @ atoms) / up).clamp_min(FLOOR)

    def atom_statistics(self, slopes: Slopes) -> tuple[Tensor, Tensor]:
        """`W (Hᵀ down) + prior` and `Hᵀ up`, whose ratio is the next `W`. They add over rows."""
        used = (self.activations[..., -self.free :] * self.rows).mT
        down = self.atoms[..., -self.free :, :] * (used @ slopes.down)
        if slopes.up is None:
            up = (used @ self.activations) @ self.atoms
        else:
            up = used.sum(-1, keepdim=True) if isinstance(slopes.up, float) else used @ slopes.up
        if self.prior is None:
            return down, up
        return down + self.prior, up + self.prior.sum(-1, keepdim=True)

    def update_atoms(self, slopes: Slopes) -> None:
        down, up = self.atom_statistics(slopes)
        learnt = (down / (up + FLOOR**2)).clamp_min(FLOOR)
        if self.penalty is not None:  # or the atoms would grow to escape it
            learnt = normalised(learnt)
        self.atoms = torch.cat([self.atoms[..., : -self.free, :], learnt], -2)

    def update_together(self, slopes: Slopes) -> None:
        """Move both factors on the same slopes, which halves the products. Only one of them may
        then correct the scale, so the atoms are normalised."""
        before = copy.copy(self)
        self.update_activations(slopes)
        if self.free:
            before.update_atoms(slopes)
            self.atoms = normalised(before.atoms)

    def fit(self, data: Tensor, beta: int, iterations: int) -> None:
        def slopes() -> Slopes:  # for β = 2, small Gram matrices stand in for the model
            return Slopes(data, None) if beta == 2 else Slopes.of(data, self.model(), beta)

        for _ in range(iterations):
            self.look_ahead()
            self.update_activations(slopes())
            if self.free:
                self.update_atoms(slopes())


def _extrapolate(now: Tensor, before: Tensor, weight: float) -> Tensor:
    growth = (now / before).clamp(*GROWTH)
    return torch.lerp(now, now * growth, weight)


def normalised(spectra: Tensor) -> Tensor:
    return spectra / spectra.sum(-1, keepdim=True)


def scattered(shape: Tensor, count: int) -> Tensor:
    """`count` distinct atoms around `shape`, `(..., 1 or count, feature)`, without randomness."""
    index = torch.arange(count * shape.shape[-1], device=shape.device).view(count, -1) % 65521
    pattern = (index * index * 7919 + index * 104729) % 65521
    return normalised(shape * (0.5 + pattern.to(shape.dtype) / 65521) + FLOOR)


def joined(fixed: Tensor | None, free: Tensor | None) -> Tensor:
    """Given atoms, which a batch may share, followed by each problem's own."""
    if fixed is None or free is None:
        (only,) = (atoms for atoms in (fixed, free) if atoms is not None)
        return only
    return torch.cat([fixed.expand(*free.shape[:-2], -1, -1), free], -2)


def spaced_rows(data: Tensor, count: int) -> Tensor:
    position = torch.arange(count, device=data.device)
    return data[..., (2 * position + 1) * data.shape[-2] // (2 * count), :]


class NMF(nn.Module):
    """Minimises `D_β(V | HW) + sparsity · mean(V)^(β-1) · ΣH` for any non-negative tensor `V`.

    Given `atoms` stay fixed, and `rank` more are learnt after them. So it is unsupervised without
    `atoms`, supervised with `rank=0`, and semi-supervised with both.
    """

    def __init__(
        self, rank: int, beta: int = 1, sparsity: float = 0.0, iterations: int = 50
    ) -> None:
        super().__init__()
        require(beta in (0, 1, 2), f"beta must be 0, 1 or 2, not {beta}")
        require(min(rank, sparsity, iterations) >= 0, "NMF's settings can't be negative")
        self.rank = rank
        self.beta = beta
        self.sparsity = sparsity
        self.iterations = iterations

    def forward(self, data: Tensor, atoms: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The activations and all the atoms, each scaled to sum to 1."""
        require(data.ndim >= 2 and data.numel() > 0, "expected data shaped (..., row, feature)")
        require(self.rank > 0 or atoms is not None, "with a rank of 0, give the atoms")
        require(data.is_meta or bool(data.min() >= 0), "the data must be non-negative, without NaN")
        scale = data.mean((-2, -1), keepdim=True, dtype=torch.result_type(data, 1.0))
        data = data / scale.clamp_min(TINY) + DATA_FLOOR
        factors = self.start(data, None if atoms is None else normalised(atoms + FLOOR**2))
        factors.fit(data, self.beta, self.iterations)
        sums = factors.atoms.sum(-1, keepdim=True)
        return factors.activations * sums.mT * scale, factors.atoms / sums

    def start(self, data: Tensor, fixed: Tensor | None) -> Factors:
        free, prior = self.first_atoms(data) if self.rank else (None, None)
        atoms = joined(fixed, free)
        level = data.mean((-2, -1), keepdim=True)
        penalty = self.penalty(data, level) if self.sparsity else None
        return Factors(Factors.even(data, atoms), atoms, self.rank, penalty, prior)

    def first_atoms(self, data: Tensor) -> tuple[Tensor, Tensor | None]:
        """Where the free atoms start, and their prior: here, near rows of the data, with none."""
        rows = normalised(spaced_rows(data, self.rank))
        return scattered(rows + 0.1 * normalised(data.mean(-2, keepdim=True)), self.rank), None

    def penalty(self, data: Tensor, level: Tensor) -> Callable[[Tensor], Tensor]:
        """The gradient of the sparsity term, for data whose mean is `level`."""
        return lambda _: self.sparsity * level ** (self.beta - 1)

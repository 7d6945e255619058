"""Sparse convolutive robust NMF, learnt from the recording alone.

R. de Fréin and S. T. Rickard, "Learning speech features in the presence of noise: sparse
convolutive robust non-negative matrix factorization", 2009.

`Λ = Σ_τ shift(H, τ) W_τ + N`: sparse speech atoms that span several frames, and a noise term. `V`,
`Λ` and `N` are `(batch, frame, bin)`, `H` is `(batch, frame, atom)` and `W_τ` `(batch, atom, bin)`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.dsp.framing import Framing
from torchse.dsp.masked import frame_mean
from torchse.errors import require
from torchse.methods.nmf import DATA_FLOOR, FLOOR, TINY, Factors, Slopes, normalised, scattered
from torchse.methods.noise import track_noise
from torchse.methods.separation import noise_magnitude, separate, speech_guess


@dataclass
class ConvolutiveFactors(Factors):
    """Atoms are `(batch, atom, span * bin)`, and all are learnt.

    A convolution with each recording's own atoms is one batched product with the stacked shifts of
    the activations. With `Q = (V / Λ)^α` as the slopes' `down`, each factor is multiplied by
    `(other ⋆ Q / (other ⋆ 1 + αλ))^(1/α)`.
    """

    span: int = 1
    alpha: float = 1.0

    def _kernel(self) -> Tensor:
        return self.atoms.unflatten(-1, (self.span, -1)).flatten(1, 2)

    def _shifts(self) -> Tensor:
        """`(batch, frame, atom * span)`: at `(t, k, τ)`, the activation `(t - τ, k)`."""
        padded = pad(self.activations, (0, 0, self.span - 1, 0))
        return padded.unfold(1, self.span, 1).flip(-1).flatten(2)

    def _unshifted(self, stacked: Tensor) -> Tensor:
        """The adjoint of `_shifts`."""
        ahead = pad(stacked, (0, 0, 0, self.span - 1)).unflatten(-1, (-1, self.span))
        return ahead.unfold(1, self.span, 1).diagonal(dim1=-2, dim2=-1).sum(-1)

    def model(self) -> Tensor:
        return self._shifts() @ self._kernel()

    def update_activations(self, slopes: Slopes) -> None:
        kernel = self._kernel().mT
        down = self._unshifted(slopes.down @ kernel * self.rows)
        totals = kernel.sum(1, keepdim=True).expand(-1, down.shape[1], -1)
        up = self._unshifted(totals * self.rows) + FLOOR
        if self.penalty is not None:
            up = up + self.alpha * self.penalty(self.activations)
        self.activations = self._updated(self.activations, down / up + FLOOR)

    def update_atoms(self, slopes: Slopes) -> None:
        shifts = (self._shifts() * self.rows).mT
        ratio = (shifts @ slopes.down + FLOOR) / (shifts.sum(-1, keepdim=True) + FLOOR)
        self.atoms = normalised(self._updated(self.atoms, ratio.view_as(self.atoms)))

    def _updated(self, factor: Tensor, ratio: Tensor) -> Tensor:
        return (factor * ratio ** (1 / self.alpha)).clamp_min(FLOOR)


class Decomposition(NamedTuple):
    activations: Tensor  # (batch, frame, atom)
    atoms: Tensor  # (batch, atom, span, bin), each summing to 1
    speech: Tensor  # (batch, frame, bin)
    noise: Tensor


class ConvolutiveNMF(nn.Module):
    """Minimises `D_α(V | Λ) + sparsity · ΣH` for magnitude spectrograms `(batch, frame, bin)`.

    `D_α` is Amari's divergence: Hellinger's at α = 0.5, KL at 1 and Pearson's at 2.

    The noise term has the rank `noise_rank`, and is kept smooth by a second divergence, weighted by
    `tie`, from the tracked noise. With a rank of 0, this is plain sparse convolutive NMF.
    """

    def __init__(
        self,
        atoms: int = 16,
        span: int = 4,
        noise_rank: int = 4,
        alpha: float = 1.0,
        iterations: int = 20,
        noise_seconds: float = 4.0,
        framing: Framing | None = None,
    ) -> None:
        super().__init__()
        require(min(atoms, span, alpha) > 0, "atoms, span and alpha must be positive")
        self.atoms = atoms
        self.span = span
        self.noise_rank = noise_rank
        self.alpha = alpha
        self.iterations = iterations
        self.noise_seconds = noise_seconds
        self.framing = framing or Framing()

    def forward(
        self,
        data: Tensor,
        valid: Tensor | None = None,
        sparsity: Tensor | float = 0.1,
        tie: Tensor | float = 0.75,
    ) -> Decomposition:
        valid = torch.ones_like(data[..., :1]) if valid is None else valid
        scale = frame_mean(data.mean(-1, keepdim=True), valid)
        data = data / scale.clamp_min(TINY) + DATA_FLOOR
        if self.noise_rank:
            speech, noise = self._fit_robustly(data, valid, sparsity, tie)
        else:
            speech = self._fit_plainly(data, valid, sparsity)
            noise = torch.zeros_like(data)
        return Decomposition(
            activations=speech.activations * scale * valid,
            atoms=speech.atoms.unflatten(-1, (self.span, -1)),
            speech=speech.model() * scale * valid,
            noise=noise * scale * valid,
        )

    def _fit_robustly(
        self, data: Tensor, valid: Tensor, sparsity: Tensor | float, tie: Tensor | float
    ) -> tuple[Factors, Tensor]:
        noise_power = track_noise(data.square(), valid, self.framing, self.noise_seconds)
        tracked = noise_magnitude(noise_power)
        noise = self._start(tracked, valid, self.noise_rank, span=1)
        speech = self._start(speech_guess(data, tracked), valid, self.atoms, self.span)
        speech.penalty = lambda _: sparsity
        separate(data, tracked, speech, noise, tie, self._slopes, self.iterations)
        return speech, noise.model()

    def _fit_plainly(self, data: Tensor, valid: Tensor, sparsity: Tensor | float) -> Factors:
        speech = self._start(data, valid, self.atoms, self.span)
        speech.penalty = lambda _: sparsity
        for _ in range(self.iterations):
            speech.look_ahead()
            speech.update_together(self._slopes(data, speech.model()))
        return speech

    def _start(self, guess: Tensor, valid: Tensor, count: int, span: int) -> Factors:
        atoms = scattered(frame_mean(guess, valid).repeat(1, 1, span), count)
        start = Factors.even(guess, atoms)
        return ConvolutiveFactors(start, atoms, count, rows=valid, span=span, alpha=self.alpha)

    def _slopes(self, data: Tensor, model: Tensor) -> Slopes:
        return Slopes((data / model) ** self.alpha, 1.0)

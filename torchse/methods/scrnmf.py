"""SCRNMF: de Fréin and Rickard's sparse convolutive robust NMF, learnt from the recording alone.

`Λ = Σ_τ shift(H, τ) W_τ + N`: sparse speech atoms that span several frames, and a noise term.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.dsp.masked import frame_mean
from torchse.dsp.stft import power
from torchse.errors import require
from torchse.methods.nmf import FLOOR, Factors, Slopes, normalised, scattered
from torchse.methods.noise import above_rumble, track_noise
from torchse.methods.separation import RAYLEIGH_MEAN, RatioStage, separate
from torchse.methods.stage import Framing, Tunable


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
        self.activations = (self.activations * (down / up + FLOOR) ** (1 / self.alpha)).clamp_min(
            FLOOR
        )

    def update_atoms(self, slopes: Slopes) -> None:
        shifts = (self._shifts() * self.rows).mT
        ratio = (shifts @ slopes.down + FLOOR) / (shifts.sum(-1, keepdim=True) + FLOOR)
        self.atoms = normalised(
            (self.atoms * ratio.view_as(self.atoms) ** (1 / self.alpha)).clamp_min(FLOOR)
        )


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
        self.atoms, self.span, self.noise_rank = atoms, span, noise_rank
        self.alpha, self.iterations = alpha, iterations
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
        data = guess = data / scale.clamp_min(1e-30) + 1e3 * FLOOR
        noise = None
        if self.noise_rank:
            noise_power = track_noise(data.square(), valid, self.framing, self.noise_seconds)
            tracked = RAYLEIGH_MEAN * noise_power.sqrt()
            guess = (data - tracked).relu() + 0.1 * data
            shapes = scattered(frame_mean(tracked, valid), self.noise_rank)
            noise = ConvolutiveFactors(
                Factors.even(tracked, shapes), shapes, self.noise_rank, rows=valid, alpha=self.alpha
            )
        shapes = scattered(frame_mean(guess, valid).repeat(1, 1, self.span), self.atoms)
        speech = ConvolutiveFactors(
            Factors.even(guess, shapes),
            shapes,
            self.atoms,
            lambda _: sparsity,
            rows=valid,
            span=self.span,
            alpha=self.alpha,
        )
        if noise:
            separate(data, tracked, speech, noise, tie, self._slopes, self.iterations)
        for _ in range(0 if noise else self.iterations):
            speech.look_ahead()
            speech.update_together(self._slopes(data, speech.model()))
        return Decomposition(
            speech.activations * scale * valid,
            speech.atoms.unflatten(-1, (self.span, -1)),
            speech.model() * scale * valid,
            noise.model() * scale * valid if noise else torch.zeros_like(data),
        )

    def _slopes(self, data: Tensor, model: Tensor) -> Slopes:
        return Slopes((data / model) ** self.alpha, 1.0)


class SCRNMF(RatioStage):
    """Needs no training. With `noise_rank=0`, what the atoms leave unexplained counts as noise."""

    atoms: int = 16
    span: int = 3  # frames
    noise_rank: int = 2
    alpha: float = 2.0
    iterations: int = 20
    sparsity: Tunable = 0.1
    noise_scale: Tunable = 1.2
    exponent: Tunable = 1.3
    smoothing: Tunable = 0.2
    floor_db: Tunable = -20.0

    limits = RatioStage.limits | {
        **dict.fromkeys(["atoms", "span", "iterations"], (1, 4096)),
        "noise_rank": (0, 4096),
        "alpha": (0.25, 2),
    }

    def decompose(self, spectrum: Tensor, valid: Tensor) -> Decomposition:
        nmf = ConvolutiveNMF(
            self.atoms,
            self.span,
            self.noise_rank,
            self.alpha,
            self.iterations,
            self.noise_seconds,
            self.framing,
        )
        return nmf(
            (power(spectrum) + 1e-8).sqrt(), valid, self.tuned("sparsity"), self.tuned("tie")
        )

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        _, _, speech, noise = self.decompose(estimate, valid)
        if not self.noise_rank:
            unexplained = ((power(estimate) + 1e-8).sqrt() - speech).abs()
            noise = frame_mean(unexplained, valid)
        return estimate * self.gain(speech * above_rumble(self.framing, speech), noise, valid)

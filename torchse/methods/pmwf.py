"""The parametric multichannel Wiener filter (PMWF).

S. Bagheri and D. Giacobello, "Exploiting multi-channel speech presence probability in parametric
multi-channel Wiener filter".

The filter is a beamformer that passes the speech, times the gain `ξ / (β + ξ)`. For speech whose
covariance has rank 1, that is their `h = (Φvv⁻¹ Φyy - I) e / (β + ξ)`. The covariances of the
mixture `Φyy`, the noise `Φvv` and the speech `Φxx` are `(..., channel, channel)`.
"""

import math

import torch
from torch import Tensor

LEAST_SPEECH = 1e-3  # times the noise's covariance, so that Φxx can be inverted
LOADING = 1e-6  # on the noise covariance's diagonal, for microphones that repeat each other
LEAST_LOADING = 1e-12  # for a dead one


def speech_covariance(observed: Tensor, noise: Tensor) -> Tensor:
    """`D (Φyy + Φvv)⁻¹ D`, with `D = Φyy - Φvv`.

    It tends to `D` in the directions that speech dominates, but is never negative, and it leaves
    out most of the estimation error in the others.
    """
    difference = observed - noise
    return (
        difference @ torch.linalg.solve_ex(observed + noise, difference)[0] + LEAST_SPEECH * noise
    )


def beamformer(speech: Tensor, noise: Tensor, focus: Tensor | float, floor: float) -> Tensor:
    """`w = (Φxx + μ Φvv)⁻¹ Φxx e`, `(..., channel, 1)`, scaled to pass microphone 0's speech.

    For a rank of 1 this is the MVDR filter, whatever `μ` is. Reverberation raises the rank, and
    `μ`, the `focus`, says how much of it may be lost with the noise. The scaling is at most
    `1 / floor`: it bounds `ξ` from below, without which bins with no speech would blow up.
    """
    target = speech[..., :1]
    weights = torch.linalg.solve_ex(speech + focus * noise, target)[0]
    passed = (weights.conj() * target).real.sum(-2, keepdim=True) / target[..., :1, :].real
    return weights / (floor + (1 - floor) * passed)


def rank_one_beamformer(speech: Tensor, noise: Tensor) -> Tensor:
    """The slides' MVDR filter, `Φvv⁻¹ Φxx e / ξ` with `ξ = tr(Φvv⁻¹ Φxx)`."""
    ratio = torch.linalg.solve_ex(noise, speech)[0]
    return ratio[..., :1] / ratio.diagonal(dim1=-2, dim2=-1).real.sum(-1)[..., None, None]


def presence_odds(snr: Tensor, prior_snr: Tensor, absence: float) -> Tensor:
    """The log odds of speech, `γ / (1 + ξ) - log(1 + ξ) - log(q / (1 - q))`.

    For a rank of 1, `γ = yᴴ Φvv⁻¹ Φxx Φvv⁻¹ y` is `ξ` times the SNR at the beamformer's output.
    """
    evidence = snr * prior_snr / (1 + prior_snr) - prior_snr.log1p()
    return evidence - math.log(absence / (1 - absence))


def presence_gains(
    prior_snr: Tensor,
    presence: Tensor,
    beta: Tensor | float,
    alpha_beta: Tensor | float,
    floor_db: Tensor | float | None,
) -> tuple[Tensor, Tensor | None]:
    """The gains on the beamformer's output, and on the reference microphone.

    The first is `ξ / (β + ξ)`, with `β = β₀ / (α_β + (1 - α_β) β₀ p)`. With a floor, the MMSE
    output is `p` times that, plus the reference at `(1 - p) G_min`.
    """
    gain = prior_snr / (beta / (alpha_beta + (1 - alpha_beta) * beta * presence) + prior_snr)
    if floor_db is None:
        return gain, None
    return presence * gain, (1 - presence) * 10 ** (floor_db / 20)


def residual_power(weights: Tensor, noise: Tensor) -> Tensor:
    """`wᴴ Φvv w`, `(..., 1, 1)`: the noise that a beamformer lets through."""
    return (weights.conj() * (noise @ weights)).real.sum(-2, keepdim=True)


def loaded(noise: Tensor) -> Tensor:
    """Each microphone is loaded by its own power, so that its gain doesn't matter."""
    own = noise.diagonal(dim1=-2, dim2=-1).real
    least = LEAST_LOADING * (own.mean(-1, keepdim=True) + 1)
    return noise + torch.diag_embed(LOADING * own + least)

"""What an array hears of sound from one side, and from all. Places are `(microphone, 3)`, in m."""

import torch
from torch import Tensor

SOUND_SPEED = 343  # m/s


def plane_wave(places: Tensor, direction: Tensor, hertz: Tensor) -> Tensor:
    """`(microphone, bin)`: the response to a far source, against that at the origin."""
    lead = places @ direction / (direction.norm() * SOUND_SPEED)
    return torch.exp(2j * torch.pi * lead[:, None] * hertz)


def diffuse_mixing(places: Tensor, hertz: Tensor) -> Tensor:
    """`(bin, microphone, microphone)`, which gives unrelated signals a diffuse field's coherence.

    After Habets, Cohen and Gannot, "Generating nonstationary multisensor signals under a spatial
    coherence constraint", Journal of the Acoustical Society of America, 2008.
    """
    coherence = torch.sinc(2 * hertz[:, None, None] * torch.cdist(places, places) / SOUND_SPEED)
    values, vectors = torch.linalg.eigh(coherence)
    return vectors * values.relu().sqrt()[:, None] @ vectors.mT

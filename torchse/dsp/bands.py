"""Overlapping bands on the mel scale."""

import torch
from torch import Tensor, nn


class Bands(nn.Module):
    """Triangles that sum to 1 in every bin. None is narrower than a bin."""

    triangles: Tensor
    shares: Tensor
    centres: Tensor  # Hz

    def __init__(self, count: int, bins: int, sample_rate: int) -> None:
        super().__init__()
        hertz = torch.linspace(0, sample_rate / 2, bins)
        mel = torch.log1p(hertz / 700)
        steps = mel.diff() if count < bins else torch.ones(bins - 1)
        for _ in range(20):  # in bands per bin: at most 1, and `count - 1` in all
            steps = (steps * (count - 1) / steps.sum()).clamp_max(1)
        position = torch.cat([torch.zeros(1), steps.cumsum(0)]) * (count - 1) / steps.sum()
        triangles = (1 - (position[:, None] - torch.arange(count)).abs()).clamp_min(0)
        self.register_buffer("triangles", triangles, persistent=False)
        self.register_buffer("shares", triangles / triangles.sum(0), persistent=False)
        self.register_buffer("centres", self.average(hertz).clamp_min(1), persistent=False)

    def average(self, bins: Tensor) -> Tensor:
        return bins @ self.shares

    def interpolate(self, bands: Tensor) -> Tensor:
        return bands @ self.triangles.T

"""Means with confidence intervals."""

import re
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half of the 95% interval; one file gives none
    files: int

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.margin is not None and abs(self.mean) > self.margin


def estimate(values: np.ndarray, weights: np.ndarray | None = None) -> Estimate | None:
    """Student's interval for a mean or a weighted one, over the values that aren't NaN."""
    from scipy.special import stdtrit

    known = ~np.isnan(values)
    if not (count := int(known.sum())):
        return None
    shares = np.ones(count) if weights is None else weights[known]
    shares = shares / shares.sum()
    mean = float(shares @ values[known])
    if count == 1:
        return Estimate(mean, None, 1)
    error = np.linalg.norm(shares * (values[known] - mean)) * (count / (count - 1)) ** 0.5
    return Estimate(mean, float(stdtrit(count - 1, 0.975) * error), count)


def natural(name: str) -> list[str | int]:
    """A sort key that puts 5dB before 10dB."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]

"""Kalman smoothing of many scalar tracks, with all frames computed at once."""

from torch import Tensor
from torch.nn.functional import pad


def kalman_smooth(
    observed: Tensor,
    precision: Tensor,
    coupling: Tensor,
    drift: Tensor | None = None,
    levels: int = 4,
) -> Tensor:
    """The most likely tracks `x`, `(batch, frame, track)`, of a random walk seen in noise:

    `min Σ_t precision_t (x_t - observed_t)² + coupling_t (x_t - x_{t-1} - drift_t)²`.

    This is what a Kalman filter and a Rauch-Tung-Striebel pass give for measurement variance
    `1 / precision` and process variance `1 / coupling`. A coupling of 0 starts a new track. The
    tridiagonal system is solved by cyclic reduction: each level doubles how far a frame sees, and
    the result is exact once `2^levels` reaches the number of frames.
    """
    left = pad(coupling[:, 1:], (0, 0, 1, 0))
    right = _shift(left, -1)
    # The diagonal is `own + left + right`. Keeping `own` apart avoids any subtraction.
    own = precision
    target = precision * observed
    if drift is not None:
        target = target + left * drift - _shift(left * drift, -1)
    for level in range(levels):
        step = 2**level
        inverse = (own + left + right).reciprocal()
        from_left = left * _shift(inverse, step)
        from_right = right * _shift(inverse, -step)
        own, target = (
            x + from_left * _shift(x, step) + from_right * _shift(x, -step) for x in (own, target)
        )
        left = from_left * _shift(left, step)
        right = from_right * _shift(right, -step)
    return target / own  # frames beyond reach count as equal to this one


def _shift(values: Tensor, frames: int) -> Tensor:
    """Later by this many frames, with zeros coming in."""
    frames = max(-values.shape[1], min(frames, values.shape[1]))
    if frames >= 0:
        return pad(values[:, : values.shape[1] - frames], (0, 0, frames, 0))
    return pad(values[:, -frames:], (0, 0, 0, -frames))

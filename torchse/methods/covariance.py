"""Recursive spatial covariances, a block of frames at a time.

Spectra in blocks are real, `(batch, block, bin, part, frame)`, where the parts are the channels'
real parts and then their imaginary ones: real products are several times faster at this size.
Covariances are complex, `(batch, block, bin, channel, channel)`.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.scan import linear_scan

SLOW_PRODUCT = 400  # with fewer multiplications than this, PyTorch takes three times as long


def to_blocks(values: Tensor, size: int) -> Tensor:
    """`(batch, channel, frame, bin)` in blocks of `size` frames, the last filled up with zeros.

    They are in double precision: at low frequencies, close microphones differ by parts in 1000.
    """
    parts = torch.view_as_real(values).movedim(-1, 1) if values.is_complex() else values[:, None]
    blocks = pad(parts, (0, 0, 0, -parts.shape[3] % size)).unflatten(3, (-1, size))
    blocks = blocks.permute(0, 3, 5, 1, 2, 4)
    return blocks.to(torch.float64, memory_format=torch.contiguous_format).flatten(3, 4)


def combine(blocks: Tensor, weights: Tensor, like: Tensor) -> Tensor:
    """`wᴴy` for each block's `(channel, 1)` weights, with the shape and type of `like`."""
    rows = _real_form(weights.mH)
    if SLOW_PRODUCT / 2 <= 2 * blocks.shape[-2] * blocks.shape[-1] < SLOW_PRODUCT:
        rows = torch.cat([rows, rows], -2)
    return torch.complex(*_by_frame((rows @ blocks)[..., :2, :], like))


def quadratic_form(blocks: Tensor, matrices: Tensor, like: Tensor) -> Tensor:
    """`yᴴ A y` for each block's positive `(channel, channel)` matrix, in the shape of `like`."""
    forms = (blocks * (_real_form(matrices) @ blocks)).sum(-2, keepdim=True)
    return _by_frame(forms, like)[0].relu()


def _real_form(matrices: Tensor) -> Tensor:
    """The real matrices that do to the parts what these do to complex vectors."""
    real = matrices.real
    imag = matrices.imag
    return torch.cat([torch.cat([real, -imag], -1), torch.cat([imag, real], -1)], -2)


def _by_frame(blocks: Tensor, like: Tensor) -> Tensor:
    """`(part, batch, frame, bin)`."""
    parts = blocks.to(like.real.dtype).permute(3, 0, 1, 4, 2).contiguous()
    return parts.flatten(2, 3)[:, :, : like.shape[1]]


def block_updates(blocks: Tensor, weights: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The recursion `Φ ← α̃ Φ + (1 - α̃) y yᴴ`, with `α̃ = 1 - (1 - α) weight`, as one step
    `Φ ← (1 - share) Φ + share · mean` for each block, within which order doesn't count."""
    size = blocks.shape[-1]
    total = weights.sum(-1, keepdim=True)
    share = -torch.expm1(size * torch.log1p(total * ((smoothing - 1) / size)))
    gram = (blocks * (weights / (total + 1e-30))) @ blocks.mT
    (real_real, real_imag), (imag_real, imag_imag) = (
        rows.chunk(2, -1) for rows in gram.chunk(2, -2)
    )
    return share, torch.complex(real_real + imag_imag, imag_real - real_imag)


def covariances(
    blocks: Tensor, weights: Tensor, smoothing: float, past: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each block's covariance, from that recursion run forwards and backwards in time.

    It is the weighted mean of what the two have seen, so neither needs a starting guess. The
    second result is the forward state after each block, any of which can be a later call's `past`.
    """
    share, mean = block_updates(blocks, weights, smoothing)
    decay = 1 - share[..., 0]
    steps = pad(torch.view_as_real(mean).flatten(-3), (0, 1), value=1) * share[..., 0]
    backwards = linear_scan(decay.flip(1), steps.flip(1)).flip(1)
    if past is not None:
        steps = torch.cat([steps[:, :1] + decay[:, :1] * past[:, None], steps[:, 1:]], 1)
    forwards = linear_scan(decay, steps)
    total = forwards + backwards
    mixed = total[..., :-1] / (total[..., -1:] + 1e-30)
    return torch.view_as_complex(mixed.reshape(*mean.shape, 2)), forwards


class Averager:
    """Covariances that go on from an earlier window's state, and that leave one for the next."""

    def __init__(self, smoothing: float, earlier: dict[str, Tensor], handed_over: int) -> None:
        self.smoothing = smoothing
        self.earlier = earlier
        self.handed_over = max(handed_over, 1)  # blocks before the next window
        self.state: dict[str, Tensor] = {}

    def __call__(self, name: str, blocks: Tensor, weights: Tensor) -> Tensor:
        """With each frame and bin counting by its weight."""
        weights = to_blocks(weights[:, None], blocks.shape[-1])
        result, states = covariances(blocks, weights, self.smoothing, self.earlier.get(name))
        self.state[name] = states[:, min(self.handed_over, blocks.shape[1]) - 1].clone()
        return result

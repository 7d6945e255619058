"""First-order linear recursions, without a step for each frame."""

import torch
from torch import Tensor


def linear_scan(decay: Tensor, inputs: Tensor) -> Tensor:
    """`x_t = decay_t x_{t-1} + inputs_t` along axis 1, from `x = 0`. `decay` may broadcast.

    Pairs of steps merge into one, so it takes twice the loop's arithmetic in `log t` rounds.
    """
    steps = inputs.shape[1]
    if steps == 1:
        return inputs
    paired = steps - steps % 2
    first = decay[:, :paired:2]
    second = decay[:, 1::2]
    odd = linear_scan(first * second, torch.addcmul(inputs[:, 1::2], second, inputs[:, :paired:2]))
    result = torch.empty_like(inputs)
    result[:, 0] = inputs[:, 0]
    result[:, 1::2] = odd
    result[:, 2::2] = torch.addcmul(inputs[:, 2::2], decay[:, 2::2], odd[:, : (steps - 1) // 2])
    return result

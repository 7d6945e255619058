"""The adaptive canceller as a PyTorch operator, with a shape function and a gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

STATE_ROWS = 6  # those of the kernel, and then the last outputs


def new_state(like: Tensor, taps: int) -> Tensor:
    """Filters that cancel nothing yet, for a `(batch, 2, time)` input."""
    return like.new_zeros(len(like), 2, STATE_ROWS, max(taps + 1, 6), dtype=torch.float64)


@torch.library.custom_op("torchse::cancel", mutates_args=())
def cancel(
    microphones: Tensor,
    lengths: Tensor,
    levels: Tensor,
    state: Tensor,
    taps: int,
    forgetting: float,
    step: float,
    is_nlms: bool,
    keep_trajectory: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The separated `(batch, 2, time)` signals, the state after them, and the filters' trajectory.

    The gradient needs the trajectory, and holds it constant.
    """
    from torchse.methods.dfrls import kernels

    batch, _, samples = microphones.shape
    state, outputs = state.clone(), pad(state[:, :, -1, :taps], (0, samples)).contiguous()
    trajectory = state.new_zeros(batch, samples * keep_trajectory, 2, taps)
    inputs = [microphones.double(), lengths.long().clamp(0, samples), levels.double()]
    tensors = [*(tensor.detach().contiguous() for tensor in inputs), state, outputs, trajectory]
    kernels.adapt(tensors, forgetting, step, is_nlms)
    state[:, :, -1, :taps] = outputs[..., samples:]
    return outputs[..., taps:].to(microphones.dtype, copy=True), state, trajectory


@cancel.register_fake
def _(microphones: Tensor, lengths: Tensor, levels: Tensor, state: Tensor, *settings: Any) -> Any:
    (batch, _, samples) = microphones.shape
    (taps, *_, keep_trajectory) = settings
    trajectory = state.new_empty(batch, samples * keep_trajectory, 2, taps)
    return microphones.new_empty(microphones.shape), torch.empty_like(state), trajectory


@torch.library.custom_op("torchse::cancel_backward", mutates_args=())
def _pull_back(gradient: Tensor, trajectory: Tensor) -> Tensor:
    from torchse.methods.dfrls import kernels

    result = gradient.to(torch.float64, memory_format=torch.contiguous_format, copy=True)
    kernels.pull_back([trajectory.detach(), result])
    return result.to(gradient.dtype)


@_pull_back.register_fake
def _(gradient: Tensor, trajectory: Tensor) -> Tensor:
    return gradient.new_empty(gradient.shape)


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(output[2])
    ctx.mark_non_differentiable(*output[1:])


def _backward(ctx: Any, gradient: Tensor, *_: Any) -> Any:
    return _pull_back(gradient, *ctx.saved_tensors), *[None] * 8


cancel.register_autograd(_backward, setup_context=_remember)

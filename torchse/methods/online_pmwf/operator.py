"""The recursion as a PyTorch operator, with a shape function and an exact gradient."""

from typing import Any

import torch
from torch import Tensor


def new_state(spectra: Tensor) -> Tensor:
    batch, channels, _, bins = spectra.shape
    return spectra.new_zeros(batch, 3, channels, channels, bins, dtype=torch.complex128)


@torch.library.custom_op("torchse::track_presence", mutates_args=())
def track(
    spectra: Tensor, state: Tensor, keep: int, rates: list[float]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For `(batch, channel, frame, bin)` spectra and the numbers of `kernels.Rates`:

    - `Φvv⁻¹ Φxx e`, `(batch, frame, channel, bin)`;
    - `ξ` and `p̄`, `(batch, frame, bin)`;
    - the state after `keep` frames, from which a later call can go on.
    """
    from torchse.methods.online_pmwf import kernels

    column, snr, presence, _ = _blanks(spectra, state, keep, rates)
    state = state.detach().clone()
    tensors = [_as_columns(spectra), state, column, snr, presence]
    kernels.track(tensors, keep, kernels.Rates(*rates))
    return column, snr, presence, state


def _blanks(spectra: Tensor, state: Tensor, keep: int, rates: list[float]) -> Any:
    """The results for digital silence."""
    batch, channels, frames, bins = spectra.shape
    column = state.new_zeros(batch, frames, channels, bins)
    snr = state.real.new_ones(batch, frames, bins)
    return column, snr, torch.zeros_like(snr), torch.empty_like(state)


def _as_columns(spectra: Tensor) -> Tensor:
    columns = spectra.detach().transpose(1, 2)[:, :, :, None]
    return columns.to(torch.complex128).contiguous()


@torch.library.custom_op("torchse::track_presence_backward", mutates_args=())
def _pull_back(
    spectra: Tensor, state: Tensor, gradients: list[Tensor], rates: list[float]
) -> Tensor:
    from torchse.methods.online_pmwf import kernels

    columns = _as_columns(spectra)
    result = torch.zeros_like(columns)
    given = (tensor.detach().resolve_conj().contiguous() for tensor in (state, *gradients))
    kernels.pull_back([columns, *given, result], kernels.Rates(*rates))
    return result[:, :, :, 0].transpose(1, 2).to(spectra.dtype).contiguous()


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.rates = inputs[3]
    ctx.mark_non_differentiable(output[3])


def _backward(ctx: Any, *gradients: Tensor) -> Any:
    spectra, state = ctx.saved_tensors
    return _pull_back(spectra, state, list(gradients[:3]), ctx.rates), None, None, None


track.register_fake(_blanks)
track.register_autograd(_backward, setup_context=_remember)
_pull_back.register_fake(lambda spectra, *_: spectra.new_empty(spectra.shape))

"""The same loops as CUDA kernels. Each row has a block of its own, since rows branch apart."""

from typing import Any

from numba import cuda

from torchse.methods.dfrls import kernels

_adapt = cuda.jit(device=True)(kernels.adapt)
_pull_back = cuda.jit(device=True)(kernels.pull_back)


@cuda.jit
def adapt(
    microphones: Any,
    lengths: Any,
    levels: Any,
    states: Any,
    outputs: Any,
    trajectory: Any,
    forgetting: float,
    step: float,
    is_nlms: bool,
) -> None:
    row = cuda.blockIdx.x
    _adapt(
        row, microphones, lengths, levels, states, outputs, trajectory, forgetting, step, is_nlms
    )


@cuda.jit
def pull_back(trajectory: Any, gradients: Any) -> None:
    _pull_back(cuda.blockIdx.x, trajectory, gradients)

"""Recursions that PyTorch can't make fast, which Numba compiles for the CPU on first use."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numba
from torch import Tensor

ARITHMETIC: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
}

Kernel = Callable[..., None]


def kernel(options: Mapping[str, Any]) -> Callable[[Kernel], Kernel]:
    """Turns `function(row, *arrays, *numbers)` into one of `(tensors, *numbers)`.

    That runs it on every row, in place. Tensors on a GPU go to the cores and back, since a GPU is
    far slower at a recursion.
    """

    def decorate(function: Kernel) -> Kernel:
        @functools.cache
        def compiled() -> Any:
            try:
                return numba.njit(cache=True, nogil=True, **options)(function)
            except RuntimeError:  # there is no folder to keep it in, as in a read-only container
                return numba.njit(nogil=True, **options)(function)

        def launch(tensors: list[Tensor], *numbers: Any) -> None:
            copies = [tensor.cpu() for tensor in tensors]
            for row in range(len(tensors[0])):
                compiled()(row, *(copy.numpy() for copy in copies), *numbers)
            for tensor, copy in zip(tensors, copies, strict=True):
                if copy is not tensor:
                    tensor.copy_(copy)

        return launch

    return decorate

"""Small complex matrices for Numba, as `(row, column, bin)`, so that inner loops run over bins."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from torchse.methods.compiled import ARITHMETIC

compiled = register_jitable(**ARITHMETIC)


@compiled
def product(a: Any, b: Any) -> Any:
    rows, inner, bins = a.shape
    result = np.zeros((rows, b.shape[1], bins), np.complex128)
    for i in range(rows):
        for j in range(b.shape[1]):
            for k in range(inner):
                for f in range(bins):
                    result[i, j, f] += a[i, k, f] * b[k, j, f]
    return result


@compiled
def adjoint(a: Any) -> Any:
    """`Aᴴ`."""
    rows, columns, bins = a.shape
    result = np.empty((columns, rows, bins), np.complex128)
    for i in range(rows):
        for j in range(columns):
            for f in range(bins):
                result[j, i, f] = a[i, j, f].conjugate()
    return result


@compiled
def add_to(total: Any, a: Any, scale: Any) -> Any:
    """`total += scale · A` in place, with a real scale for each bin."""
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for f in range(a.shape[2]):
                term = a[i, j, f]
                total[i, j, f] += complex(scale[f] * term.real, scale[f] * term.imag)
    return total


@compiled
def add_to_diagonal(total: Any, values: Any) -> Any:
    for i in range(total.shape[0]):
        for f in range(total.shape[2]):
            total[i, i, f] += values[f]
    return total


@compiled
def scaled(a: Any, scale: Any) -> Any:
    return add_to(np.zeros(a.shape, np.complex128), a, scale)


@compiled
def inner(a: Any, b: Any) -> Any:
    """`Re tr(Aᴴ B)`, by bin."""
    result = np.zeros(a.shape[2])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for f in range(a.shape[2]):
                result[f] += a[i, j, f].real * b[i, j, f].real + a[i, j, f].imag * b[i, j, f].imag
    return result


@compiled
def trace(a: Any) -> Any:
    """Its real part."""
    result = np.zeros(a.shape[2])
    for i in range(a.shape[0]):
        for f in range(a.shape[2]):
            result[f] += a[i, i, f].real
    return result


@compiled
def inverse(positive: Any) -> Any:
    """By Gauss-Jordan elimination, which needs no pivoting for a positive matrix."""
    a = positive.copy()
    size, _, bins = a.shape
    factor = np.empty(bins, np.complex128)
    for k in range(size):
        for f in range(bins):
            factor[f] = 1 / a[k, k, f].real
            a[k, k, f] = 1
        for j in range(size):
            for f in range(bins):
                a[k, j, f] *= factor[f]
        for i in range(size):
            if i != k:
                for f in range(bins):
                    factor[f] = a[i, k, f]
                    a[i, k, f] = 0
                for j in range(size):
                    for f in range(bins):
                        a[i, j, f] -= factor[f] * a[k, j, f]
    return a

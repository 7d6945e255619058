"""Complex tensors as pairs of real ones, for runtimes that have no complex numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class Pair:
    """Any method that isn't defined here is taken to be linear, and goes to both parts."""

    def __init__(self, real: Tensor, imag: Tensor) -> None:
        self.real = real
        self.imag = imag

    def __getattr__(self, name: str) -> Any:
        real, imag = getattr(self.real, name), getattr(self.imag, name)
        if callable(real):
            return lambda *given, **named: _paired(real(*given, **named), imag(*given, **named))
        return Pair(real, imag) if isinstance(real, Tensor) else real

    def __getitem__(self, index: Any) -> "Pair":
        return Pair(self.real[index], self.imag[index])

    def __add__(self, other: "Pair") -> "Pair":
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Pair") -> "Pair":
        return Pair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> "Pair":
        if not isinstance(other, Pair):
            return Pair(self.real * other, self.imag * other)
        real = self.real * other.real - self.imag * other.imag
        return Pair(real, self.real * other.imag + self.imag * other.real)

    def __truediv__(self, divisor: Tensor) -> "Pair":
        return Pair(self.real / divisor, self.imag / divisor)

    def conj(self) -> "Pair":
        return Pair(self.real, -self.imag)

    def resolve_conj(self) -> "Pair":
        return self

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, given: Sequence[Any] = (), named: Any = None
    ) -> Any:
        first, *rest = given
        if function in TRANSFORMS:
            return TRANSFORMS[function](*given, **named or {})
        if isinstance(first, Tensor):
            return rest[0] * first if function is Tensor.mul else NotImplemented
        parts = (
            [getattr(x, part) for x in first] if isinstance(first, list) else getattr(first, part)
            for part in ("real", "imag")
        )
        return _paired(*(function(part, *rest, **named or {}) for part in parts))


def _paired(real: Any, imag: Any) -> Any:
    return Pair(real, imag) if isinstance(real, Tensor) else tuple(map(Pair, real, imag))


def _waves(size: int, bins: int, like: Tensor) -> Pair:
    """The matrix of a Fourier transform."""
    turns = torch.arange(size)[:, None] * torch.arange(bins) % size
    angle = turns.to(like) * (-2 * math.pi / size)
    return Pair(angle.cos(), angle.sin())


def _rfft(frames: Tensor, norm: str | None = None) -> Pair:
    size = frames.shape[-1]
    waves = _waves(size, size // 2 + 1, frames) * (1 / size if norm == "forward" else 1)
    return Pair(frames @ waves.real, frames @ waves.imag)


def _irfft(spectra: Pair, size: int) -> Tensor:
    bins = torch.arange(size // 2 + 1)
    waves = _waves(size, len(bins), spectra.real) * ((1 + (2 * bins % size > 0)) / size)
    return spectra.real @ waves.real.T + spectra.imag @ waves.imag.T


def _fft(frames: Pair) -> Pair:
    waves = _waves(frames.shape[-1], frames.shape[-1], frames.real)
    real = frames.real @ waves.real - frames.imag @ waves.imag
    return Pair(real, frames.real @ waves.imag + frames.imag @ waves.real)


TRANSFORMS: dict[Any, Callable[..., Any]] = {
    torch.fft.rfft: _rfft,
    torch.fft.irfft: _irfft,
    torch.fft.fft: _fft,
    torch.complex: Pair,
    torch.view_as_complex: lambda parts: Pair(*parts.unbind(-1)),
    torch.view_as_real: lambda pair: torch.stack([pair.real, pair.imag], -1),
}


class WithPairs(TorchFunctionMode):
    """In this mode, whatever would make a complex tensor makes a `Pair`."""

    def __torch_function__(
        self, function: Any, types: Any, given: Sequence[Any] = (), named: Any = None
    ) -> Any:
        return TRANSFORMS.get(function, function)(*given, **named or {})

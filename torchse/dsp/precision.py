"""Keeping a computation out of autocast, where its powers would pass the range of float16."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")


def full_precision(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def outside_autocast(*arguments: P.args, **options: P.kwargs) -> T:
        device = next(x.device for x in arguments if isinstance(x, torch.Tensor))
        with torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False):
            return function(*arguments, **options)

    return outside_autocast

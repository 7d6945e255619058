"""Any module that maps waves to waves, as a stage."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.core import domains
from torchse.core.stage import Needs, Stage
from torchse.dsp.framing import Framing
from torchse.errors import AudioError, UsageError, one_line

MOST_LENGTH_ERROR = 0.1  # seconds; strided networks return a little more or less than they took


class Foreign(Stage):
    """The module works at its `sample_rate` or, if it has none, at the input's rate.

    It takes `(batch, time)` or `(batch, 1, time)`. It never sees padding, which might change its
    result, so only clips of equal length go through it together.
    """

    def __init__(self, module: nn.Module, sample_rate: int | None = None, name: str = "") -> None:
        rate = sample_rate or getattr(module, "sample_rate", None)
        super().__init__(Framing.at(int(rate)) if rate else None)
        self.module = module
        self.arguments = {}
        self.needs = Needs(domains.samples, any_rate=not rate, is_network=True)  # type: ignore[misc]
        self._name = name or f"{type(module).__module__}.{type(module).__qualname__}"
        self._has_channel_axis = self._takes_channel_axis()
        self.train(module.training)
        Stage.defined.setdefault(self._name, type(module))

    @classmethod
    def make(cls, name: str, settings: Mapping[str, Any], sample_rate: int | None) -> "Foreign":
        """By calling the class or function of this name with the settings."""
        try:
            module = Stage.defined[name](**settings)
        except TypeError as error:
            raise UsageError(f"can't make {name}: {error}") from error
        if not isinstance(module, nn.Module):
            raise UsageError(f"{name} is neither a torchse.Stage nor a torch.nn.Module")
        stage = cls(module, sample_rate, name)
        stage.arguments = dict(settings)
        return stage

    def name(self) -> str:
        return self._name

    @torch.no_grad()
    def _takes_channel_axis(self) -> bool:
        like = next(self.module.parameters(), torch.empty(0))
        trial = like.new_zeros(2, self.framing.sample_rate)
        module = copy.deepcopy(self.module).eval() if self.module.training else self.module
        errors = []
        for has_channel_axis in (False, True):
            try:
                module(trial[:, None] if has_channel_axis else trial)
            except Exception as error:
                errors.append(one_line(error))
            else:
                return has_channel_axis
        raise UsageError(
            f"{self._name} takes neither (batch, time) nor (batch, 1, time): {errors[0]}"
        )

    def forward(self, noisy: Tensor, estimate: Tensor, lengths: Tensor) -> Tensor:
        result = torch.zeros_like(estimate)
        for length in filter(None, lengths.unique().tolist()):
            rows = lengths == length
            result[rows, :length] = self._enhanced(estimate[rows, :length]).to(result)
        return result

    def _enhanced(self, waves: Tensor) -> Tensor:
        result = self.module(waves[:, None] if self._has_channel_axis else waves)
        shape = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        if not isinstance(result, Tensor) or shape[:-1] not in ((len(waves),), (len(waves), 1)):
            raise AudioError(f"{self._name} returned {shape} for {tuple(waves.shape)}")
        missing = waves.shape[-1] - result.shape[-1]
        if abs(missing) > MOST_LENGTH_ERROR * self.framing.sample_rate:
            raise AudioError(f"{self._name} returned {shape} for {tuple(waves.shape)}")
        return pad(result.flatten(1), (0, missing))

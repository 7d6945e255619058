"""A stage's settings: each is declared once, with its default, its range and its meaning."""

import dataclasses
import inspect
import math
import sys
from typing import Annotated, Any, ClassVar, get_origin

from torch import nn

from torchse.errors import require, unknown

Tunable = Annotated[Any, "a number that becomes a parameter"]
"""Marks a setting that is given and saved as a plain number, but that gradients can tune."""


@dataclasses.dataclass(frozen=True)
class Setting:
    default: Any
    meaning: str = ""
    lowest: float = -math.inf
    highest: float = math.inf
    choices: tuple[Any, ...] = ()
    is_tunable: bool = False
    is_late: bool = False  # added after the first release, with a default that changes nothing
    name: str = ""

    def __get__(self, stage: nn.Module | None, owner: type) -> Any:
        """Reached only for a tunable one, since a module keeps its parameters apart."""
        return self if stage is None else stage.__getattr__(self.name)

    def check(self, value: Any) -> None:
        """It has the type of the default, except that a whole number will do for a float."""
        kind = float if self.is_tunable else type(self.default)
        if kind is float:
            fits = isinstance(value, int | float) and math.isfinite(value)
        else:
            fits = kind not in (int, bool, str, list) or type(value) is kind
        require(fits, f"the setting {self.name} takes a value like {self.default!r}, not {value!r}")
        if self.choices and value not in self.choices:
            raise unknown(self.name, str(value), map(str, self.choices))
        is_inside = kind not in (int, float) or self.lowest <= value <= self.highest
        require(is_inside, f"{self.name} must be from {self.span}, not {value}")

    @property
    def span(self) -> str:
        is_bounded = math.isfinite(self.lowest)
        return (
            f"{self.lowest:g} to {self.highest:g}"
            if is_bounded
            else ", ".join(map(str, self.choices))
        )


def setting(
    default: Any, meaning: str, lowest: float = -math.inf, highest: float = math.inf, **rest: Any
) -> Any:
    """For a stage's annotated field, as in `taps: int = setting(12, "of each filter", 1, 8192)`."""
    return Setting(default, meaning, lowest, highest, **rest)


def field_settings(owner: type, inherited: dict[str, Setting]) -> dict[str, Setting]:
    """A class's annotated fields that have defaults. A bare default keeps an inherited range."""
    found = {}
    for name, annotation in inspect.get_annotations(owner).items():
        kind = _evaluated(annotation, owner)
        if name not in vars(owner) or ClassVar in (kind, get_origin(kind)):
            continue
        given = vars(owner)[name]
        if not isinstance(given, Setting):
            given = dataclasses.replace(inherited.get(name, Setting(None)), default=given)
        found[name] = dataclasses.replace(given, name=name, is_tunable=kind == Tunable)
    return found


def _evaluated(annotation: Any, owner: type) -> Any:
    """Annotations are text after `from __future__ import annotations`."""
    if not isinstance(annotation, str):
        return annotation
    module = vars(sys.modules[owner.__module__]) if owner.__module__ in sys.modules else {}
    names = {"Tunable": Tunable, "ClassVar": ClassVar}
    outermost = annotation.partition("[")[0].rpartition(".")[2]
    return names.get(outermost, module.get(outermost))


def argument_settings(owner: Any) -> dict[str, Setting]:
    """The named arguments of an ordinary constructor."""
    named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    constructor = inspect.getattr_static(owner, "__init__") if inspect.isclass(owner) else owner
    parameters = inspect.signature(constructor).parameters
    return {
        name: Setting(None if one.default is one.empty else one.default, name=name)
        for name, one in parameters.items()
        if one.kind in named and name not in ("self", "framing")
    }

"""The errors that a user can fix, as opposed to faults in the program."""

import difflib
import math
from collections.abc import Iterable
from typing import Any


class UsageError(ValueError):
    """A wrong call: a bad name, path, setting or array."""


class AudioError(UsageError):
    """A recording that can't be read or processed. The message is the cause alone."""


class CheckpointError(UsageError):
    """A checkpoint that is damaged, too new, or doesn't fit the model."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name, with the nearest known one or else all of them."""
    names = sorted(set(known))
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
    return UsageError(f"unknown {kind} '{name}': {hint}")


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UsageError(message)


def check_kind(name: str, value: Any, default: Any) -> None:
    """A setting has the type of its default, except that a whole number will do for a float."""
    if type(default) is float:
        fits = isinstance(value, int | float) and math.isfinite(value)
    else:
        fits = type(default) not in (int, bool, str, list) or type(value) is type(default)
    require(fits, f"the setting {name} takes a value like {default!r}, not {value!r}")

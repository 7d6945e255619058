"""The errors that a user can fix, as opposed to faults in the program."""

import difflib
import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class UsageError(ValueError):
    """A wrong call: a bad name, path, setting or array."""


class AudioError(UsageError):
    """A recording that can't be read or processed. The message is the cause alone."""


class CheckpointError(UsageError):
    """A checkpoint that is damaged, too new, or doesn't fit the model."""


class DeviceError(UsageError):
    """A GPU that can't be started."""


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name, with the nearest known one or else all of them."""
    names = sorted(set(known))
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
    return UsageError(f"unknown {kind} '{name}': {hint}")


def require_known(kind: str, names: Iterable[Any], known: Iterable[str]) -> None:
    known = set(known)
    if strangers := sorted(map(str, set(names) - known)):
        raise unknown(kind, strangers[0], known)


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UsageError(message)


def require_path(path: Path) -> None:
    """If it doesn't exist, the error names the nearest path that does."""
    if os.path.exists(path):
        return
    nearest = Path(path.anchor)
    for part in path.relative_to(path.anchor).parts:
        if not os.path.exists(nearest / part) and os.access(nearest, os.R_OK) and nearest.is_dir():
            names = {name.lower(): name for name in os.listdir(nearest)[:10_000]}
            part = next((names[n] for n in difflib.get_close_matches(part.lower(), names, 1)), part)
        nearest /= part
    hint = f"; did you mean {nearest}?" if os.path.exists(nearest) else ""
    raise UsageError(f"no such file or folder: {path}{hint}")


def has_modules(*modules: str) -> bool:
    return all(map(importlib.util.find_spec, modules))


def install_hint(extra: str) -> str:
    return f"in a clone of torchse, run pip install '.[{extra}]'"


def require_extra(extra: str, *modules: str) -> None:
    require(has_modules(*modules), f"this needs the {extra} extra: {install_hint(extra)}")

"""A run's `settings.yaml`, which says whether a later command goes on with that run."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from torchse.config.files import read_yaml
from torchse.config.overrides import flatten
from torchse.errors import UsageError, require
from torchse.models import checkpoint
from torchse.system.environment import concealed
from torchse.system.unfinished import atomic
from torchse.training import processes
from torchse.training.resuming import RESUME_FILE

SETTINGS_FILE = "settings.yaml"
MAY_CHANGE = ("steps", "minutes", "validate_every", "cache", "loaders")  # in a resumed gradient run
SOURCES = ("speech", "noise", "clean", "noisy")


def check_folder(out: Path) -> dict[str, Any] | None:
    """The record of the run that has left a model there, if any. Anything foreign is an error."""
    require(not out.is_file(), f"{out} is a file, not a folder")
    file = out / SETTINGS_FILE
    has_model = (out / checkpoint.FILE_NAME).exists() or (out / RESUME_FILE).exists()
    if not file.exists():
        require(not has_model, f"{out} already holds a model: choose another --out")
        return None
    try:
        record = read_yaml(file, resolve=False)
    except UsageError:
        record = None
    is_ours = isinstance(record, dict) and record.keys() >= {"model", "model_settings", "method"}
    require(is_ours, f"{file} exists (not ours): choose another --out")
    return record if has_model else None


def kept_defaults(earlier: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    """The defaults that the run began with, which a later release may have changed."""
    stored = flatten(earlier)
    # The first release didn't record what was given. Since then, only the mixer's have changed.
    was_given = earlier.get("given", [key for key in stored if not key.startswith("data.")])
    return {key: stored[key] for key in stored.keys() - {*was_given, *given, *MAY_CHANGE}}


def claim(out: Path, record: Mapping[str, Any], earlier: Mapping[str, Any] | None) -> None:
    """Write the record, unless the earlier run had other settings or inputs."""
    if earlier:
        _compare(out, flatten(concealed(earlier)), flatten(concealed(record)))
    if processes.is_first():
        with atomic(out / SETTINGS_FILE) as part:
            part.write_text(yaml.safe_dump(concealed(record), sort_keys=False))


def _compare(out: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    free = {"given", *(MAY_CHANGE if now["method"] == "gradient" else ["cache"])}
    free |= {name for name in SOURCES if f"contents.{name}" in before}  # so a corpus may move
    # What a later release added has no earlier value to differ from.
    was_given = {*now["given"], *(key for key in now if key.startswith("model_settings."))}
    keys = before.keys() | was_given | (now.keys() & set(SOURCES))
    changed = sorted(key for key in keys - free if before.get(key) != now.get(key))
    settings = [key for key in changed if not key.startswith("contents.")]
    require(
        not settings, f"{out} holds a run with another {', '.join(settings)}: choose another --out"
    )
    inputs = " and ".join(key.removeprefix("contents.") for key in changed)
    require(not changed, f"the {inputs} changed since the run in {out}: choose another --out")

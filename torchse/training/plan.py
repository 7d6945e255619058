"""The settings of a training run: resolving them, and recording them beside its results."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from torchse import checkpoint, config
from torchse.errors import check_kind, require, unknown
from torchse.models import load
from torchse.paths import CONF
from torchse.system import atomic
from torchse.training import processes
from torchse.training.loop import RESUME_FILE

T = TypeVar("T")

SETTINGS_FILE = "settings.yaml"
MAY_CHANGE = ("steps", "minutes", "validate_every", "cache")  # in a resumed gradient run
POSITIVE = ["steps", "minutes", "batch_size", "batches", "lr", "decay_share", "validate_every"]
POSITIVE += ["validation_clips", "validation_share", "count", "frames_each"]
PRESETS = {"nmf": "nmf", "enmf": "dictionary", "ddae": "ddae", "rdae": "rdae"}
PRESETS |= {"enmf_hnm": "dictionary", "ddae_dl": "exemplars", "ddae_ldc": "exemplars"}
PRESETS |= dict.fromkeys(["mvdr", "mcwf", "pmwf", "pmwf_guided"], "array")


def resolve(model: str, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The preset with the settings applied, and the settings that are the model's."""
    presets = config.options("train")
    name = str(settings.pop("train", PRESETS.get(model.lower(), "finetune")))
    if name not in presets:
        raise unknown("training preset", name, presets)
    plan = config.compose(presets[name])
    if plan["method"] != "dictionary":
        plan["data"] = config.read_yaml(CONF / "data" / "mixed.yaml") | plan.get("data", {})
    known, model_settings = config.flatten(plan), {}
    of_the_model = _model_settings(model)
    for key, value in config.flatten(settings).items():
        group, _, leaf = key.rpartition(".")
        if key in known:
            check_kind(key, value, known[key])
            (plan[group] if group else plan)[leaf] = value
        elif group in plan or leaf not in of_the_model:
            raise unknown("setting", key, [*known, *of_the_model])
        else:
            model_settings[key.removeprefix("model.")] = value
    for key in POSITIVE:
        value = plan.get(key)
        is_valid = value is None or (isinstance(value, int | float) and value > 0)
        require(is_valid, f"{key} must be a positive number")
    return plan, model_settings


def _model_settings(model: str) -> set[str]:
    stages = load(model, weights=None).stages
    return {"weights", *vars(stages[0].framing)}.union(*(stage.defaults() for stage in stages))


def claim(out: Path, record: dict[str, Any]) -> None:
    """Record the settings, unless `out` holds a model that was trained with other ones."""
    file = out / SETTINGS_FILE
    require(not out.is_file(), f"{out} is a file, not a folder")
    if (out / checkpoint.FILE_NAME).exists() or (out / RESUME_FILE).exists():
        require(file.exists(), f"{out} already holds a model: choose another --out")
        before, now = config.flatten(yaml.safe_load(file.read_bytes())), config.flatten(record)
        free = MAY_CHANGE if record["method"] == "gradient" else ("cache",)
        changed = sorted(k for k in before | now if before.get(k) != now.get(k) and k not in free)
        require(
            not changed,
            f"{out} holds a run with another {', '.join(changed)}: choose another --out",
        )
    if processes.rank() == 0:
        with atomic(file) as part:
            part.write_text(yaml.safe_dump(record, sort_keys=False))


def pick(kind: type[T], plan: Mapping[str, Any]) -> T:
    """A dataclass, filled from the plan's keys of the same names."""
    return kind(**{name: plan[name] for name in inspect.signature(kind).parameters})

"""The settings of a training run: a preset, and the changes to it."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from torchse import config
from torchse.errors import check_kind, require, unknown
from torchse.models import load
from torchse.paths import CONF

T = TypeVar("T")

POSITIVE = ["steps", "minutes", "batch_size", "batches", "lr", "decay_share", "validate_every"]
POSITIVE += ["validation_clips", "validation_share", "count", "frames_each"]
PRESETS = {"nmf": "nmf", "enmf": "dictionary", "ddae": "ddae", "rdae": "rdae"}
PRESETS |= {"enmf_hnm": "dictionary", "ddae_dl": "exemplars", "ddae_ldc": "exemplars"}
PRESETS |= dict.fromkeys(["mvdr", "mcwf", "pmwf", "pmwf_guided"], "array")


def preset(model: str, settings: Mapping[str, Any]) -> str:
    return str(settings.get("train", PRESETS.get(model.lower(), "finetune")))


def resolve(model: str, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The preset with the settings applied, and the settings that are the model's."""
    presets = config.options("train")
    name = preset(model, settings)
    settings.pop("train", None)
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
            change(plan, key, value)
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


def change(plan: dict[str, Any], key: str, value: Any) -> None:
    group, _, leaf = key.rpartition(".")
    (plan[group] if group else plan)[leaf] = value


def pick(kind: type[T], plan: Mapping[str, Any]) -> T:
    """A dataclass, filled from the plan's keys of the same names."""
    return kind(**{name: plan[name] for name in inspect.signature(kind).parameters})

"""`torchse train`: from a model, corpora and settings to a folder that works as a model."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from torchse.audio.digests import content_digest, digest_of, file_digest
from torchse.audio.listing import find_recordings
from torchse.config.overrides import flatten
from torchse.engine.devices import choose_device
from torchse.errors import require, require_path
from torchse.models import checkpoint
from torchse.models.cascades import describe
from torchse.training import processes
from torchse.training.dictionary import train_dictionaries
from torchse.training.exemplars import train_exemplars
from torchse.training.gradient import train_by_gradient
from torchse.training.pictures import draw_run
from torchse.training.plans import TrainingPlan, make_plan
from torchse.training.record import check_folder, claim, kept_defaults
from torchse.training.run import Run
from torchse.training.sources import Sources

log = logging.getLogger(__name__)

# Each takes the model's name, its settings, the plan and the run.
METHODS: dict[str, Callable[..., None]] = {
    "dictionary": train_dictionaries,
    "exemplars": train_exemplars,
    "gradient": train_by_gradient,
}


def train(
    model: str,
    sources: Sources,
    out: Path,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> None:
    """`settings` has dotted keys: `train` picks a preset from `conf/train`, the keys of that preset
    change it, and all others are the model's."""
    preset, changes, model_settings = _sorted_out(model, flatten(settings or {}))
    for path in sources.given().values():
        require_path(path)
    earlier = check_folder(out)
    plan = _plan(preset, changes, earlier)
    cache = Path(plan.cache or out / "cache")
    record = {"model": model, "model_settings": model_settings, "preset": preset}
    record |= dataclasses.asdict(plan) | {"given": list(changes)}
    record |= {name: str(path.resolve()) for name, path in sources.given().items()}

    chosen, description = choose_device(device)
    with processes.joined(chosen) as chosen, torch.random.fork_rng(devices=[]):
        can_resume = plan.method == "gradient"
        require(can_resume or processes.count() == 1, "only the gradient loop runs under torchrun")
        with processes.first_goes_first():
            record["contents"] = contents(model, sources, changes | model_settings, cache)
            claim(out, record, earlier)
        log.info("training on %s", description)
        torch.manual_seed(plan.seed)
        if can_resume or not (out / checkpoint.FILE_NAME).exists():
            METHODS[plan.method](model, model_settings, plan, Run(sources, out, cache, chosen))
    if processes.is_first():
        draw_run(out)
    log.info("trained model: %s", out)


def _sorted_out(model: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The preset, the changes to it, and the model's settings. Mistakes in any show at once."""
    cascade = describe(model)
    preset = str(settings.pop("train", cascade.train))
    known = make_plan(preset).flat()
    changes = {key: value for key, value in settings.items() if key in known}
    others = {key.removeprefix("model."): v for key, v in settings.items() if key not in known}
    cascade.change(others, known)
    return preset, changes, others


def _plan(preset: str, changes: dict[str, Any], earlier: Mapping[str, Any] | None) -> TrainingPlan:
    plan = make_plan(preset, changes)
    if not earlier or earlier["method"] != plan.method:
        return plan
    kept = {key: v for key, v in kept_defaults(earlier, changes).items() if key in plan.flat()}
    return make_plan(preset, kept | changes)


def contents(
    model: str, sources: Sources, settings: Mapping[str, Any], cache: Path
) -> dict[str, str]:
    """Digests of all the user's files that a run starts from."""
    cascade = describe(model)
    cascade.change({key: value for key, value in settings.items() if key.endswith("weights")})
    files = cascade.own_files()
    if front_end := settings.get("front_end"):
        files += describe(str(front_end)).own_files()
    corpora = {name: find_recordings(path) for name, path in sources.given().items()}
    digests = {name: content_digest(found, cache) for name, found in corpora.items()}
    return digests | {"model": digest_of(*map(file_digest, files))}

"""From a name, a YAML cascade, a checkpoint or a module, plus settings, to an `Enhancer`."""

import copy
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from torchse.core.enhancer import Enhancer
from torchse.core.stage import Stage
from torchse.dsp.framing import Framing
from torchse.errors import CheckpointError, require
from torchse.models import checkpoint, registry
from torchse.models.cascades import FRAMING_KEYS, Cascade, StageEntry, describe
from torchse.models.checkpoint import StoredStage
from torchse.system.paths import CHECKPOINTS

SHIPPED_TREBLE = CHECKPOINTS / "treble.safetensors"


def load(model: str | Path | nn.Module = "default", /, **settings: Any) -> Enhancer:
    """A model in evaluation mode, from its name, a YAML cascade, or the folder that `train` wrote.

    A setting applies to every stage that has it; `"STAGE.key"` picks stages by name or position.
    `weights` swaps in another checkpoint's dictionaries or network, or none.

    A module that maps waves to waves becomes a model too, in the mode that it is in.
    """
    if isinstance(model, nn.Module):
        require(not settings, "settings apply when a model is built: pass them to torchse.load")
        return model if isinstance(model, Enhancer) else _around(model)
    cascade = describe(model)
    if settings:
        cascade.change(settings)
    return build(cascade)


def load_untuned(model: str, settings: Mapping[str, Any], stages: Iterable[int]) -> Enhancer:
    """With the tunable settings of the stages at these positions back at their defaults, unless
    the user or a YAML file gives them. What a checkpoint holds was tuned for its old weights."""
    cascade = describe(model)
    cascade.change(settings)
    for entry in (cascade.entries[index] for index in stages):
        declared = registry.settings_of(entry.name).items()
        defaults = {name: setting.default for name, setting in declared if setting.is_tunable}
        entry.settings = defaults | entry.settings
    return build(cascade)


def build(cascade: Cascade) -> Enhancer:
    stored = [_stored(entry) for entry in cascade.entries]
    # A stage that is new takes the framing of the trained ones, and so shares their transform.
    framings = [part.framing for part in stored if part and part.weights]
    framings += [part.framing for part in stored if part]
    usual = next(filter(None, framings), Framing())
    parts = zip(cascade.entries, stored, strict=True)
    model = Enhancer(_stage(entry, part, usual) for entry, part in parts)
    model.treble = _treble(cascade.treble, model)
    model.treble_choice = cascade.treble
    return model.eval()


def _around(module: nn.Module) -> Enhancer:
    model = Enhancer([module])
    model.treble = _treble(None, model)
    model.training = module.training
    return model


def _stored(entry: StageEntry) -> StoredStage | None:
    if not isinstance(entry.weights, Path):
        return entry.weights
    if registry.is_foreign(entry.name) and not checkpoint.is_ours(entry.weights):
        weights = checkpoint.read_state_dict(entry.weights)
        return StoredStage(entry.name, None, {}, {f"module.{k}": v for k, v in weights.items()})
    stages = checkpoint.read(entry.weights)
    matching = [stage for stage in stages if stage.name == entry.name]
    if len(matching) != 1:
        names = ", ".join(stage.name for stage in stages)
        raise CheckpointError(f"{entry.weights} must hold one {entry.name}, but holds {names}")
    return matching[0]


def _stage(entry: StageEntry, stored: StoredStage | None, usual: Framing) -> Stage:
    settings = (stored.settings if stored else {}) | entry.settings
    weights = stored.weights if stored else None
    changes = {key: settings[key] for key in FRAMING_KEYS if key in entry.settings}
    for key in changes.keys() - registry.settings_of(entry.name):
        del settings[key]
    framing = stored.framing if stored else None
    if registry.is_foreign(entry.name):
        framing = Framing.at(changes["sample_rate"]) if "sample_rate" in changes else framing
        return registry.make_stage(entry.name, framing, settings, weights)
    wanted = dataclasses.replace(framing or usual, **changes)
    if weights and wanted != framing:
        raise CheckpointError(
            f"the weights of {entry.name} are for {framing}, not {wanted}; to train new ones, add "
            f"{entry.name}.weights=null. Audio at any rate needs no setting"
        )
    return registry.make_stage(entry.name, wanted, settings, weights)


def _treble(choice: str | None, model: Enhancer) -> Stage | None:
    """None stands for the statistical one."""
    if choice is None:
        has_network = any(stage.needs.is_network for stage in model.stages)
        choice = "network" if has_network else "statistical"
    if choice == "statistical":
        return None
    return copy.deepcopy(_shipped_treble()) if choice == "network" else _fixed_treble(Path(choice))


@functools.cache
def _shipped_treble() -> Stage:
    return _fixed_treble(SHIPPED_TREBLE)


def _fixed_treble(path: Path) -> Stage:
    """With its weights as constants, so that a model has the same parameters at every rate."""
    entry = StageEntry("treble", path)
    stage = _stage(entry, _stored(entry), Framing())
    for module in stage.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, parameter.detach(), persistent=False)
    return stage.eval()

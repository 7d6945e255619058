"""Finding a stage by its name, and building it.

A name is that of a module in `torchse.stages`, or the path of a class that is already defined. Only
a YAML model can import one, so a checkpoint runs no code.
"""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torchse import stages
from torchse.core.foreign import Foreign
from torchse.core.settings import Setting, argument_settings
from torchse.core.stage import BUILT_IN, Stage
from torchse.dsp.framing import Framing
from torchse.errors import CheckpointError, UsageError, require, require_known, unknown


@functools.cache
def built_in() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(stages.__path__) if not module.ispkg]


def are_built_in(members: Iterable[Stage]) -> bool:
    return all(stage.name() in built_in() for stage in members)


def define(target: str, folder: Path) -> str:
    """Import `module.Name`, installed or in this folder, and return the name that it goes by."""
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))  # stays, for worker processes to import it too
    try:
        maker = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"can't import the stage {target}: {error}") from error
    require(callable(maker), f"{target} is neither a torchse.Stage nor a torch.nn.Module")
    if _is_stage(maker):
        return maker.class_name()
    name = f"{maker.__module__}.{maker.__qualname__}"
    Stage.defined[name] = maker
    return name


def _is_stage(maker: Any) -> bool:
    return isinstance(maker, type) and issubclass(maker, Stage)


def _maker(name: str) -> Any:
    if name in built_in():
        importlib.import_module(BUILT_IN + name)
    if name in Stage.defined:
        return Stage.defined[name]
    if "." in name:
        raise CheckpointError(
            f"the stage {name} is not defined, and a checkpoint can't import it: import its module "
            "first, or name the stage in a YAML model with `weights:` set to this checkpoint"
        )
    raise unknown("stage", name, built_in())


def is_foreign(name: str) -> bool:
    return not _is_stage(_maker(name))


def settings_of(name: str) -> dict[str, Setting]:
    maker = _maker(name)
    return maker.declared() if _is_stage(maker) else argument_settings(maker)


def make_stage(
    name: str,
    framing: Framing | None,
    settings: Mapping[str, Any],
    weights: Mapping[str, Tensor] | None,
) -> Stage:
    """It draws on the random state only if there are no weights to fill it."""
    with torch.random.fork_rng(devices=[], enabled=weights is not None):
        stage: Stage
        if is_foreign(name):
            stage = Foreign.make(name, settings, framing.sample_rate if framing else None)
        else:
            require_known(f"{name} setting", settings, settings_of(name))
            stage = _maker(name).create(framing or Framing(), settings)
    if weights is not None:
        _fill(stage, weights)
    return stage


def _fill(stage: Stage, weights: Mapping[str, Tensor]) -> None:
    wanted = {key: tensor.shape for key, tensor in stage.weights().items()}
    if wanted != {key: tensor.shape for key, tensor in weights.items()}:
        raise CheckpointError(
            f"the weights of {stage.name()} don't fit its settings: a setting that changes its "
            f"size needs training, with {stage.name()}.weights=null"
        )
    stage.load_state_dict(weights, strict=False)

"""The state from which a gradient run goes on: its weights, its optimisers and its progress."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn
from torch.optim import Optimizer

from torchse.models import checkpoint
from torchse.training.muon import Muon

RESUME_FILE = "resume.safetensors"


@dataclasses.dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best: float = math.inf  # validation loss
    yardstick: float = 0.0  # a checksum of the examples that `best` was scored on


def save(out: Path, model: nn.Module, optimisers: Sequence[Optimizer], progress: Progress) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for name, parameter in model.named_parameters():
        for optimiser in optimisers:
            state = optimiser.state.get(parameter, {})
            tensors |= {f"optimiser/{name}/{key}": value for key, value in state.items()}
    checkpoint.write_tensors(out / RESUME_FILE, tensors, dataclasses.asdict(progress))


def restore(out: Path, model: nn.Module, optimisers: Sequence[Optimizer]) -> Progress:
    tensors, progress = checkpoint.read_tensors(out / RESUME_FILE)
    weights = {}
    states = defaultdict[str, dict[str, Tensor]](dict)
    for key, value in tensors.items():
        owner, name, *part = key.split("/")
        if owner == "model":
            weights[name] = value
        else:
            name = name if owner == "optimiser" else _numbered(model)[int(owner)][int(name)]
            states[name][part[0]] = value
    model.load_state_dict(weights)
    by_parameter = {parameter: states[name] for name, parameter in model.named_parameters()}
    for optimiser in optimisers:
        _load(optimiser, by_parameter)
    return Progress(**progress)


def _load(optimiser: Optimizer, states: dict[nn.Parameter, dict[str, Tensor]]) -> None:
    """A parameter that has moved to the other optimiser since starts afresh."""
    own_key = "momentum" if isinstance(optimiser, Muon) else "exp_avg"
    parameters = (parameter for group in optimiser.param_groups for parameter in group["params"])
    numbered = {k: states[p] for k, p in enumerate(parameters) if own_key in states[p]}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": numbered})


def _numbered(model: nn.Module) -> list[list[str]]:
    """The first release saved its optimisers' states by number. These are their names."""
    matrices = list[str]()
    relative = list[str]()
    others = list[str]()
    for name, parameter in model.named_parameters():
        is_weight = parameter.ndim > 1 and name.rpartition(".")[2].startswith("weight")
        is_relative = parameter.ndim == 0 or ".log_" in name
        if parameter.requires_grad:
            (relative if is_relative else matrices if is_weight else others).append(name)
    return [names for names in (matrices, relative + others) if names]

"""Checkpoints: one safetensors file, whose header holds the settings and a format version.

Loading runs no code from the file. A stage is found by its exact name among the built-in ones and
those that the program has already defined; a checkpoint can't cause an import.
"""

import dataclasses
import hashlib
import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import Tensor

from torchse.enhancer import Enhancer
from torchse.errors import CheckpointError, unknown
from torchse.methods.stage import BUILT_IN, Framing, Stage
from torchse.unfinished import atomic

FORMAT = 1
FILE_NAME = "model.safetensors"


class StoredStage(NamedTuple):
    name: str
    framing: Framing
    settings: dict[str, Any]
    weights: dict[str, Tensor]


def write_tensors(path: Path, tensors: Mapping[str, Tensor], plain: Any) -> None:
    """Save tensors and JSON-able values atomically, with the format version and a checksum."""
    tensors = {name: t.detach().cpu().clone().contiguous() for name, t in tensors.items()}
    text = json.dumps(plain)
    header = {"format": str(FORMAT), "settings": text, "sha256": _digest(tensors, text)}
    with atomic(path) as temporary:
        temporary.write_bytes(serialise(tensors, header))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if "format" not in header or not header["format"].isdecimal():
                raise CheckpointError(f"{path} is not a torchse checkpoint")
            if int(header["format"]) > FORMAT:
                raise CheckpointError(
                    f"{path} has checkpoint format {header['format']}, newer than this torchse "
                    f"reads ({FORMAT}): upgrade torchse"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise CheckpointError(f"{path} is damaged or unreadable: {error}") from error
    if header.get("sha256") != _digest(tensors, header.get("settings", "")):
        raise CheckpointError(f"{path} is damaged: its checksum doesn't match")
    return tensors, json.loads(header["settings"])


def _digest(tensors: Mapping[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{list(tensors[name].shape)}".encode())
        digest.update(tensors[name].detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _contents(model: Enhancer) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = {
        f"{index}.{name}": tensor
        for index, stage in enumerate(model.stages)
        for name, tensor in stage.weights().items()
    }
    stages = [{"stage": stage.name(), "settings": stage.settings()} for stage in model.stages]
    return tensors, {"framing": dataclasses.asdict(model.framing), "stages": stages}


def fingerprint(model: Enhancer) -> str:
    """Changes whenever any stage, setting or weight does."""
    tensors, plain = _contents(model)
    return _digest(tensors, json.dumps(plain, sort_keys=True))


def save(model: Enhancer, path: str | Path) -> None:
    """Save to a `.safetensors` file, or into a folder. Either works as a model's name."""
    write_tensors(_file(Path(path)), *_contents(model))


def read(path: Path) -> list[StoredStage]:
    file = _file(path)
    if not file.is_file():
        raise CheckpointError(f"no checkpoint at {file}")
    tensors, plain = read_tensors(file)
    try:
        return [
            StoredStage(
                str(entry["stage"]),
                Framing(**plain["framing"]),
                dict(entry["settings"]),
                {k.partition(".")[2]: t for k, t in tensors.items() if k.startswith(f"{index}.")},
            )
            for index, entry in enumerate(plain["stages"])
        ]
    except (KeyError, TypeError) as error:
        raise CheckpointError(f"{file} doesn't describe a model") from error


def _file(path: Path) -> Path:
    return path if path.suffix == ".safetensors" and not path.is_dir() else path / FILE_NAME


def stage_class(name: str) -> type[Stage]:
    if name in BUILT_IN:
        pkgutil.resolve_name(BUILT_IN[name])
    if name in Stage.defined:
        return Stage.defined[name]
    if "." in name:
        raise CheckpointError(
            f"the stage {name} is not defined, and a checkpoint can't import it: import its module "
            "first, or name the stage in a YAML model with `weights:` set to this checkpoint"
        )
    raise unknown("stage", name, BUILT_IN)


def make_stage(
    name: str, framing: Framing, settings: Mapping[str, Any], weights: Mapping[str, Tensor] | None
) -> Stage:
    """Build a stage, drawing on the random state only if there are no weights to fill it."""
    kind = stage_class(name)
    for key in settings.keys() - kind.defaults():
        raise unknown(f"{name} setting", key, kind.defaults())
    if weights is None:
        return kind(framing=framing, **settings)
    with torch.random.fork_rng(devices=[]):
        stage = kind(framing=framing, **settings)
    wanted = {key: tensor.shape for key, tensor in stage.weights().items()}
    if wanted != {key: tensor.shape for key, tensor in weights.items()}:
        raise CheckpointError(
            f"the weights of {name} don't fit its settings: a setting that changes its size needs "
            f"training, with {name}.weights=null"
        )
    stage.load_state_dict(weights, strict=False)
    return stage

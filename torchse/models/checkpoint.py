"""Checkpoints: one safetensors file, whose header holds the settings and a format version.

Loading runs no code from the file.
"""

import dataclasses
import hashlib
import json
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as serialise
from torch import Tensor, nn

from torchse.core.enhancer import Enhancer
from torchse.core.foreign import Foreign
from torchse.core.stage import Stage
from torchse.dsp.framing import Framing
from torchse.errors import CheckpointError, UsageError
from torchse.system.unfinished import atomic

FORMAT = 1
FILE_NAME = "model.safetensors"


class StoredStage(NamedTuple):
    name: str
    framing: Framing | None  # a foreign module may have no rate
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


def _description(model: Enhancer) -> dict[str, Any]:
    stages = []
    for stage in model.stages:
        entry = {"stage": stage.name(), "settings": stage.settings()}
        if isinstance(stage, Foreign) and stage.needs.any_rate:
            entry["framing"] = None
        elif stage.framing != model.framing:
            entry["framing"] = dataclasses.asdict(stage.framing)
        stages.append(entry)
    return {"framing": dataclasses.asdict(model.framing), "stages": stages}


def _weights(model: Enhancer, form: Callable[[Stage, Tensor], Tensor]) -> dict[str, Tensor]:
    return {
        f"{index}.{name}": form(stage, tensor)
        for index, stage in enumerate(model.stages)
        for name, tensor in stage.weights().items()
    }


def fingerprint(model: Enhancer) -> str:
    """Changes whenever any stage, setting or weight does, and stays the same between releases."""
    plain = _description(model)
    for stage, entry in zip(model.stages, plain["stages"], strict=True):
        for name, declared in stage.fields.items():
            if declared.is_late and entry["settings"][name] == declared.default:
                del entry["settings"][name]
    weights = _weights(model, _stored_if_exact)
    if model.treble and model.treble_choice:
        weights |= dict(model.treble.named_buffers("treble"))
    if model.treble_choice == "statistical":
        plain["treble"] = model.treble_choice
    return _digest(weights, json.dumps(plain, sort_keys=True, default=repr))


def _stored_if_exact(stage: Stage, weight: Tensor) -> Tensor:
    stored = stage.stored(weight)
    return stored if stored.to(weight.dtype).equal(weight) else weight


def save(model: nn.Module, path: str | Path) -> None:
    """Save to a `.safetensors` file, or into a folder. Either works as a model's name."""
    model = model if isinstance(model, Enhancer) else Enhancer([model])
    plain = _description(model)
    try:
        json.dumps(plain)
    except TypeError as error:
        raise UsageError(f"a stage's settings must be plain data to be saved: {error}") from error
    write_tensors(_file(Path(path)), _weights(model, lambda s, weight: s.stored(weight)), plain)


def read(path: Path) -> list[StoredStage]:
    file = _file(path)
    if not file.is_file():
        raise CheckpointError(f"no checkpoint at {file}")
    tensors, plain = read_tensors(file)
    try:
        return [_stored_stage(index, tensors, plain) for index in range(len(plain["stages"]))]
    except (KeyError, TypeError) as error:
        raise CheckpointError(f"{file} doesn't describe a model") from error


def _stored_stage(index: int, tensors: Mapping[str, Tensor], plain: Any) -> StoredStage:
    entry = plain["stages"][index]
    framing = entry.get("framing", plain["framing"])
    prefix = f"{index}."
    weights = {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
    settings = dict(entry["settings"])
    return StoredStage(str(entry["stage"]), framing and Framing(**framing), settings, weights)


def _file(path: Path) -> Path:
    return path if path.suffix == ".safetensors" and not path.is_dir() else path / FILE_NAME


def is_ours(path: Path) -> bool:
    """As opposed to a plain state dictionary."""
    if path.is_dir() or not path.exists():
        return True
    try:
        with safe_open(path, "pt") as file:
            return "sha256" in (file.metadata() or {})
    except SafetensorError:
        return path.suffix == ".safetensors"


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """From `torch.save` or safetensors, with no code in the file being run."""
    try:
        is_safetensors = path.suffix == ".safetensors"
        weights = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise CheckpointError(f"{path} is not a plain state dictionary") from error
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise CheckpointError(f"{path} is not a plain state dictionary")
    return weights

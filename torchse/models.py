"""From a name, a YAML cascade or a checkpoint, plus settings, to an `Enhancer`."""

import dataclasses
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchse import checkpoint
from torchse.checkpoint import StoredStage
from torchse.config import options, read_yaml
from torchse.enhancer import Enhancer
from torchse.errors import CheckpointError, UsageError, require, require_path, unknown
from torchse.methods.stage import Framing, Stage
from torchse.paths import CHECKPOINTS, CONF

FRAMING_KEYS = [f.name for f in dataclasses.fields(Framing)]


@dataclass
class _Entry:
    """A stage to build: its settings, and where its weights are, if it has any."""

    name: str
    weights: StoredStage | Path | None
    settings: dict[str, Any] = field(default_factory=dict)


def load(model: str | Path = "default", /, **settings: Any) -> Enhancer:
    """A model in evaluation mode, from its name, a YAML cascade, or the folder that `train` wrote.

    A setting applies to every stage that has it; `"STAGE.key"` picks stages by name or position.
    `weights` swaps in another checkpoint's dictionaries or network, or none.
    """
    entries, framing = _describe(model)
    for key, value in settings.items():
        if key in FRAMING_KEYS:
            framing[key] = value
        else:
            _apply(entries, key, value)
    stored = [_stored(entry) for entry in entries]
    inherited = next((part.framing for part in stored if part and part.weights), None)
    inherited = inherited or next((part.framing for part in stored if part), Framing())
    shared = dataclasses.replace(inherited, **framing)
    stages = [_build(entry, part, shared) for entry, part in zip(entries, stored, strict=True)]
    return Enhancer(stages).eval()


def own_files(model: str | Path, settings: Mapping[str, Any]) -> list[Path]:
    """The files that a model is read from, less those that come with torchse."""
    entries, _ = _describe(model)
    for key, value in settings.items():
        _apply(entries, key, value)
    paths = [_find(model), *(entry.weights for entry in entries)]
    files = [
        path / checkpoint.FILE_NAME if path.is_dir() else path
        for path in paths
        if isinstance(path, Path)
    ]
    shipped = CHECKPOINTS.resolve(), (CONF / "model").resolve()
    return [file for file in files if file.resolve().parent not in shipped]


def _describe(model: str | Path) -> tuple[list[_Entry], dict[str, Any]]:
    path = _find(model)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _read_cascade(path)
    return [_Entry(stage.name, stage) for stage in checkpoint.read(path)], {}


def _find(model: str | Path) -> Path:
    shipped = options("model")
    is_name = model in shipped or (str(model).lower() in shipped and not Path(model).exists())
    path = shipped[str(model).lower()] if is_name else Path(model).expanduser()
    if not path.exists():
        if len(path.parts) > 1 or path.suffix:
            require_path(path)
        raise unknown("model", str(model), shipped)
    return path


def _read_cascade(path: Path) -> tuple[list[_Entry], dict[str, Any]]:
    content = read_yaml(path)
    content = content if isinstance(content, dict) else {"stages": content}
    known = ["stages", "description", "channels", "paper", *FRAMING_KEYS]
    for key in content.keys() - known:
        raise unknown(f"key in {path},", str(key), known)
    require(isinstance(content.get("stages"), list), f"{path} needs a list of `stages`")
    entries = []
    for item in content["stages"]:
        settings = dict(item) if isinstance(item, dict) else {"stage": item}
        name = settings.pop("stage", None)
        require(
            isinstance(name, str), f"each stage in {path} needs a name, as in `- stage: wiener`"
        )
        name = _import_stage(name, path.parent) if "." in name else name.lower()
        shipped = CHECKPOINTS / f"{name}.safetensors"
        weights = settings.pop("weights", shipped if shipped.exists() else None)
        entries.append(_Entry(name, _locate(weights, path.parent), settings))
    return entries, {key: content[key] for key in FRAMING_KEYS if key in content}


def _import_stage(target: str, folder: Path) -> str:
    """Define a user's `module.Class`, from an installed module or one beside the YAML file."""
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))  # stays, for worker processes to import it too
    try:
        kind = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"can't import the stage {target}: {error}") from error
    require(isinstance(kind, type) and issubclass(kind, Stage), f"{target} is not a torchse.Stage")
    return kind.name()


def _locate(weights: Any, folder: Path) -> Path | None:
    return None if weights is None else folder / Path(str(weights)).expanduser()


def _apply(entries: list[_Entry], key: str, value: Any) -> None:
    selector, _, setting = key.rpartition(".")
    labelled = [({str(i), e.name, e.name.rpartition(".")[2]}, e) for i, e in enumerate(entries)]
    chosen = [entry for labels, entry in labelled if not selector or selector in labels]
    if not chosen:
        raise unknown("stage", selector, (entry.name for entry in entries))
    if setting == "weights":
        path = _locate(value, Path())
        held = {stage.name for stage in checkpoint.read(path)} if path else set()
        for entry in [entry for entry in chosen if entry.name in held] or chosen:
            entry.weights = path
        return
    known = [checkpoint.stage_class(entry.name).defaults() for entry in chosen]
    if not any(setting in names for names in known):
        raise unknown("setting", setting, set(FRAMING_KEYS).union(["weights"], *known))
    for entry, names in zip(chosen, known, strict=True):
        if setting in names:
            entry.settings[setting] = value


def _stored(entry: _Entry) -> StoredStage | None:
    if not isinstance(entry.weights, Path):
        return entry.weights
    stages = checkpoint.read(entry.weights)
    matching = [stage for stage in stages if stage.name == entry.name]
    if len(matching) != 1:
        names = ", ".join(stage.name for stage in stages)
        raise CheckpointError(f"{entry.weights} must hold one {entry.name}, but holds {names}")
    return matching[0]


def _build(entry: _Entry, stored: StoredStage | None, framing: Framing) -> Stage:
    if stored is None:
        return checkpoint.make_stage(entry.name, framing, entry.settings, None)
    if stored.weights and stored.framing != framing:
        raise CheckpointError(
            f"the weights of {entry.name} are for {stored.framing}, not {framing}; "
            f"to train new ones, add {entry.name}.weights=null"
        )
    settings: Mapping[str, Any] = stored.settings | entry.settings
    return checkpoint.make_stage(entry.name, framing, settings, stored.weights)

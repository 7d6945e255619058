"""What a model's name, YAML file or checkpoint says that it is made of, and changes to that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, cast

from omegaconf import MISSING, OmegaConf

from torchse.config.files import options, read_yaml
from torchse.config.overrides import override
from torchse.dsp.framing import Framing
from torchse.errors import require, require_known, require_path, unknown
from torchse.models import checkpoint, registry
from torchse.models.checkpoint import StoredStage
from torchse.system.paths import CHECKPOINTS

FRAMING_KEYS = [one.name for one in fields(Framing)]
CARD_KEYS = ["description", "channels", "paper"]  # for `torchse models`


@dataclass
class StageEntry:
    """A stage to build. Its settings may include those of its framing."""

    name: str
    weights: StoredStage | Path | None
    settings: dict[str, Any] = field(default_factory=dict)

    def labels(self, position: int) -> set[str]:
        return {str(position), self.name, self.name.rpartition(".")[2]}


@dataclass
class Cascade:
    source: Path
    entries: list[StageEntry]
    train: str = "finetune"  # its preset in `conf/train`
    treble: str | None = None  # `network`, `statistical` or a checkpoint; by default, as suits it

    def aliases(self) -> dict[str, list[str]]:
        """For each key that it takes, the stages' own: `key` is every stage's that has it, and
        `STAGE.key` picks them by name or position."""
        aliases = defaultdict(list, treble=["treble"])
        for position, entry in enumerate(self.entries):
            for key in _keys(entry):
                for prefix in ("", *(f"{label}." for label in entry.labels(position))):
                    aliases[prefix + key].append(f"stages.{position}.{key}")
        return aliases

    def change(self, settings: Mapping[str, Any], others: Iterable[str] = ()) -> None:
        blanks = [dict.fromkeys(_keys(entry), MISSING) for entry in self.entries]
        config = OmegaConf.create(
            {"stages": blanks, "treble": self.treble}, flags={"allow_objects": True}
        )
        override(config, settings, self.aliases(), others)
        changed = cast(dict[str, Any], OmegaConf.to_container(config))
        self.treble = changed["treble"] and str(changed["treble"])
        swaps = defaultdict(list)
        for entry, values in zip(self.entries, changed["stages"], strict=True):
            entry.settings |= {key: value for key, value in values.items() if value != MISSING}
            if "weights" in entry.settings:
                swaps[_locate(entry.settings.pop("weights"), Path())].append(entry)
        for path, entries in swaps.items():
            _swap(path, entries)

    def own_files(self) -> list[Path]:
        """Those that it is read from, less those that come with torchse."""
        paths = [self.source, *(e.weights for e in self.entries if isinstance(e.weights, Path))]
        files = (path / checkpoint.FILE_NAME if path.is_dir() else path for path in paths)
        shipped = {file.resolve() for file in (*options("model").values(), *CHECKPOINTS.iterdir())}
        return [file for file in files if file.resolve() not in shipped]


def _keys(entry: StageEntry) -> set[str]:
    return {*registry.settings_of(entry.name), *entry.settings, *FRAMING_KEYS, "weights"}


def _swap(path: Path | None, entries: list[StageEntry]) -> None:
    """A checkpoint goes to the stages that it holds."""
    held = (
        {stage.name for stage in checkpoint.read(path)}
        if path and checkpoint.is_ours(path)
        else set()
    )
    foreign = [entry for entry in entries if path and registry.is_foreign(entry.name)]
    for entry in [entry for entry in entries if entry.name in held] or foreign or entries:
        entry.weights = path


def describe(model: str | Path) -> Cascade:
    path = _find(model)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _read(path)
    return Cascade(path, [StageEntry(stage.name, stage) for stage in checkpoint.read(path)])


def _find(model: str | Path) -> Path:
    shipped = options("model")
    is_name = model in shipped or (str(model).lower() in shipped and not Path(model).exists())
    path = shipped[str(model).lower()] if is_name else Path(model).expanduser()
    if len(path.parts) > 1 or path.suffix:
        require_path(path)
    if not path.exists():
        raise unknown("model", str(model), shipped)
    return path


def _read(path: Path) -> Cascade:
    content = read_yaml(path)
    content = content if isinstance(content, dict) else {"stages": content}
    known = ["stages", "train", "treble", *CARD_KEYS, *FRAMING_KEYS]
    require_known(f"key in {path},", content, known)
    require(isinstance(content.get("stages"), list), f"{path} needs a list of `stages`")
    framing = {key: content[key] for key in FRAMING_KEYS if key in content}
    cascade = Cascade(path, [_entry(item, framing, path) for item in content["stages"]])
    cascade.train = str(content.get("train", cascade.train))
    if treble := content.get("treble"):
        beside = path.parent / str(treble)
        cascade.treble = str(beside if beside.exists() else treble)
    return cascade


def _entry(item: Any, framing: Mapping[str, Any], path: Path) -> StageEntry:
    settings = dict(item) if isinstance(item, dict) else {"stage": item}
    name = settings.pop("stage", None)
    require(isinstance(name, str), f"each stage in {path} needs a name, as in `- stage: wiener`")
    name = registry.define(name, path.parent) if "." in name else name.lower()
    shipped = CHECKPOINTS / f"{name}.safetensors"
    weights = settings.pop("weights", shipped if shipped.exists() else None)
    return StageEntry(name, _locate(weights, path.parent), {**framing, **settings})


def _locate(weights: Any, folder: Path) -> Path | None:
    return None if weights is None else folder / Path(str(weights)).expanduser()

"""YAML files and `key=value` overrides. Hydra is slow to import, so it loads only when needed."""

import functools
import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import ConfigAttributeError, OmegaConfBaseException

from torchse.environment import note_references
from torchse.errors import UsageError, one_line, require, unknown
from torchse.paths import CONF

MOST_VALUES = 100_000  # in a YAML file


def read_yaml(path: Path, resolve: bool = True) -> Any:
    """Plain data, read by OmegaConf's rules, under which `1e-3` is a number."""
    try:
        content = path.read_bytes()
        if b"*" in content:
            size = _size(yaml.compose(content, yaml.SafeLoader))
            require(size <= MOST_VALUES, f"{path} expands to over {MOST_VALUES:,} values")
        note_references(content)
        return OmegaConf.to_container(OmegaConf.load(io.BytesIO(content)), resolve=resolve)
    except RecursionError:
        raise UsageError(f"can't read {path}: it refers to itself, or nests too deep") from None
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise UsageError(f"can't read {path}: {one_line(error)}") from error


@functools.lru_cache(4096)
def _size(node: yaml.Node | None) -> int:
    """With its aliases expanded."""
    if isinstance(node, yaml.MappingNode):
        return 1 + sum(_size(value) for _, value in node.value)
    return 1 + sum(map(_size, node.value)) if isinstance(node, yaml.SequenceNode) else 1


def options(group: str) -> dict[str, Path]:
    """The files of a group in `conf/`, by name."""
    return {path.stem: path for path in sorted((CONF / group).glob("*.yaml"))}


def parse_overrides(overrides: Iterable[str]) -> list[Any]:
    """Hydra's `Override` for each `key=value`."""
    if not (overrides := list(overrides)):
        return []
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    parser, parsed = OverridesParser.create(), []
    for text in overrides:
        require("=" in text, f"expected key=value, not '{text}'")
        try:
            parsed.append(parser.parse_overrides([text])[0])
        except HydraException as error:
            raise UsageError(
                f"can't parse '{text}': quote special characters, as in key=\"'a (1)'\""
            ) from error
    return parsed


def override_values(overrides: Iterable[str]) -> dict[str, Any]:
    values = {}
    for override in parse_overrides(overrides):
        require(
            not override.is_sweep_override(),
            f"'{override.input_line}' is a sweep, which needs `torchse run --multirun`",
        )
        values[override.key_or_group] = override.value()
    return values


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _split(path: Path, overrides: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The overrides that only set a value, and the rest.

    Hydra would take `speech=x` for a choice in a group whenever a folder has the name `speech`.
    """
    content = read_yaml(path, resolve=False)
    defaults = content.get("defaults", []) if isinstance(content, dict) else []
    groups = {
        key.split()[-1].lstrip("/") for item in defaults if isinstance(item, dict) for key in item
    }
    values, rest = {}, []
    for text, override in zip(overrides, parse_overrides(overrides), strict=True):
        if re.match(r"[\w.]+=", text) and override.key_or_group not in groups:
            values[override.key_or_group] = override.value()
        else:
            rest.append(text)
    return values, rest


def compose(path: Path, overrides: Iterable[str] = (), resolve: bool = True) -> dict[str, Any]:
    """A YAML file with Hydra's defaults and overrides applied. It may use the groups in `conf/`."""
    import hydra
    from hydra.errors import HydraException

    folders = (f"file://{folder}".replace("'", "\\'") for folder in (path.parent.absolute(), CONF))
    search = "hydra.searchpath=['{}','{}']".format(*folders)
    values, for_hydra = _split(path, list(overrides))
    try:
        with tempfile.TemporaryDirectory() as folder:
            # Hydra takes only names that end in .yaml, so it gets a copy, and the siblings by path.
            shutil.copyfile(path, Path(folder) / "__main__.yaml")
            with hydra.initialize_config_dir(folder, version_base="1.3"):
                config = hydra.compose("__main__", [*for_hydra, search])
        for key, value in values.items():
            try:
                OmegaConf.update(config, key, value)
            except ConfigAttributeError:
                raise unknown(
                    "setting", key, flatten(cast(Any, OmegaConf.to_container(config)))
                ) from None
        settings = OmegaConf.to_container(config, resolve=False)
        note_references(settings)
        missing = [key for key, value in flatten(cast(Any, settings)).items() if value == "???"]
        if not missing:
            return cast(dict[str, Any], OmegaConf.to_container(config, resolve=resolve))
    except UsageError:
        raise
    except (
        HydraException,
        OmegaConfBaseException,
        yaml.YAMLError,
        ValueError,
        RecursionError,
    ) as error:
        raise UsageError(f"in {path}: {one_line(error)}") from error
    raise UsageError(f"give a value for {' and '.join(missing)}, as in {missing[0]}=...")

"""Reading YAML files, and finding the shipped ones."""

import functools
import io
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from torchse.errors import UsageError, one_line, require
from torchse.system.environment import note_references
from torchse.system.paths import CONF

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

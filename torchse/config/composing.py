"""A YAML file with Hydra's defaults list and overrides applied. It may use the groups in `conf`."""

import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from torchse.config.files import read_yaml
from torchse.config.overrides import flatten, override, override_values
from torchse.errors import UsageError, one_line
from torchse.system.environment import note_references
from torchse.system.paths import CONF

MISTAKES = HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, RecursionError


def compose(
    path: Path,
    overrides: Sequence[str] = (),
    open_sections: Collection[str] = (),
    resolve: bool = True,
) -> dict[str, Any]:
    """An override may add a key only within one of the `open_sections`, or with Hydra's `+`."""
    groups = _groups(path)
    # Hydra would take `speech=x` for a choice in a group whenever a folder has the name `speech`.
    plain = [t for t in overrides if re.match(r"[\w.]+=", t) and t.partition("=")[0] not in groups]
    try:
        config = _by_hydra(path, [text for text in overrides if text not in plain])
        _open(config, {text.partition(".")[0] for text in plain} & set(open_sections))
        override(config, override_values(plain))
        written = cast(dict[str, Any], OmegaConf.to_container(config))
        note_references(written)
        if missing := [key for key, value in flatten(written).items() if value == "???"]:
            raise UsageError(f"give a value for {' and '.join(missing)}, as in {missing[0]}=...")
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=resolve))
    except UsageError:
        raise
    except MISTAKES as error:
        raise UsageError(f"in {path}: {one_line(error)}") from error


def _groups(path: Path) -> set[str]:
    """Those that its defaults list chooses from."""
    content = read_yaml(path, resolve=False)
    defaults = content.get("defaults", []) if isinstance(content, dict) else []
    keys = (key for item in defaults if isinstance(item, dict) for key in item)
    return {key.split()[-1].lstrip("/") for key in keys}


def _by_hydra(path: Path, overrides: list[str]) -> DictConfig:
    """Hydra takes only names that end in .yaml, so it gets a copy, and the siblings by path."""
    folders = (f"file://{folder}".replace("'", "\\'") for folder in (path.parent.absolute(), CONF))
    search = "hydra.searchpath=['{}','{}']".format(*folders)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(path, Path(folder) / "__main__.yaml")
        with hydra.initialize_config_dir(folder, version_base="1.3"):
            return hydra.compose("__main__", [*overrides, search])


def _open(config: DictConfig, sections: Collection[str]) -> None:
    for section in sections:
        OmegaConf.update(config, section, {}, force_add=True)
        OmegaConf.set_struct(config[section], False)

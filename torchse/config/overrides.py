"""`key=value` overrides. Models, training plans and recipes all take theirs through `override`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from torchse.errors import UsageError, require, unknown


def override(
    config: DictConfig,
    values: Mapping[str, Any],
    aliases: Mapping[str, Sequence[str]] | None = None,
    others: Iterable[str] = (),
) -> None:
    """Set each dotted key, which the config must have unless that part of it is open.

    With `aliases`, those are the only keys, and each stands for some of the config's own. The
    nearest key is suggested for a mistyped one, also from `others`.
    """
    for key, value in values.items():
        if aliases is not None and key not in aliases:
            raise unknown("setting", key, [*aliases, *others])
        for path in [key] if aliases is None else aliases[key]:
            try:
                OmegaConf.update(config, path, value)
            except (ConfigAttributeError, ConfigKeyError):
                known = flatten(cast(Any, OmegaConf.to_container(config)))
                raise unknown("setting", key, [*known, *others]) from None
            except (OmegaConfBaseException, ValueError, TypeError) as error:
                like = OmegaConf.select(config, path, throw_on_resolution_failure=False)
                raise UsageError(
                    f"the setting {key} takes a value like {like}, not {value!r}"
                ) from error


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def parse_overrides(texts: Sequence[str]) -> list[Any]:
    """Hydra's `Override` for each `key=value`. Hydra is slow to import, so it waits for one."""
    if not texts:
        return []
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    parser = OverridesParser.create()
    parsed = []
    for text in texts:
        require("=" in text, f"expected key=value, not '{text}'")
        try:
            parsed += parser.parse_overrides([text])
        except HydraException as error:
            advice = "quote special characters, as in key=\"'a (1)'\""
            raise UsageError(f"can't parse '{text}': {advice}") from error
    return parsed


def override_values(texts: Sequence[str]) -> dict[str, Any]:
    values = {}
    for parsed in parse_overrides(texts):
        message = f"'{parsed.input_line}' is a sweep, which needs `torchse run --multirun`"
        require(not parsed.is_sweep_override(), message)
        values[parsed.key_or_group] = parsed.value()
    return values

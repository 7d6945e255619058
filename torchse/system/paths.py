"""The folders that ship with the package but live at the top of its repository."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent  # a wheel, or a checkout

CONF = _ROOT / "conf"
CHECKPOINTS = _ROOT / "checkpoints"
RECIPES = _ROOT / "recipes"
SAMPLE = _PACKAGE / "sample.flac"

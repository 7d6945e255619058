"""Fast, differentiable speech enhancement. PyTorch is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchse.batch.arrays import enhance
    from torchse.checkpoint import save
    from torchse.enhancer import Enhancer
    from torchse.methods.stage import ArrayStage, Framing, Stage, Tunable
    from torchse.models import load

__version__ = "0.1.0"
__all__ = ["ArrayStage", "Enhancer", "Framing", "Stage", "Tunable", "enhance", "load", "save"]

_HOMES = {"enhance": "batch.arrays", "save": "checkpoint", "Enhancer": "enhancer", "load": "models"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'torchse' has no attribute '{name}'")
    return getattr(import_module(f"torchse.{_HOMES.get(name, 'methods.stage')}"), name)

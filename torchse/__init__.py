"""Fast, differentiable speech enhancement. PyTorch is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchse.core.enhancer import Enhancer as Enhancer
    from torchse.core.settings import Tunable as Tunable
    from torchse.core.settings import setting as setting
    from torchse.core.stage import ArrayStage as ArrayStage
    from torchse.core.stage import Needs as Needs
    from torchse.core.stage import Stage as Stage
    from torchse.dsp.framing import Framing as Framing
    from torchse.engine.callable import Enhance as Enhance
    from torchse.engine.in_memory import enhance as enhance
    from torchse.models.checkpoint import save as save
    from torchse.models.loading import load as load

__version__ = "0.2.0"

_HOMES = {
    "ArrayStage": "core.stage",
    "Enhance": "engine.callable",
    "Enhancer": "core.enhancer",
    "Framing": "dsp.framing",
    "Needs": "core.stage",
    "Stage": "core.stage",
    "Tunable": "core.settings",
    "enhance": "engine.in_memory",
    "load": "models.loading",
    "save": "models.checkpoint",
    "setting": "core.settings",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'torchse' has no attribute '{name}'")
    return getattr(import_module(f"torchse.{_HOMES[name]}"), name)

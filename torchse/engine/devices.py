"""Choosing the device, saying why, and bringing a model there."""

import copy
import os
import warnings
from pathlib import Path
from typing import TypeVar

import torch

from torchse.errors import UsageError, require

Module = TypeVar("Module", bound=torch.nn.Module)


def is_automatic(wanted: str | torch.device | None) -> bool:
    return wanted is None or wanted == "auto"


def choose_device(
    wanted: str | torch.device | None = None, starts_cuda: bool = True
) -> tuple[torch.device, str]:
    """The device, CUDA if it works, and a description that says why a GPU goes unused.

    Without `starts_cuda`, GPUs are only counted, which is quick and lets a forked process use them.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        has_cuda = torch.cuda.is_available() if starts_cuda else torch.cuda.device_count() > 0
    try:
        best = "cuda" if has_cuda else "cpu"
        device = torch.device(best if is_automatic(wanted) else str(wanted).lower())
    except RuntimeError as error:
        raise UsageError(f"unknown device '{wanted}': use cpu, cuda or cuda:N") from error
    require(device.type in ("cpu", "cuda"), f"unsupported device '{wanted}': use cpu or cuda")
    obstacle = "" if has_cuda else _obstacle([str(warning.message) for warning in caught])
    if device.type == "cuda":
        require(has_cuda, f"can't use {device}: {obstacle}")
        count = torch.cuda.device_count()
        require((device.index or 0) < count, f"can't use {device}: there are {count} GPUs")
        name = f" ({torch.cuda.get_device_name(device)})" if starts_cuda else ""
        return device, f"{device}{name}"
    if has_cuda:
        return device, "cpu (as asked; the GPU is unused)"
    return device, f"cpu (the GPU is unused: {obstacle})" if _gpu_is_visible() else "cpu"


def ready_on(device: torch.device, model: Module) -> Module:
    """The model in evaluation mode, on the device and in float32 or more: a copy, unless it is."""
    device = torch.empty(0, device=device).device  # with its index
    tensors = [*model.parameters(), *model.buffers()]
    is_narrow = any(tensor.is_floating_point() and tensor.itemsize < 4 for tensor in tensors)
    if not (model.training or is_narrow or any(tensor.device != device for tensor in tensors)):
        return model
    return copy.deepcopy(model).to(device, torch.float32 if is_narrow else None).eval()


def _gpu_is_visible() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def _obstacle(warned: list[str]) -> str:
    if torch.version.cuda is None:
        return "this PyTorch is built without CUDA"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    return warned[0].splitlines()[0] if warned else "PyTorch finds no working GPU"

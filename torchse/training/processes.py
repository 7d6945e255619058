"""The few things that the processes of `torchrun` do together. Alone, each is a no-op."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


@contextlib.contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the group that `torchrun` started, if any, and yield this process's own device."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # The others wait while the first process decodes the corpus.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=1))
    try:
        yield device
    finally:
        dist.destroy_process_group()


@contextlib.contextmanager
def first_goes_first() -> Iterator[None]:
    if rank() > 0:
        dist.barrier()
    yield
    if rank() == 0 and count() > 1:
        dist.barrier()


def agree(value: float, device: torch.device) -> float:
    """The least of the processes' values."""
    if count() == 1:
        return value
    shared = torch.tensor(float(value), device=device)
    dist.all_reduce(shared, dist.ReduceOp.MIN)
    return shared.item()


def sum_in_place(tensors: Sequence[Tensor]) -> None:
    if count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))


def is_first() -> bool:
    """Whether this process does what only one should, also outside the group."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"

"""Making batches in other processes, so that a GPU never waits for the next."""

import functools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from torchse.system.machine import usable_cores
from torchse.training import processes
from torchse.training.examples import Batches, Examples
from torchse.training.plans import GradientPlan

FEWEST_LOADERS = 12
MOST_LOADERS = 32
WAITING_BATCHES = 3  # of each loader
SHARED_MEMORY = "/dev/shm"  # where they wait; in a container it is often small


class Drawn(NamedTuple):
    seed: int  # for PyTorch's own generator
    examples: Examples


class _BySeed(Dataset[Drawn]):
    def __init__(self, batches: Batches, size: int) -> None:
        self._make = functools.partial(batches, size)

    def __getitem__(self, seed: Sequence[int]) -> Drawn:
        rng = np.random.default_rng(seed)
        return Drawn(int(rng.integers(2**63)), self._make(rng))


def loader_count(plan: GradientPlan, device: torch.device, sample_rate: int) -> int:
    """By default none, unless there is room for enough to outrun a GPU that mixes for itself."""
    if plan.loaders is not None:
        return plan.loaders
    if device.type != "cuda":
        return 0
    waves = 2 + plan.data.microphones
    batch_bytes = 4 * waves * plan.batch_size * plan.data.seconds * sample_rate
    room = shutil.disk_usage(SHARED_MEMORY).free / (WAITING_BATCHES * batch_bytes)
    count = int(min(usable_cores(), room) / processes.count()) - 1
    return min(count, MOST_LOADERS) if count >= FEWEST_LOADERS else 0


def drawn(
    batches: Batches, size: int, seeds: Iterable[Any], loaders: int, pins: bool
) -> Iterator[Drawn]:
    """A batch for each seed, in order, whichever process made it."""
    source = _BySeed(batches, size)
    if loaders < 1:
        return map(source.__getitem__, seeds)
    options: dict[str, Any] = {"pin_memory": pins, "multiprocessing_context": "fork"}
    return iter(DataLoader(source, None, sampler=seeds, num_workers=loaders, **options))

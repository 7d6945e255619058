"""How a machine's processes share a job.

On a CPU, each worker decodes, computes and encodes. Beside GPUs, the workers only decode and
encode, and one more process for each GPU computes.
"""

import contextlib
import functools
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from torchse.core.enhancer import Enhancer
from torchse.engine.compute import CPU_BATCH_SECONDS, Engine, traits_of
from torchse.engine.devices import ready_on
from torchse.engine.local import Local
from torchse.engine.shortcuts import narrowed
from torchse.jobs.flow import Flow
from torchse.jobs.owner import Owner
from torchse.jobs.plan import Item
from torchse.jobs.worker import FileWorker, Order, beside_an_owner
from torchse.system.machine import has_bfloat16
from torchse.system.workers import Report, Work, scatter

CPU = torch.device("cpu")
SHARED_BATCH_SECONDS = 320  # enough work for a GPU, in buffers that are small enough to pin

Results = Generator[tuple[int | None, Any], None, None]


class TaskSize(NamedTuple):
    bytes: int
    files: int


CPU_TASK = TaskSize(12 << 20, 256)
GPU_TASK = TaskSize(64 << 20, 1024)


class Job(NamedTuple):
    model: Enhancer
    order: Order
    half: bool = True  # whether a model that takes half precision may run in it


def tasks(items: Mapping[int, Item], workers: int, most: TaskSize) -> Iterator[dict[int, Item]]:
    """Files of similar size together, largest first; tasks shrink so that workers end together."""
    remaining = sum(item.size for item in items.values())
    task = dict[int, Item]()
    size = 0
    for key in sorted(items, key=lambda key: -items[key].size):
        task[key] = items[key]
        size += items[key].size
        budget = min(most.bytes, max(remaining / (2 * workers), most.bytes / 16))
        if size >= budget or len(task) >= most.files:
            yield task
            remaining = remaining - size
            task = {}
            size = 0
    if task:
        yield task


def on_cores(job: Job, items: Mapping[int, Item], cores: int) -> Results:
    count = min(cores, len(items))
    start = functools.partial(computing_worker, job, cores // count)
    return scatter(start, tasks(items, count, CPU_TASK), count, not torch.cuda.is_initialized())


def computing_worker(job: Job, threads: int, number: int) -> Work:
    _prepare_thread(1)
    model = ready_on(CPU, job.model)
    is_narrow = job.half and model.takes_half and has_bfloat16()
    run = narrowed(model.run, torch.bfloat16) if is_narrow else None
    engine = Engine(model, CPU, job.order.treatment.strength, run)
    if threads == 1:
        return FileWorker(job.order, Flow(engine.traits, Local(engine)))
    # Threads take whole batches, which scales best, but with state the windows come one by one.
    count, each = (1, threads) if job.model.has_state else (threads, 1)
    pool = ThreadPoolExecutor(count, initializer=_prepare_thread, initargs=(each,))
    runner = Local(engine, pool, ahead=count + 1)
    return FileWorker(job.order, Flow(engine.traits, runner, has_spare_core=True))


def _prepare_thread(threads: int) -> None:
    torch.get_num_threads()  # or PyTorch would apply another thread's setting later
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)


class Station(contextlib.ExitStack):
    """Devices with their owners, which start at once and last over any number of runs."""

    def __init__(
        self, job: Job, devices: Sequence[torch.device], may_fork: bool, compiles: bool = False
    ) -> None:
        super().__init__()
        self._order = job.order
        seconds = SHARED_BATCH_SECONDS if devices[0].type == "cuda" else CPU_BATCH_SECONDS
        self._traits = traits_of(job.model, seconds)
        self._owners = []
        for device in devices:
            owner = Owner(
                job.model, job.order.treatment.strength, device, may_fork, job.half, compiles
            )
            self._owners.append(self.enter_context(contextlib.closing(owner)))
        for owner in self._owners:
            owner.watch()

    def run(self, items: Mapping[int, Item], cores: int) -> Results:
        count = min(max(cores, len(self._owners)), len(items))
        doors = [owner.door for owner in self._owners]
        arguments = self._order, self._traits, doors, cores >= 2 * count
        start = functools.partial(beside_an_owner, *arguments)
        return scatter(start, tasks(items, count, GPU_TASK), count, fork=False)


def on_devices(
    job: Job,
    items: Mapping[int, Item],
    cores: int,
    devices: Sequence[torch.device],
    compiles: bool = False,
) -> Results:
    with Station(job, devices[: len(items)], not torch.cuda.is_initialized(), compiles) as station:
        yield from station.run(items, cores)


def station_worker(job: Job, device: torch.device, cores: int, number: int) -> Work:
    """A whole station as one worker of a cluster. It ends with its process."""
    station = Station(job, [device], may_fork=False)

    def work(items: dict[int, Item], report: Report) -> None:
        for key, result in station.run(items, cores):
            report(key, result)

    return work

"""Where a job runs: on this machine's cores or GPUs, or on a Ray cluster."""

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from torchse.audio.reading import Reader
from torchse.audio.suffixes import is_archive_name
from torchse.core.stage import Needs
from torchse.engine.devices import choose_device, is_automatic
from torchse.errors import AudioError, DeviceError, require, require_extra
from torchse.jobs import layouts
from torchse.jobs.layouts import CPU_TASK, GPU_TASK, Job, Results, TaskSize
from torchse.jobs.plan import Item
from torchse.jobs.progress import counted
from torchse.system.machine import usable_cores

log = logging.getLogger(__name__)

SECONDS_PER_CORE = 600  # of audio, which a core enhances in about the time that CUDA takes to start
COMPILE_SECONDS = 10_000 * 3600  # for each GPU: minutes of its time, as compiling takes
HALF_BYTES = 50e6  # in a smaller job, half precision saves the cores too little to be worth it
SAMPLED_FILES = 8
ARCHIVE_BYTES_PER_SECOND = 32_000

Placement = Callable[[Job, Mapping[int, Item]], Results]


def on_this_machine(device: str | None, workers: int | None) -> Placement:
    chosen, description = choose_device(device, starts_cuda=False)
    cores = workers or usable_cores()
    devices = [chosen]
    if chosen.type == "cuda" and chosen.index is None:
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        description += f" x {len(devices)}" if len(devices) > 1 else ""

    def announce(job: Job, items: Mapping[int, Item], place: str) -> None:
        log.info("%s on %s, with %s", _doing(job, items), place, counted(cores, "core"))

    def on_cores(job: Job, items: Mapping[int, Item], place: str) -> Results:
        announce(job, items, place)
        return layouts.on_cores(_for_cores(job, items), items, cores)

    def run(job: Job, items: Mapping[int, Item]) -> Results:
        if chosen.type == "cpu":
            yield from on_cores(job, items, description)
            return
        work = _seconds_in(items) * job.model.bytes_per_second / Needs.bytes_per_second
        if is_automatic(device) and (reason := _reason_for_cores(job, work, cores)):
            yield from on_cores(job, items, f"cpu (the GPU is unused: {reason})")
            return
        announce(job, items, description)
        left = dict(items)
        compiles = work > COMPILE_SECONDS * len(devices)
        try:
            for key, result in layouts.on_devices(job, items, cores, devices, compiles):
                left.pop(key, None)  # type: ignore[arg-type]
                yield key, result
        except DeviceError as error:
            if not is_automatic(device):
                raise
            yield from on_cores(job, left, f"cpu ({error})")

    return run


def _doing(job: Job, items: Mapping[int, Item]) -> str:
    verb = "enhancing" if job.order.treatment.is_written else "scoring"
    return f"{verb} {counted(len(items), 'file')}"


def _for_cores(job: Job, items: Mapping[int, Item]) -> Job:
    is_large = sum(item.size for item in items.values()) > HALF_BYTES
    return job._replace(half=job.half and is_large)


def _reason_for_cores(job: Job, seconds: float, cores: int) -> str | None:
    if job.model.prefers_cores:
        return "this model is faster on the cores"
    return "the job is too small to repay its start" if seconds < SECONDS_PER_CORE * cores else None


def _seconds_in(items: Mapping[int, Item]) -> float:
    """Of one channel, going by the sizes of all the files and the headers of a few."""
    files = list(items.values())
    seconds = 0.0
    size = 1
    for item in files[:: -(-len(files) // SAMPLED_FILES)]:
        if is_archive_name(item.sources[0]):
            seconds += item.size / ARCHIVE_BYTES_PER_SECOND
            size += item.size
            continue
        with contextlib.suppress(AudioError), Reader(Path(item.sources[0])) as reader:
            samples = min(
                reader.claimed_length * reader.channels, 100 * item.size
            )  # a header may lie
            seconds += len(item.sources) * samples / reader.rate
            size += item.size
    return seconds / size * sum(item.size for item in files)


def on_ray(address: str, device: str | None, workers: int | None) -> Placement:
    require_extra("ray", "ray")
    kind = (device or "auto").lower()
    require(kind in ("auto", "cpu", "cuda"), "with --ray, the device is cpu or cuda")

    def run(job: Job, items: Mapping[int, Item]) -> Results:
        from torchse.jobs import cluster

        wanted = "cpu" if kind == "auto" and job.model.prefers_cores else kind
        with cluster.connected(address, wanted, workers) as pool:
            log.info("%s on %s", _doing(job, items), pool)
            start = functools.partial(layouts.computing_worker, _for_cores(job, items), 1)
            size = CPU_TASK
            if pool.device == "cuda":
                gpu = torch.device("cuda:0")
                start = functools.partial(layouts.station_worker, job, gpu, pool.cores)
                size = TaskSize(*(4 * pool.cores * most for most in GPU_TASK))
            yield from pool.scatter(start, layouts.tasks(items, pool.size(), size))

    return run

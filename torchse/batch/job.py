"""`torchse enhance`: plan a job, share its files among workers, and show its progress."""

import hashlib
import logging
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from tqdm import tqdm

from torchse.audio.listing import STATE_FOLDER, find_recordings, holds_audio, is_single_file
from torchse.audio.writing import CONTAINERS
from torchse.batch.clips import Engine
from torchse.batch.files import Advance, FileWorker
from torchse.batch.ledger import sweep
from torchse.batch.plan import Item, Plan, plan_corpus, plan_file
from torchse.checkpoint import fingerprint
from torchse.devices import choose_device
from torchse.enhancer import Enhancer
from torchse.errors import require, unknown
from torchse.system import usable_cores
from torchse.workers import Crash, scatter

log = logging.getLogger(__name__)

TASK_BYTES = {"cpu": 12 << 20, "cuda": 128 << 20}
TASK_FILES = {"cpu": 256, "cuda": 2048}
WORKERS_PER_GPU = 2  # one decodes or encodes while the other computes


@dataclass
class Summary:
    written: int = 0
    finished_before: int = 0
    seconds: float = 0.0  # of audio
    failures: dict[str, str] = field(default_factory=dict)  # the cause, by input path


def enhance_files(
    source: Path,
    output: Path,
    model: Enhancer,
    strength: float = 1.0,
    device: str | None = None,
    workers: int | None = None,
    extension: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> Summary:
    """Enhance a file, a folder or a list of paths. `workers` is the number of cores to use."""
    chosen, description = choose_device(device)
    Engine(model, chosen, strength)  # checks the strength
    require(all(n is None or n > 0 for n in (workers, limit)), "workers and limit must be positive")
    if extension is not None and extension not in CONTAINERS:
        raise unknown("format", extension, CONTAINERS)
    require(source.exists(), f"no such file or folder: {source}")
    if is_single_file(source):
        settings, plan = None, plan_file(source, output, extension, overwrite)
    else:
        _check_output_folder(source, output)
        settings = hashlib.sha256(f"{fingerprint(model)}{float(strength)}".encode()).hexdigest()[
            :16
        ]
        recordings = find_recordings(source, skip=output)
        plan = plan_corpus(recordings, output, extension, settings, overwrite, limit)
        (output / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        sweep(output)

    cores, devices = workers or usable_cores(), _devices(chosen)
    count = cores if chosen.type == "cpu" else min(cores, WORKERS_PER_GPU * len(devices))
    count = max(1, min(count, len(plan.items)))
    log.info(
        "enhancing %s on %s, with %s",
        _counted(len(plan.items), "file"),
        description,
        _counted(cores, "core"),
    )
    worker = FileWorker(model, devices, strength, cores // count, plan.folder, settings)
    try:
        return _run(plan, worker, count)
    finally:
        if settings:
            sweep(output)


def _check_output_folder(source: Path, output: Path) -> None:
    require(not output.is_file(), f"{output} is a file, but this input needs an output folder")
    if source.is_dir() and output.is_dir():
        require(not output.samefile(source), "the output folder can't be the input folder")
        is_inside = output.resolve().is_relative_to(source.resolve())
        require(
            not is_inside or (output / STATE_FOLDER).is_dir() or not holds_audio(output),
            f"{output} holds some of the inputs: choose another output folder",
        )


def _devices(device: torch.device) -> list[torch.device]:
    if device.type == "cuda" and device.index is None:
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [device]


def _tasks(items: list[Item], workers: int, kind: str) -> Iterator[dict[int, Item]]:
    """Files of similar size together, largest first; tasks shrink so that workers end together."""
    remaining, task, size = sum(item.size for item in items), dict[int, Item](), 0
    for key in sorted(range(len(items)), key=lambda key: -items[key].size):
        task[key] = items[key]
        size += items[key].size
        budget = min(TASK_BYTES[kind], max(remaining / (2 * workers), TASK_BYTES[kind] / 16))
        if size >= budget or len(task) >= TASK_FILES[kind]:
            yield task
            remaining, task, size = remaining - size, {}, 0
    if task:
        yield task


def _run(plan: Plan, worker: FileWorker, count: int) -> Summary:
    summary, start = Summary(finished_before=plan.finished), time.monotonic()
    tasks = _tasks(plan.items, count, worker.devices[0].type)
    counted: dict[int, float] = {}  # the bytes of unfinished files that the bar already shows
    destination = str(plan.folder)
    tqdm.monitor_interval = 0  # no thread, since workers are forked
    with tqdm(
        total=sum(item.size for item in plan.items) + 1,
        bar_format="{percentage:3.0f}%|{bar}| {desc}, {remaining} left",
        mininterval=0.2 if sys.stderr.isatty() else 30,
        delay=0.2 if sys.stderr.isatty() else 5,
        miniters=0,
        smoothing=0,
        leave=False,
    ) as bar:
        # CUDA doesn't survive a fork.
        for key, result in scatter(worker.start, tasks, count, not torch.cuda.is_available()):
            if key is None:
                assert isinstance(result, Advance)
                summary.seconds += result.seconds
                counted[result.key] = counted.get(result.key, 0) + result.size
                step = result.size
            else:
                item = plan.items[key]
                step = item.size - counted.pop(key, 0)
                if cause := result.cause if isinstance(result, Crash) else result.error:
                    summary.failures[item.source] = cause
                    log.warning("failed: %s: %s", item.source, cause)
                else:
                    summary.written += 1
                    destination = destination if worker.settings else result.output
            speed = summary.seconds / (time.monotonic() - start)
            files = f"{summary.written + len(summary.failures)}/{len(plan.items)} files"
            bar.set_description_str(f"{files}, {speed:.0f}x real time", refresh=False)
            bar.update(step)
    _announce(summary, time.monotonic() - start, destination)
    return summary


def _announce(summary: Summary, elapsed: float, destination: str) -> None:
    notes = [f"{_counted(summary.written, 'file')} enhanced"]
    if summary.written:
        duration, speed = tqdm.format_interval(summary.seconds), summary.seconds / elapsed
        notes[0] += f" ({duration} of audio, {speed:.0f}x real time)"
    notes += [f"{summary.finished_before} already done"] if summary.finished_before else []
    notes += [f"{len(summary.failures)} failed"] if summary.failures else []
    has_output = summary.written or summary.finished_before
    log.info("%s%s", ", ".join(notes), f"; output: {destination}" if has_output else "")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"

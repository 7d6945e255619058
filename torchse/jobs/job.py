"""`torchse enhance`: plan a job, and share its files among workers here or on a Ray cluster."""

import contextlib
import hashlib
import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from torchse.audio.listing import COMMAND_REFUSED, find_recordings, is_single_file
from torchse.audio.microphones import find_joined, group_microphones
from torchse.audio.writing import CONTAINERS
from torchse.core.enhancer import Enhancer
from torchse.engine.batches import check_strength
from torchse.engine.devices import choose_device
from torchse.errors import require, require_extra, require_path, unknown
from torchse.jobs.inputs import Shard, find_inputs
from torchse.jobs.ledger import sweep
from torchse.jobs.plan import Item, Plan, plan_corpus, plan_file, settle_taken
from torchse.jobs.progress import ProgressBar, counted
from torchse.jobs.records import Records
from torchse.jobs.worker import WORKERS_PER_GPU, Advance, FileWorker
from torchse.models.checkpoint import fingerprint
from torchse.system.machine import usable_cores
from torchse.system.workers import Crash, scatter

log = logging.getLogger(__name__)

TASK_BYTES = {"cpu": 12 << 20, "cuda": 128 << 20}
TASK_FILES = {"cpu": 256, "cuda": 2048}

Results = Generator[tuple[int | None, Any], None, None]


@dataclass
class Summary:
    plan: Plan
    written: int  # by this run
    seconds: float  # of the audio in those
    failures: dict[str, str]  # the cause, by input path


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
    root: Path | None = None,
    column: str | None = None,
    shard: Shard | None = None,
    ray: str | None = None,
) -> Summary:
    """Enhance a file, a folder or a list. The options are those of `torchse enhance`."""
    check_strength(strength)
    require(all(n is None or n > 0 for n in (workers, limit)), "workers and limit must be positive")
    if extension is not None and extension not in CONTAINERS:
        raise unknown("format", extension, CONTAINERS)
    require_path(source)
    run = _on_ray(ray, device, workers) if ray else _on_this_machine(device, workers)
    if is_single_file(source):
        require(not (root or shard or ray), "--root, --shard and --ray need a folder or a list")
        (recording,) = find_joined(source) if model.is_array else find_recordings(source)
        plan = plan_file(recording, output, extension, overwrite)
        return _complete(plan, FileWorker(model, strength, plan.folder, None), run, [])

    corpus = find_inputs(source, output, root, column)
    shard = shard or Shard()
    if model.is_array:
        corpus.recordings = group_microphones(corpus.recordings)
    settings = hashlib.sha256(f"{fingerprint(model)}{float(strength)}".encode()).hexdigest()[:16]
    chosen = corpus.choose(shard, limit)
    plan = plan_corpus(corpus.recordings, chosen, output, extension, settings, overwrite)
    records = Records(source, output, corpus, shard, model.is_array, is_partial=limit is not None)
    records.begin(overwrite)
    sweep(output)
    try:
        worker = FileWorker(model, strength, output.absolute(), settings)
        summary = _complete(plan, worker, run, corpus.commands if shard.number == 0 else [])
        records.end(plan, summary.failures)
    finally:
        sweep(output)
    return summary


def _on_this_machine(
    device: str | None, workers: int | None
) -> Callable[[Plan, FileWorker], Results]:
    chosen, description = choose_device(device)
    cores = workers or usable_cores()
    devices = [chosen]
    if chosen.type == "cuda" and chosen.index is None:
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        description += f" x {len(devices)}" if len(devices) > 1 else ""

    def run(plan: Plan, worker: FileWorker) -> Results:
        count = cores
        if chosen.type == "cuda":
            count = max(len(devices), min(cores, WORKERS_PER_GPU * len(devices)))
        count = min(count, len(plan.items))
        files = counted(len(plan.items), "file")
        log.info("enhancing %s on %s, with %s", files, description, counted(cores, "core"))
        worker.devices = devices
        worker.threads = max(1, cores // count)
        tasks = _tasks(plan.items, count, chosen.type)
        return scatter(worker.start, tasks, count, fork=not torch.cuda.is_available())

    return run


def _on_ray(
    address: str, device: str | None, workers: int | None
) -> Callable[[Plan, FileWorker], Results]:
    require_extra("ray", "ray")
    kind = (device or "auto").lower()
    require(kind in ("auto", "cpu", "cuda"), "with --ray, the device is cpu or cuda")

    def run(plan: Plan, worker: FileWorker) -> Results:
        from torchse.jobs import cluster

        with cluster.connected(address, kind, workers) as pool:
            log.info("enhancing %s on %s", counted(len(plan.items), "file"), pool)
            worker.devices = [torch.device("cuda:0" if pool.device == "cuda" else "cpu")]
            worker.threads = pool.threads
            yield from pool.scatter(worker.start, _tasks(plan.items, pool.size(), pool.device))

    return run


def _tasks(items: Mapping[int, Item], workers: int, kind: str) -> Iterator[dict[int, Item]]:
    """Files of similar size together, largest first; tasks shrink so that workers end together."""
    remaining = sum(item.size for item in items.values())
    task = dict[int, Item]()
    size = 0
    for key in sorted(items, key=lambda key: -items[key].size):
        task[key] = items[key]
        size += items[key].size
        budget = min(TASK_BYTES[kind], max(remaining / (2 * workers), TASK_BYTES[kind] / 16))
        if size >= budget or len(task) >= TASK_FILES[kind]:
            yield task
            remaining = remaining - size
            task = {}
            size = 0
    if task:
        yield task


def _complete(
    plan: Plan, worker: FileWorker, run: Callable[[Plan, FileWorker], Results], commands: list[str]
) -> Summary:
    written = 0
    taken = dict[int, str]()
    failures = dict[str, str]()

    def fail(inputs: Sequence[Path | str], cause: str) -> None:
        failures.update(dict.fromkeys(map(str, inputs), cause))
        log.warning("failed: %s: %s", inputs[0], cause)

    for command in commands:
        fail([command], COMMAND_REFUSED)
    for missing, reason in plan.unreachable.items():
        fail(plan.recordings[missing].paths, reason)
    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(contextlib.closing(ProgressBar(plan)))
        results = stack.enter_context(contextlib.closing(run(plan, worker))) if plan.items else ()
        for key, result in results:
            if key is None:
                assert isinstance(result, Advance)
                progress.advance(*result)
                continue
            if cause := result.cause if isinstance(result, Crash) else result.error:
                fail(plan.recordings[key].paths, cause)
            elif result.was_taken:
                taken[key] = result.output
            else:
                plan.outputs[key] = result.output
                written = written + 1
            progress.advance(key, 0 if cause else result.seconds)
    if taken and worker.settings:
        for lost, reason in settle_taken(plan, taken, worker.settings).items():
            fail(plan.recordings[lost].paths, reason)
    is_one_file = plan.outputs and not worker.settings
    progress.announce(
        written, len(failures), plan.folder / plan.outputs[0] if is_one_file else plan.folder
    )
    return Summary(plan, written, progress.seconds, failures)

"""`torchse enhance`: plan a job, and share its files among workers here or on a Ray cluster."""

import contextlib
import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchse.audio.listing import COMMAND_REFUSED, find_recordings, is_single_file
from torchse.audio.microphones import find_joined, group_microphones
from torchse.audio.writing import CONTAINERS
from torchse.core.enhancer import Enhancer
from torchse.engine.compute import check_strength
from torchse.errors import require, require_path, unknown
from torchse.jobs.inputs import Shard, find_inputs
from torchse.jobs.layouts import Job
from torchse.jobs.ledger import sweep
from torchse.jobs.placement import Placement, on_ray, on_this_machine
from torchse.jobs.plan import Plan, plan_corpus, plan_file, settle_taken
from torchse.jobs.progress import ProgressBar
from torchse.jobs.records import Records
from torchse.jobs.worker import Advance, Destination
from torchse.models.checkpoint import fingerprint
from torchse.system.workers import Crash

log = logging.getLogger(__name__)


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
    half: bool = True,
) -> Summary:
    """Enhance a file, a folder or a list. The options are those of `torchse enhance`."""
    check_strength(strength)
    require(all(n is None or n > 0 for n in (workers, limit)), "workers and limit must be positive")
    if extension is not None and extension not in CONTAINERS:
        raise unknown("format", extension, CONTAINERS)
    require_path(source)
    run = on_ray(ray, device, workers) if ray else on_this_machine(device, workers)
    if is_single_file(source):
        require(not (root or shard or ray), "--root, --shard and --ray need a folder or a list")
        (recording,) = find_joined(source) if model.is_array else find_recordings(source)
        plan = plan_file(recording, output, extension, overwrite)
        return _complete(plan, Job(model, strength, Destination(plan.folder, None), half), run, [])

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
        job = Job(model, strength, Destination(output.absolute(), settings), half)
        summary = _complete(plan, job, run, corpus.commands if shard.number == 0 else [])
        records.end(plan, summary.failures)
    finally:
        sweep(output)
    return summary


def _complete(plan: Plan, job: Job, run: Placement, commands: list[str]) -> Summary:
    settings = job.destination.settings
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
        results = (
            stack.enter_context(contextlib.closing(run(job, plan.items))) if plan.items else ()
        )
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
    if taken and settings:
        for lost, reason in settle_taken(plan, taken, settings).items():
            fail(plan.recordings[lost].paths, reason)
    is_one_file = plan.outputs and not settings
    progress.announce(
        written, len(failures), plan.folder / plan.outputs[0] if is_one_file else plan.folder
    )
    return Summary(plan, written, progress.seconds, failures)

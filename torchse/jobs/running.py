"""Carrying a plan out: its progress, its results and its failures."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchse.audio.listing import COMMAND_REFUSED
from torchse.jobs.layouts import Job
from torchse.jobs.placement import Placement
from torchse.jobs.plan import Plan, settle_taken
from torchse.jobs.progress import ProgressBar
from torchse.jobs.scorebook import Scorebook
from torchse.jobs.worker import Advance, Outcome
from torchse.system.workers import Crash

log = logging.getLogger(__name__)


@dataclass
class Summary:
    plan: Plan
    written: int  # by this run
    seconds: float  # of the audio in those
    failures: dict[str, str]  # the cause, by input path

    def fail(self, inputs: Sequence[Path | str], cause: str) -> None:
        self.failures.update(dict.fromkeys(map(str, inputs), cause))
        log.warning("failed: %s: %s", inputs[0], cause)


def complete(
    plan: Plan,
    job: Job,
    run: Placement,
    commands: Sequence[str] = (),
    book: Scorebook | None = None,
) -> Summary:
    """`commands` are the rows of a list that were refused."""
    settings = job.order.settings
    summary = Summary(plan, 0, 0.0, {})
    taken = dict[int, str]()
    for command in commands:
        summary.fail([command], COMMAND_REFUSED)
    for missing, reason in plan.unreachable.items():
        summary.fail(plan.recordings[missing].paths, reason)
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
            outcome = Outcome(error=result.cause) if isinstance(result, Crash) else result
            if book and outcome.measures and not (outcome.error and "" in outcome.measures):
                book.add(
                    plan.identity(key), outcome.source_stamp, outcome.measures, not outcome.error
                )
            if outcome.error:
                summary.fail(plan.recordings[key].paths, outcome.error)
            elif outcome.was_taken:
                taken[key] = outcome.output
            else:
                plan.outputs[key] = outcome.output
                summary.written += 1
            progress.advance(key, 0 if outcome.error else outcome.seconds)
    if taken and settings:
        for lost, reason in settle_taken(plan, taken, settings).items():
            summary.fail(plan.recordings[lost].paths, reason)
    place = plan.folder / plan.outputs[0] if plan.outputs and not settings else plan.folder
    verb = "enhanced" if job.order.treatment.is_written else "scored"
    progress.announce(summary.written, len(summary.failures), place, verb)
    summary.seconds = progress.seconds
    return summary

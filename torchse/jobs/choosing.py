"""Measuring a corpus, and writing down its scores and the recordings that pass some conditions."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from torchse.audio.listing import Recording
from torchse.audio.lists import encoded
from torchse.errors import require
from torchse.jobs.conditions import Condition
from torchse.jobs.inputs import Inputs, Shard
from torchse.jobs.layouts import Job
from torchse.jobs.ledger import Entry, History, Ledger, stamp, stamp_of
from torchse.jobs.placement import Placement
from torchse.jobs.plan import Item, Plan
from torchse.jobs.records import outputs_by_input
from torchse.jobs.running import Summary, complete
from torchse.jobs.scorebook import Scorebook, Scores
from torchse.system.machine import absolute
from torchse.system.tables import write_csv

log = logging.getLogger(__name__)

SCORES = "scores.csv"
KEPT = "kept.txt"
CHOSEN = "chosen"  # in place of an entry's source and settings


def measure(
    recordings: Sequence[Recording],
    keys: Iterable[int],
    job: Job,
    run: Placement,
    book: Scorebook,
    commands: Sequence[str] = (),
) -> tuple[Scores, Summary | None]:
    """The scores of these recordings, and a summary if the book lacked any."""
    plan = Plan(job.order.folder, recordings)
    wanted = {}
    for key in keys:
        paths = recordings[key].paths
        wanted[key] = plan.identity(key), stamp_of(*paths)
        if book.has(*wanted[key]):
            plan.outputs[key] = ""
        else:
            size = sum(os.path.getsize(path) for path in paths) if wanted[key][1] else 0
            plan.items[key] = Item(
                tuple(map(str, paths)), None, "", size, view=recordings[key].view
            )
    summary = complete(plan, job, run, commands, book) if plan.items or commands else None
    return book.scores(wanted), summary


def names_of(scores: Scores, files: Mapping[int, str]) -> list[str]:
    rows = zip(scores.keys, scores.members, strict=True)
    return [f"{files[key]}/{member}" if member else files[key] for key, member in rows]


class Tables:
    """`scores.csv` and, with conditions, the lists of what passed. They replace only their own."""

    def __init__(
        self,
        folder: Path,
        corpus: Inputs,
        shard: Shard,
        conditions: Sequence[Condition],
        overwrite: bool,
    ) -> None:
        self._folder = folder
        self._corpus = corpus
        self._conditions = conditions
        self._scores = shard.label(SCORES)
        self._kept = shard.label(KEPT)
        self._list = shard.label(f"kept-{corpus.rows.source.name}") if corpus.rows else ""
        names = [self._scores, *([self._kept, self._list] if conditions else [])]
        existing = [name for name in names if name and (folder / name).exists() and not overwrite]
        history = History(folder) if existing else None
        for name in existing:
            is_ours = history and history.made(name, (folder / name).stat(), CHOSEN)
            require(
                bool(is_ours), f"{folder / name} exists (not ours): add --overwrite to replace it"
            )

    def write(self, scores: Scores, outputs: Mapping[int, str] | None = None) -> None:
        """The lists name the outputs, if there are any, or else the inputs."""
        recordings = self._corpus.recordings
        names = names_of(scores, {key: recordings[key].name for key in scores.keys})
        rows = zip(names, *(map(_cell, column) for column in scores.columns.values()), strict=True)
        self._save(self._scores, lambda part: write_csv(part, [["file", *scores.columns], *rows]))
        log.info("scores: %s", self._folder / self._scores)
        if not self._conditions:
            return
        is_kept = _judged(scores, self._conditions)
        paths = {
            key: absolute(self._folder / outputs[key] if outputs else recordings[key].path)
            for key in scores.keys
        }
        kept = [
            name for name, passes in zip(names_of(scores, paths), is_kept, strict=True) if passes
        ]
        self._save_lines(self._kept, (f"{name}\n" for name in dict.fromkeys(kept)))
        if self._list and (listed := self._corpus.rows):
            passed = {key: paths[key] for key in np.compress(is_kept, scores.keys).tolist()}
            by_input = outputs_by_input(self._corpus.root, recordings, passed)
            lines = listed.rewritten(by_input, self._folder / self._list, are_inputs=not outputs)
            self._save_lines(self._list, lines)
        log.info("list of those kept: %s", self._folder / (self._list or self._kept))

    def _save_lines(self, name: str, lines: Iterable[str]) -> None:
        self._save(name, lambda part: part.write_bytes(encoded(name, lines)))

    def _save(self, name: str, write: Callable[[Path], object]) -> None:
        ledger = Ledger(self._folder)
        with ledger.part() as part:
            write(part)
            ledger.commit(part, Entry(name, stamp(part.stat()), CHOSEN, "", CHOSEN), replaces=True)


def _cell(value: float) -> float | None:
    return None if math.isnan(value) else int(value) if value % 1 == 0 else round(float(value), 6)


def _judged(scores: Scores, conditions: Sequence[Condition]) -> np.ndarray:
    def amount(rows: np.ndarray) -> str:
        return f"{scores.columns['duration'][rows].sum() / 3600:.4g} hours, files: {rows.sum()}"

    is_kept = np.ones(len(scores.keys), bool)
    for condition in conditions:
        passes = condition(scores.columns)
        log.info("%s drops %s", condition, amount(~passes))
        is_kept &= passes
    log.info("kept %s, of %s", amount(is_kept), amount(np.ones_like(is_kept)))
    return is_kept

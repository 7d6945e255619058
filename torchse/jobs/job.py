"""`torchse enhance` and `torchse score`: plan a job, run it, and write down what it made."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio import kaldi
from torchse.audio.lhotse import Manifest
from torchse.audio.listing import STATE_FOLDER, find_recordings, is_single_file
from torchse.audio.microphones import find_joined, group_microphones
from torchse.audio.writing import CONTAINERS
from torchse.core.enhancer import Enhancer
from torchse.engine.compute import check_strength
from torchse.errors import require, require_path, unknown
from torchse.jobs.choosing import Tables, measure
from torchse.jobs.conditions import parse_conditions
from torchse.jobs.inputs import Inputs, Shard, find_inputs
from torchse.jobs.layouts import Job
from torchse.jobs.ledger import sweep
from torchse.jobs.measuring import MEANINGS
from torchse.jobs.placement import Placement, on_ray, on_this_machine
from torchse.jobs.plan import Plan, plan_corpus, plan_file
from torchse.jobs.records import Records
from torchse.jobs.running import Summary, complete
from torchse.jobs.scorebook import Scorebook, Scores
from torchse.jobs.treatment import Treatment
from torchse.jobs.worker import Order
from torchse.models.checkpoint import fingerprint


class Selection(NamedTuple):
    """Which recordings of a corpus to take. The fields are options of the commands."""

    limit: int | None = None
    root: Path | None = None
    column: str | None = None
    shard: Shard = Shard()

    def corpus(self, source: Path, output: Path, model: Enhancer) -> tuple[Inputs, Sequence[int]]:
        require(self.limit is None or self.limit > 0, "the limit must be positive")
        if is_single_file(source):
            corpus = Inputs((find_joined if model.is_array else find_recordings)(source.absolute()))
        else:
            corpus = find_inputs(source, output, self.root, self.column)
            if model.is_array:
                corpus.recordings = group_microphones(corpus.recordings)
        corpus.commands = corpus.commands if self.shard.number == 0 else []
        return corpus, corpus.choose(self.shard, self.limit)


class Machines(NamedTuple):
    """Where to run. The fields are options of the commands."""

    device: str | None = None
    workers: int | None = None
    ray: str | None = None
    half: bool = True

    def placement(self) -> Placement:
        require(self.workers is None or self.workers > 0, "workers must be positive")
        if self.ray:
            return on_ray(self.ray, self.device, self.workers)
        return on_this_machine(self.device, self.workers)


def enhance_files(
    source: Path,
    output: Path,
    model: Enhancer,
    treatment: Treatment = Treatment(),
    selection: Selection = Selection(),
    machines: Machines = Machines(),
    extension: str | None = None,
    keep: str | None = None,
    overwrite: bool = False,
) -> Summary:
    """Enhance a file, a folder or a list."""
    check_strength(treatment.strength)
    if extension is not None and extension not in CONTAINERS:
        raise unknown("format", extension, CONTAINERS)
    treatment.check(extension, model.is_array)
    conditions = parse_conditions(keep, MEANINGS) if keep is not None else []
    source = _list_or_folder(source)
    run = machines.placement()
    if is_single_file(source):
        is_plain = not (selection.root or selection.shard.total > 1 or machines.ray or keep)
        require(is_plain, "--root, --shard, --keep and --ray need a folder or a list")
        (recording,) = selection.corpus(source, output, model)[0].recordings
        plan = plan_file(recording, output, extension, overwrite)
        treatment.check(plan.items[0].converted.rpartition(".")[2].lower(), model.is_array)
        order = Order(treatment, plan.folder, None, extension)
        return complete(plan, Job(model, order, machines.half), run)

    corpus, chosen = selection.corpus(source, output, model)
    is_upset = treatment.rate and isinstance(corpus.rows, Manifest) and corpus.rows.changes_timing()
    require(not is_upset, f"{source} has transforms, which --rate would upset")
    extension = extension or ("wav" if corpus.needs_wav else None)
    model_digest = fingerprint(model)
    settings = treatment.digest(model_digest, extension if corpus.has_archives else None)
    plan = plan_corpus(corpus.recordings, chosen, output, extension, settings, overwrite)
    shard = selection.shard
    is_partial = selection.limit is not None
    records = Records(source, output, corpus, shard, model.is_array, is_partial, overwrite)
    tables = Tables(output, corpus, shard, conditions, overwrite) if conditions else None
    book = Scorebook(output, model_digest, MEANINGS) if conditions else None
    treatment = treatment._replace(is_measured=bool(book))
    order = Order(treatment, output.absolute(), settings, extension)
    records.begin()
    sweep(output)
    try:
        summary = complete(plan, Job(model, order, machines.half), run, corpus.commands, book)
        records.end(summary, treatment.rate)
        if tables and book:
            job = _scoring(model, output, machines)
            scores, extra = measure(corpus.recordings, sorted(plan.outputs), job, run, book)
            summary.failures |= extra.failures if extra else {}
            tables.write(scores, plan.outputs)
    finally:
        sweep(output)
    return summary


def score_files(
    source: Path,
    out: Path,
    model: Enhancer,
    selection: Selection = Selection(),
    machines: Machines = Machines(),
    keep: str | None = None,
    overwrite: bool = False,
    rater: tuple[Callable[[Any], dict[str, float]], Sequence[str]] | None = None,
) -> tuple[Scores, Summary]:
    """Measure each recording. `rater` is a function that gives more measures, and their names."""
    rate, more = rater or (None, [])
    measures = [*MEANINGS, *more]
    conditions = parse_conditions(keep, measures) if keep is not None else []
    source = _list_or_folder(source)
    require(not out.is_file(), f"{out} is a file, not a folder")
    run = machines.placement()
    corpus, chosen = selection.corpus(source, out, model)
    tables = Tables(out, corpus, selection.shard, conditions, overwrite)
    book = Scorebook(out, fingerprint(model), measures)
    (out / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    job = _scoring(model, out, machines, rate)
    scores, summary = measure(corpus.recordings, chosen, job, run, book, corpus.commands)
    tables.write(scores)
    sweep(out)
    return scores, summary or Summary(Plan(out, corpus.recordings), 0, 0.0, {})


def _scoring(model: Enhancer, folder: Path, machines: Machines, rater: Any = None) -> Job:
    treatment = Treatment(is_measured=True, is_written=False, rater=rater)
    return Job(model, Order(treatment, folder.absolute(), "scores"), machines.half)


def _list_or_folder(source: Path) -> Path:
    require_path(source)
    return source / kaldi.LIST if source.is_dir() and kaldi.is_data_folder(source) else source

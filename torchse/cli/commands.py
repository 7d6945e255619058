"""Each command as one library call. It returns whether every file succeeded."""

import logging
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from torchse.errors import install_hint, require, require_extra, require_path
from torchse.system.environment import concealed
from torchse.system.paths import SAMPLE
from torchse.system.tables import markdown, write_csv

PIPE = Path("-")

log = logging.getLogger(__name__)


def enhance(args: Namespace) -> bool:
    if args.input != PIPE:
        require_path(args.input)
    from torchse.jobs.job import enhance_files
    from torchse.jobs.treatment import Treatment
    from torchse.models.loading import load

    model = load(args.model, **_settings(args))
    treatment = Treatment(args.strength, args.rate, args.mono, args.loudness, args.skip_clean)
    if PIPE in (args.input, args.output):
        return _enhance_pipe(args, model, treatment)
    selection, machines = _corpus_options(args)
    if args.report:
        from torchse.evaluation.reporting import removal

        require(args.loudness is None, "--report compares levels, so it can't follow --loudness")
        page = removal.report_path(args.input, args.output, selection.shard, args.overwrite)
    options = selection, machines, args.format, args.keep, args.overwrite
    summary = enhance_files(args.input, args.output, model, treatment, *options)
    if args.report:
        removal.write_removal_report(summary, page, args.workers, args.mono and not model.is_array)
    return not summary.failures


def _enhance_pipe(args: Namespace, model: Any, treatment: Any) -> bool:
    from torchse.jobs.piping import enhance_pipe

    require(args.output == PIPE, "what comes from a pipe goes to one: give - as the output too")
    for_files = args.keep, args.report, args.limit, args.shard, args.ray, args.root, args.column
    require(not any(for_files), "a pipe takes none of the options for a corpus")
    require(args.format in (None, "wav"), "a pipe's output is WAV: encode it with the next program")
    require(not sys.stdout.isatty(), "the output is audio: send it to a file or a program")
    source = sys.stdin.buffer if args.input == PIPE else args.input
    if damage := enhance_pipe(source, sys.stdout.buffer, model, treatment, args.device):
        log.warning("the input is %s", damage)
    return not damage


def _corpus_options(args: Namespace) -> tuple[Any, Any]:
    from torchse.jobs.inputs import Shard
    from torchse.jobs.job import Machines, Selection

    shard = Shard.parse(args.shard) if args.shard else Shard()
    selection = Selection(args.limit, args.root, args.column, shard)
    return selection, Machines(args.device, args.workers, args.ray, not args.float32)


def score(args: Namespace) -> bool:
    require_path(args.input)
    from torchse.evaluation import dnsmos
    from torchse.evaluation.reporting import corpus
    from torchse.jobs.job import score_files
    from torchse.models.loading import load

    model = load(args.model, **_settings(args))
    selection, machines = _corpus_options(args)
    page = corpus.report_path(args.out, selection.shard, args.overwrite)
    rater = None
    if args.dnsmos or "dnsmos" in (args.keep or "").lower():
        require_extra("dnsmos", "speechmos", "onnxruntime", "librosa")
        rater = dnsmos.named_ratings, [f"dnsmos_{name}" for name in ("ovrl", "sig", "bak", "p808")]
    options = selection, machines, args.keep, args.overwrite, rater
    scores, summary = score_files(args.input, args.out, model, *options)
    corpus.write_corpus_report(scores, summary, page)
    log.info("report: %s", page)
    return not summary.failures


def evaluate(args: Namespace) -> bool:
    from torchse.evaluation import scoring
    from torchse.evaluation.recognition import WordErrors
    from torchse.evaluation.reporting import comparing
    from torchse.evaluation.reporting import scores as report

    report.check_folder(args.out)
    require(
        args.transcripts or not (args.asr or args.language),
        "--asr and --language need --transcripts",
    )
    metrics = args.metrics.lower().replace(",", " ").replace("-", "_").split()
    words = args.transcripts and WordErrors(args.transcripts, args.asr, args.language, args.device)
    first, *others = args.estimates
    evaluations = [scoring.evaluate(args.clean, first, args.noisy, metrics, args.workers, words)]
    evaluations += [
        scoring.evaluate(args.clean, other, None, metrics, args.workers, words) for other in others
    ]
    if others:
        print(markdown(comparing.write_comparison(evaluations, args.out)))
    else:
        report.write_report(evaluations[0], args.out)
        print(markdown(report.means_table(evaluations[0])))
    print(f"report: {args.out / 'report.html'}")
    return not any(evaluation.failed for evaluation in evaluations)


def enrol(args: Namespace) -> bool:
    from torchse.speakers import identify as speakers

    return speakers.enrol(args.input, args.out, *_front_end(args), args.overwrite)


def identify(args: Namespace) -> bool:
    from torchse.speakers import identify as speakers

    is_free = args.overwrite or not (args.out and args.out.exists())
    require(is_free, f"{args.out} exists: add --overwrite to replace it")
    table = speakers.identify(args.speakers, args.input, *_front_end(args))
    if args.out:
        write_csv(args.out, table)
    print(f"speakers: {args.out}" if args.out else markdown(table))
    return not any(row[-1] for row in table[1:])


def _front_end(args: Namespace) -> tuple[Any, Any]:
    """The enhancer, if there is one, and the device."""
    from torchse.engine.devices import choose_device
    from torchse.models.loading import load

    require(args.model or not args.overrides, "key=value settings need a model: add -m")
    device = choose_device(args.device)[0]
    return args.model and load(args.model, **_settings(args)).to(device), device


def _settings(args: Namespace) -> dict[str, Any]:
    from torchse.config.overrides import override_values

    return override_values(args.overrides)


def train(args: Namespace) -> bool:
    from torchse.training.sources import Sources
    from torchse.training.train import train

    sources = Sources(args.speech, args.noise, args.clean, args.noisy)
    _tune_for_training()
    train(args.model, sources, args.out, _settings(args), args.device)
    return True


def run(args: Namespace) -> bool:
    from torchse.experiments.recipe import as_table, run_recipe

    _tune_for_training()
    results = run_recipe(args.recipe, args.overrides, args.out, args.multirun, args.device)
    if results.rows:
        print(markdown(results.table()), *concealed(results.notes), sep="\n")
    if results.leads:
        print("", markdown(as_table(results.leads)), sep="\n")
    return not results.failed


def atoms(args: Namespace) -> bool:
    from torchse.experiments.atoms import learn_atoms, save_atoms
    from torchse.models.loading import load

    model = load("scrnmf", **_settings(args))
    files = save_atoms(learn_atoms(model, args.input), model.sample_rate, args.out)
    print(*files, sep="\n")
    if len(files) == 1:
        print(f"for a picture, {install_hint('plot')}")
    return True


def models(args: Namespace) -> bool:
    from torchse.models.catalogue import effective_settings, shipped_models

    table = effective_settings(args.model, _settings(args)) if args.model else shipped_models()
    print(markdown(table))
    return True


def export(args: Namespace) -> bool:
    from torchse.models.exporting import export_onnx
    from torchse.models.loading import load

    require(args.output.suffix.lower() == ".onnx", f"{args.output} must end in .onnx")
    is_free = args.overwrite or not args.output.exists()
    require(is_free, f"{args.output} exists: add --overwrite to replace it")
    model = load(args.model, **_settings(args))
    export_onnx(model, args.output)
    print(f"graph, for audio at {model.sample_rate} Hz: {args.output}")
    return True


def demo(args: Namespace) -> bool:
    from torchse.jobs.job import enhance_files
    from torchse.models.loading import load

    noisy, enhanced = (Path(args.output) / f"sample-{name}.flac" for name in ("noisy", "enhanced"))
    args.output.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(SAMPLE, noisy)
    summary = enhance_files(noisy, enhanced, load(), overwrite=True)
    print(f"noisy (a synthetic voice in generated noise): {noisy.absolute()}")
    print(f"enhanced: {enhanced.absolute()}")
    return not summary.failures


def _tune_for_training() -> None:
    """Settings for the whole process, which a library call has no right to change."""
    import torch

    from torchse.system.machine import keep_freed_memory, usable_cores

    keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))

"""Each command as one library call. It returns whether every file succeeded."""

import shutil
from argparse import Namespace
from pathlib import Path

from torchse import config
from torchse.errors import require
from torchse.paths import SAMPLE
from torchse.tables import markdown


def enhance(args: Namespace) -> bool:
    require(args.input.exists(), f"no such file or folder: {args.input}")
    from torchse.batch.job import enhance_files
    from torchse.models import load

    model = load(args.model, **config.override_values(args.overrides))
    summary = enhance_files(
        args.input,
        args.output,
        model,
        strength=args.strength,
        device=args.device,
        workers=args.workers,
        extension=args.format,
        limit=args.limit,
        overwrite=args.overwrite,
    )
    return not summary.failures


def evaluate(args: Namespace) -> bool:
    from torchse.evaluation import report, scoring

    require(not args.out.is_file(), f"{args.out} is a file, not a folder")
    metrics = args.metrics.lower().replace(",", " ").replace("-", "_").split()
    evaluation = scoring.evaluate(args.clean, args.estimate, args.noisy, metrics, args.workers)
    report.write_report(evaluation, args.out)
    print(markdown(report.means_table(evaluation)))
    print(f"scores: {args.out}")
    return not evaluation.failed


def train(args: Namespace) -> bool:
    from torchse.training.train import Sources, train

    sources = Sources(args.speech, args.noise, args.clean, args.noisy)
    _tune_for_training()
    train(args.model, sources, args.out, config.override_values(args.overrides), args.device)
    return True


def run(args: Namespace) -> bool:
    from torchse.experiments.recipe import run_recipe

    _tune_for_training()
    results = run_recipe(args.recipe, args.overrides, args.out, args.multirun, args.device)
    if results.rows:
        print(markdown(results.table()))
    return not results.failed


def atoms(args: Namespace) -> bool:
    from torchse.experiments.atoms import learn_atoms, save_atoms
    from torchse.models import load

    model = load("scrnmf", **config.override_values(args.overrides))
    files = save_atoms(learn_atoms(model, args.input), model.sample_rate, args.out)
    print(*files, sep="\n")
    if len(files) == 1:
        print("for a picture, install the extra: in the repository, run pip install '.[plot]'")
    return True


def models(args: Namespace) -> bool:
    rows = [
        [name, config.read_yaml(path)["description"]]
        for name, path in config.options("model").items()
    ]
    print(markdown([["model", "what it is"], *rows]))
    return True


def demo(args: Namespace) -> bool:
    from torchse.batch.job import enhance_files
    from torchse.models import load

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

    from torchse.system import keep_freed_memory, usable_cores

    keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))

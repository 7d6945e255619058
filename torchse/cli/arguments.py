"""The commands' arguments and help. This imports nothing heavy, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from torchse import __version__
from torchse.errors import UsageError, unknown

INPUT_HELP = "a file, a folder, a list (.txt, .scp, .csv, .jsonl), or .tar or .parquet shards"
MODEL_HELP = "a name from `torchse models`, a YAML cascade, or a folder that `train` wrote"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        typed = message.removeprefix("unrecognized arguments: ").partition(" ")[0].partition("=")[0]
        if typed.startswith("--"):
            raise unknown("option", typed, self._option_string_actions)
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="torchse", description="Remove noise from speech recordings.")
    parser.add_argument("--version", action="version", version=f"torchse {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (_enhance, _score, _evaluate, _train, _run, _speakers, _atoms, _others):
        add(commands)
    if argv and argv[0] in commands.choices:  # lets key=value follow the options
        start = argparse.Namespace(command=argv[0])
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:], start)
    if argv and not argv[0].startswith("-"):
        raise unknown("command", argv[0], commands.choices)
    return parser.parse_args(argv)


def _command(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  torchse {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def _device_and_overrides(parser: argparse.ArgumentParser, what: str) -> None:
    _device(parser)
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=what)


def _workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use (default: all)")


def _corpus(parser: argparse.ArgumentParser) -> None:
    """What `enhance` and `score` share."""
    parser.add_argument("-m", "--model", default="default", help=MODEL_HELP)
    parser.add_argument(
        "--keep",
        metavar="EXPR",
        help="list the files that pass, as in 'snr_estimate > 15 and bandwidth > 7000'",
    )
    parser.add_argument("--limit", type=int, metavar="N", help="try N files from across the corpus")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace outputs that are foreign or were made differently",
    )
    parser.add_argument(
        "--root",
        type=Path,
        metavar="DIR",
        help="the folder that names the files (default: the deepest that holds the inputs)",
    )
    parser.add_argument(
        "--column", metavar="NAME", help="a list's column of paths, if it has several"
    )
    parser.add_argument("--shard", metavar="I/N", help="do the Ith of N parts, as in a job array")
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="run on this Ray cluster, or start one with 'local'"
    )
    parser.add_argument(
        "--float32", action="store_true", help="never run a network in half precision"
    )
    _workers(parser)
    _device_and_overrides(parser, "settings of the model")


def _enhance(commands: Any) -> None:
    parser = _command(commands, "enhance", "remove the noise from recordings", "noisy/ clean/")
    parser.add_argument("input", type=Path, help=f"{INPUT_HELP}; or - for a pipe")
    parser.add_argument(
        "output", type=Path, help="a file, a folder that mirrors the input, or - for a pipe"
    )
    parser.add_argument(
        "--strength",
        type=float,
        default=1.0,
        metavar="S",
        help="the share of the noise's amplitude to remove, from 0 to 1 (default: 1)",
    )
    parser.add_argument(
        "--format",
        type=lambda text: text.lower().lstrip("."),
        help="wav, flac, mp3, ogg, opus, ... (default: the input's if lossless, or else flac)",
    )
    parser.add_argument("--rate", type=int, metavar="HZ", help="the outputs' sample rate")
    parser.add_argument("--mono", action="store_true", help="mix the channels into one")
    parser.add_argument(
        "--loudness", type=float, metavar="LUFS", help="level each output, such as to -23"
    )
    parser.add_argument(
        "--skip-clean", action="store_true", help="pass the files that are clean through untouched"
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="write report.html: what was removed, and files to listen to",
    )
    _corpus(parser)


def _score(commands: Any) -> None:
    parser = _command(
        commands, "score", "measure recordings that have no reference", "corpus/ --out scores"
    )
    parser.add_argument("input", type=Path, help=INPUT_HELP)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for scores.csv and report.html"
    )
    parser.add_argument("--dnsmos", action="store_true", help="add DNSMOS, which is far slower")
    _corpus(parser)


def _evaluate(commands: Any) -> None:
    parser = _command(
        commands,
        "evaluate",
        "score recordings against clean references",
        "clean/ enhanced/ --noisy noisy/ --out scores",
    )
    parser.add_argument("clean", type=Path, help="the references")
    parser.add_argument(
        "estimates", type=Path, nargs="+", help="the recordings to score; several are compared"
    )
    parser.add_argument("--noisy", type=Path, help="the inputs, to report the gains over them")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="for scores.csv, summary.json and report.html",
    )
    parser.add_argument(
        "--metrics",
        default="standard",
        metavar="A,B",
        help="such as pesq,stoi or standard,dnsmos (default: standard)",
    )
    parser.add_argument(
        "--transcripts",
        type=Path,
        metavar="PATH",
        help="adds the word error rate: a CSV, JSONL or Kaldi text file, or a folder of .txt files",
    )
    parser.add_argument(
        "--asr",
        metavar="MODEL",
        help="a Whisper model's hub id or folder (default: openai/whisper-small)",
    )
    parser.add_argument("--language", help="of the speech, such as en (default: Whisper's guess)")
    _device(parser)
    _workers(parser)


def _train(commands: Any) -> None:
    parser = _command(
        commands,
        "train",
        "train dictionaries or a network",
        "rdae --speech speech/ --noise noise/ --out my-model minutes=60",
    )
    parser.add_argument("model", help=MODEL_HELP)
    for name, what in {
        "speech": "clean speech, best in a folder per speaker",
        "noise": "noise, best in a folder per kind",
        "clean": "the clean halves of recorded pairs",
        "noisy": "the noisy halves",
    }.items():
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=what)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the model's folder")
    _device_and_overrides(parser, "settings of the training or the model")


def _run(commands: Any) -> None:
    parser = _command(
        commands,
        "run",
        "train, enhance and evaluate from one recipe",
        "compare noisy=noisy/ clean=clean/ model=wiener,rdae --multirun",
    )
    parser.add_argument("recipe", help="a YAML file, or the name of a shipped recipe")
    parser.add_argument("--multirun", action="store_true", help="sweep over values, as in a=1,2")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results/RECIPE")
    _device_and_overrides(parser, "Hydra overrides of the recipe")


def _speakers(commands: Any) -> None:
    enrol = _command(commands, "enrol", "learn to tell speakers apart", "speakers/ --out voices")
    enrol.add_argument("input", type=Path, help="a folder with a folder or a file for each speaker")
    enrol.add_argument("--out", type=Path, required=True, metavar="DIR", help="for their models")
    enrol.add_argument("--overwrite", action="store_true", help="replace the speakers in DIR")
    identify = _command(
        commands,
        "identify",
        "say which enrolled speaker is in each recording",
        "voices calls/ -m dfrls --out who.csv",
    )
    identify.add_argument("speakers", type=Path, help="the folder that `enrol` wrote")
    identify.add_argument("input", type=Path, help="a file, a folder or a list")
    identify.add_argument(
        "--out", type=Path, metavar="CSV", help="save the table, instead of printing it"
    )
    identify.add_argument("--overwrite", action="store_true", help="replace that file")
    for parser in (enrol, identify):
        parser.add_argument("-m", "--model", help=f"enhance first, with {MODEL_HELP}")
        _device_and_overrides(parser, "settings of that model")


def _atoms(commands: Any) -> None:
    parser = _command(
        commands,
        "atoms",
        "save and plot the speech atoms that scrnmf learns",
        "noisy.wav --out atoms span=8",
    )
    parser.add_argument("input", type=Path, help="a file, or a folder of one speaker's recordings")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for atoms.npy and atoms.png"
    )
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="settings of scrnmf"
    )


def _others(commands: Any) -> None:
    parser = _command(commands, "models", "list the models, or the settings of one", "wiener")
    parser.add_argument("model", nargs="?", help=MODEL_HELP)
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="its settings"
    )
    parser = _command(commands, "export", "write a network as an ONNX graph", "default out.onnx")
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("output", type=Path, help="the .onnx file")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="its settings"
    )
    parser = _command(commands, "demo", "enhance a bundled, synthetic noisy sample", "")
    parser.add_argument("output", type=Path, nargs="?", default=Path("demo"), help="default: demo")

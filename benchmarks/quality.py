"""Scores models on the public test sets.

python benchmarks/quality.py DIR [--models NAME ...] [--sets NAME ...]

DIR holds `voicebank`, `dns` and `noizeus`, each with `clean` and `noisy`; NOIZEUS's noisy files are
in folders such as `babble_5dB`. It needs the `dnsmos` extra.
"""

import argparse
import tempfile
from pathlib import Path

import torchse
from torchse.config.files import options
from torchse.evaluation.scoring import evaluate
from torchse.jobs.job import Machines, enhance_files
from torchse.system.tables import markdown

WIDE, NARROW = ["pesq", "stoi", "si_sdr"], ["pesq_raw", "stoi", "si_sdr"]
SETS = {
    "voicebank/noisy": WIDE,
    "dns/noisy": [*WIDE, "dnsmos_ovrl", "dnsmos_p808"],
    **{f"noizeus/noisy/babble_{snr}dB": NARROW for snr in (0, 5, 10, 15)},
    "noizeus/noisy/car_15dB": NARROW,
    "voicebank/clean": ["pesq", "si_sdr"],
    "dns/clean": ["pesq", "si_sdr"],
}


def score(root: Path, name: str, model: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        estimate = root / name
        if model != "input":
            enhance_files(
                estimate, estimate := Path(out), torchse.load(model), machines=Machines(half=False)
            )
        means = evaluate(
            root / name.split("/")[0] / "clean", estimate, metrics=SETS[name]
        ).summary()["mean"]
    digits = {"stoi": 3, "si_sdr": 1}
    return " / ".join(f"{mean:.{digits.get(metric, 2)}f}" for metric, mean in means.items())


if __name__ == "__main__":
    single = [name for name in options("model") if not torchse.load(name).is_array]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--models", nargs="+", default=["input", *single])
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    args = parser.parse_args()
    rows = [[m, *(score(args.root, name, m) for name in args.sets)] for m in args.models]
    print(
        markdown([["model", *(f"{name}: {' / '.join(SETS[name])}" for name in args.sets)], *rows])
    )

"""Times torchse beside its peers, on generated audio. Run it on a quiet machine.

python benchmarks/speed [NAME ...]
"""

import argparse
import tempfile
from pathlib import Path

import components
import corpora
import engine
import everything
import interfaces
import scale

from torchse.system.tables import markdown

BENCHMARKS = {
    benchmark.__name__: benchmark
    for module in (interfaces, engine, components, everything, scale, corpora)
    for benchmark in module.BENCHMARKS
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
    for benchmark in [BENCHMARKS[name] for name in parser.parse_args().names or BENCHMARKS]:
        with tempfile.TemporaryDirectory() as folder:
            header = getattr(benchmark, "header", (benchmark.__name__, "torchse", "other", "ratio"))
            print(markdown([header, *benchmark(Path(folder))]), end="\n\n", flush=True)

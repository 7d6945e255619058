"""What the engine itself costs, in a GPU's layout of processes, with a model that does nothing."""

import sys
from pathlib import Path

from timing import Rows, command, write_corpus, writing_seconds

from torchse.system.machine import usable_cores

HERE = Path(__file__).parent


def engine(folder: Path) -> Rows:
    for count, rate, suffix in ((10_000, 16000, "wav"), (1000, 48000, "flac")):
        source, ours = folder / f"in-{suffix}", folder / f"ours-{suffix}"
        seconds = write_corpus(source, count, rate, suffix)
        command(sys.executable, HERE / "idle_model.py", source, ours, folder / "owner")
        speed = seconds / writing_seconds(ours)
        for dtype in ("float32", "int16"):
            bare = folder / f"{dtype}-{suffix}"
            command(sys.executable, HERE / "bare_loop.py", source, bare, usable_cores(), dtype)
            most = seconds / writing_seconds(bare)
            what = f"{rate // 1000} kHz {suffix}, against a bare read-and-write loop in {dtype}"
            yield what, f"{speed:,.0f}x", f"{most:,.0f}x", f"{speed / most:.0%}"
        owner = float((folder / "owner").read_text())
        yield "the owner's CPU time for each second", f"{1e6 * owner / seconds:.0f} µs", "", ""


BENCHMARKS = [engine]

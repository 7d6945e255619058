"""A job in a GPU's layout, with the CPU as its device. Writes down the owner's CPU seconds."""

import sys
from pathlib import Path
from typing import Any
from unittest import mock

if __name__ == "__main__":  # workers import this file, and must stay without PyTorch
    import psutil

    import torchse
    from torchse.jobs import layouts
    from torchse.jobs.job import Machines, enhance_files

    class Idle(torchse.Enhancer):
        def run(self, wave: Any, *_: Any) -> Any:
            return wave

    def with_an_owner(job: layouts.Job, items: Any, cores: int) -> layouts.Results:
        with layouts.Station(job, [layouts.CPU], may_fork=True) as station:
            (owner,) = psutil.Process().children()
            yield from station.run(items, cores)
            note.write_text(str(sum(owner.cpu_times()[:2])))

    source, out, note = map(Path, sys.argv[1:])
    with mock.patch.object(layouts, "on_cores", with_an_owner):
        summary = enhance_files(source, out, Idle([torchse.Stage()]), machines=Machines("cpu"))
    sys.exit(bool(summary.failures))

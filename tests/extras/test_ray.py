import os
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import command

HERE = Path(__file__).parent


def test_the_default_never_imports_ray(source, out):
    arguments = command(source, out)
    done = subprocess.run(
        [arguments[0], "-X", "importtime", *arguments[1:]],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "ray" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.extras
@pytest.mark.parametrize("scenario", ["local", "two_nodes", "data"])
def test_on_real_ray(tmp_path, scenario):
    """Its processes get a namespace too, so that none outlives the test."""
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    unshare += ["--map-root-user"] * (os.geteuid() != 0)
    script = [sys.executable, HERE / "in_a_namespace.py", scenario, tmp_path]
    subprocess.run(
        [*unshare, *script],
        env=os.environ | {"PYTHONPATH": str(HERE.parent)},
        check=True,
        timeout=400,
    )

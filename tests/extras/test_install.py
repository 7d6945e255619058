"""The package as users get it. The new environments borrow this one's dependencies."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from signals import MODELS, files_in, noise, save, speech, two_microphones

ROOT = Path(__file__).parents[2]


def run(*words, **options):
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.mark.extras
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_everything_works_from_an_empty_folder(tmp_path, route):
    copy, venv, empty = (tmp_path / name for name in ("copy", "venv", "empty"))
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", copy, "-w", tmp_path)
        (package,) = tmp_path.glob("*.whl")
        assert package.stat().st_size < 40e6
    else:
        for words in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@localhost commit -qm copy",
        ):
            run("git", *words.split(), cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-deps", package)
    shutil.rmtree(copy)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    empty.mkdir()
    save(tmp_path / "noisy/a.wav", two_microphones(speech(2), noise(2)).T)
    save(tmp_path / "clean/a.wav", speech(2))
    where = run(
        venv / "bin/python", "-c", "import torchse.system.paths as p; print(p.CONF)", cwd=empty
    )
    assert where.startswith(str(venv))
    settings = f"noisy={tmp_path}/noisy", f"clean={tmp_path}/clean", f"model={','.join(MODELS)}"
    printed = run(venv / "bin/torchse", "run", "compare", *settings, "--multirun", cwd=empty)
    assert all(f"| {name} " in printed for name in MODELS)
    run(venv / "bin/torchse", "enhance", tmp_path / "noisy", "out", "--report", cwd=empty)
    assert sorted(os.listdir(empty)) == ["out", "results"]
    assert files_in(empty / "out") == ["a.wav", "report.csv", "report.html"]

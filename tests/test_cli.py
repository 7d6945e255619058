import subprocess
import sys

import pytest
import soundfile
import torch
from signals import MODELS, level_db, noisy, save

from torchse.cli.arguments import parse
from torchse.engine import devices


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "torchse", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "enhance" in done.stdout
    assert "torch" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_models_lists_them_all(cli):
    printed = cli("models")
    assert all(f"| {name} " in printed for name in MODELS)


def test_demo(cli, tmp_path):
    assert str(tmp_path / "sample-enhanced.flac") in cli("demo", tmp_path)
    before, after = (
        soundfile.read(tmp_path / f"sample-{n}.flac")[0] for n in ("noisy", "enhanced")
    )
    assert level_db(after[:5000]) < level_db(before[:5000]) - 20
    assert level_db(after) > level_db(before) - 3


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["enhanse"],
        ["enhance", "x"],
        ["enhance", "missing", "out"],
        ["enhance", ".", "out", "-m", "x"],
        ["enhance", ".", "out", "stray"],
        ["enhance", ".", "out", "weights=a (1)"],
        ["run", "missing.yaml"],
        ["evaluate", ".", ".", "--out", "o", "--metrics", "x"],
    ],
)
def test_a_wrong_call_is_one_line(cli, arguments):
    printed = cli(*arguments, status=2)
    assert printed.startswith("error: ") and printed.count("\n") == 1


def test_an_unused_gpu_is_explained(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices, "_gpu_is_visible", lambda: True)
    assert "built without CUDA" in devices.choose_device()[1]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["enhance", "noisey/take.wav", "out"], "did you mean noisy/Take.wav?"),
        (["enhance", "noisy", "out", "-m", "weiner"], "did you mean 'wiener'?"),
        (["enhance", "noisy", "out", "-m", "wiener", "floor_bd=-3"], "did you mean 'floor_db'?"),
        (["enhance", "noisy", "out", "--strenght=1"], "did you mean '--strength'?"),
        (["train", "nmf", "--speech", "noise", "--out", "out"], "did you mean noisy?"),
        (["run", "compair"], "did you mean 'compare'?"),
        (["identify", "noisy", "noisy"], "speakers.safetensors"),
    ],
)
def test_a_mistake_gets_the_nearest_name(cli, tmp_path, monkeypatch, arguments, hint):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "noisy/Take.wav", noisy(1))
    printed = cli(*arguments, status=2)
    assert hint in printed and printed.count("\n") == 1


@pytest.mark.parametrize(
    "name", ["enhance", "evaluate", "train", "run", "enrol", "identify", "atoms", "models", "demo"]
)
def test_every_help_has_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    example = capsys.readouterr().out.partition("example:")[2].split()
    assert parse(example[1:]).command == name

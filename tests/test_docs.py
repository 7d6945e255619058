"""The examples in the manual run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import noise, noisy, save, snr, speech, two_microphones, voice

import torchse
from torchse.cli.arguments import parse
from torchse.system.paths import SAMPLE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "checkpoints/README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Saves the blocks that start with a file name, and returns the other Python blocks."""
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(SAMPLE, "noisy.flac")
    scripts = []
    for page in PAGES:
        for language, text in re.findall(
            r"```(python|yaml)\n(.*?)```", page.read_text("utf-8"), re.S
        ):
            if name := re.match(r"# (\w+\.(py|yaml))", text):
                Path(name[1]).write_text(text, "utf-8")
            elif language == "python":
                scripts.append(text)
    return scripts


def test_python_examples(examples):
    assert examples
    for script in examples:
        exec(script, {})


@pytest.mark.parametrize("name", ["cascade.yaml", "gated.yaml"])
def test_cascade_examples(examples, name):
    assert snr(speech(3), torchse.enhance(noisy(3), 16000, name)) > snr(speech(3), noisy(3))


def test_the_recipe_example(examples, cli, corpora):
    printed = cli("run", "mine.yaml", f"speech={corpora}/speech", f"noise={corpora}/noise/kind0")
    assert "| gentle_wiener" in printed


def commands_in(page):
    blocks = re.findall(r"```(?:bash)?\n(.*?)```|```\w+\n.*?```", page.read_text("utf-8"), re.S)
    lines = (line for block in blocks for line in block.splitlines() if line.startswith("torchse "))
    return [shlex.split(line, comments=True)[1:] for line in lines if "[" not in line]


@pytest.mark.parametrize(
    "name", ["README.md", "adding-a-method.md", "cascades.md", "recipes.md", "microphones.md"]
)
def test_command_examples(examples, cli, corpora, name):
    for folder in ("noisy", "clean", "speech", "noise"):
        shutil.copytree(corpora / folder, folder)
    for pitch in (100, 200):
        save(Path(f"speakers/{pitch}.wav"), voice(5, pitch=pitch))
    for file in ("meeting.wav", "calls/a.wav"):
        save(Path(file), two_microphones(speech(2), noise(2)).T)
    (page,) = (page for page in PAGES if page.name == name and page.parent.name != "checkpoints")
    assert commands_in(page)
    for words in commands_in(page):
        cli(*words)


def test_the_walk_to_a_training_set(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("raw/a/good.wav"), np.stack([noisy(4, 44100) - 0.8 * noise(4, 44100)] * 2, 1), 44100)
    save(Path("raw/b/phone.mp3"), speech(3, 8000), 8000)
    save(Path("raw/b/loud.ogg"), speech(3) + noise(3, level=0.1))
    Path("raw/a/good.txt").write_text("its words")
    for words in commands_in(ROOT / "docs/training-sets.md")[:2]:
        cli(*words)
    assert Path("set/kept.txt").read_text().split() == [str(tmp_path / "set/a/good.flac")]
    assert Path("set/a/good.txt").read_text() == "its words"
    shapes = {soundfile.read(path)[0].shape for path in Path("set").rglob("*.flac")}
    assert shapes == {(3 * 24000,), (4 * 24000,)}
    assert "3 already done" in cli(*commands_in(ROOT / "docs/training-sets.md")[2])


def test_the_other_commands_parse():
    for page in PAGES:
        for words in commands_in(page):
            assert parse(words).command == words[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

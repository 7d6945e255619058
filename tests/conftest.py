import os
from pathlib import Path

import hypothesis
import pytest
import soundfile
from signals import noise, noisy, save, voice

from torchse.cli.main import main

hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The real corpora, which tests skip without."""
    if "TORCHSE_DATA" not in os.environ:
        pytest.skip("TORCHSE_DATA is not set")
    return Path(os.environ["TORCHSE_DATA"]).resolve()


@pytest.fixture
def cli(capfd):
    """Runs a command, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        printed = "".join(capfd.readouterr())
        assert code == status, printed
        return printed

    return run


@pytest.fixture
def source(tmp_path):
    for k in range(3):
        save(tmp_path / "in" / f"speaker{k}" / "take.wav", noisy(1 + k, seed=k))
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """Small synthetic folders: `speech` and `noise`, and the pairs `clean` and `noisy`."""
    root = tmp_path_factory.mktemp("corpora")
    for k in range(4):
        speech = voice(2, seed=k, pitch=100 + 40 * k)
        for name, wave in {
            f"speech/speaker{k}/take.wav": speech,
            f"noise/kind{k}/clip.wav": noise(3, seed=k),
            f"clean/pair{k}.wav": speech,
            f"noisy/pair{k}.wav": speech + noise(2, seed=10 + k),
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(root / name, wave, 16000)
    return root

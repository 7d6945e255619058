"""`torchse train`."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from signals import noise, save, snr, voice
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchse
from torchse.models.checkpoint import read_tensors
from torchse.training.loop import Trainer
from torchse.training.muon import orthogonalise

QUICK = [
    "batch_size=2",
    "data.seconds=0.8",
    "validation_clips=2",
    "warmup_steps=1",
    "--device",
    "cpu",
]
TINY = ["width=8", "channels=4", *QUICK]


@pytest.fixture
def mixed(corpora):
    return ["--speech", corpora / "speech", "--noise", corpora / "noise"]


def logged(out, name):
    return [event.value for event in EventAccumulator(str(out / "logs")).Reload().Scalars(name)]


def last_state(out):
    return read_tensors(out / "resume.safetensors")[0]


@pytest.mark.parametrize("name", ["nmf", "enmf"])
@pytest.mark.parametrize("sources", [["speech"], ["noise"], ["speech", "noise"]])
def test_dictionaries(cli, corpora, tmp_path, name, sources):
    folders = [part for source in sources for part in (f"--{source}", corpora / source)]
    cli(
        "train",
        name,
        *folders,
        "--out",
        tmp_path,
        "steps=5",
        "batch_size=8",
        "atoms.speech=24",
        "atoms.noise=4",
    )
    stage, shipped = torchse.load(tmp_path).stages[0], torchse.load(name).stages[0]
    assert stage.speech_atoms == (24 if "speech" in sources else shipped.speech_atoms)
    assert stage.noise_atoms == (4 if "noise" in sources else 0)
    clean = voice(3, seed=7, pitch=140)
    mixture = clean + noise(3, seed=7, level=0.05)
    assert snr(clean, torchse.enhance(mixture, 16000, tmp_path)) > snr(clean, mixture) + 3


def test_a_network_learns_and_its_best_state_is_the_model(cli, mixed, corpora, tmp_path):
    out = tmp_path / "model"
    cli("train", "rdae", *mixed, "--out", out, *TINY, "steps=60", "validate_every=20", "lr=0.01")
    losses = logged(out, "validation/loss")
    assert len(losses) == 4 and min(losses) < losses[0] - 0.3
    assert read_tensors(out / "resume.safetensors")[1]["best"] == pytest.approx(min(losses))
    assert "4 files enhanced" in cli("enhance", corpora / "noisy", tmp_path / "out", "-m", out)


def test_a_run_that_only_gets_worse_keeps_the_starting_weights(cli, mixed, tmp_path):
    cli("train", "default", *mixed, "--out", tmp_path, *QUICK, "steps=2", "lr=0.3")
    torch.testing.assert_close(torchse.load(tmp_path).state_dict(), torchse.load().state_dict())


@pytest.mark.parametrize("model", [["rdae", *TINY], ["wiener", *QUICK]])
def test_an_interrupted_run_resumes_exactly(cli, mixed, tmp_path, monkeypatch, model):
    arguments = ["train", *model, *mixed, "steps=8", "validate_every=3", "--out"]
    cli(*arguments, tmp_path / "whole")
    step = Trainer.step

    def interrupted(trainer, batches):
        if trainer.progress.step == 5:
            raise KeyboardInterrupt
        return step(trainer, batches)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        cli(*arguments, tmp_path / "broken", status=130)
    assert "resuming at step 3" in cli(*arguments, tmp_path / "broken")
    torch.testing.assert_close(
        last_state(tmp_path / "broken"), last_state(tmp_path / "whole"), atol=0, rtol=0
    )


def test_loader_processes_make_the_same_batches(cli, mixed, tmp_path):
    arguments = ["train", "rdae", *mixed, *TINY, "steps=4", "batches=2", "--out"]
    cli(*arguments, tmp_path / "alone")
    cli(*arguments, tmp_path / "loaded", "loaders=2")
    torch.testing.assert_close(
        last_state(tmp_path / "loaded"), last_state(tmp_path / "alone"), atol=1e-4, rtol=1e-2
    )


def test_two_processes_reach_the_same_weights_as_one(cli, mixed, tmp_path):
    arguments = ["train", "rdae", *mixed, *TINY, "steps=3", "batches=2", "--out"]
    cli(*arguments, tmp_path / "one")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run(
        [*torchrun, "-m", "torchse", *arguments, tmp_path / "two"], check=True, timeout=300
    )
    torch.testing.assert_close(
        last_state(tmp_path / "two"), last_state(tmp_path / "one"), atol=2e-4, rtol=1e-3
    )


def test_fine_tuning_a_cascade_on_pairs_with_a_frozen_stage(cli, corpora, tmp_path):
    (cascade := tmp_path / "cascade.yaml").write_text("[rdae, enmf]")
    pairs = ["--clean", corpora / "clean", "--noisy", corpora / "noisy"]
    cli("train", cascade, *pairs, "--out", tmp_path / "out", *QUICK, "steps=2", "freeze=[rdae]")
    after = last_state(tmp_path / "out")
    for name, before in torchse.load(cascade).state_dict().items():
        assert torch.equal(before, after[f"model/{name}"]) == name.startswith("stages.0."), name


def test_a_time_budget_ends_the_run(cli, mixed, tmp_path):
    cli("train", "ddae", *mixed, "--out", tmp_path, *QUICK, "steps=1000000", "minutes=0.00001")
    assert read_tensors(tmp_path / "resume.safetensors")[1]["step"] == 1


def test_another_run_is_not_overwritten(cli, mixed, tmp_path):
    cli("train", "wiener", *mixed, "--out", tmp_path, *QUICK, "steps=1")
    assert "another seed" in cli(
        "train", "wiener", *mixed, "--out", tmp_path, *QUICK, "seed=1", status=2
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stepz=3", "did you mean 'steps'"),
        ("widht=3", "did you mean 'width'"),
        ("steps=many", "takes a value"),
        ("steps=0", "positive"),
        ("holdout=[nobody]", "nobody"),
        ("data.snr_db=[9,1]", "snr_db"),
        ("data.babble=2", "babble"),
    ],
)
def test_mistakes_are_named(cli, mixed, tmp_path, setting, message):
    assert message in cli("train", "rdae", *mixed, "--out", tmp_path, setting, status=2)


def test_muon_evens_out_the_singular_values():
    matrix = torch.randn(30, 12, generator=torch.Generator().manual_seed(0)) * torch.logspace(
        0, 1.5, 12
    )
    values = torch.linalg.svdvals(orthogonalise(matrix[None])[0])
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.extras
def test_pictures_of_the_curves_and_the_dictionaries(cli, corpora, tmp_path):
    sources = "--speech", corpora / "speech", "--noise", corpora / "noise"
    cli("train", "nmf", *sources, "--out", tmp_path / "nmf", "steps=6")
    cli(
        "train",
        "ddae",
        *sources,
        "--out",
        tmp_path / "ddae",
        "steps=2",
        "batch_size=2",
        "validation_clips=2",
    )
    pictures = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*.png"))
    assert pictures == ["ddae/curves.png", "nmf/curves.png", "nmf/dictionaries.png"]


@pytest.mark.parametrize("model", [["nmf"], ["wiener", *QUICK]])
def test_a_run_stands_only_for_the_audio_that_it_had(cli, corpora, tmp_path, model):
    def train(folder, status=0):
        sources = "--speech", tmp_path / folder, "--noise", corpora / "noise"
        return cli("train", *model, *sources, "--out", tmp_path / "out", "steps=1", status=status)

    shutil.copytree(corpora / "speech", tmp_path / "speech")
    train("speech")
    file = (tmp_path / "speech").rename(tmp_path / "moved") / "speaker0/take.wav"
    train("moved")
    before = file.stat()
    os.utime(save(file, voice(2, seed=9)), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "the speech changed" in train("moved", status=2)


@pytest.mark.parametrize("content", ["mine: 1", "[", "just text"])
def test_a_foreign_settings_file_is_kept(cli, mixed, tmp_path, content):
    (tmp_path / "settings.yaml").write_text(content)
    assert "not ours" in cli("train", "nmf", *mixed, "--out", tmp_path, status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_too_little_speech_and_silent_targets_are_refused(cli, tmp_path, out):
    short = save(tmp_path / "short.wav", voice(0.5))
    assert "too little" in cli("train", "nmf", "--speech", short, "--out", out, status=2)
    save(tmp_path / "noisy/a.wav", voice(5))
    save(tmp_path / "clean/a.wav", 0 * voice(5))
    pairs = "--clean", tmp_path / "clean", "--noisy", tmp_path / "noisy"
    assert "reference is silent" in cli("train", "default", *pairs, "--out", out, status=2)


@pytest.mark.parametrize("suffix", ["f16", "json", "digest"])
def test_a_cut_cache_is_made_again(cli, mixed, tmp_path, suffix):
    for name in ("first", "second"):
        cli("train", "nmf", *mixed, "--out", tmp_path / name, "steps=1", f"cache={tmp_path}/cache")
        for file in tmp_path.glob(f"cache/*.{suffix}"):
            os.truncate(file, 7)
    first, second = (torchse.load(tmp_path / name).state_dict() for name in ("first", "second"))
    torch.testing.assert_close(first, second)

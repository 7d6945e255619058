"""What the first release stored, in `stored/`, opens whole. It was written under `/tmp/stored`."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from signals import noise, noisy, save, snr, speech, two_microphones, voice

import torchse
from torchse.models.checkpoint import fingerprint, read_tensors

TINY = ["width=4", "channels=2", "depth=1", "local_depth=1", "n_fft=64", "hop=32", "detail_bins=8"]
QUICK = ["batch_size=2", "validation_clips=2", "warmup_steps=1", "--device", "cpu"]


@pytest.fixture
def stored(tmp_path):
    root = shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored").resolve()
    for file in [*root.glob("*/.torchse/*"), root / "run/settings.yaml"]:
        file.write_text(file.read_text().replace("/tmp/stored", str(root)))
    return root


def test_checkpoints(stored):
    result = torchse.enhance(noisy(2)[16000:20000], 16000, stored / "run")
    assert snr(np.load(stored / "run_output.npy"), result) > 15  # it now comes without rumble
    cascade = torchse.load(stored / "cascade.safetensors")
    assert [stage.name() for stage in cascade.stages] == ["enmf", "ldc", "hnm", "pmwf", "dfrls"]
    assert fingerprint(cascade).startswith("6cf9352ff158cbe3")
    assert torchse.enhance(two_microphones(speech(1), noise(1)), 16000, cascade).any()


def test_a_training_run_goes_on_with_its_optimisers_and_settings(cli, stored, corpora):
    for name in ("speech", "noise"):
        shutil.copytree(corpora / name, stored / name)
    before = read_tensors(stored / "run/resume.safetensors")[0]
    sources = "--speech", stored / "speech", "--noise", stored / "noise", "--out", stored / "run"
    for done in (3, 4):
        assert f"at step {done}" in cli(
            "train", "rdae", *sources, *TINY, *QUICK, f"steps={done + 1}"
        )
    after = read_tensors(stored / "run/resume.safetensors")[0]
    assert len(after) == len(before)
    assert {value.item() for key, value in after.items() if key.endswith("/step")} == {5}
    assert not torch.equal(
        before["model/stages.0.taps.weight"], after["model/stages.0.taps.weight"]
    )
    assert "seconds: 3.84" in (stored / "run/settings.yaml").read_text()


def test_enrolled_voices(cli, stored):
    assert "| 2 " in cli("identify", stored / "voices", save(stored / "a.wav", voice(3, pitch=180)))


@pytest.mark.parametrize(("job", "source"), [("job_wiener", "list.txt"), ("job_run", "in")])
def test_job_state(cli, stored, job, source):
    for k in range(2):
        os.utime(save(stored / f"in/{k}.wav", noisy(0.1, seed=k)), ns=(10**18, 10**18))
    (stored / "list.txt").write_text("in/0.wav\nin/1.wav\n")
    for log in (stored / job).glob(".torchse/*.jsonl"):  # git doesn't keep the files' times
        for _, output, stamp, *_ in map(json.loads, log.read_text().splitlines()):
            os.utime(stored / job / output, ns=(int(stamp.partition(":")[2]),) * 2)
    (stored / job / "1.wav").unlink()
    model = "wiener" if job == "job_wiener" else stored / "run"
    printed = cli("enhance", stored / source, stored / job, "-m", model)
    assert "1 file enhanced" in printed and "1 already done" in printed

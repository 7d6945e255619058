"""Users' own stages and modules, written as PyTorch users write them."""

from __future__ import annotations

import copy
from typing import ClassVar

import numpy as np
import pytest
import soundfile
import torch
from signals import noise, noisy, save, snr, speech, two_microphones
from torch import nn

import torchse
from torchse.errors import CheckpointError, UsageError
from torchse.training.muon import Muon, optimisers

WAVE = torch.from_numpy(noisy(1)[None])
PLAIN = """
import torch

class Net(torch.nn.Module):
    sample_rate = 8000

    def __init__(self, taps=3):
        super().__init__()
        self.filter = torch.nn.Conv1d(1, 1, taps, padding="same", bias=False)

    def forward(self, waves):
        return self.filter(waves)
"""


class Postponed(torchse.Stage):
    note: ClassVar[str] = "not a setting"
    gain: torchse.Tunable = 0.5

    def forward(self, noisy, estimate, valid):
        return self.gain * estimate


class Ordinary(torchse.Stage):
    def __init__(self, width, gain=1.0):
        super().__init__()
        self.gain = gain
        self.log_mel_proj = nn.Linear(257, width)

    def forward(self, noisy, estimate, valid):
        return self.gain * estimate * self.log_mel_proj(estimate.abs()).mean(-1, True).sigmoid()


class Averaging(torchse.ArrayStage):
    def forward(self, microphones, estimate, lengths, carry=None):
        return microphones.mean(1)


class Normalising(nn.Module):
    """Knows nothing of torchse, and would be misled by padding."""

    sample_rate = 16000

    def forward(self, waves):
        return (0.1 * waves / waves.std(-1, keepdim=True))[:, None, :-3]


def test_postponed_annotations_still_make_parameters():
    assert Postponed().settings() == {"gain": 0.5}
    assert [name for name, _ in Postponed(gain=2).named_parameters()] == ["gain"]


def test_a_stage_with_an_ordinary_constructor_is_saved_and_loaded(tmp_path):
    model = copy.deepcopy(torchse.Enhancer([Ordinary(3, gain=0.5)]))
    torchse.save(model, tmp_path)
    assert torch.equal(torchse.load(tmp_path)(WAVE), model(WAVE))
    torch.testing.assert_close(torchse.load(tmp_path, gain=1.0)(WAVE), 2 * model(WAVE))


def test_a_layers_name_does_not_pick_its_optimiser():
    stage = Ordinary(3)
    muon, adam = optimisers(torchse.Enhancer([stage]), 1e-3, 0.02, 0)
    assert isinstance(muon, Muon) and muon.param_groups[0]["params"] == [stage.log_mel_proj.weight]
    assert [group["lr"] for group in adam.param_groups] == [1e-3]


def test_an_array_stage_of_ones_own():
    heard = two_microphones(speech(130), noise(130))
    assert snr(heard.mean(0), torchse.enhance(heard, 16000, torchse.Enhancer([Averaging()]))) > 100


def test_a_new_kind_of_stage_is_one_function():
    def backwards(steps, waves):
        (step,) = steps
        return step(waves.noisy.flip(1), waves.estimate.flip(1), waves.lengths).flip(1)

    class Ramp(torchse.Stage):
        needs = torchse.Needs(backwards)

        def forward(self, noisy, estimate, lengths):
            return estimate * torch.linspace(0, 1, estimate.shape[1])

    result = torchse.Enhancer([Postponed(gain=1), Ramp()])(WAVE).detach()
    assert snr(WAVE * torch.linspace(1, 0, 16000), result) > 80


def test_any_module_is_a_model():
    assert snr(0.1 * WAVE / WAVE.std(), torchse.enhance(WAVE, 16000, Normalising())) > 30
    model = torchse.Enhancer([Normalising(), *torchse.load("wiener").stages])
    together = model(torch.cat([WAVE, WAVE]), torch.tensor([16000, 9000]))
    torch.testing.assert_close(together[1:, :9000], model(WAVE[:, :9000]))
    assert snr(noisy(50, 44100), torchse.enhance(noisy(50, 44100), 44100, nn.Identity())) > 100


def test_a_module_that_is_no_enhancer_is_refused():
    with pytest.raises(UsageError, match="takes neither"):
        torchse.enhance(WAVE, 16000, nn.Linear(3, 3))
    with pytest.raises(UsageError, match="returned"):
        torchse.enhance(WAVE, 16000, nn.AvgPool1d(2))


def test_a_module_in_yaml_enhances_trains_and_is_compared(cli, corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain_net.py").write_text(PLAIN)
    torch.save({"filter.weight": torch.tensor([[[0.5]]])}, "half.pt")
    (tmp_path / "net.yaml").write_text("- {stage: plain_net.Net, taps: 1, weights: half.pt}")
    source = save(tmp_path / "a.wav", noisy(1, 8000), 8000, subtype="FLOAT")
    cli("enhance", source, "b.wav", "-m", "net.yaml")
    np.testing.assert_allclose(soundfile.read("b.wav")[0], noisy(1, 8000) / 2, atol=1e-6)

    pairs = "--clean", corpora / "clean", "--noisy", corpora / "noisy"
    quick = "steps=10", "lr=0.1", "warmup_steps=1", "batch_size=2", "validation_clips=2"
    cli("train", "net.yaml", *pairs, "--out", "trained", *quick, "data.seconds=1")
    assert torchse.load("net.yaml", weights="trained").stages[0].module.filter.weight != 0.5
    folders = f"noisy={corpora}/noisy", f"clean={corpora}/clean"
    assert "| trained" in cli("run", "compare", *folders, "model=net.yaml,trained", "--multirun")

    torch.save(Normalising(), "whole.pt")
    with pytest.raises(CheckpointError, match="not a plain state dictionary"):
        torchse.load("net.yaml", weights="whole.pt")

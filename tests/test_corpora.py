"""Scores on real recordings, so that no change lowers them unnoticed."""

import pytest
from signals import MONO_MODELS

import torchse
from torchse.evaluation.scoring import evaluate
from torchse.jobs.job import Selection, enhance_files


def scores(name, clean, noisy, out, limit):
    enhance_files(noisy, out, torchse.load(name), selection=Selection(limit))
    return evaluate(clean, out, noisy, ["pesq", "si_sdr"]).summary()


@pytest.mark.parametrize("name", MONO_MODELS)
@pytest.mark.parametrize("noise", ["babble", "car"])
def test_no_harm_at_15_db(data, tmp_path, name, noise):
    root = data / "eval/noizeus"
    gain = scores(name, root / "clean", root / f"noisy/{noise}_15dB", tmp_path, 10)["gain"]
    assert gain["pesq"] > 0
    assert gain["si_sdr"] > (-4 if name == "ddae_paper" else 0)  # a direct mapping blurs harmonics


@pytest.mark.parametrize(
    ("name", "least"),
    {"wiener": 0.25, "nmf": 0.35, "enmf": 0.35, "ddae": 0.3, "default": 0.7}.items(),
)
def test_pesq_gain_on_voicebank(data, tmp_path, name, least):
    root = data / "eval/voicebank"
    assert scores(name, root / "clean", root / "noisy", tmp_path, 30)["gain"]["pesq"] > least

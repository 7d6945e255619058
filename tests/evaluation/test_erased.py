"""The report's guard against erased voices."""

import csv
import re

import numpy as np
import pytest
import soxr
import torch
from scipy.signal import lfilter
from signals import noise, save, speech
from voices import RATE, VOICES, at_level, hum

import torchse
from torchse.evaluation.reporting import erased


def flagged_seconds(before, after):
    waves = (soxr.resample(wave.astype(np.float32), RATE, erased.RATE) for wave in (before, after))
    return sum(end - start for start, end in erased.erased_stretches(*waves))


@pytest.mark.parametrize("name", VOICES)
@pytest.mark.parametrize("snr_db", [14, 60])
@pytest.mark.parametrize("before", [0, 8])
def test_an_erased_voice_is_flagged_and_a_kept_one_is_not(name, snr_db, before):
    voice = at_level(VOICES[name][0](), -50)
    clean = np.append(speech(before), voice)
    heard = clean + at_level(noise(len(clean) / RATE), -50 - snr_db)
    assert flagged_seconds(heard, np.append(speech(before), 0 * voice)) > 0.6 * len(voice) / RATE
    assert flagged_seconds(heard, clean) == 0


KNOCKS = lfilter([1], [1, -0.995], np.arange(30 * RATE) % 5000 == 0) * noise(30, seed=1)
NOISES = {
    "hiss": noise(30),
    "swells": noise(30) * (1.1 + np.sin(np.arange(30 * RATE) / RATE)),
    "buzz": hum(30, 120),
    "knocks": KNOCKS + noise(30) / 100,
}


@pytest.mark.parametrize("name", NOISES)
def test_removed_noise_is_not_flagged(name):
    clean = np.append(speech(10), np.zeros(20 * RATE))
    assert flagged_seconds(clean + at_level(NOISES[name], -35), clean) == 0


class LoudestOnly(torchse.Stage):
    """The fault of a network that has only heard one talker at a time."""

    def forward(self, noisy, estimate, valid):
        return estimate * torch.sigmoid(estimate.abs().square().mean(-1, keepdim=True) * 8 - 16)


def test_the_report_names_and_plays_the_stretch(cli, tmp_path, out):
    voices = np.stack([speech(150)] * 2)
    voices[1, 128 * RATE : 134 * RATE] = at_level(VOICES["whisper"][0](), -55)
    save(tmp_path / "in/long.wav", voices.T + noise(150, level=2e-4)[:, None])
    torchse.save(torchse.Enhancer([LoudestOnly()]), tmp_path / "model")
    printed = cli("enhance", tmp_path / "in", out, "-m", tmp_path / "model", "--report")
    assert "a voice may have been removed" in printed
    (row,) = csv.DictReader((out / "report.csv").read_text().splitlines())
    assert re.search(r"channel 2: 12[78]\.\d to 13[345]\.\d s", row["erased"])
    section = (out / "report.html").read_text().partition("Possibly erased voices")[2]
    assert re.match(r"long.wav <small>channel 2, 12[78]", section.partition("<h3>")[2])

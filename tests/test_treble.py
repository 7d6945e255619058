"""Changing the rate, and the band above a model's."""

import numpy as np
import pytest
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from signals import level_db, noise, save, snr, speech

import torchse
from torchse.dsp.rates import Ratio, resample
from torchse.evaluation.metrics import measure
from torchse.evaluation.pairs import Pair

RATE = 48000
RATES = st.sampled_from([8000, 11025, 22050, 24000, 32000, 44100, 48000, 96000])


def band(wave, low, high=None, rate=RATE):
    edges, kind = ([low, high], "band") if high else (low, "high")
    return signal.sosfiltfilt(signal.butter(10, edges, kind, fs=rate, output="sos"), wave)


def bright_speech(seconds):
    """The voice, with hiss up to 16 kHz that follows its sibilants, and then a pause."""
    low = speech(seconds, RATE)
    envelope = np.sqrt(np.convolve(band(low, 5000, 7500) ** 2, np.hanning(961) / 480, "same"))
    hiss = band(noise(seconds, RATE, seed=5, level=1), 8000, 16000)
    return np.append(low + envelope * hiss, np.zeros(2 * RATE)).astype(np.float32)


@given(RATES)
def test_resampling_is_soxrs_within_the_band(rate):
    wave = band(noise(1, rate), 100, 3000, rate) * np.hanning(rate)
    ours = resample(torch.from_numpy(wave), Ratio.between(rate, 16000))
    assert snr(soxr.resample(wave, rate, 16000), ours) > 60


@given(st.integers(1000, 15000))
def test_up_and_down_again_returns_the_whole_band(rate):
    wave, ratio = torch.from_numpy(noise(1) * np.hanning(16000)), Ratio.between(rate, 16000)
    assert ratio.up / ratio.down == pytest.approx(16000 / rate, rel=1e-3)
    assert snr(wave, resample(resample(wave, ratio), ratio.inverse)[:16000]) > 50


@pytest.mark.parametrize("name", ["default", "wiener", "enmf"])
@pytest.mark.parametrize("rate", [22050, 44100, 48000, 96000])
def test_hiss_in_the_treble_goes(name, rate):
    clean = soxr.resample(bright_speech(5), RATE, rate)
    heard = clean + noise(7, rate, level=0.02)
    before, after = (
        measure("treble_snr", Pair(clean, wave, rate))
        for wave in (heard, torchse.enhance(heard, rate, name))
    )
    assert after > before + 3


@pytest.mark.parametrize(("name", "least"), [("default", 30), ("wiener", 20)])
def test_clean_treble_passes(name, least):
    clean = bright_speech(6)
    assert snr(band(clean, 8000), band(torchse.enhance(clean, RATE, name), 8000)) > least


@pytest.mark.parametrize("hertz", [10000, 12345, 15734, 17000])
def test_a_whine_goes_from_under_the_speech(hertz):
    clean = bright_speech(6)[: 6 * RATE]
    whine = 0.01 * np.sin(2 * np.pi * hertz / RATE * np.arange(len(clean)), dtype=np.float64)
    left = (torchse.enhance(clean + whine, RATE) - torchse.enhance(clean - whine, RATE)) / 2
    assert level_db(left) < level_db(whine) - 20


def test_hiss_that_lies_only_in_the_treble_goes_from_pauses():
    hiss = band(noise(8, RATE, level=0.01), 9000)
    result = torchse.enhance(bright_speech(6) + hiss, RATE)
    assert level_db(result[-RATE:]) < level_db(hiss) - 20


def test_nothing_is_added_above_a_codecs_cut():
    heard = soxr.resample(
        soxr.resample(bright_speech(4) + noise(6, RATE), RATE, 24000), 24000, RATE
    )
    assert level_db(band(torchse.enhance(heard, RATE), 13000)) < level_db(heard) - 60


def test_training_the_treble_leaves_the_model_as_it_is(cli, tmp_path, out):
    for k in range(2):
        save(tmp_path / f"speech/{k}.wav", bright_speech(2 + k), RATE)
        save(tmp_path / f"noise/{k}.wav", noise(2, RATE, k), RATE)
    sources = "--speech", tmp_path / "speech", "--noise", tmp_path / "noise"
    quick = "steps=8", "batch_size=2", "validation_clips=2", "warmup_steps=1", "data.seconds=1"
    cli("train", "default", *sources, "--out", out, "train=treble", *quick)
    heard = bright_speech(2) + noise(4, RATE)
    trained = torchse.enhance(heard, RATE, out)
    np.testing.assert_allclose(torchse.enhance(heard, RATE, treble=out), trained, atol=1e-5)
    assert snr(torchse.enhance(heard, RATE), trained) < 60
    assert snr(*(torchse.enhance(speech(2), 16000, m) for m in (out, "default"))) > 100

"""The noise tracker, the Wiener gain, and the factorisation stages built on them."""

import numpy as np
import pytest
import torch
from signals import level_db, noise, noisy, snr, speech

import torchse
from torchse.dsp.framing import Framing
from torchse.dsp.stft import power, root_hann, stft
from torchse.methods.noise import speech_presence, track_noise
from torchse.methods.wiener import decision_directed


def tracking_error_db(wave, level):
    """By frame. White noise of RMS `level` has a power of `256 level²` in each bin."""
    wave = torch.from_numpy(wave[None]).float()
    observed = power(stft(wave, root_hann(512, wave), 256))
    tracked = track_noise(observed, torch.ones_like(observed[..., :1]), Framing(), 4)
    return (10 * torch.log10(tracked[0] / (256 * level**2))).mean(-1)


def test_tracks_noise_under_speech_that_starts_at_once():
    assert tracking_error_db(noisy(8)[10000:], 0.02).abs().max() < 1.5


def test_follows_a_jump_in_level():
    wave = np.concatenate([noise(8, level=0.01), noise(8, seed=1, level=0.1)])
    assert tracking_error_db(wave, 0.01)[:350].abs().max() < 1.5
    assert tracking_error_db(wave, 0.1)[700:].abs().max() < 1.5


def test_digital_silence_does_not_drag_the_noise_down():
    wave = np.concatenate([np.zeros(32000), noise(3)])
    assert tracking_error_db(wave, 0.02)[130:].abs().max() < 2


def test_presence_is_bayes_rule():
    ratio = torch.linspace(0, 10, 11)
    absent, present = torch.exp(-ratio), torch.exp(-ratio / 11) / 11
    torch.testing.assert_close(speech_presence(ratio, 10), present / (present + absent))


def test_decision_directed_matches_a_plain_loop():
    ratio = 5 * np.random.default_rng(0).exponential(size=20)
    prior = np.maximum(ratio - 1, 0)
    for _ in range(3):
        clean = [0, *((prior / (1 + prior)) ** 2 * ratio), 0]
        prior = np.array(
            [0.45 * (clean[t] + clean[t + 2]) + 0.1 * max(ratio[t] - 1, 0) for t in range(20)]
        )
    ours = decision_directed(torch.tensor(ratio).view(1, 20, 1), torch.ones(1, 20, 1), 0.9, 0.0, 3)
    np.testing.assert_allclose(ours.flatten(), prior)


def test_gradients():
    observed = torch.rand(1, 9, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    valid = torch.ones(1, 9, 1, dtype=torch.float64)

    def prior(x):
        return decision_directed(
            x / track_noise(x, valid, Framing(125, 4, 2), 0.13), valid, 0.9, 0.1, 2
        )

    assert torch.autograd.gradcheck(prior, (observed + 0.1).requires_grad_())


@pytest.mark.parametrize("name", ["wiener", "nmf", "enmf"])
def test_the_floor_bounds_the_attenuation(name):
    result = torchse.enhance(noise(3), 16000, name, floor_db=-6)
    assert -6.05 < level_db(result) - level_db(noise(3)) < -4


@pytest.mark.parametrize("name", ["wiener", "nmf", "enmf"])
def test_rumble_is_not_taken_for_speech(name):
    time = np.arange(80000) / 16000
    rumble = 0.2 * np.sin(2 * np.pi * 9 * time) * np.sin(2 * np.pi * 0.7 * time) ** 4
    assert snr(speech(5), torchse.enhance(speech(5) + rumble, 16000, name)) > 10


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("nmf", {"beta": 0}),
        ("nmf", {"beta": 2}),
        ("nmf", {"weights": None}),
        ("enmf", {"weights": None}),
        ("enmf", {"free_speech_atoms": 4}),
    ],
)
def test_other_conditions_enhance_too(name, settings):
    result = torchse.enhance(noisy(5), 16000, name, **settings)
    assert snr(speech(5), result) > snr(speech(5), noisy(5)) + 1.5


def test_adaptation_fits_the_bases_to_the_recording():
    """A flat dictionary knows nothing of speech until it adapts."""
    scores = [
        snr(
            speech(10),
            torchse.enhance(
                noisy(10), 16000, "enmf", weights=None, speech_atoms=16, adaptation=rate
            ),
        )
        for rate in (0, 10)
    ]
    assert scores[1] > scores[0] + 1

import numpy as np
import pystoi
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from signals import noise, snr, speech

import torchse
from torchse.dsp.kalman import kalman_smooth
from torchse.dsp.stft import power, root_hann, stft
from torchse.methods.hnm import Analysis, Parameters, Synthesis
from torchse.methods.hnm.harmonics import Comb

TIME = np.arange(16000) / 16000
INNER = slice(10, -10)  # frames that the edges don't touch


def harmonic(pitch, orders, phase_step=0.7):
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch, TIME.shape)) / 16000
    return torch.tensor(
        sum(np.cos(k * phase + phase_step * k**2) / k for k in orders)[None] / 10
    ).float()


@given(st.floats(70, 400), st.sampled_from([1, 3]))
def test_pitch_of_a_steady_voice_even_without_its_lowest_harmonics(pitch, lowest):
    found = Analysis()(harmonic(pitch, range(lowest, 17)))
    assert (found.pitch[0, INNER] / pitch - 1).abs().max() < 0.01
    assert found.voicing[0, INNER].min() > 0.9


def test_pitch_follows_a_glide_in_noise():
    pitch = 110 * 2**TIME
    found = Analysis()(harmonic(pitch, range(1, 15)) + torch.from_numpy(noise(1, level=0.09)))
    np.testing.assert_allclose(found.pitch[0, 11:116, 0], pitch[::128][10:115], rtol=0.02)


def test_noise_is_unvoiced_and_its_level_is_measured():
    found = Analysis()(torch.from_numpy(noise(1, level=0.1))[None])
    assert found.voicing.mean() < 0.1
    assert found.noise[0, INNER].square().mean().sqrt() == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("top", [8, 16])
def test_the_maximum_voiced_frequency(top):
    wave = harmonic(200, range(1, top + 1)) + torch.from_numpy(noise(1, level=0.002))
    assert 200 * top < Analysis()(wave).voiced_limit[0, INNER].median() < 200 * top + 1600


@pytest.mark.parametrize("pitch", [83.0, 137.0, 301.0])
def test_the_fit_is_weighted_least_squares(pitch):
    wave = (harmonic(pitch, range(1, 11)) + torch.from_numpy(noise(1, level=0.003))).double()
    window = root_hann(512, wave)
    ours = Comb(torch.tensor([[[pitch]]]).double(), torchse.Framing()).fit(
        stft(wave, window, 256)[:, 10:11]
    )
    angles = 2 * np.pi * pitch * np.outer(np.arange(-256, 256) / 16000, np.arange(1, 21))
    basis = np.hstack([np.cos(angles), -np.sin(angles)]) * window.numpy()[:, None]
    solved = np.linalg.lstsq(basis, (wave[0, 2304:2816] * window).numpy(), rcond=None)[0]
    np.testing.assert_allclose(ours[0, 0, :10], (solved[:20] + 1j * solved[20:])[:10], atol=0.004)


def test_resynthesis():
    tone = harmonic(150, range(1, 12))
    assert snr(tone[0, 999:-999], Synthesis()(Analysis()(tone), 16000)[0, 999:-999]) > 20
    clean = speech(8)
    again = Synthesis()(Analysis()(torch.from_numpy(clean[None])), len(clean))[0].numpy()
    assert pystoi.stoi(clean, again, 16000) > 0.95


def test_synthesis_without_phases_follows_the_pitch_and_has_gradients():
    def steady(*values):
        return torch.tensor(values).repeat(1, 128, 1).requires_grad_()

    parameters = Parameters(
        steady(210.0), steady(1.0), steady(4000.0), steady(0.2, 0.1), None, steady(*[1e-4] * 80)
    )
    wave = Synthesis()(parameters)
    spectrum = torch.fft.rfft(wave[0, :16000].detach()).abs() / 8000
    assert spectrum[[210, 420]].tolist() == pytest.approx([0.2, 0.1], rel=0.03)
    gradients = torch.autograd.grad(wave.square().sum(), [x for x in parameters if x is not None])
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


def test_a_weakened_harmonic_is_restored_and_the_gaps_stay_low():
    burst = torch.tensor(TIME < 0.3)
    wave = 10 * (harmonic(250, range(1, 12)) * burst + torch.from_numpy(noise(1, level=0.01)))
    noisy = stft(wave, root_hann(512, wave), 256)
    valid, (wiener, hnm) = torch.ones(1, 64, 1), torchse.load("hnm").stages
    estimate = wiener(noisy, noisy, valid).detach()
    estimate[..., 38:43] *= 0.03  # the fifth harmonic
    gain = (
        power(hnm(noisy, estimate, valid))[0, 3:16].sum(0) / power(noisy)[0, 3:16].sum(0)
    ).sqrt()
    assert gain[40] > 0.7 and gain[44] < 0.5


def test_the_synthesising_stage_returns_its_model_and_not_the_input():
    burst = torch.tensor(TIME < 0.3)
    tone = 10 * harmonic(250, range(1, 12)) * burst
    clean, noisy = (
        stft(wave, root_hann(512, wave), 256)
        for wave in (tone, tone + 0.1 * torch.from_numpy(noise(1)))
    )
    noisy[..., 38:43] = 0  # no mask could bring the fifth harmonic back
    for name, is_back in (("hnm", False), ("hnm_paper", True)):
        result = torchse.load(name).stages[1](noisy, clean, torch.ones(1, 64, 1)).detach()
        error = power(result - clean)[0, 3:16, 38:43].sum() / power(clean)[0, 3:16, 38:43].sum()
        assert (error < 0.5) == is_back


def kalman_and_rts(observed, precision, coupling, drift):
    means, variances = [observed[0]], [1 / precision[0]]
    for t in range(1, len(observed)):
        mean, variance = means[-1] + drift[t], variances[-1] + 1 / coupling[t]
        gain = variance / (variance + 1 / precision[t])
        means.append(mean + gain * (observed[t] - mean))
        variances.append((1 - gain) * variance)
    for t in reversed(range(len(observed) - 1)):
        gain = variances[t] / (variances[t] + 1 / coupling[t + 1])
        means[t] += gain * (means[t + 1] - means[t] - drift[t + 1])
    return means


@given(st.integers(1, 32), st.integers(0, 999))
def test_the_smoother_is_kalman_and_rts(frames, seed):
    inputs = np.random.default_rng(seed).lognormal(size=(4, frames))
    ours = kalman_smooth(*torch.tensor(inputs)[:, None, :, None], levels=5)
    np.testing.assert_allclose(ours.flatten(), kalman_and_rts(*inputs))


def test_gradients():
    inputs = torch.tensor(np.random.default_rng(0).lognormal(size=(4, 1, 6, 2)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: kalman_smooth(*x), inputs)
    spectrum = torch.tensor(noise(1)[:514].view(np.complex64), dtype=torch.complex128)[None, None]

    def projected(pitch):
        comb = Comb(pitch, torchse.Framing())
        return comb.spectrum(comb.fit(spectrum))

    assert torch.autograd.gradcheck(projected, torch.tensor([[[131.3]]]).double().requires_grad_())

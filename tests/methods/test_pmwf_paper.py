import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import get_window
from signals import noise, snr, speech, two_microphones

import torchse
from torchse.core.enhancer import Handover
from torchse.errors import UsageError
from torchse.methods.online_pmwf.operator import new_state, track
from torchse.methods.pmwf import LEAST_SPEECH, speech_covariance

FILTERS = {
    "mvdr": {"beta": 0.0, "alpha_beta": 1.0, "mmse": False},
    "mcwf": {"beta": 1.0, "alpha_beta": 1.0, "mmse": False},
    "pmwf": {"beta": 1.0, "alpha_beta": 0.75, "mmse": False},
    "pmwf with mmse": {"beta": 1.0, "alpha_beta": 0.75, "mmse": True},
}


def the_slides(audio, beta, alpha_beta, mmse, q):
    """Their equations, a frame at a time, for all bins."""
    channels, samples = audio.shape
    window, eye = get_window("hann", 512), np.eye(channels)
    padded = np.pad(audio, ((0, 0), (256, 256 + -samples % 256)))
    output = np.zeros(padded.shape[1])
    phi_yy = phi_vv = np.zeros((257, channels, channels))
    p_bar, ratio, xi, loaded = np.full(257, 0.01), None, None, None
    for frame, start in enumerate(range(0, padded.shape[1] - 256, 256)):
        y = np.fft.rfft(padded[:, start : start + 512] * window).T
        outer = y[:, :, None] * y[:, None].conj()
        alpha_y = alpha_v = min(0.95, frame / (frame + 1))
        if frame >= 8:
            gamma = np.einsum("fi,fij,fj->f", y.conj(), ratio @ np.linalg.inv(loaded), y).real
            p = 1 / (1 + q / (1 - q) * (1 + xi) * np.exp(-gamma / (1 + xi)))
            p_bar = np.clip(0.1 * p_bar + 0.9 * p, 0.01, 0.99)
            alpha_v = (0.95 + 0.05 * p_bar)[:, None, None]
        phi_yy = alpha_y * phi_yy + (1 - alpha_y) * outer
        phi_vv = alpha_v * phi_vv + (1 - alpha_v) * outer
        loading = 1e-9 * eye * np.einsum("fii->f", phi_yy + phi_vv)[:, None, None]
        loaded = phi_vv + loading
        phi_xx = speech_covariance(torch.tensor(phi_yy + loading), torch.tensor(loaded)).numpy()
        ratio = np.linalg.solve(loaded, phi_xx - LEAST_SPEECH * loaded)
        xi = np.maximum(np.einsum("fii->f", ratio).real, 0.01)
        h = ratio[:, :, 0] / (beta / (alpha_beta + (1 - alpha_beta) * beta * p_bar) + xi)[:, None]
        estimate = (h.conj() * y).sum(1)
        if mmse:
            estimate = p_bar * estimate + (1 - p_bar) * 0.1 * y[:, 0]
        output[start : start + 512] += np.fft.irfft(estimate) * window
    overlap = np.resize(window[:256] ** 2 + window[256:] ** 2, samples)
    return output[256 : 256 + samples] / overlap


def array(seconds, channels=3, seed=0):
    rng = np.random.default_rng(seed)
    sources = np.stack([speech(seconds), noise(seconds, seed=seed)])
    heard = [rng.uniform(0.5, 1, 2) @ np.roll(sources, rng.integers(4), 1) for _ in range(channels)]
    return np.stack(heard) + rng.normal(0, 0.003, (channels, sources.shape[1]))


@settings(max_examples=8)
@given(st.sampled_from(list(FILTERS)), st.integers(2, 5), st.sampled_from([0.2, 0.5, 0.9]))
def test_what_ships_is_the_slides_recursion(name, channels, q):
    audio = array(1.5, channels)
    ours = torchse.enhance(audio.astype("f"), 16000, "pmwf_paper", absence=q, **FILTERS[name])
    assert snr(the_slides(audio, **FILTERS[name], q=q), ours) > 70


def test_the_presence_gates_the_noise_covariance():
    audio = array(3).astype("f")
    low, high = (
        torchse.enhance(audio, 16000, "pmwf_paper", absence=q, **FILTERS["mcwf"])
        for q in (0.001, 0.999)
    )
    assert snr(low, high) < 20


def test_it_is_causal():
    model, audio = torchse.load("pmwf_paper"), torch.tensor(array(2)[None]).float()
    changed = audio.clone()
    changed[..., 16384:] *= 30
    assert torch.equal(model(audio)[:, : 16384 - 256], model(changed)[:, : 16384 - 256])


@pytest.mark.parametrize("silent", [[], [0, 6]])
def test_gradcheck(silent):
    generator = torch.Generator().manual_seed(0)
    spectra = torch.randn(2, 3, 14, 2, dtype=torch.complex128, generator=generator)
    sounding = torch.ones(14, 1).index_fill(0, torch.tensor(silent, dtype=torch.long), 0)

    def tracked(spectra):
        results = track(spectra * sounding, new_state(spectra), 0, [0.8, 0.7, 0.3, 0.2, 4.0])[:3]
        return tuple(result[:, 4:] for result in results)  # before that, Φvv is all but singular

    assert torch.autograd.gradcheck(tracked, spectra.requires_grad_(), atol=1e-5)


def test_a_window_goes_on_from_the_last():
    model, audio = torchse.load("pmwf_paper"), torch.tensor(array(4)[None]).float()
    handover = Handover(seconds=2)
    with torch.no_grad():
        model.run(audio[..., :48000], torch.tensor([48000]), handover=handover)
        later = model.run(audio[..., 32000:], torch.tensor([32000]), handover=handover)
        assert snr(model(audio)[0, 33000:], later[0, 0, 1000:]) > 25


def test_minutes_of_digital_silence_change_nothing():
    audio = np.pad(two_microphones(speech(2.048), noise(2.048)), ((0, 0), (512, 512)))
    gap = np.zeros((2, 256 * 15000), "f")
    close, apart = (
        torchse.enhance(np.hstack(parts), 16000, "pmwf_paper")[-audio.shape[1] :]
        for parts in ([audio, audio], [audio, gap, audio])
    )
    assert snr(close, apart) > 60


def test_too_many_microphones_are_refused():
    with pytest.raises(UsageError, match="at most 16"):
        torchse.load("pmwf_paper")(torch.randn(1, 17, 1000))

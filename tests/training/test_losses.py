import numpy as np
import pesq
import pystoi
import pytest
import torch
from signals import noise, speech

from torchse.evaluation.metrics import si_sdr
from torchse.evaluation.pairs import Pair
from torchse.losses import (
    CompressedSpectralLoss,
    IntelligibilityLoss,
    LogSpectralLoss,
    Objective,
    PerceptualLoss,
    SISDRLoss,
)

LOSSES = [
    CompressedSpectralLoss(),
    IntelligibilityLoss(),
    LogSpectralLoss(),
    PerceptualLoss(),
    SISDRLoss(),
]
CLEAN = torch.from_numpy(speech(4)).expand(6, -1)
NOISY = CLEAN + torch.logspace(-2, 0.5, 6)[:, None] * torch.from_numpy(noise(4))


@pytest.mark.parametrize("loss", LOSSES)
def test_grows_with_the_noise(loss):
    assert (torch.cat([loss(CLEAN[:1], CLEAN[:1]), loss(NOISY, CLEAN)]).diff() > 0).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_are_finite_for_silence_and_perfection(loss):
    silence = torch.zeros(64000)
    estimate = torch.stack([CLEAN[0], silence, NOISY[0], silence]).requires_grad_()
    loss(estimate, torch.stack([CLEAN[0], CLEAN[0], silence, silence])).sum().backward()
    assert estimate.grad.isfinite().all()


@pytest.mark.parametrize("kind", [type(loss) for loss in LOSSES])
def test_gradients(kind):
    estimate, clean = NOISY[3:4, 9000:15000].double(), CLEAN[:1, 9000:15000].double()
    loss = kind().double()
    assert torch.autograd.gradcheck(
        lambda x: loss(x, clean), estimate.requires_grad_(), eps=1e-8, fast_mode=True
    )


def test_log_spectral_is_the_square_of_a_gain_in_nepers():
    assert LogSpectralLoss()(100 * np.e**2 * NOISY, 100 * NOISY) == pytest.approx(4, abs=0.05)


def test_compressed_spectral_is_its_formula():
    loss = CompressedSpectralLoss()
    x, s = (loss.analyse(30 * wave).values for wave in (NOISY, NOISY.roll(1, 0)))
    magnitudes = (x.abs() ** 0.3 - s.abs() ** 0.3) ** 2
    complexes = (x.sgn() * x.abs() ** 0.3 - s.sgn() * s.abs() ** 0.3).abs() ** 2
    expected = (0.6 * magnitudes + 0.4 * complexes).mean((1, 2))
    torch.testing.assert_close(loss(30 * NOISY, 30 * NOISY.roll(1, 0)), expected, rtol=1e-3, atol=0)


def test_si_sdr_is_the_metric():
    expected = si_sdr(Pair(CLEAN[4].numpy(), NOISY[4].numpy(), 16000))
    assert -SISDRLoss()(NOISY, CLEAN)[4] == pytest.approx(expected, abs=0.01)


def test_perceptual_follows_pesq():
    mos = np.array([pesq.pesq(16000, CLEAN[0].numpy(), wave.numpy(), "wb") for wave in NOISY])
    raw = (3.8224 - np.log(4 / (mos - 0.999) - 1)) / 1.3669
    assert np.corrcoef(PerceptualLoss()(NOISY, CLEAN), raw)[0, 1] < -0.98


def test_intelligibility_follows_stoi():
    stoi = [pystoi.stoi(CLEAN[0].numpy(), wave.numpy(), 16000) for wave in NOISY]
    np.testing.assert_allclose(1 - IntelligibilityLoss()(NOISY, CLEAN), stoi, atol=0.05)


def test_the_objective_ignores_the_level():
    objective = Objective(16000, {"spectral": 1, "snr": 1, "perceptual": 1})
    loud, quiet = (
        objective(g * NOISY * 0.9, g * CLEAN, g * NOISY)["loss"].item() for g in (1, 1e-3)
    )
    assert loud == pytest.approx(quiet, rel=1e-4)

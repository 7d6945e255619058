import numpy as np
import pytest
import torch
from signals import noise, noisy, save, speech

import torchse
from torchse.dsp.stft import analyse
from torchse.experiments.atoms import learn_atoms, similarity
from torchse.methods.nmf import Slopes, divergence, normalised
from torchse.methods.scrnmf import ConvolutiveFactors, ConvolutiveNMF

ALPHAS = pytest.mark.parametrize("alpha", [0.5, 1, 2])


def alpha_divergence(data, model, alpha):
    """Amari's divergence, per problem: Hellinger's at α = 0.5, KL at 1 and Pearson's at 2."""
    if alpha == 1:
        return divergence(data, model, beta=1)
    terms = model * (data / model) ** alpha - alpha * data + (alpha - 1) * model
    return terms.sum((-2, -1)) / (alpha * (alpha - 1))


def positive(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).lognormal(size=shape))


def shifted(h, frames):
    return torch.cat([torch.zeros(frames, h.shape[1]), h[: len(h) - frames]])


def convolved(h, w):
    return sum(shifted(h, tau) @ w[:, tau] for tau in range(w.shape[1]))


def start(alpha, sparsity):
    atoms = normalised(positive(1, 2, 3 * 5, seed=2))
    rows = torch.ones(1, 12, 1, dtype=torch.float64)
    return ConvolutiveFactors(
        positive(1, 12, 2, seed=1), atoms, 2, lambda _: sparsity, rows=rows, span=3, alpha=alpha
    )


@ALPHAS
def test_an_update_matches_loops_over_the_shifts(alpha):
    data, factors = positive(12, 5), start(alpha, 0.2)
    h, w = factors.activations[0], factors.atoms[0].view(2, 3, 5)
    torch.testing.assert_close(factors.model()[0], convolved(h, w))
    q = (data / convolved(h, w)) ** alpha
    down, up = (
        sum(shifted(x.flip(0), t).flip(0) @ w[:, t].T for t in range(3)) for x in (q, q * 0 + 1)
    )
    steps = [shifted(h, t).T @ q / shifted(h, t).sum(0)[:, None] for t in range(3)]
    factors.update_together(Slopes(q[None], 1.0))
    torch.testing.assert_close(
        factors.activations[0], h * (down / (up + alpha * 0.2)) ** (1 / alpha)
    )
    torch.testing.assert_close(
        factors.atoms[0], normalised((w * torch.stack(steps, 1) ** (1 / alpha)).flatten(1))
    )


@ALPHAS
def test_the_objective_falls(alpha):
    data, factors, costs = positive(1, 12, 5), start(alpha, 0.1), []
    for _ in range(15):
        costs.append(
            float(alpha_divergence(data, factors.model(), alpha) + 0.1 * factors.activations.sum())
        )
        factors.update_together(Slopes((data / factors.model()) ** alpha, 1.0))
    assert (np.diff(costs) < 0).all()


def test_gradients():
    module = ConvolutiveNMF(2, 2, 1, 2.0, iterations=3)
    assert torch.autograd.gradcheck(
        lambda x: module(x).speech, positive(1, 6, 3).requires_grad_(), atol=1e-4
    )


def test_the_noise_term_takes_the_noise():
    model, wave = torchse.load("scrnmf"), torch.from_numpy(np.stack([noisy(6), noise(6)]))
    mixed, alone = analyse(wave, model.framing).abs()
    parts = ConvolutiveNMF()(mixed[None])
    assert parts.noise.mean() / alone.mean() == pytest.approx(1, abs=0.15)


def test_atoms_learnt_in_noise_stay_closer_than_the_plain_forms(tmp_path):
    files = (
        save(tmp_path / "a.wav", speech(11)),
        save(tmp_path / "b.wav", speech(11) + noise(11, level=0.03)),
    )
    robust, plain = (
        similarity(*(learn_atoms(torchse.load("scrnmf", noise_rank=rank), f) for f in files))
        for rank in (2, 0)
    )
    assert robust > plain


@pytest.mark.extras
def test_atoms_are_saved_and_plotted(cli, tmp_path):
    cli("atoms", save(tmp_path / "a.wav", noisy(3)), "--out", tmp_path, "atoms=5", "span=6")
    np.testing.assert_allclose(
        np.load(tmp_path / "atoms.npy").reshape(5, 6 * 257).sum(1), 1, rtol=1e-4
    )
    assert (tmp_path / "atoms.png").read_bytes().startswith(b"\x89PNG")

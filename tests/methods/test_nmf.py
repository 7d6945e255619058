import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import non_negative_factorization

from torchse.errors import UsageError
from torchse.methods.enmf import ENMF, block_penalty, cluster_centres
from torchse.methods.nmf import NMF, Factors, divergence, normalised

BETAS = pytest.mark.parametrize("beta", [0, 1, 2])


def positive(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(shape, generator=generator, dtype=torch.float64) ** 3 + 0.01


def textbook(data, h, w, beta, iterations):
    for _ in range(iterations):
        h = h * ((data * (h @ w) ** (beta - 2)) @ w.T) / ((h @ w) ** (beta - 1) @ w.T)
        w = w * (h.T @ (data * (h @ w) ** (beta - 2))) / (h.T @ (h @ w) ** (beta - 1))
    return h @ w


@BETAS
def test_without_momentum_it_is_the_textbook_update(beta):
    data, h, w = positive(30, 12), positive(30, 4, seed=1), positive(4, 12, seed=2)
    factors = Factors(h, w, free=4, momentum=0)
    factors.fit(data, beta, 8)
    torch.testing.assert_close(factors.model(), textbook(data, h, w, beta, 8))


@BETAS
@pytest.mark.filterwarnings("ignore")
def test_fits_as_well_as_scikit_learn_in_a_third_of_the_steps(beta):
    data = positive(200, 12) @ positive(12, 40, seed=1) + 0.05 * positive(200, 40, seed=2)
    h, w, _ = non_negative_factorization(
        data.numpy(),
        n_components=10,
        init="random",
        solver="mu",
        beta_loss=beta,
        max_iter=150,
        tol=0,
        random_state=0,
    )
    activations, atoms = NMF(10, beta, iterations=50)(data)
    assert divergence(data, activations @ atoms, beta) < divergence(data, torch.tensor(h @ w), beta)


@BETAS
def test_supervised_recovers_the_activations(beta):
    h, w = positive(50, 4), normalised(positive(4, 30, seed=1))
    activations, atoms = NMF(0, beta, iterations=300)(h @ w, w)
    torch.testing.assert_close(atoms, w)
    torch.testing.assert_close(activations, h, atol=5e-3, rtol=0)


@pytest.mark.parametrize("module", [NMF(2, iterations=100), ENMF(1, 2, 0.001, concentration=0)])
def test_semi_supervised_learns_what_the_given_atoms_lack(module):
    w = normalised(positive(6, 30, seed=1))
    data = positive(80, 6) @ w
    activations, atoms = module(data, w[:4])
    torch.testing.assert_close(atoms[:4], w[:4])
    alone = torch.matmul(*NMF(0)(data, w[:4]))
    assert divergence(data, activations @ atoms, 1) < 0.05 * divergence(data, alone, 1)


@given(
    st.sampled_from([NMF(3, 0), NMF(3, 1, 0.1), NMF(3, 2), ENMF(2, 2)]),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(-12, 12),
)
def test_any_tensor_with_zeros_at_any_scale(module, rows, features, exponent):
    data = positive(2, 3, rows, features).float()
    data[:, :, 0] = data[:, 1, :, 0] = data[1, 2] = 0
    activations, atoms = module(data * 2.0**exponent)
    assert activations.isfinite().all() and activations.min() >= 0 and atoms.min() >= 0
    torch.testing.assert_close(atoms.sum(-1), torch.ones_like(atoms[..., 0]))
    expected = torch.matmul(*module(data))
    torch.testing.assert_close(activations @ atoms / 2.0**exponent, expected)


@pytest.mark.parametrize("module", [NMF(3, iterations=10), ENMF(2, 2, iterations=10)])
def test_problems_in_a_batch_are_independent(module):
    data = positive(3, 20, 8)
    torch.testing.assert_close(module(data)[0][1], module(data[1])[0])


@pytest.mark.parametrize(
    "module", [*(NMF(2, b, 0.1, 4) for b in (0, 1, 2)), ENMF(1, 2, iterations=4)]
)
def test_gradients(module):
    inputs = positive(5, 4).requires_grad_(), positive(2, 4, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(module, inputs, atol=1e-4)


def test_negative_data_is_refused():
    with pytest.raises(UsageError, match="non-negative"):
        NMF(2)(-positive(4, 4))


def test_block_penalty_is_the_gradient_of_the_log_term():
    h, totals = positive(5, 6).requires_grad_(), positive(5, 1, seed=1)
    (0.3 * totals * torch.log(0.1 * totals + h.view(5, 3, 2).sum(-1))).sum().backward()
    torch.testing.assert_close(block_penalty(totals, 2, 0.3, 0.1)(h), h.grad, atol=1e-6, rtol=1e-5)


def clustered():
    centres = normalised(positive(4, 40) ** 2)
    rows = centres.repeat_interleave(50, 0) * (0.7 + positive(200, 40, seed=1))
    return centres, rows


def test_clusters_are_found():
    centres, rows = clustered()
    assert torch.cdist(centres, cluster_centres(rows, 4), p=1).amin(1).max() < 0.05


def test_enmf_objective_falls():
    data, module = clustered()[1] * 40, ENMF(4, 3)
    factors, totals, costs = module.start(data, None), data.sum(-1, keepdim=True), []
    factors.momentum = 0
    for _ in range(15):
        blocks = factors.activations.reshape(200, 4, 3).sum(-1)
        sparsity = (module.sparsity * totals * torch.log(module.softness * totals + blocks)).sum()
        prior = -(factors.prior * factors.atoms.log()).sum()
        costs.append(divergence(data, factors.model(), 1) + sparsity + prior)
        factors.fit(data, 1, 1)
    assert (np.diff(costs) < 0).all()


def test_enmf_explains_each_row_with_one_block():
    blocks = ENMF(4, 3)(clustered()[1])[0].view(200, 4, 3).sum(-1)
    assert (blocks.amax(1) / blocks.sum(1)).min() > 0.98

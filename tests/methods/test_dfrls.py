import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from signals import noise, snr, speech

import torchse
from torchse.experiments.identification import crosstalk
from torchse.methods.dfrls import kernels
from torchse.methods.dfrls.operator import cancel, new_state


def mixed(seconds, rate=8000, seed=0):
    coloured = lfilter([1], [1, -0.8], noise(seconds, rate, seed))
    return crosstalk(speech(seconds, rate), coloured, 3.0, np.random.default_rng(seed))


def arguments(pair, taps, forgetting=0.999, step=1.0):
    pair = torch.as_tensor(pair)[None]
    levels = torch.stack([pair.square().mean(-1), 100 * pair.abs().amax(-1)], -1).detach()
    return [
        pair,
        torch.tensor([pair.shape[-1]]),
        levels,
        new_state(pair, taps),
        taps,
        forgetting,
        step,
        False,
        True,
    ]


def plain_rls(pair, taps, forgetting):
    """The textbook O(taps²) form, from the prior that the fast one starts with."""
    levels, outputs = np.mean(pair**2, 1), np.zeros((2, taps + pair.shape[1]))
    filters, powers, inverses = np.zeros((2, taps)), np.zeros(2), [None, None]
    for now in range(taps, outputs.shape[1]):
        rest = pair[:, now - taps] - (filters * outputs[::-1, now - taps + 1 : now + 1]).sum(1)
        outputs[:, now] = np.linalg.solve([[1, filters[0, -1]], [filters[1, -1], 1]], rest)
        powers += kernels.POWER_RATE * (outputs[:, now] ** 2 / levels - powers)
        for own, other in ((0, 1), (1, 0)):
            x = outputs[other, now - taps + 1 : now + 1]
            if inverses[own] is None:
                energy = kernels.CAUTION * taps * (levels[other] + x[-1] ** 2)
                inverses[own] = np.diag(1 / (energy * forgetting ** np.arange(1, taps + 1)))
            gain = inverses[own] @ x / (forgetting + x @ inverses[own] @ x)
            inverses[own] = (inverses[own] - np.outer(gain, x @ inverses[own])) / forgetting
            filters[own] += gain * outputs[own, now] * powers[other] / powers.sum()
    return outputs[:, taps:]


@given(st.integers(1, 24), st.integers(0, 99))
def test_the_fast_form_is_plain_rls(taps, seed):
    pair = mixed(1, seed=seed)[:, 4000:5500]
    np.testing.assert_allclose(
        cancel(*arguments(pair, taps))[0][0], plain_rls(pair, taps, 0.999), atol=1e-7
    )


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("seed", range(4))
def test_the_papers_mixing(rate, seed):
    clean, pair = speech(20, rate), mixed(20, rate, seed)
    assert snr(clean, torchse.enhance(pair, rate, "dfrls")) > 25
    assert snr(clean, torchse.enhance(pair, rate, "dfrls", algorithm="nlms")) > 12


def test_state_carries_on_exactly():
    pair, lengths, levels, state, *settings = arguments(mixed(1), 8)
    head, middle, _ = cancel(pair[..., :3001], lengths, levels, state, *settings)
    tail = cancel(pair[..., 3001:], lengths, levels, middle, *settings)[0]
    assert torch.equal(
        torch.cat([head, tail], -1), cancel(pair, lengths, levels, state, *settings)[0]
    )


def test_it_recovers_from_a_forgetting_that_is_unstable():
    pair = mixed(20)
    pair[:, 40000:80000] = np.sin(np.arange(40000)) * [[1], [0.7]]  # too poor for 32 taps
    result = torchse.enhance(pair, 8000, "dfrls", taps=32, memory=100.0)
    assert np.isfinite(result).all()
    assert snr(speech(20, 8000)[-30000:], result[-30000:]) > 12


def test_gradcheck_with_the_filters_fixed():
    pair, lengths, levels, state, *settings = arguments(mixed(1)[:, 4000:4030], 4, step=0.0)
    state[0, :, kernels.FILTER, :4] = torch.tensor([[0.1, -0.2, 0.1, 0.4], [0.2, 0.1, -0.3, 0.3]])
    assert torch.autograd.gradcheck(
        lambda x: cancel(x, lengths, levels, state, *settings)[0], pair.requires_grad_()
    )


def test_the_gradient_is_the_adjoint_of_the_filters_that_were_used():
    pair = torch.from_numpy(mixed(2))[None].requires_grad_()
    value = torchse.load("dfrls")(pair)[0] @ torch.from_numpy(speech(2, 8000)).double()
    torch.testing.assert_close((torch.autograd.grad(value, pair)[0] * pair).sum(), value)


def test_the_operator_is_registered_rightly():
    pair, *rest = arguments(mixed(1)[:, :200], 4)
    assert set(torch.library.opcheck(cancel, (pair.requires_grad_(), *rest)).values()) == {
        "SUCCESS"
    }

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from signals import noise, snr, voice

import torchse
from torchse.dsp.bands import Bands
from torchse.errors import UsageError
from torchse.methods import lle


def random(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


def test_the_search_in_blocks_is_exact(monkeypatch):
    monkeypatch.setattr(lle, "SEARCH_BLOCK", 300)
    queries, exemplars = random(25, 6), random(40, 6, seed=1)
    expected = torch.cdist(queries, exemplars).argsort()[:, :5]
    assert torch.equal(lle.nearest(queries, exemplars, 5).sort().values, expected.sort().values)


@given(st.integers(0, 999))
def test_weights_recover_an_affine_combination(seed):
    points, weights = 30 * random(1, 4, 9, seed=seed), random(1, 4, seed=seed + 1).softmax(1)
    found = lle.embedding_weights((weights[:, None] @ points)[:, 0], points, 1e-9)
    torch.testing.assert_close(found, weights, atol=1e-4, rtol=0)


def test_identical_neighbours_share_the_weight():
    weights = lle.embedding_weights(torch.zeros(1, 3), torch.zeros(1, 4, 3), 1.0)
    assert weights[0].tolist() == pytest.approx([0.25] * 4)


def test_gradients():
    inputs = random(2, 5).requires_grad_(), random(2, 3, 5, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(lambda x, n: lle.embedding_weights(x, n, 0.1), inputs)


@given(st.integers(2, 257))
def test_bands_cover_every_bin(count):
    bands = Bands(count, 257, 16000)
    torch.testing.assert_close(
        bands.interpolate(bands.average(torch.ones(257))), torch.ones(257), atol=1e-3, rtol=0
    )


def test_a_post_filter_without_exemplars_says_so():
    with pytest.raises(UsageError, match="no exemplars"):
        torchse.enhance(noise(1), 16000, "ddae_ldc", weights=None)


@pytest.mark.parametrize("name", ["ddae_dl", "ddae_ldc"])
def test_exemplars_mend_a_users_weak_front_end(cli, corpora, tmp_path, name):
    (front := tmp_path / "weak.yaml").write_text("[{stage: wiener, floor_db: -3}]")
    pairs = "--clean", corpora / "clean", "--noisy", corpora / "noisy"
    cli(
        "train",
        name,
        *pairs,
        "--out",
        tmp_path / "out",
        f"front_end={front}",
        "count=300",
        "frames_each=4",
        "data.seconds=2",
    )
    assert [stage.name() for stage in torchse.load(tmp_path / "out").stages] == ["wiener", name[5:]]
    clean = voice(2, seed=9, pitch=150)
    before, after = (
        snr(clean, torchse.enhance(clean + noise(2, seed=9), 16000, m))
        for m in (front, tmp_path / "out")
    )
    assert after > before + 1.5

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
    monkeypatch.setattr(lle, "LEAST_ROWS", 1)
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


def collected(cli, corpora, out, model, *settings):
    pairs = "--clean", corpora / "clean", "--noisy", corpora / "noisy"
    cli(
        "train",
        model,
        *pairs,
        "--out",
        out,
        "count=200",
        "frames_each=1",
        "data.seconds=2",
        *settings,
    )
    return torchse.load(out)


def test_new_exemplars_start_from_untuned_settings(cli, corpora, tmp_path):
    (own := tmp_path / "own.yaml").write_text(
        "{train: exemplars, stages: [ddae, {stage: ldc, share: 0.7}]}"
    )
    untuned = {"ridge": 3.0, "continuity": 0.5, "residual": 0.9, "share": 1.0}
    for index, (model, settings, changed) in enumerate(
        [
            ("ddae_dl", [], {}),
            ("ddae_ldc", [], {}),
            (own, ["residual=0"], {"residual": 0, "share": 0.7}),
        ]
    ):
        stage = collected(cli, corpora, tmp_path / str(index), model, *settings).stages[1]
        assert {name: stage.settings()[name] for name in untuned} == untuned | changed


@pytest.mark.parametrize("name", ["dl", "ldc"])
def test_the_papers_form_is_plain_lle_of_log_spectra(name):
    """With no smoothing over frames, and where the prediction lies under the input."""
    settings = {"bands": 257, "depth_db": 200.0, "residual": 0, "continuity": 0, "neighbours": 5}
    stage = torchse.load(f"ddae_{name}", weights=None, ridge=0.1, **settings).stages[1].double()
    sources, targets = random(30, 514), random(30, 514, seed=1) / 4
    stage.set_exemplars(sources, targets - (3 if name == "ldc" else 0))
    estimate = (3 + random(1, 4, 257, seed=2).abs()).cdouble()
    noisy = estimate * (10 + random(1, 4, 257, seed=3).abs())
    origin = noisy[0].abs().log() * (name == "ldc")
    level = estimate[0].abs().log() - origin
    result = stage(noisy, estimate, torch.ones(1, 4, 1).double())[0].abs().log()
    for frame, query in enumerate(torch.cat([level, level.diff(dim=0, prepend=level[:1])], 1)):
        near = (sources - query).norm(dim=1).argsort()[:5]
        gram = (sources[near] - query) @ (sources[near] - query).T
        weights = (gram + 0.1 * gram.trace() / 5 * torch.eye(5)).inverse().sum(1)
        expected = (weights / weights.sum()) @ stage.log_targets[near, :257] + origin[frame]
        torch.testing.assert_close(result[frame], expected, atol=2e-3, rtol=0)


def test_the_papers_network_predicts_the_spectrum_itself():
    """Whatever the input, a network with a constant output gives that log power."""
    (stage,) = torchse.load("ddae_paper").stages
    stage.layers[-1].weight.data.zero_()
    stage.layers[-1].bias.data.fill_(0.25)
    spectrum = (1 + 9 * random(1, 5, 257).abs()).cfloat()
    result = stage(spectrum, spectrum, torch.ones(1, 5, 1))
    torch.testing.assert_close(result.abs() ** 2, torch.full((1, 5, 257), np.e), rtol=1e-3, atol=0)

import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from signals import noise, save, speech, two_microphones, voice
from sklearn.mixture import GaussianMixture

from torchse.speakers.gmm import fit_mixtures, log_likelihood, mixture_of
from torchse.speakers.models import speech_features


def clusters(seed, count=1500):
    rng = np.random.default_rng(seed)
    owner = rng.integers(4, size=count)
    return rng.normal(rng.normal(0, 1.5, (4, 5))[owner], rng.uniform(0.5, 1.5, (4, 5))[owner])


def test_likelihoods_and_fits_match_scikit_learn():
    points = torch.from_numpy(clusters(0))
    peer = GaussianMixture(4, covariance_type="diag", random_state=0).fit(points)
    theirs = mixture_of(
        *map(torch.from_numpy, (peer.weights_[:, None], peer.means_, peer.covariances_))
    )
    np.testing.assert_allclose(log_likelihood(theirs, points), peer.score_samples(points))
    ours = fit_mixtures(points[None], torch.tensor([1500]), 4)[0]
    assert log_likelihood(ours, points).mean() > peer.score(points) - 0.02


@given(st.integers(0, 99), st.integers(20, 300))
def test_each_step_raises_the_likelihood_and_ignores_padding(seed, count):
    points, counts = (
        torch.from_numpy(np.stack([clusters(seed, 300), clusters(100, 300)])),
        torch.tensor([count, 300]),
    )
    fits = [fit_mixtures(points, counts, 3, steps)[0] for steps in range(6)]
    assert (np.diff([log_likelihood(fit, points[0, :count]).mean() for fit in fits]) > -1e-5).all()
    torch.testing.assert_close(fits[-1], fit_mixtures(points[:1, :count], counts[:1], 3, 5)[0])


def test_features_leave_out_the_level_and_the_silence():
    wave = torch.from_numpy(speech(4, 8000) + noise(4, 8000, level=1e-3))
    features = speech_features(wave)
    assert features.shape[1] == 26 and 150 < len(features) < 380
    torch.testing.assert_close(speech_features(wave / 300), features, atol=1e-2, rtol=0)
    paused = torch.cat([wave, torch.from_numpy(noise(3, 8000, level=1e-3)), torch.zeros(80000)])
    assert len(speech_features(paused)) == pytest.approx(len(features), rel=0.1)


def talker(number, seconds, seed):
    return lfilter([1, 0.3 * number - 0.5], [1], voice(seconds, seed, 100 + 60 * number)).astype(
        "f"
    )


def test_enrol_and_identify_after_an_enhancer(cli, tmp_path, out):
    for k, name in enumerate(["ann/a.wav", "=bo/chapter/b.flac", "cy.wav"]):
        save(tmp_path / "speakers" / name, talker(k, 10, 0) + noise(10, level=1e-3))
        save(
            tmp_path / f"calls/{k}.wav",
            two_microphones(talker(k, 5, 1) + noise(5, seed=2, level=1e-3), noise(5, seed=1)).T,
        )
    save(tmp_path / "calls/silent.wav", np.zeros((8000, 2)))
    assert "3 speakers" in cli("enrol", tmp_path / "speakers", "--out", out)
    assert "--overwrite" in cli("enrol", tmp_path / "speakers", "--out", out, status=2)
    cli("identify", out, tmp_path / "calls", "-m", "dfrls", "--out", tmp_path / "who.csv", status=1)
    rows = list(csv.DictReader((tmp_path / "who.csv").read_text("utf-8-sig").splitlines()))
    assert [row["speaker"] for row in rows] == ["ann", "'=bo", "cy", ""]
    assert rows[-1]["error"] == "it has no speech"
    assert "| cy.wav | cy " in cli("identify", out, tmp_path / "speakers/cy.wav")


def test_real_speakers_after_dfrls(cli, data, out):
    printed = cli(
        "run",
        "paper_dfrls",
        f"speech={data}/speech",
        f"noisex={data}/eval/noisex",
        "speakers.count=6",
        "speakers.tests=1",
        "speakers.test_seconds=10",
        "--out",
        out,
    )
    assert "85.000" in printed
    (table,) = out.glob("run-*/results.csv")
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    rates = {
        s: np.mean([float(r["identified"]) for r in rows if r["system"] == s])
        for s in ("clean speech", "noisy input", "dfrls")
    }
    assert rates["dfrls"] > rates["clean speech"] - 10 > rates["noisy input"]

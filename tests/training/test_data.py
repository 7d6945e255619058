"""The cache, the splits and the mixer."""

import numpy as np
import pytest
import torch
from signals import noisy, save, snr

from torchse import config
from torchse.training.cache import cached_corpus, cached_pairs
from torchse.training.corpus import Clip, Corpus
from torchse.training.mixing import Mixer, MixSettings, Pairs

CPU = torch.device("cpu")
SHARES = [
    "babble",
    "coloured",
    "second_noise",
    "fluctuating",
    "reverberant",
    "telephone",
    "faint_noise",
    "speech_alone",
    "noise_alone",
]


@pytest.fixture
def mix(corpora, tmp_path):
    def run(seed=0, **changes):
        settings = config.read_yaml(config.options("data")["mixed"]) | dict.fromkeys(SHARES, 0)
        sources = (cached_corpus(corpora / name, 16000, tmp_path) for name in ("speech", "noise"))
        mixer = Mixer(*sources, MixSettings(**settings | {"seconds": 1.5} | changes), CPU)
        return mixer(6, np.random.default_rng(seed))

    return run


def test_the_cache_is_reused_until_a_file_changes(tmp_path):
    source, cache = tmp_path / "speech", tmp_path / "cache"
    save(source / "a.flac", noisy(1, 48000), 48000)
    (source / "broken.wav").touch()
    assert [clip.length for clip in cached_corpus(source, 16000, cache).clips] == [16000]
    written = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    cached_corpus(source, 16000, cache)
    assert written == {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    save(source / "a.flac", noisy(2))
    corpus = cached_corpus(source, 16000, cache)
    assert snr(noisy(2) / np.abs(noisy(2)).max(), corpus.samples[:, 0]) > 60


@pytest.mark.parametrize("holdout", [set(), {"speaker1", "speaker2"}])
def test_validation_speakers_are_unseen(corpora, tmp_path, holdout):
    parts = cached_corpus(corpora / "speech", 16000, tmp_path).split(holdout, 0.05)
    training, validation = (set(part.group_lengths()) for part in parts)
    assert validation >= holdout and validation and not training & validation
    assert len(training | validation) == 4


def test_a_lone_recording_is_cut_in_two(corpora, tmp_path):
    training, validation = cached_corpus(corpora / "noise/kind0", 16000, tmp_path).split((), 0.25)
    assert (training.clips[0].length, validation.clips[0].start) == (36000, 36000)


def test_mixtures_have_the_snr_and_level_asked_for(mix):
    mixed, clean = mix(
        snr_db=[7, 7],
        level_db=[-20, -20],
        babble=0.5,
        reverberant=0.5,
        fluctuating=0.5,
        second_noise=0.5,
    )
    assert [snr(*pair) for pair in zip(clean, mixed, strict=True)] == pytest.approx(
        [7] * 6, abs=0.01
    )
    assert mixed.square().mean(1).tolist() == pytest.approx([0.01] * 6, rel=1e-3)


def test_a_batch_depends_on_the_seed_alone(mix):
    assert torch.equal(mix()[0], mix()[0]) and not torch.equal(mix()[0], mix(seed=1)[0])


def test_special_examples(mix):
    assert torch.equal(*mix(speech_alone=1))
    assert not mix(noise_alone=1)[1].any()
    spectrum = torch.fft.rfft(mix(telephone=1)[0]).abs()
    assert spectrum[:, spectrum.shape[1] // 2 + 1 :].max() < 1e-5 * spectrum.max()


def test_speed_moves_the_pitch(corpora, tmp_path):
    tone = save(tmp_path / "tone/a.wav", 0.5 * np.sin(2 * np.pi * 1000 * np.arange(800000) / 16000))
    settings = config.read_yaml(config.options("data")["mixed"]) | {
        "speech_speeds": [1.25],
        "noise_alone": 0,
    }
    corpus = cached_corpus(tone, 16000, tmp_path)
    clean = Mixer(corpus, corpus, MixSettings(**settings), CPU)(1, np.random.default_rng(0))[1]
    assert torch.fft.rfft(clean).abs().argmax() * 16000 / clean.shape[1] == pytest.approx(
        1250, abs=1
    )


def test_pairs_stay_aligned(corpora, tmp_path):
    corpus = cached_pairs(corpora / "noisy", corpora / "clean", 16000, tmp_path)
    assert snr(*reversed(Pairs(corpus, 1, CPU)(8, np.random.default_rng(0)))) > 8


@pytest.mark.parametrize("overhang", [None, 0, 0.5])
def test_crops_stay_within_one_clip(overhang):
    ramps = np.r_[1:6, 101:131].astype(np.float16)[:, None]
    corpus = Corpus(ramps, [Clip("short", 0, 5), Clip("long", 5, 30)], 16000)
    crops = corpus.crops(200, 12, np.random.default_rng(0), CPU, overhang)[..., 0].numpy()
    for crop in crops:
        heard = crop[crop > 0]
        assert set(np.diff(heard)) <= ({1, -4} if overhang is None else {1})
        assert len(heard) >= {None: 12, 0: 12 if heard[0] > 100 else 5, 0.5: 3}[overhang]
    assert set(crops.flat) - {0} == set(ramps.flat)

"""The cache, the splits and the mixer."""

import numpy as np
import pytest
import torch
from signals import noisy, save, snr

from torchse.config.files import options, read_yaml
from torchse.training.cache import cached_corpus, cached_pairs
from torchse.training.corpus import Corpus, Span
from torchse.training.examples import Pairs
from torchse.training.mixing.mixer import Mixer
from torchse.training.mixing.settings import MixSettings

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
    "turns",
    "whispered",
    "high",
    "sung",
    "laughing",
    "screaming",
    "hum",
    "clicks",
    "rumble",
]


@pytest.fixture
def mix(corpora, tmp_path):
    def run(seed=0, **changes):
        settings = read_yaml(options("data")["mixed"]) | dict.fromkeys(SHARES, 0)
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
    mixed, clean, _ = mix(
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
    assert torch.equal(*mix(speech_alone=1)[:2])
    assert not mix(noise_alone=1)[1].any()
    spectrum = torch.fft.rfft(mix(telephone=1)[0]).abs()
    assert spectrum[:, spectrum.shape[1] // 2 + 1 :].max() < 1e-5 * spectrum.max()


def test_turns_have_very_different_levels_which_the_weight_evens_out(mix):
    def spread_db(waves):
        levels = waves.unflatten(1, (6, -1)).square().mean(-1).log10() * 10
        return levels.amax(1) - levels.amin(1)

    batches = [mix(seed, turns=1, snr_db=[15, 15], seconds=3) for seed in range(4)]
    plain = torch.cat([spread_db(batch.noisy) for batch in batches])
    weighted = torch.cat([spread_db(batch.noisy * batch.weight) for batch in batches])
    assert plain.max() > 30 and (weighted - plain)[plain > 30].mean() < -10
    assert (mix(turns=1, turn_levelling=0).weight == 1).all()


def periodicity(waves):
    """The highest autocorrelation of each wave's loudest 32 ms, and the pitch at which it lies."""
    frames = waves.unflatten(1, (-1, 512))
    loudest = frames[range(len(waves)), frames.norm(dim=-1).argmax(1)]
    correlation = torch.fft.irfft(torch.fft.rfft(loudest, 1024).abs().square())
    peak, lag = (correlation[:, 12:200] / correlation[:, :1]).max(1)
    return peak, 16000 / (lag + 12)


def test_changed_voices(mix):
    voicing, pitch = periodicity(mix().clean)
    assert periodicity(mix(whispered=1).clean)[0].mean() < voicing.mean() - 0.15
    for kind in ("high", "sung", "laughing", "screaming"):
        clean = torch.cat([mix(seed, **{kind: 1}).clean for seed in range(3)])
        assert periodicity(clean)[1].mean() > 1.25 * pitch.mean(), kind


@pytest.mark.parametrize("kind", ["hum", "clicks", "rumble"])
def test_made_noises_are_peakier_than_the_recorded_hiss(mix, kind):
    def crest(**shares):
        noise = mix(noise_alone=1, noise_eq_db=0, noise_speeds=[1], **shares).noisy
        values = (noise if kind == "clicks" else torch.fft.rfft(noise)).abs()
        return (values.amax(1) / values.mean(1)).median()

    assert crest(**{kind: 1}) > 3 * crest()


def test_the_corpus_own_rumble_is_no_target(mix):
    def share_under_30_hz(**changes):
        spectrum = torch.fft.rfft(mix(**changes).clean).abs().square()
        return spectrum[:, :45].sum() / spectrum.sum()

    assert share_under_30_hz() < 0.01 * share_under_30_hz(low_cut_hz=0)


def test_favoured_groups_are_drawn_more_often():
    samples = np.repeat([[0], [1]], 10, 0).astype(np.float16)
    corpus = Corpus(samples, [Span("plain", 0, 10), Span("rare_1", 10, 10)], 16000)
    crops = corpus.favouring([["rare_*", 3]]).crops(2000, 1, np.random.default_rng(0), CPU)
    assert crops.mean() == pytest.approx(0.75, abs=0.03)


def test_speed_moves_the_pitch(corpora, tmp_path):
    tone = save(tmp_path / "tone/a.wav", 0.5 * np.sin(2 * np.pi * 1000 * np.arange(800000) / 16000))
    settings = read_yaml(options("data")["mixed"]) | {
        "speech_speeds": [1.25],
        **dict.fromkeys(SHARES, 0),
    }
    corpus = cached_corpus(tone, 16000, tmp_path)
    clean = Mixer(corpus, corpus, MixSettings(**settings), CPU)(1, np.random.default_rng(0))[1]
    assert torch.fft.rfft(clean).abs().argmax() * 16000 / clean.shape[1] == pytest.approx(
        1250, abs=1
    )


def test_pairs_stay_aligned(corpora, tmp_path):
    corpus = cached_pairs(corpora / "noisy", corpora / "clean", 16000, tmp_path)
    assert snr(*reversed(Pairs(corpus, 1, CPU)(8, np.random.default_rng(0))[:2])) > 8


@pytest.mark.parametrize("overhang", [None, 0, 0.5])
def test_crops_stay_within_one_clip(overhang):
    ramps = np.r_[1:6, 101:131].astype(np.float16)[:, None]
    corpus = Corpus(ramps, [Span("short", 0, 5), Span("long", 5, 30)], 16000)
    crops = corpus.crops(200, 12, np.random.default_rng(0), CPU, overhang)[..., 0].numpy()
    for crop in crops:
        heard = crop[crop > 0]
        assert set(np.diff(heard)) <= ({1, -4} if overhang is None else {1})
        assert len(heard) >= {None: 12, 0: 12 if heard[0] > 100 else 5, 0.5: 3}[overhang]
    assert set(crops.flat) - {0} == set(ramps.flat)

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from signals import noise, snr, speech, two_microphones

import torchse
from torchse.dsp.scan import linear_scan
from torchse.evaluation.metrics import si_sdr
from torchse.evaluation.pairs import Pair
from torchse.experiments.rooms import filter_scores
from torchse.methods.covariance import block_updates, covariances, quadratic_form, to_blocks
from torchse.methods.pmwf import beamformer, presence_odds, rank_one_beamformer, speech_covariance
from torchse.models import checkpoint

FILTERS = {"mvdr": {}, "mcwf": {}, "pmwf": {}, "pmwf_guided": {}, "array": {}}


def normal(*shape, seed=0, dtype=torch.complex128):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def positive(channels, seed):
    root = normal(channels, 3 * channels, seed=seed)
    return root @ root.mH / channels


@given(st.integers(1, 70))
def test_the_scan_is_the_loop(steps):
    decay, inputs = normal(2, steps, 1, dtype=torch.float64).sigmoid(), normal(2, steps, 3)
    state, expected = 0, []
    for step in range(steps):
        expected.append(state := decay[:, step] * state + inputs[:, step])
    torch.testing.assert_close(linear_scan(decay, inputs), torch.stack(expected, 1))


@given(st.integers(2, 6), st.integers(0, 99))
def test_batched_inverses_match_the_slides_rank_one_update(channels, seed):
    y, presence = (
        normal(1, channels, 60, 1, seed=seed),
        normal(1, 1, 60, 1, dtype=torch.float64).sigmoid(),
    )
    share, outer = block_updates(to_blocks(y, 1), to_blocks(1 - presence, 1), 0.95)
    fading = (1 - share).cumprod(1) * torch.eye(channels)  # the slides start from some matrix
    ours = torch.linalg.inv(linear_scan(1 - share, share * outer) + fading)[0, :, 0]
    inverse = torch.eye(channels, dtype=y.dtype)
    for frame in range(60):
        alpha, vector = 0.95 + 0.05 * presence[0, 0, frame], y[0, :, frame]
        whitened = inverse @ vector
        inverse = (
            inverse - whitened @ whitened.mH / (alpha / (1 - alpha) + vector.mH @ whitened)
        ) / alpha
        torch.testing.assert_close(ours[frame], inverse)


def test_the_quadratic_form_of_blocks():
    y, matrix = normal(1, 3, 7, 2), positive(3, 1)
    ours = quadratic_form(to_blocks(y, 4), matrix, y[:, 0])
    torch.testing.assert_close(ours, torch.einsum("bitf,ij,bjtf->btf", y.conj(), matrix, y).real)


def test_covariances_go_on_from_their_state():
    blocks = to_blocks(normal(1, 3, 40, 2), 4)
    weights = to_blocks(normal(1, 1, 40, 2, dtype=torch.float64).sigmoid(), 4)
    whole, states = covariances(blocks, weights, 0.9)
    torch.testing.assert_close(
        covariances(blocks[:, 6:], weights[:, 6:], 0.9, states[:, 5])[0], whole[:, 6:]
    )


@given(st.integers(2, 8), st.sampled_from([0, 0.5, 1, 3]), st.integers(1, 50), st.integers(0, 99))
def test_for_rank_one_speech_these_are_the_slides_equations(channels, beta, focus, seed):
    steering, y, noise = (
        normal(channels, 1, seed=seed),
        normal(channels, 1, seed=100),
        positive(channels, 101),
    )
    speech, inverse = steering @ steering.mH, torch.linalg.inv(noise)
    ratio = inverse @ (speech + noise)
    xi = ratio.trace().real - channels
    gamma = (y.mH @ (ratio @ inverse - inverse) @ y).real
    weights = beamformer(speech, noise, focus, floor=0)
    torch.testing.assert_close(
        weights * xi / (beta + xi), (ratio - torch.eye(channels))[:, :1] / (beta + xi)
    )
    torch.testing.assert_close(rank_one_beamformer(speech, noise), weights)
    output_snr = (weights.mH @ y).abs() ** 2 / (weights.mH @ noise @ weights).real
    torch.testing.assert_close(
        presence_odds(output_snr, xi, 0.75).sigmoid(),
        1 / (1 + 3 * (1 + xi) * torch.exp(-gamma / (1 + xi))),
    )


@given(st.integers(2, 8), st.integers(0, 99))
def test_the_speech_covariance_is_never_negative(channels, seed):
    assert (
        torch.linalg.eigvalsh(
            speech_covariance(positive(channels, seed), positive(channels, 100))
        ).min()
        > 0
    )


def test_gradcheck():
    def weights(spectra, presence):
        blocks = to_blocks(spectra, 4)
        mixture, noise = (
            covariances(blocks, to_blocks(w, 4), 0.8)[0] for w in (presence**0, presence)
        )
        return beamformer(speech_covariance(mixture, noise), noise, 3.0, 0.3)

    inputs = normal(1, 2, 11, 1), normal(1, 1, 11, 1, dtype=torch.float64).sigmoid()
    assert torch.autograd.gradcheck(weights, [x.requires_grad_() for x in inputs])


def arriving(wave, delays):
    hertz = np.fft.rfftfreq(len(wave), 1 / 16000)
    return np.fft.irfft(np.fft.rfft(wave) * np.exp(-2j * np.pi * hertz * delays[:, None])).astype(
        "f"
    )


@pytest.mark.parametrize(
    ("microphones", "metres"), [(2, 0.1), (3, 0.05), (4, 0.1), (8, 0.3), (5, 3)]
)
def test_a_point_noise_in_any_geometry(microphones, metres):
    rng, clean = np.random.default_rng(microphones), speech(5)
    places = rng.uniform(0, metres, (microphones, 3))
    talker, fan = (
        np.linalg.norm(places - source, axis=1) / 343 for source in ([2, 1, 0], [-1, -2, 1])
    )
    image = arriving(clean, talker)
    audio = image + arriving(noise(5, level=clean.std()), fan)
    audio += rng.normal(0, 0.01 * clean.std(), audio.shape)
    gains = {
        name: snr(image[0], torchse.enhance(audio, 16000, name)) - snr(image[0], audio[0])
        for name in FILTERS
    }
    assert min(gains.values()) > 8, gains


@pytest.mark.parametrize("samples", [1, 300, 3000])
def test_fewer_frames_than_microphones(samples):
    audio = noise(8).reshape(16, -1)[:, :samples]
    assert (
        torchse.load("pmwf")(torch.from_numpy(audio)[None]).abs().max() <= 2 * np.abs(audio).max()
    )


@pytest.mark.parametrize("name", ["pmwf", "pmwf_paper"])
def test_the_images_add_up_to_the_output(name):
    image, hiss = (arriving(x, np.array([0, d])) for x, d in ((speech(3), 1e-4), (noise(3), -2e-4)))
    scores = filter_scores(torchse.load(name), image, hiss)
    error = np.mean((torchse.enhance(image + hiss, 16000, name) - image[0]) ** 2)
    parts = np.var(image[0]) * 10 ** (scores["distortion"] / 10) + np.var(hiss[0]) / 10 ** (
        scores["noise_reduction"] / 10
    )
    assert parts == pytest.approx(error, rel=0.25)


def test_without_pooling_the_slides_presence_gates_the_noise_covariance():
    audio = two_microphones(speech(3), noise(3))
    low, high = (
        torchse.enhance(audio, 16000, "mcwf", pooled=False, absence=q) for q in (0.001, 0.999)
    )
    assert snr(low, high) < 40


def test_the_post_filter_changes_the_guided_output_and_keeps_the_speech():
    audio = two_microphones(speech(3), noise(3))
    plain, filtered = (
        torchse.enhance(audio, 16000, "pmwf_guided", post_filter=p) for p in (0, 0.3)
    )
    assert snr(plain, filtered) < 80 and snr(speech(3), filtered) > snr(speech(3), audio[0]) + 3


def test_a_loss_on_the_guided_output_trains_the_network(cli, corpora, out):
    sources = "--speech", corpora / "speech", "--noise", corpora / "noise"
    settings = "steps=3", "batch_size=2", "validation_clips=2", "data.seconds=1.5", "freeze=[pmwf]"
    cli("train", "pmwf_guided", *sources, "--out", out, *settings)
    trained = checkpoint.read_tensors(out / "resume.safetensors")[0]
    for name, before in torchse.load("pmwf_guided").state_dict().items():
        assert torch.equal(before, trained[f"model/{name}"]) == name.startswith("stages.1"), name


@pytest.mark.parametrize("kind", ["point", "diffuse"])
@pytest.mark.parametrize(("name", "settings"), [*FILTERS.items(), ("pmwf", {"mmse": False})])
def test_real_images(data, kind, name, settings):
    image, hum = (
        soundfile.read(data / f"array/images/{file}.flac")[0].T
        for file in ("speech", f"noise_{kind}")
    )
    audio = image + hum * image[0].std() / hum[0].std()
    before, after = (
        si_sdr(Pair(image[0], x, 16000))
        for x in (audio[0], torchse.enhance(audio, 16000, name, **settings))
    )
    print(f"{name} {settings} {kind}: {before:.1f} to {after:.1f} dB")
    assert after > before + 1

"""`torchse.enhance`: rates, shapes, types, windows and the band above the model's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from signals import MODELS, heard_by, level_db, noise, noisy, snr, speech
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchse
from torchse.engine import compute, windows
from torchse.errors import UsageError


class Unchanged(torchse.Stage):
    def forward(self, noisy, estimate, valid):
        return estimate


class Fading(torchse.ArrayStage):
    """Its gain depends on how many samples came before."""

    needs = replace(torchse.ArrayStage.needs, has_state=True)

    def forward(self, microphones, estimate, lengths):
        return self.resume(microphones, estimate, lengths, {}, 0)[0]

    def resume(self, microphones, estimate, lengths, state, step):
        start = state.get("start", lengths.new_zeros(()))
        faded = estimate / (1 + (start + torch.arange(estimate.shape[1]).to(start)) / 1e5)
        return faded, {"start": start + step}


IDENTITY = torchse.Enhancer([Unchanged()])


@given(st.sampled_from([8000, 11025, 16000, 16001, 44100, 48000]), st.integers(1, 9000))
def test_any_rate_and_length_comes_back_whole(rate, samples):
    audio = noise(2, level=0.1)[:samples]
    np.testing.assert_allclose(torchse.enhance(audio, rate, IDENTITY), audio, atol=1e-5)


@pytest.mark.parametrize("seconds", [28, 30, 40, 56, 68])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_nothing_is_lost_or_added_at_window_borders(seconds, extra):
    audio = noise(70, level=0.1)[: seconds * 16000 + extra]
    np.testing.assert_allclose(torchse.enhance(audio, 16000, IDENTITY), audio, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_windows_are_as_good_as_one_piece(name):
    model = torchse.load(name)
    scale = model.context_seconds // 2
    clean = speech(45 * scale)
    audio = heard_by(model, clean, noise(45 * scale))
    with torch.no_grad():
        whole = model(torch.from_numpy(audio[None]))[0].numpy()
    windowed = torchse.enhance(audio, 16000, name)
    border = slice(*(scale * 16000 * (2 * windows.STEP + k) for k in (0, 2)))
    for part in (slice(None), border):
        assert abs(snr(clean[part], windowed[part]) - snr(clean[part], whole[part])) < 0.3


def test_state_is_carried_across_windows():
    model, audio = torchse.Enhancer([Fading()]), noise(500).reshape(2, -1)
    assert snr(model(torch.from_numpy(audio[None]))[0], torchse.enhance(audio, 16000, model)) > 80


@pytest.mark.parametrize("rate", [8000, 16001, 44100])
def test_other_rates_are_enhanced(rate):
    clean, audio = speech(4, rate), noisy(4, rate)
    assert snr(clean, torchse.enhance(audio, rate)) > snr(clean, audio) + 3


@pytest.mark.parametrize("name", MODELS)
def test_noise_alone_is_suppressed(name):
    audio = heard_by(torchse.load(name), 0 * noise(10), noise(10))
    assert level_db(torchse.enhance(audio, 16000, name)) < level_db(noise(10)) - 10


# Two papers' own forms distort speech. The slides report -5.8 dB of distortion for theirs.
LEAST_CLEAN_SNR = {"default": 30, "ddae_paper": 10, "pmwf_paper": 5}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("gain", [1, 1e-3])
def test_clean_speech_comes_through(name, gain):
    clean = gain * speech(8)
    audio = heard_by(torchse.load(name), clean, 0 * clean)
    assert snr(clean, torchse.enhance(audio, 16000, name)) > LEAST_CLEAN_SNR.get(name, 15)


def test_the_default_keeps_bright_sibilants():
    """This voice's sibilants peak at 7 kHz, where the training speech is weak."""
    high_pass = signal.butter(8, 6000, "high", fs=16000, output="sos")
    assert snr(*signal.sosfilt(high_pass, [speech(5), torchse.enhance(noisy(5), 16000)])) > 10


def test_shapes():
    stereo = np.stack([noisy(1), noisy(1, seed=1)])
    apart = np.stack([torchse.enhance(channel, 16000) for channel in stereo])
    np.testing.assert_allclose(torchse.enhance(stereo, 16000, link=False), apart, atol=1e-5)
    np.testing.assert_allclose(torchse.enhance(stereo[:, None], 16000), apart[:, None], atol=1e-5)
    linked = torchse.enhance(stereo, 16000)
    np.testing.assert_allclose(torchse.enhance(stereo.T, 16000), linked.T, atol=1e-5)
    assert torchse.enhance(np.zeros((2, 0)), 16000).shape == (2, 0)


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [("i2", 2**15, 0), (">i2", 2**15, 0), ("i4", 2**31, 0), ("u1", 128, 128), ("f8", 1, 0)],
)
def test_sample_types(dtype, scale, zero):
    audio = (noisy(1).astype(float) * scale + zero).astype(dtype)
    expected = torchse.enhance((audio.astype(float) - zero) / scale, 16000)
    result = torchse.enhance(audio, 16000)
    assert result.dtype == audio.dtype
    np.testing.assert_allclose(
        (result.astype(float) - zero) / scale, expected, atol=min(0.6 / scale, 0.005) + 1e-6
    )
    assert np.array_equal(torchse.enhance(audio, 16000, strength=0), audio)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_tensor_gives_a_tensor(dtype):
    result = torchse.enhance(torch.from_numpy(noisy(1)).to(dtype).requires_grad_(), 16000)
    assert result.dtype == dtype
    assert snr(torchse.enhance(noisy(1), 16000), result.float()) > 35


def test_strength_mixes_the_input_back():
    audio = noisy(2)
    expected = 0.7 * torchse.enhance(audio, 16000) + 0.3 * audio
    np.testing.assert_allclose(torchse.enhance(audio, 16000, strength=0.7), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("audio", "rate", "options", "message"),
    [
        (np.array([0, np.nan]), 16000, {}, "NaN"),
        (np.arange(9), 16000, {}, "int64"),
        ([0.0], 16000, {}, "array or a tensor"),
        (np.zeros(9), 16, {}, "sample rate"),
        (np.zeros(9), 16000, {"strength": 2}, "from 0 to 1"),
        (np.zeros(9), 16000, {"device": "gpu"}, "unknown device"),
    ],
)
def test_bad_input(audio, rate, options, message):
    with pytest.raises(UsageError, match=message):
        torchse.enhance(audio, rate, **options)


def test_a_batch_that_runs_out_of_memory_is_split():
    class Small(torchse.Stage):
        def forward(self, noisy, estimate, valid):
            if len(estimate) > 2:
                raise torch.OutOfMemoryError
            return estimate

    clips = noise(7).reshape(7, -1)
    np.testing.assert_allclose(torchse.enhance(clips, 16000, Small()), clips, atol=1e-6)


class Ledger(TorchDispatchMode):
    """Notes each operation that takes values from the device to the host."""

    def __init__(self):
        super().__init__()
        self.copies = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if any(x.is_meta for x in tree_leaves(args) if torch.is_tensor(x)):
            self.copies += [
                function for x in tree_leaves(result) if torch.is_tensor(x) and x.is_cpu
            ]
        return result


@pytest.mark.parametrize(
    ("name", "shape", "rate", "dtype"),
    [
        ("default", (5, 600), 16000, torch.float32),
        ("wiener", (2, 70 * 44100), 44100, torch.int16),
        ("ddae", (3, 45 * 48000), 48000, torch.bfloat16),
        ("pmwf", (3, 130 * 16000), 16000, torch.float32),
    ],
)
def test_a_tensor_on_a_device_never_visits_the_host(name, shape, rate, dtype):
    """Any wait for a value fails on the meta device."""
    audio = torch.empty(shape, dtype=dtype, device="meta")
    with Ledger() as ledger:
        result = torchse.enhance(audio, rate, name, strength=0.9)
    assert not ledger.copies
    assert (result.device, result.dtype, result.shape[-1]) == (audio.device, dtype, shape[-1])


@pytest.mark.parametrize("seconds", [30, 100, 400])
def test_windows_join_alike_however_many_share_a_batch(monkeypatch, seconds):
    audio = noisy(130)
    expected = torchse.enhance(audio, 16000, "wiener", device="cpu")
    monkeypatch.setattr(compute.traits_of, "__defaults__", (seconds,))
    assert snr(expected, torchse.enhance(audio, 16000, "wiener", device="cpu")) > 90


def test_arrays_that_pytorch_cannot_share():
    audio = noisy(1)
    expected = torchse.enhance(audio, 16000)
    backwards = audio[::-1].copy()[::-1]
    read_only = np.frombuffer(audio.tobytes(), audio.dtype)
    for other in (backwards, read_only):
        assert np.array_equal(torchse.enhance(other, 16000), expected)


def test_threads_give_the_same_result_and_leave_the_callers_alone():
    audio, before = noise(180).reshape(18, -1), torch.get_num_threads()
    try:
        results = []
        for threads in (1, 2):
            torch.set_num_threads(threads)
            results.append(torchse.enhance(audio, 16000, device="cpu"))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    np.testing.assert_allclose(*results, atol=1e-6)


def test_minutes_of_noise_stay_suppressed():
    seconds = torchse.enhance(noise(150), 16000).reshape(150, -1)
    assert max(map(level_db, seconds)) < level_db(noise(1)) - 20

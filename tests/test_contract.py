"""What every model guarantees. The models are found in `conf/model`."""

import copy
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from signals import MODELS, heard_by, noise, noisy, snr, speech
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchse
from torchse.errors import UsageError
from torchse.models.checkpoint import fingerprint
from torchse.models.registry import built_in


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return torchse.load(request.param)


def run(model, wave, lengths=None):
    with torch.no_grad():
        wave = torch.as_tensor(wave)
        return model(wave if wave.ndim == 2 + model.is_array else wave[None], lengths)


def mixture(model, seconds):
    return heard_by(model, speech(seconds), noise(seconds))


def test_every_built_in_stage_is_in_a_model():
    assert {stage.name() for name in MODELS for stage in torchse.load(name).stages} == set(
        built_in()
    ) - {"treble"}


@pytest.mark.parametrize("samples", [1, 2, 255, 256, 257, 512, 4001])
def test_length_is_kept(model, samples):
    result = run(model, mixture(model, 1)[..., -samples:])
    assert result.shape == (1, samples)
    assert result.isfinite().all()


def test_there_is_no_delay(model):
    clean, result = speech(3), run(model, mixture(model, 3))[0].numpy()
    match = [
        clean[300:-300] @ result[300 + lag : len(result) - 300 + lag] for lag in range(-299, 300)
    ]
    assert np.argmax(match) == 299


def test_noise_is_removed(model):
    clean = signal.sosfilt(signal.butter(8, 5500, fs=16000, output="sos"), speech(5)).astype("f")
    assert (
        snr(clean, run(model, heard_by(model, clean, noise(5)))[0])
        > snr(clean, clean + noise(5)) + 2
    )


@settings(max_examples=8)
@given(st.integers(1, 24000), st.integers(0, 3000))
def test_batch_independent(model, samples, spare):
    clip = torch.from_numpy(mixture(model, 2)[..., 8000 : 8000 + samples])
    shape = 2, *clip.shape[:-1], 24000 + spare
    batch = 9 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    batch[1, ..., :samples] = clip
    together = run(model, batch, torch.tensor([batch.shape[-1], samples]))[1]
    torch.testing.assert_close(together[:samples], run(model, clip)[0], atol=2e-5, rtol=1e-3)
    assert not together[samples:].any()


@pytest.mark.parametrize("gain", [1e-3, 0.037, 1.7, -1.0])
def test_level_independent(model, gain):
    wave = mixture(model, 2)
    assert snr(run(model, wave), run(model, gain * wave) / gain) > 70


AWKWARD = {
    "silence": np.zeros(8000),
    "dc": np.full(8000, 0.5),
    "clipped": np.clip(50 * noisy(1), -1, 1),
    "impulse": np.eye(1, 8000, 4000)[0],
    "tone": np.sin(np.arange(8000) * np.pi / 8),
    "gap": np.concatenate([noisy(1), np.zeros(80000), noisy(1)]),
    "one sample": np.ones(1),
    "denormal": np.full(8000, 1e-40),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_finite_with_finite_gradients(model, name):
    wave = heard_by(model, AWKWARD[name], 0 * AWKWARD[name])
    wave = torch.tensor(wave[None], dtype=torch.float32, requires_grad=True)
    result = model(wave)
    gradients = torch.autograd.grad(result.square().sum(), [wave, *model.parameters()])
    assert all(tensor.isfinite().all() for tensor in (result, *gradients))
    assert result.abs().max() <= 3 * wave.abs().max()  # so silence gives silence


def test_an_empty_clip_in_a_batch(model):
    wave = mixture(model, 1)
    result = run(model, np.stack([wave, np.nan * wave]), torch.tensor([16000, 0]))
    assert result.isfinite().all()
    assert not result[1].any()


@pytest.mark.parametrize("name", MODELS)
def test_repeatable_and_leaves_global_state_alone(name):
    def state():
        generators = (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        )
        return generators, torch.get_num_threads(), torch.is_grad_enabled(), torch.tensor(1e-40) > 0

    before = state()
    model = torchse.load(name)
    weights, first = fingerprint(model), run(model, mixture(model, 1))
    run(model, mixture(model, 2))
    torchse.enhance(mixture(model, 1), 16000, name)
    assert torch.equal(first, run(model, mixture(model, 1)))
    assert torch.equal(first, run(torchse.load(name), mixture(model, 1)))
    assert (weights, before) == (fingerprint(model), state())


def test_gradients_match_finite_differences(model):
    if model.stages[0].name() == "dfrls":
        pytest.skip("its gradient holds the filters constant: see test_dfrls.py")
    model = copy.deepcopy(model).double()
    for stage in model.stages:
        for name in stage.tunables():  # room for a step up
            getattr(stage, name).data.clamp_(max=stage.fields[name].highest - 1e-6)
    wave = torch.from_numpy(mixture(model, 1.2)[None, ..., 6000:]).double().requires_grad_()
    clean = torch.from_numpy(speech(1.2)[None, 6000:])
    generator = torch.Generator().manual_seed(0)

    def loss():
        return (model(wave) - clean).square().sum()

    for tensors in ([wave], list(model.parameters())):
        gradients = torch.autograd.grad(loss(), tensors)
        assert all(gradient.any() for gradient in gradients)
        steps = [1e-8 * torch.rand(t.shape, generator=generator, dtype=t.dtype) for t in tensors]
        with torch.no_grad():
            for tensor, step in zip(tensors, steps, strict=True):
                tensor += step
            after = loss()
            for tensor, step in zip(tensors, steps, strict=True):
                tensor -= step
            predicted = sum((g * step).sum() for g, step in zip(gradients, steps, strict=True))
            assert after - loss() == pytest.approx(predicted.item(), rel=0.02)


def test_follows_dtype(model):
    double = run(copy.deepcopy(model).double(), mixture(model, 1).astype(np.float64))
    assert double.dtype == torch.float64
    assert snr(double, run(model, mixture(model, 1))) > 70


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_runs_in_mixed_and_half_precision(model, dtype):
    wave = torch.from_numpy(mixture(model, 1))
    with torch.autocast("cpu", dtype):
        mixed = run(model, wave)
    assert snr(run(model, wave), mixed) > 25
    narrow = run(copy.deepcopy(model).to(dtype), wave.to(dtype))
    assert narrow.dtype == dtype
    assert snr(run(model, wave), narrow.float()) > 20


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_that_takes_half_precision_keeps_its_result(model, dtype):
    if not model.takes_half:
        pytest.skip("it runs in float32")
    with torch.autocast("cpu", dtype):
        narrow = run(model, mixture(model, 2))
        assert all(
            run(model, wave[:8000].astype("f")).isfinite().all() for wave in AWKWARD.values()
        )
    assert snr(run(model, mixture(model, 2)), narrow) > 40


@pytest.mark.parametrize("lengths", [[1.0, 0.5], [1.0, 1.0], [16000]])
def test_lengths_that_are_not_counts_are_refused(model, lengths):
    with pytest.raises(UsageError, match="lengths"):
        run(model, np.stack([mixture(model, 1)] * 2), torch.tensor(lengths))


@pytest.mark.parametrize("rate", [8000, 44100])
def test_any_rate_has_gradients_and_ignores_padding(model, rate):
    clip = torch.from_numpy(heard_by(model, speech(1, rate), noise(1, rate)))[None]
    padded = torch.nn.functional.pad(clip, (0, 3000), value=1).requires_grad_()
    result = model(padded, torch.tensor([rate]), sample_rate=rate)
    assert snr(model(clip, sample_rate=rate).detach(), result[:, :rate].detach()) > 60
    (gradient,) = torch.autograd.grad(result.square().sum(), padded)
    assert gradient.isfinite().all() and gradient[..., :rate].any()


class OnlyMeta(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        tensors = [x for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{function} uses a CPU tensor"
        return result


@pytest.mark.parametrize("rate", [16000, 48000])
def test_device_clean(model, rate):
    """A host sync fails on the meta device, and `OnlyMeta` catches stray CPU tensors."""
    model = copy.deepcopy(model).to("meta")
    wave = torch.empty(2, *[3][: model.is_array], 1500, device="meta")
    lengths = torch.tensor([1500, 900], device="meta")
    model(wave, lengths, rate)  # the first call at a rate brings its filter to the device
    with OnlyMeta():
        assert model(wave, lengths, rate).shape == (2, 1500)


@pytest.mark.extras
def test_compiles(model):
    """As one graph, except that PyTorch leaves LSTMs out of any."""
    wave = torch.from_numpy(mixture(model, 1)[None])
    has_lstm = any(isinstance(module, torch.nn.LSTM) for module in model.modules())
    torch.compiler.reset()
    with torch.no_grad():
        compiled = torch.compile(model, fullgraph=not has_lstm, backend="eager")
        torch.testing.assert_close(compiled(wave), model(wave))


class Counting(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += 1
        return function(*args, **kwargs or {})


def test_operations_do_not_multiply_with_the_frames(model):
    counts = []
    for seconds in (4, 16):
        with Counting() as counter:
            run(model, mixture(model, seconds))
        counts.append(counter.count)
    assert counts[1] < 1.3 * counts[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(model):
    wave, on_gpu = torch.from_numpy(mixture(model, 3)[None]), copy.deepcopy(model).cuda()
    result = on_gpu(wave.cuda().requires_grad_())
    result.square().sum().backward()
    assert snr(run(model, wave), result.detach().cpu()) > 40
    assert all(parameter.grad.isfinite().all() for parameter in on_gpu.parameters())

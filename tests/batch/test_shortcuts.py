"""A GPU's faster ways give the plain result or, if they fail, leave the work to the plain one."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from signals import MODELS, heard_by, noise, noisy, snr, speech

import torchse
from torchse.engine.graphs import SIGHTINGS, Graph, Graphed
from torchse.engine.shortcuts import Shortcuts, rounded_up

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def recorded(self, function, tensors):
    """What a graph does: the same work again, on the same memory."""
    inputs = [torch.zeros_like(tensor) for tensor in tensors]
    outputs = function(*inputs)
    return Graph(lambda: torch._foreach_copy_(outputs, function(*inputs)), inputs, outputs)


@given(st.floats(0.5, 1e4))
def test_shapes_grow_by_a_quarter_at_most(size):
    assert size <= rounded_up(size) <= 1.25 * size


def test_usual_shapes_are_replayed_with_new_values(monkeypatch):
    monkeypatch.setattr(Graphed, "_capture", recorded)
    graphed = Graphed(lambda x, power: [x**power])
    results = [graphed(torch.tensor([k + 0.0]), power=p)[0] for k in range(6) for p in (2, 3)]
    assert torch.cat(results).tolist() == [k**p for k in range(6) for p in (2, 3)]
    assert len(graphed._graphs) == 2


def test_a_graph_that_is_wrong_is_never_used(monkeypatch, caplog):
    monkeypatch.setattr(Graphed, "_capture", lambda _, f, x: Graph(int, x, [0 * x[0]]))
    graphed = Graphed(lambda x: [2 * x])
    assert [graphed(torch.ones(1))[0].item() for _ in range(6)] == [2] * 6
    assert caplog.text.count("without CUDA graphs: its result differs") == 1


def test_shortcuts_that_fail_say_so_and_cost_nothing(monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda *_: 1 / 0)
    model = torchse.load("wiener").requires_grad_(False)
    shortcuts = Shortcuts(model, compiles=True)
    arguments = torch.from_numpy(noisy(7)).view(7, 1, -1), torch.full([7], 16000), 16000, None
    for _ in range(SIGHTINGS + 1):  # no capture can succeed with these tensors
        assert snr(model.run(*arguments).detach(), shortcuts(*arguments)) > 90
    assert "without compilation" in caplog.text and "without CUDA graphs" in caplog.text


@needs_a_gpu
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("seconds", "rate"), [(3, 16000), (3, 48000), (250, 16000)])
def test_cuda_calls_agree_with_the_cpu(name, seconds, rate):
    audio = heard_by(torchse.load(name), speech(seconds, rate), noise(seconds, rate))
    expected = torchse.enhance(audio, rate, name, device="cpu")
    for _ in range(SIGHTINGS + 1):
        assert snr(expected, torchse.enhance(audio, rate, name, device="cuda")) > 40
        assert snr(expected, torchse.enhance(torch.tensor(audio).cuda(), rate, name).cpu()) > 40


@needs_a_gpu
def test_cuda_threads_join_the_windows_of_a_long_array():
    audio = np.tile(noisy(60), 40)
    expected = torchse.enhance(audio, 16000, "wiener", device="cpu")
    assert snr(expected, torchse.enhance(audio, 16000, "wiener", device="cuda")) > 60

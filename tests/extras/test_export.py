"""Networks as graphs, which give our result at lengths that they weren't traced with."""

import os

import numpy as np
import pytest
import torch
from signals import noisy, snr
from voices import hum

import torchse

pytestmark = pytest.mark.extras


def batches():
    humming = noisy(10) + 0.05 * hum(10, 60) / hum(10, 60).std()
    for rows, samples in ((1, 100), (3, 777), (1, 32768), (1, 32512), (2, 160000)):
        yield np.stack([humming, noisy(10, seed=1), 0.01 * noisy(10)])[:rows, -samples:].astype("f")


@pytest.mark.parametrize("name", ["default", "ddae"])
def test_onnx_runtime_alone(cli, tmp_path, name):
    cli("export", name, path := tmp_path / "model.onnx")
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    assert [one.shape for one in session.get_inputs() + session.get_outputs()] == [
        ["batch", "time"]
    ] * 2
    assert os.fsencode(torchse.__file__.removesuffix("__init__.py")) not in path.read_bytes()
    model = torchse.load(name)
    for audio in batches():
        (result,) = session.run(None, {"noisy": audio})
        assert snr(model(torch.from_numpy(audio)).detach(), result) > 40
    assert not session.run(None, {"noisy": np.zeros((1, 999), "f")})[0].any()


def test_torch_export_with_a_dynamic_length():
    model, size = torchse.load(), torch.export.Dim.DYNAMIC
    program = torch.export.export(model, (torch.ones(2, 5000),), dynamic_shapes=[[size, size]])
    with torch.no_grad():
        for audio in map(torch.from_numpy, batches()):
            assert snr(model(audio), program.module()(audio)) > 60


def test_only_networks_are_exported(cli, tmp_path):
    assert "only a network" in cli("export", "wiener", tmp_path / "a.onnx", status=2)

"""`torchse export`: a network as one ONNX graph, which ONNX Runtime runs alone."""

import importlib
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchse.audio.reading import read_mono
from torchse.core.enhancer import Enhancer
from torchse.errors import require, require_extra
from torchse.models.pairs import WithPairs
from torchse.system.paths import SAMPLE
from torchse.system.unfinished import atomic

OPSET = 18
AGREEMENT_DB = 40
GATES = [0, 3, 1, 2]  # where ONNX's input, output, forget and cell gates are in PyTorch's order


class _InRealNumbers(nn.Module):
    def __init__(self, model: Enhancer) -> None:
        super().__init__()
        self.model = model

    def forward(self, noisy: Tensor) -> Tensor:
        with WithPairs():
            return self.model(noisy)


def export_onnx(model: Enhancer, path: Path) -> None:
    """`(batch, time)` in and out, at the model's rate. It is checked before it is written."""
    require_extra("onnx", "onnxscript", "onnxruntime")
    from onnxscript import optimizer

    is_network = all(stage.needs.is_network for stage in model.stages) and not model.is_array
    require(is_network, "only a network for one channel can be exported, such as default or ddae")
    example = torch.zeros(2, 3 * model.sample_rate + 17)
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program: Any = torch.onnx.export(
            _InRealNumbers(model).eval(),
            (example,),
            input_names=["noisy"],
            output_names=["enhanced"],
            opset_version=OPSET,
            dynamic_shapes=[sizes],
            custom_translation_table=_translations(),
            optimize=False,  # it would take the small floors under divisions for 0
            verbose=False,
        )
    optimizer.inline(program.model)
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    graph = program.model.graph
    for value in (*graph.inputs, *graph.outputs):
        value.shape = type(value.shape)(["batch", "time"])
    for node in graph.all_nodes():
        node.metadata_props.clear()  # they hold this machine's paths
    program.model.metadata_props["sample_rate"] = str(model.sample_rate)
    content = program.model_proto.SerializeToString()
    _check(model, content)
    with atomic(path) as part:
        part.write_bytes(content)


def _translations() -> dict[Any, Any]:
    op: Any = importlib.import_module("onnxscript").opset18
    importlib.import_module("torchse.stages.shared.lstm")  # which defines the operator

    def lstm(x: Any, input_weight: Any, weight: Any, input_bias: Any, bias: Any) -> Any:
        size = weight.shape[1]
        order = op.Constant(value_ints=[gate * size + k for gate in GATES for k in range(size)])
        w, r, *biases = (
            op.Unsqueeze(op.Gather(part, order), [0])
            for part in (input_weight, weight, input_bias, bias)
        )
        steps = op.Transpose(x, perm=[1, 0, 2])
        outputs = op.LSTM(steps, w, r, op.Concat(*biases, axis=1), hidden_size=size)[0]
        return op.Transpose(op.Squeeze(outputs, [1]), perm=[1, 0, 2])

    return {torch.ops.torchse.lstm.default: lstm}


@torch.no_grad()
def _check(model: Enhancer, content: bytes) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to Microsoft, from when it loads
    import onnxruntime

    session = onnxruntime.InferenceSession(content)
    sample = torch.from_numpy(read_mono(SAMPLE, model.sample_rate))[None]
    expected = model(sample).numpy()
    (result,) = session.run(None, {"noisy": sample.numpy()})
    error = float(np.linalg.norm(result - expected) / np.linalg.norm(expected))
    require(error < 10 ** (-AGREEMENT_DB / 20), "this model's graph doesn't give its result")

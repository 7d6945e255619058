"""An LSTM that `torch.export` can take at any length. It would unroll PyTorch's own."""

import torch
from torch import Tensor, nn


def run_lstm(layer: nn.LSTM, x: Tensor) -> Tensor:
    """The outputs of one layer for `(batch, step, feature)`, from a state of 0."""
    return lstm(x, *layer.parameters()) if torch.compiler.is_exporting() else layer(x)[0]


@torch.library.custom_op("torchse::lstm", mutates_args=())
def lstm(
    x: Tensor, input_weight: Tensor, weight: Tensor, input_bias: Tensor, bias: Tensor
) -> Tensor:
    state = x.new_zeros(1, len(x), weight.shape[1])
    weights = [input_weight, weight, input_bias, bias]
    return torch.lstm(x, (state, state), weights, True, 1, 0.0, False, False, True)[0].contiguous()


@lstm.register_fake
def _(x: Tensor, input_weight: Tensor, weight: Tensor, *biases: Tensor) -> Tensor:
    return x.new_empty(*x.shape[:2], weight.shape[1])

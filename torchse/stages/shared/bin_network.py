"""A small convolutional network from features of each bin to outputs for each bin."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.dsp.masked import frame_mean
from torchse.stages.shared.layers import Local

GROUP = 4  # bins per position
LIMIT = 8.0  # of the outputs, which are logits: a choice that is certain would learn no more
BAND = 8  # positions per band


class Block(nn.Module):
    """Residual steps along the bins, along the frames, and from the wider surroundings."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.across = Local(width, width, 1, 3)
        self.along = Local(width, width, 3, 1)
        self.bands = Local(width, width, 3, 5)
        self.frames = nn.Linear(width, width)
        self.clips = nn.Linear(width, width, bias=False)
        self.spread = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        x = self.along(self.across(x, valid).relu_(), valid).add_(x)
        bands = x.unflatten(2, (-1, BAND)).mean(3)
        whole = self.frames(bands[:, :, : bands.shape[2] // 2 + 1].mean(2, keepdim=True))
        lasting = self.clips(frame_mean(bands.flatten(2), valid).unflatten(2, bands.shape[2:]))
        around = self.spread((self.bands(bands, valid) + whole + lasting).relu_())
        return self.norm(x.unflatten(2, (-1, BAND)).add_(around[:, :, :, None]).flatten(2, 3))


class BinNetwork(nn.Module):
    """Its features and outputs are each `(batch, frame, bin)`. Untrained, it gives about `start`.

    It also returns its hidden layer, from which a later call can go on.
    """

    def __init__(self, features: int, start: Sequence[float], width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Linear(GROUP * features, width)
        self.height = nn.Parameter(torch.zeros(width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.mix = nn.Linear(width, width)
        self.read = nn.Linear(width, GROUP * len(start))
        self.read.weight.data *= 0.1
        self.read.bias.data = torch.tensor(start).repeat(GROUP)

    def forward(
        self, features: Sequence[Tensor], valid: Tensor, hidden: Tensor | None = None
    ) -> tuple[Sequence[Tensor], Tensor]:
        bins = features[0].shape[-1]
        stacked = torch.stack([pad(plane, (0, -bins % (GROUP * BAND))) for plane in features])
        x = self.embed(stacked.unflatten(3, (-1, GROUP)).movedim(0, -1).flatten(3))
        octaves = torch.linspace(0.01, 1, x.shape[2], dtype=x.dtype, device=x.device).log()
        x.add_((octaves[:, None] + 1) * self.height)
        x = (x if hidden is None else x.add_(hidden, alpha=0.5)).relu_()
        for block in self.blocks:
            x = block(x, valid)
        outputs = LIMIT * self.read(x + self.mix(x).relu_()).div_(LIMIT).tanh_()
        return outputs.unflatten(3, (GROUP, -1)).flatten(2, 3)[:, :, :bins].unbind(-1), x

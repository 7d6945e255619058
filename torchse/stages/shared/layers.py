"""Layers that several networks use."""

from torch import Tensor, nn


class Local(nn.Conv2d):
    """A convolution over `(batch, frame, position, channel)`, the layout that runs fastest."""

    def __init__(self, inputs: int, outputs: int, frames: int, positions: int) -> None:
        super().__init__(
            inputs, outputs, (frames, positions), padding=(frames // 2, positions // 2)
        )

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:  # type: ignore[override]
        if self.kernel_size[0] > 1:
            mask = valid[..., None].to(x.dtype)
            x = x * mask if x.requires_grad else x.mul_(mask)  # nothing reads the padding
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

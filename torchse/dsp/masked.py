"""Operations over the frames of padded batches.

Values are `(batch, frame, feature)`. `valid` is `(batch, frame, 1)`: 1 on a clip's own frames and 0
on the padding after them.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad


def length_mask(lengths: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """`(batch, size)`: 1 before each length and 0 from there on."""
    return (torch.arange(size, device=lengths.device) < lengths[:, None]).to(dtype)


def masked(wave: Tensor, lengths: Tensor) -> Tensor:
    """`(batch, time)` or `(batch, channel, time)`, with 0 past each length."""
    if wave.is_cpu and not (wave.requires_grad or torch.compiler.is_compiling()):
        result = wave.clone(memory_format=torch.contiguous_format)  # several times faster
        for row, length in zip(result, lengths.tolist(), strict=True):
            row[..., max(length, 0) :] = 0
        return result
    inside = length_mask(lengths, wave.shape[-1], torch.bool)
    return torch.where(inside[:, None] if wave.ndim == 3 else inside, wave, 0)


def rms(wave: Tensor, lengths: Tensor | None = None) -> Tensor:
    """The level of `(..., time)`, as `(..., 1)`. Samples past `lengths` must be 0."""
    samples = wave.shape[-1] if lengths is None else lengths[..., None].clamp_min(1).to(wave)
    return wave.norm(dim=-1, keepdim=True) * samples**-0.5


def frame_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over frames, `(batch, 1, feature)`; 0 where there is no weight."""
    return weights.mT @ values / weights.sum(1, keepdim=True).clamp_min(1e-6)


def block_means(values: Tensor, size: int) -> Tensor:
    """The mean of each block of `size` frames. The last one is filled up with zeros."""
    return pad(values, (0, 0, 0, -values.shape[1] % size)).unflatten(1, (-1, size)).mean(2)


def local_mean(values: Tensor, reach: int, inside: Tensor) -> Tensor:
    """A triangular moving average over the frames that are `inside`, as two boxes."""
    half = (reach + 1) // 2
    for _ in range(2):
        image = pad(values * inside, (0, 0, half, half))[:, :, None].permute(0, 3, 1, 2)
        values = avg_pool2d(image, (2 * half + 1, 1), 1).permute(0, 2, 3, 1)[:, :, 0]
    return values


def sounding(power: Tensor, valid: Tensor) -> Tensor:
    """`valid` less digital silence, which would drag down any statistic of the noise."""
    energy = power.mean(-1, keepdim=True)
    return valid * energy / (energy + 1e-7 * frame_mean(energy, valid) + 1e-12)


def reverse(values: Tensor, valid: Tensor) -> Tensor:
    """Each clip's own frames in reverse order, with the padding still last. Its own inverse."""
    batch, frames, _ = values.shape
    position = torch.arange(frames, device=values.device)
    source = valid.long().sum(1) - 1 - position
    source = torch.where(source < 0, position, source)
    offset = frames * torch.arange(batch, device=values.device)[:, None]
    return values.flatten(0, 1).index_select(0, (source + offset).flatten()).view_as(values)


def neighbours(values: Tensor, reach: int = 1) -> list[Tensor]:
    """The frames from `t - reach` to `t + reach`, as views that are 0 beyond the ends."""
    padded = pad(values, (0, 0, reach, reach))
    return [padded[:, k : k + values.shape[1]] for k in range(2 * reach + 1)]


def smooth_frames(values: Tensor, side: Tensor | float) -> Tensor:
    """Give each of a frame's two neighbours the weight `side`. Padding must be 0."""
    before, _, after = neighbours(values)
    return torch.lerp(values, (before + after) * 0.5, 2 * side)


def smooth_bins(values: Tensor, side: Tensor | float) -> Tensor:
    """Give each of a bin's two neighbours the weight `side`."""
    padded = torch.cat([values[..., :1], values, values[..., -1:]], -1)
    return torch.lerp(values, (padded[..., :-2] + padded[..., 2:]) * 0.5, 2 * side)


def band_mean(values: Tensor, reach: int) -> Tensor:
    """The mean over the bins within `reach` of each."""
    bins = torch.arange(values.shape[-1], device=values.device)
    low = (bins - reach).clamp_min(0)
    high = (bins + reach + 1).clamp_max(len(bins))
    sums = pad(values.cumsum(-1, dtype=torch.float64), (1, 0))
    return (sums.index_select(-1, high) - sums.index_select(-1, low)).to(values.dtype) / (
        high - low
    )

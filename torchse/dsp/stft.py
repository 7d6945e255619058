"""A short-time Fourier transform that is exact at the edges and unaffected by zero padding."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.framing import Framing
from torchse.dsp.masked import length_mask


def valid_frames(lengths: Tensor, spectrum: Tensor, hop: int) -> Tensor:
    """`(batch, frame, 1)`: 1 on the frames of a spectrum that touch each clip, and 0 after them."""
    frames, bins = spectrum.shape[-2:]
    return length_mask((lengths + 2 * bins - 3) // hop, frames, spectrum.real.dtype)[..., None]


def root_hann(n_fft: int, like: Tensor) -> Tensor:
    return torch.arange(n_fft, dtype=like.dtype, device=like.device).mul(torch.pi / n_fft).sin()


def stft(wave: Tensor, window: Tensor, hop: int) -> Tensor:
    """`(..., time)` to `(..., frame, bin)`. Frame `t` ends at sample `(t + 1) hop`."""
    overlap = -(-len(window) // hop)
    margin = (overlap - 1) * hop
    padded = pad(wave, (margin, margin + -wave.shape[-1] % hop))
    if not wave.requires_grad:
        return torch.fft.rfft(padded.unfold(-1, overlap * hop, hop)[..., -len(window) :] * window)
    hops = padded.unflatten(-1, (-1, hop))
    count = hops.shape[-2] - overlap + 1
    # Slices of whole hops give the same frames as `unfold`, with a much cheaper gradient.
    frames = torch.cat([hops[..., k : k + count, :] for k in range(overlap)], -1)
    return torch.fft.rfft(frames[..., -len(window) :] * window)


def istft(spectrum: Tensor, window: Tensor, hop: int, samples: int) -> Tensor:
    """The least-squares inverse of `stft`: `(..., frame, bin)` to `(..., samples)`."""
    overlap = -(-len(window) // hop)
    frames = torch.fft.irfft(spectrum, len(window))
    if spare := overlap * hop - len(window):
        frames = pad(frames, (spare, 0))
        window = pad(window, (spare, 0))
    synthesis = window / window.square().view(overlap, hop).sum(0).repeat(overlap)
    count = spectrum.shape[-2] - overlap + 1
    parts = [x.narrow(-2, overlap - 1 - k, count) for k, x in enumerate(frames.split(hop, -1))]
    weights = synthesis.split(hop)
    total = parts[0] * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total.addcmul_(part, weight)
    return total.flatten(-2)[..., :samples]


def analyse(wave: Tensor, framing: Framing) -> Tensor:
    """The STFT under a root-Hann window, which is what stages see."""
    return stft(wave, root_hann(framing.n_fft, wave), framing.hop)


def synthesise(spectrum: Tensor, framing: Framing, samples: int) -> Tensor:
    return istft(spectrum, root_hann(framing.n_fft, spectrum.real), framing.hop, samples)


def power(spectrum: Tensor) -> Tensor:
    """`|X|²`, several times faster than through `abs`, and smooth at zero."""
    real, imag = torch.view_as_real(spectrum).unbind(-1)
    return torch.addcmul(real * real, imag, imag)

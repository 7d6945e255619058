"""Between a frame's spectrum and the complex amplitudes of its harmonics."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.framing import Framing
from torchse.dsp.masked import smooth_frames
from torchse.dsp.stft import power
from torchse.methods.hnm.pitch import LOWEST_PITCH

TOP_HZ = 5000  # nothing above is voiced
ENERGY_FLOOR = 5e-4  # times n_fft², for harmonics that lie past the last bin
POWER_FLOOR = 1e-6
LEAST_MERIT = 0.15  # the share of its stretch, beyond chance, that a voiced harmonic explains
LIMIT_MARGIN_HZ = 500  # over the last voiced harmonic
POLE_GAP = 1e-3  # bins


class Comb:
    """The spectra of sinusoids at the multiples of each frame's pitch, `(batch, frame, 1)`.

    Under the root-Hann window, `A cos(ω(n - N/2) + φ)` has the spectrum `A e^{iφ} (-1)^f K(δ) N/π`
    at `δ` bins from `ω`, with `K(δ) = cos(πδ) / (1 - 4δ²)`. `K` falls so fast that each bin needs
    only the harmonics just below and above it. Harmonic 1 is at index 0.
    """

    def __init__(self, pitch: Tensor, framing: Framing) -> None:
        self.framing = framing
        resolution = framing.sample_rate / framing.n_fft
        self.bins = min(framing.bins, math.ceil(TOP_HZ / resolution))
        self.count = math.ceil(self.bins * resolution / LOWEST_PITCH) + 1
        self.hertz = pitch * torch.arange(1, self.count + 1, device=pitch.device)
        self.spacing = pitch / resolution
        position = torch.arange(self.bins, device=pitch.device)
        self.below = (position / self.spacing).long().clamp(0, self.count - 1)
        offset = position - self.below * self.spacing
        scale = (1 - 2 * (position % 2)).to(pitch.dtype) * (framing.n_fft / torch.pi)
        self.lobes = _lobe(offset) * scale, _lobe(self.spacing - offset) * scale
        lower, upper = self.lobes
        self.energy = (
            self._collect(lower.square(), upper.square()) + ENERGY_FLOOR * framing.n_fft**2
        )

    def _collect(self, lower: Tensor, upper: Tensor) -> Tensor:
        """Sum what each bin gives to its two harmonics."""
        zeros = lower.new_zeros(*lower.shape[:-1], self.count + 1)
        from_above = zeros.scatter_add(-1, self.below, lower)[..., 1:]
        from_below = zeros.scatter_add(-1, self.below, upper)[..., :-1]
        return from_above + from_below

    def fit(self, spectrum: Tensor) -> Tensor:
        """Complex amplitudes by least squares, weighted in time by the window's square.

        That weight is a Hann window, under which harmonics two bins apart are orthogonal to within
        3%. So the normal equations are taken as diagonal.
        """
        low = spectrum[..., : self.bins]
        return self._collect(low * self.lobes[0], low * self.lobes[1]) / self.energy

    def spectrum(self, amplitudes: Tensor) -> Tensor:
        lower = pad(amplitudes, (1, 0)).gather(-1, self.below)
        upper = amplitudes.gather(-1, self.below)
        voiced = lower * self.lobes[0] + upper * self.lobes[1]
        return pad(voiced, (0, self.framing.bins - self.bins))

    def around(self, observed: Tensor) -> Tensor:
        """The total power in the stretch of spectrum that belongs to each harmonic."""
        position = torch.arange(self.bins, device=observed.device)
        upper = observed[..., : self.bins] * (position / self.spacing - self.below)
        return self._collect(observed[..., : self.bins] - upper, upper)

    def voiced_limit(self, amplitudes: Tensor, observed: Tensor, valid: Tensor) -> Tensor:
        """The maximum voiced frequency: the cut, taken softly, that has the most harmonics below it
        which explain more of their stretch's power than they would of noise."""
        total = self.around(observed) + POWER_FLOOR
        explained = power(amplitudes) * self.energy / total
        chance = (1 / self.spacing).clamp_max(0.5)
        merit = (explained - chance) / (1 - chance) - LEAST_MERIT
        merit = torch.where(self.hertz < TOP_HZ, merit, -1)
        limit = (torch.softmax(2 * merit.cumsum(-1), -1) * self.hertz).sum(-1, keepdim=True)
        return smooth_frames(limit * valid, 0.25) + LIMIT_MARGIN_HZ


def _lobe(distance: Tensor) -> Tensor:
    """`K`, for distances of 0 or more, written to be well behaved around its removable pole."""
    gap = 0.5 - distance
    gap = torch.where(gap.abs() < POLE_GAP, POLE_GAP, gap)
    return torch.sin(torch.pi * gap) / (4 * gap * (1 - gap))

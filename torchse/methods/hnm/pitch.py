"""Pitch and voicing, with continuity between frames."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.dsp.framing import Framing
from torchse.dsp.masked import neighbours
from torchse.dsp.stft import power, stft

LOWEST_PITCH = 60.0
HIGHEST_PITCH = 480.0
PER_OCTAVE = 36  # candidates
TOP_HZ = 3000  # of the harmonics that vote
COMPOSITE = 0.6  # the vote of a harmonic that isn't prime; at 1, half the pitch would tie
KNEE_HZ = 2000  # lower harmonics count alike, since a telephone may have cut them
ENVELOPE_HZ = 88  # the spectrum's shape over more than this is ignored, as a formant isn't a pitch
CONTEXT = 5  # frames on each side that vote
SHARPNESS = 11.0  # from salience to log-likelihood
GLIDE = 0.08  # the typical change between frames, in octaves
LEAP = 1e-3  # the chance of any other change, against none
ERB_KNEE_HZ = 229  # bins count as on the ERB scale
RUMBLE_HZ = 40
OVERSHOOT = 1.5  # of each refining step, which alone falls short
POWER_FLOOR = 1e-6


class PitchTracker(nn.Module):
    """Scores candidates against harmonic templates, much as Camacho's SWIPE' does, and picks
    each frame's by a hidden Markov model. The pick is held constant for gradients; the refinement
    around it and the voicing are differentiable."""

    window: Tensor
    hertz: Tensor
    candidates: Tensor
    templates: Tensor
    emphasis: Tensor
    transitions: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.framing = framing
        size = framing.n_fft
        hertz = torch.fft.rfftfreq(2 * size, 1 / framing.sample_rate)
        hertz = hertz[hertz < TOP_HZ]
        steps = round(math.log2(HIGHEST_PITCH / LOWEST_PITCH) * PER_OCTAVE)
        octaves = torch.arange(steps + 1) / PER_OCTAVE
        candidates = LOWEST_PITCH * 2**octaves
        emphasis = (hertz + ERB_KNEE_HZ).rsqrt() * (hertz > RUMBLE_HZ)
        glide = torch.exp(-(octaves[:, None] - octaves).abs() / GLIDE) + LEAP
        buffers = {
            "window": pad(
                torch.hann_window(size + size // 4 * 2), (size // 4, size - size // 4 * 3)
            ),
            "hertz": hertz,
            "candidates": candidates,
            "templates": _templates(hertz, candidates, emphasis),
            "emphasis": emphasis,
            "transitions": glide / glide.sum(0).max(),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, wave: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """The pitch in Hz and its salience, under 1, for each frame of the wave's STFT.

        Both are `(batch, frame, 1)`, like `valid`. The wave should have an RMS of about 1.
        """
        first = self.framing.n_fft // (2 * self.framing.hop)
        spectrum = stft(wave, self.window, self.framing.hop)
        aligned = spectrum[:, first : first + valid.shape[1], : len(self.hertz)]
        magnitude = (power(aligned) + POWER_FLOOR).sqrt()
        loudness = magnitude.sqrt()
        salience = loudness @ self.templates / (loudness * self.emphasis).norm(dim=-1, keepdim=True)
        pick = self._posterior(salience.detach(), valid).argmax(-1, keepdim=True)
        pitch = self.candidates[pick]
        for _ in range(2):
            pitch = self._refined(pitch, magnitude)
        return pitch.clamp(LOWEST_PITCH, HIGHEST_PITCH), salience.gather(-1, pick)

    def _posterior(self, salience: Tensor, valid: Tensor) -> Tensor:
        """The forward-backward algorithm, cut off `CONTEXT` frames away, for all frames at once."""
        posterior = evidence = torch.softmax(SHARPNESS * salience, -1) * valid
        for side in (0, 2):
            belief = evidence
            for _ in range(CONTEXT):
                message = neighbours(belief @ self.transitions)[side] + 1e-12
                message = message / message.sum(-1, keepdim=True)
                belief = evidence * message
            posterior = posterior * message
        return posterior

    def _refined(self, pitch: Tensor, magnitude: Tensor) -> Tensor:
        """A step towards the pitch whose multiples lie best under the spectrum's peaks."""
        order = self.hertz / pitch
        angle = 2 * torch.pi * order
        weight = magnitude * (1 + angle.cos()) * order
        pull = (weight * angle.sin()).sum(-1, keepdim=True)
        offset = pull / (weight * order).sum(-1, keepdim=True)
        return pitch * (1 + offset * (OVERSHOOT / (2 * torch.pi)))


def _templates(hertz: Tensor, candidates: Tensor, emphasis: Tensor) -> Tensor:
    """`(bin, candidate)`: a cosine lobe on each harmonic, and half a negative one beside it."""
    harmonic = hertz[:, None] / candidates
    orders = torch.arange(1, math.ceil(TOP_HZ / LOWEST_PITCH) + 2)
    is_prime = (orders[:, None] % orders == 0).sum(1) <= 2
    distance = (harmonic[..., None] - orders).abs()
    nearness = (distance < 0.25) * 0.5 + (distance < 0.75) * 0.5
    lobes = nearness @ torch.where(is_prime, 1, COMPOSITE)
    decay = emphasis * (hertz + KNEE_HZ).rsqrt()
    templates = lobes * torch.cos(2 * torch.pi * harmonic) * decay[:, None]
    templates = templates / templates.relu().norm(dim=0) * emphasis[:, None]
    blur = torch.softmax(-0.5 * ((hertz[:, None] - hertz) / ENVELOPE_HZ) ** 2, 0)
    return templates - blur @ templates

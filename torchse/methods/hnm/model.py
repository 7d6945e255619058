"""Speech as harmonics below a maximum voiced frequency, plus noise under an envelope."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchse.dsp.bands import Bands
from torchse.dsp.framing import Framing
from torchse.dsp.masked import masked, rms
from torchse.dsp.rumble import remove_offset
from torchse.dsp.stft import istft, power, root_hann, stft, valid_frames
from torchse.methods.hnm.harmonics import Comb
from torchse.methods.hnm.pitch import PitchTracker

FINE = Framing(hop=128)  # 8 ms steps follow a voice better than a cascade's 16 ms
NOISE_BANDS = 80
SHAPING_PASSES = 3  # overlapping frames blur the envelope, and later passes correct for it
VOICED_SALIENCE = 0.14
VOICING_SLOPE = 80  # of the log odds that a frame is voiced, against its salience
EDGE_HZ = 150  # over which the harmonics fade at the maximum voiced frequency
POWER_FLOOR = 1e-12


class Parameters(NamedTuple):
    """By frame of the STFT: each is `(batch, frame, 1)` unless it says otherwise."""

    pitch: Tensor  # Hz
    voicing: Tensor  # from 0 to 1
    voiced_limit: Tensor  # the maximum voiced frequency, Hz
    amplitudes: Tensor  # (batch, frame, harmonic), from the fundamental up
    phases: Tensor | None  # the same shape, at the frames' centres; None follows the pitch
    noise: Tensor  # (batch, frame, band): the RMS that the noise would have if all were like this


def voiced_share(hertz: Tensor, voicing: Tensor, voiced_limit: Tensor) -> Tensor:
    """How voiced these frequencies are, from 0 to 1."""
    return voicing * torch.sigmoid((voiced_limit - hertz) / EDGE_HZ)


class Parts(NamedTuple):
    """A spectrum as its voiced harmonics, `comb.spectrum(amplitudes * share)`, and the rest."""

    pitch: Tensor
    voicing: Tensor
    voiced_limit: Tensor
    comb: Comb
    amplitudes: Tensor  # complex, (batch, frame, harmonic)
    share: Tensor  # how voiced each harmonic is
    rest: Tensor  # (batch, frame, bin)


def decompose(
    wave: Tensor,
    spectrum: Tensor,
    valid: Tensor,
    tracker: PitchTracker,
    threshold: Tensor | float = VOICED_SALIENCE,
    slope: float = VOICING_SLOPE,
) -> Parts:
    """The analysis of a wave whose RMS is about 1, and whose spectrum this is."""
    pitch, salience = tracker(wave, valid)
    voicing = torch.sigmoid(slope * (salience - threshold)) * valid
    comb = Comb(pitch, tracker.framing)
    amplitudes = comb.fit(spectrum)
    limit = comb.voiced_limit(amplitudes, power(spectrum), valid)
    share = voiced_share(comb.hertz, voicing, limit)
    rest = spectrum - comb.spectrum(amplitudes * share)
    return Parts(pitch, voicing, limit, comb, amplitudes, share, rest)


def under_envelope(source: Tensor, wanted: Tensor, bands: Bands) -> Tensor:
    """A spectrum with the `wanted` power in each band, and the source's detail."""
    own = bands.average(power(source)) + 1e-6 * wanted + 1e-20
    return source * bands.interpolate((wanted / own + 1e-30).sqrt())


class Analysis(nn.Module):
    """A wave, `(batch, time)`, to its `Parameters`."""

    def __init__(self, framing: Framing = FINE) -> None:
        super().__init__()
        self.framing = framing
        self.tracker = PitchTracker(framing)
        self.bands = Bands(NOISE_BANDS, framing.bins, framing.sample_rate)

    def forward(self, wave: Tensor, lengths: Tensor | None = None) -> Parameters:
        n_fft = self.framing.n_fft
        hop = self.framing.hop
        if lengths is None:
            lengths = torch.full(wave.shape[:1], wave.shape[1], device=wave.device)
        wave = remove_offset(masked(wave, lengths), lengths, self.framing.sample_rate)
        level = rms(wave, lengths)
        wave = wave / level.clamp_min(1e-15)
        spectrum = stft(wave, root_hann(n_fft, wave), hop)
        valid = valid_frames(lengths, spectrum, hop)
        pitch, voicing, limit, _, fitted, _, rest = decompose(wave, spectrum, valid, self.tracker)
        noise = (self.bands.average(power(rest)) * (2 / n_fft) + POWER_FLOOR).sqrt()
        amplitudes = (power(fitted) + 1e-16).sqrt()
        scale = level[..., None] * valid
        phases = (fitted + POWER_FLOOR).angle()
        return Parameters(pitch, voicing, limit, amplitudes * scale, phases, noise * scale)


class Synthesis(nn.Module):
    """`Parameters` to a wave. It is differentiable in each, so a network can predict them."""

    def __init__(self, framing: Framing = FINE) -> None:
        super().__init__()
        self.framing = framing
        self.bands = Bands(NOISE_BANDS, framing.bins, framing.sample_rate)

    def forward(self, parameters: Parameters, samples: int | None = None) -> Tensor:
        """`(batch, samples)`; by default, all the samples that the frames cover in full."""
        pitch, voicing, limit, amplitudes, phases, noise = parameters
        n_fft = self.framing.n_fft
        hop = self.framing.hop
        comb = Comb(pitch, self.framing)
        window = root_hann(n_fft, pitch)
        if phases is None:
            turns = (pitch.double().cumsum(1) - pitch / 2) * (hop / self.framing.sample_rate) % 1
            phases = 2 * torch.pi * turns.to(pitch.dtype) * comb.hertz / pitch
        amplitudes, phases = (
            nn.functional.pad(x, (0, comb.count - x.shape[-1])) for x in (amplitudes, phases)
        )
        share = voiced_share(comb.hertz, voicing, limit)
        harmonics = comb.spectrum(torch.complex(phases.cos(), phases.sin()) * (amplitudes * share))
        covered = (pitch.shape[1] - self.framing.overlap + 1) * hop
        hiss = _white_noise(covered, pitch).expand(len(pitch), -1)
        wanted = noise.square() * (n_fft / 2)
        for _ in range(SHAPING_PASSES):
            # Like what the analysis left over, the noise lies between the harmonics. Scaling by its
            # own band levels keeps its chance swells out of the envelope.
            shaped = stft(hiss, window, hop)
            shaped = shaped - comb.spectrum(comb.fit(shaped) * share)
            hiss = istft(under_envelope(shaped, wanted, self.bands), window, hop, covered)
        return (istft(harmonics, window, hop, covered) + hiss)[:, :samples]


def _white_noise(samples: int, like: Tensor) -> Tensor:
    """Of unit RMS, from a hash of each sample's position: the same on every call and device."""
    state = torch.arange(samples, device=like.device)
    for _ in range(3):
        state = ((state ^ (state >> 15)) * 0x2C1B3C6D + 1) & 0xFFFFFFFF
    return (state.to(like.dtype) / 2**32 - 0.5) * 12**0.5

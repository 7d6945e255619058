"""The parametric multichannel Wiener filter (PMWF), steered by a speech presence probability.

The filter is a beamformer that passes the speech, times the gain `ξ / (β + ξ)`. For speech whose
covariance has rank 1, that is Bagheri and Giacobello's `(Φvv⁻¹ Φyy - I) e / (β + ξ)`.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.masked import rms, smooth_bins, smooth_frames, sounding
from torchse.dsp.rumble import remove_offset
from torchse.dsp.stft import istft, power, root_hann, stft, valid_frames
from torchse.errors import require
from torchse.methods.covariance import combine, covariances, to_blocks
from torchse.methods.noise import track_noise
from torchse.methods.stage import ArrayStage, Carry, Framing, Tunable

MAX_MICROPHONES = 64
SCALING_FLOOR = 0.4  # see `beamformer`
LOADING = 1e-6  # on the noise covariance's diagonal, for microphones that repeat each other
NOISE_SECONDS = 8  # how far the noise tracker looks
SIDE = 0.25  # the weight of each neighbouring frame and bin in a local SNR
BAND_HZ = 1000  # over which speech comes and goes together


def speech_covariance(observed: Tensor, noise: Tensor) -> Tensor:
    """`D (Φyy + Φvv)⁻¹ D`, with `D = Φyy - Φvv`.

    It tends to `D` in the directions that speech dominates, but is never negative, and it leaves
    out most of the estimation error in the others.
    """
    difference = observed - noise
    return difference @ torch.linalg.solve_ex(observed + noise, difference)[0] + 1e-3 * noise


def beamformer(speech: Tensor, noise: Tensor, focus: Tensor | float, floor: float) -> Tensor:
    """`w = (Φxx + μ Φvv)⁻¹ Φxx e`, `(..., channel, 1)`, scaled to pass microphone 0's speech.

    For a rank of 1 this is the MVDR filter, whatever `μ` is. Reverberation raises the rank, and
    `μ`, the `focus`, says how much of it may be lost with the noise. The scaling is at most
    `1 / floor`: it bounds `ξ` from below, without which bins with no speech would blow up.
    """
    target = speech[..., :1]
    weights = torch.linalg.solve_ex(speech + focus * noise, target)[0]
    passed = (weights.conj() * target).real.sum(-2, keepdim=True) / target[..., :1, :].real
    return weights / (floor + (1 - floor) * passed)


def presence_odds(snr: Tensor, prior_snr: Tensor) -> Tensor:
    """The log likelihood ratio of speech, `γ / (1 + ξ) - log(1 + ξ)`.

    For a rank of 1, `γ = yᴴ Φvv⁻¹ Φxx Φvv⁻¹ y` is `ξ` times the SNR at the beamformer's output.
    """
    return snr * prior_snr / (1 + prior_snr) - prior_snr.log1p()


class Spectra(NamedTuple):
    """The microphones' spectra, in the two forms that the filter reads."""

    reference: Tensor  # (batch, frame, bin)
    blocks: Tensor


class Filter(NamedTuple):
    """`gain · wᴴy + bypass · y₀`. It is linear, so speech and noise can pass it separately."""

    weights: Tensor  # (batch, block, bin, channel, 1)
    gain: Tensor  # (batch, frame, bin)
    bypass: Tensor | None


class PMWF(ArrayStage):
    beta: float = 1.0  # β₀: 0 is MVDR, and 1 the multichannel Wiener filter
    alpha_beta: float = 0.75  # 1 fixes β; less raises it where speech is absent
    mmse: bool = True  # fall back on the floor where speech is absent
    floor_db: float = -20.0
    absence: float = 0.15  # q, the prior probability that a bin has no speech
    noise_scale: float = 2.0  # higher removes more noise, and more speech
    guided: bool = False  # take the speech presence from the stages before this one
    post_filter: float = 0.0  # from 0 to 1: how far their estimate also sets the gain
    frame_seconds: float = 0.128  # frames must be long enough to hold most of the room's echo
    memory_seconds: float = 6.0  # of the covariances; shorter follows a talker who moves
    block: int = 32  # frames that share one beamformer
    passes: int = 2  # each judges the presence at the output of the one before
    focus: Tunable = 16.0  # higher gives up more of the speech's reverberation to remove noise
    # The log odds that keep a bin out of the noise covariance are a sum of these terms:
    local_weight: Tunable = 2.0  # times its log SNR
    band_weight: Tunable = 5.0  # times the mean of that over a wide band
    bias: Tunable = -0.7
    guide_weight: float = 1.0  # times how far the guide's log SNR stands out from that band's

    limits = ArrayStage.limits | {
        "beta": (0, 1000),
        "alpha_beta": (0.01, 1),
        "floor_db": (-120, 0),
        "absence": (0.001, 0.999),
        "noise_scale": (0.01, 100),
        "post_filter": (0, 1),
        "frame_seconds": (0.004, 2),
        "memory_seconds": (0.05, 3600),
        "block": (1, 1024),
        "passes": (1, 20),
        "focus": (0.01, 1000),
    }

    def build(self) -> None:
        self.hop = max(1, round(self.frame_seconds * self.framing.sample_rate / 2))
        self.own_framing = Framing(self.framing.sample_rate, 2 * self.hop, self.hop)
        require(self.guided or not self.post_filter, "post_filter needs guided=true")

    def forward(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, carry: Carry | None = None
    ) -> Tensor:
        microphones = remove_offset(microphones, lengths, self.framing.sample_rate)
        level = rms(microphones[:, 0], lengths).clamp_min(1e-15)
        spectra = self.analyse(microphones / level[:, None])
        design = self.design(spectra, estimate / level, lengths, carry)
        return self.apply_filter(design, spectra, microphones.shape[-1]) * level

    def _stft(self, wave: Tensor) -> Tensor:
        return stft(wave, root_hann(2 * self.hop, wave), self.hop)

    def analyse(self, microphones: Tensor) -> Spectra:
        spectra = self._stft(microphones)
        return Spectra(spectra[:, 0], to_blocks(spectra, self.block))

    def apply_filter(self, design: Filter, spectra: Spectra, samples: int) -> Tensor:
        """The wave that a filter makes of the microphones' spectra."""
        output = combine(spectra.blocks, design.weights, spectra.reference) * design.gain
        if design.bypass is not None:
            output = output + design.bypass * spectra.reference
        return istft(output, root_hann(2 * self.hop, design.gain), self.hop, samples)

    def design(
        self, spectra: Spectra, estimate: Tensor, lengths: Tensor, carry: Carry | None = None
    ) -> Filter:
        """The filter, from waves at a level that gives the reference an RMS of 1."""
        (reference, blocks), observed = spectra, power(spectra.reference)
        require(
            blocks.shape[-2] <= 2 * MAX_MICROPHONES,
            f"pmwf takes at most {MAX_MICROPHONES} microphones",
        )
        valid = valid_frames(lengths, reference, self.hop)
        rate = self.framing.sample_rate / self.hop
        counted, smoothing = sounding(observed, valid), math.exp(-1 / (self.memory_seconds * rate))
        # Dividing by the tracked noise leaves the covariances only directions to learn, not levels.
        level = track_noise(observed, valid, self.own_framing, NOISE_SECONDS)
        blocks, snr = blocks * to_blocks(level.rsqrt()[:, None], self.block), observed / level

        def covariance(name: Any, weights: Tensor) -> Tensor:
            past = carry.states.get((self, name)) if carry else None
            result, states = covariances(
                blocks, to_blocks(weights[:, None], self.block), smoothing, past
            )
            if carry:
                ended = min(max(carry.step // self.hop // self.block, 1), states.shape[1])
                carry.states[self, name] = states[:, ended - 1].clone()
            return result

        mixture, prior_odds = covariance("mixture", counted.expand_as(observed)), self.bias
        if self.guided:
            guide = self._stft(estimate)
            advice = _ratio(guide, reference).add(1e-3).log()
            prior_odds = prior_odds + self.guide_weight * (advice - self._band_mean(advice))
        for index in range(self.passes):
            local = _local(snr).add(1e-3).log()
            odds = (
                prior_odds + self.local_weight * local + self.band_weight * self._band_mean(local)
            )
            noise = _loaded(covariance(index, counted * (torch.sigmoid(-odds) + 1e-6)))
            weights = beamformer(
                speech_covariance(mixture, noise), noise, self.tuned("focus"), SCALING_FLOOR
            )
            residual = (weights.conj() * (noise @ weights)).real.sum(-2, keepdim=True)
            snr = power(combine(blocks, weights * residual.rsqrt(), reference))

        snr = snr / self.noise_scale
        prior = (_local(snr) - 1).relu() + 0.01
        if self.post_filter:
            theirs = _ratio(guide, combine(spectra.blocks, weights, reference)) + 0.01
            prior = prior * (theirs / prior) ** self.post_filter
        return Filter(weights, *self._gains(snr, prior))

    def _band_mean(self, values: Tensor) -> Tensor:
        bins = torch.arange(self.hop + 1, device=values.device)
        reach = round(BAND_HZ * self.frame_seconds / 2)
        low, high = (bins - reach).clamp_min(0), (bins + reach + 1).clamp_max(len(bins))
        sums = pad(values.cumsum(-1, dtype=torch.float64), (1, 0))
        return (sums[..., high] - sums[..., low]).to(values.dtype) / (high - low)

    def _gains(self, snr: Tensor, prior: Tensor) -> tuple[Tensor, Tensor | None]:
        """`ξ / (β + ξ)` with `β = β₀ / (α_β + (1 - α_β) β₀ p)`, and then the MMSE output."""
        odds = presence_odds(snr, prior) - math.log(self.absence / (1 - self.absence))
        presence = torch.sigmoid(odds)
        beta = self.beta / (self.alpha_beta + (1 - self.alpha_beta) * self.beta * presence)
        gain = prior / (beta + prior)
        if not self.mmse:
            return gain, None
        return presence * gain, (1 - presence) * 10 ** (self.floor_db / 20)


def _local(values: Tensor) -> Tensor:
    return smooth_bins(smooth_frames(values, SIDE), SIDE)


def _ratio(speech: Tensor, noisy: Tensor) -> Tensor:
    """The local SNR of a spectrum, if that is the speech in it."""
    return _local(power(speech)) / (_local(power(noisy - speech)) + 1e-6)


def _loaded(noise: Tensor) -> Tensor:
    """Each microphone is loaded by its own power, so that its gain doesn't matter."""
    own = noise.diagonal(dim1=-2, dim2=-1).real
    return noise + torch.diag_embed(LOADING * own + 1e-12 * (own.mean(-1, keepdim=True) + 1))

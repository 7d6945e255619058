"""Enhancement with the harmonic plus noise model, Kalman tracking and a final Wiener gain."""

import torch
from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.core.stage import Needs, Stage
from torchse.dsp.bands import Bands
from torchse.dsp.kalman import kalman_smooth
from torchse.dsp.masked import neighbours, smooth_bins, smooth_frames
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power, synthesise
from torchse.methods.hnm.model import NOISE_BANDS, Parts, decompose, under_envelope, voiced_share
from torchse.methods.hnm.pitch import PitchTracker
from torchse.methods.noise import above_rumble, track_noise
from torchse.methods.wiener import with_floor
from torchse.stages.shared import gains

ENVELOPE_BANDS = 32
VOICING_SLOPE = 40  # of the log odds that a frame is voiced, against its pitch salience
BREAKING_GLIDE = 0.15  # a relative change of pitch that starts a new track
LEAST_STEP = 0.05  # an amplitude's step has at least this share of its noise's variance
POWER_FLOOR = 1e-8  # under the spectra whose logarithms are mixed
TINY = 1e-12  # under the powers of the amplitudes


class HNM(Stage):
    """Models the estimate so far, which should be pre-cleaned, and makes a Wiener gain of that.

    The model's power restores harmonics that the pre-cleaning weakened, and is low between them.
    The paper puts the gain on the model's own synthesis. We put it on the noisy spectrum.
    The recipe `shipped_harmonics` gives the tunable defaults.
    """

    needs = Needs(drops_offset=True)

    synthesise: bool = setting(False, "return the modelled speech, as the paper does", is_late=True)
    noise_seconds: float = gains.noise_seconds()
    voicing_threshold: Tunable = setting(0.0, "the pitch salience of a half-voiced frame", 0, 1)
    agility: Tunable = setting(0.122, "an amplitude's step's variance, over its power", 0.01, 100)
    spread: Tunable = setting(0.431, "the weight of each neighbouring harmonic", 0, 0.5)
    harmonic_scale: Tunable = setting(2.3, "a factor on the harmonics' power", 0.01, 100)
    unvoiced_scale: Tunable = setting(0.178, "a factor on the noise part's power", 0.01, 100)
    between_scale: Tunable = setting(0.843, "a further one, between voiced harmonics", 0.01, 100)
    unvoiced_tilt: Tunable = setting(-0.463, "and one of (f / 1 kHz) to this power", -2, 2)
    smoothing: Tunable = setting(0.42, "each neighbouring frame's weight in the noise part", 0, 0.5)
    trust: Tunable = setting(1.0, "in the model's power, against the estimate's own", 0, 1)
    removed_share: Tunable = setting(0.455, "of what was removed, added to the noise", 0, 100)
    noise_scale: Tunable = gains.noise_scale(0.881)
    exponent: Tunable = setting(0.71, "p, in the gain S^p / (S^p + N^p) on powers", 0.1, 10)
    floor_db: Tunable = gains.floor_db(-19.9)

    def build(self) -> None:
        self.tracker = PitchTracker(self.framing)
        self.bands = Bands(ENVELOPE_BANDS, self.framing.bins, self.framing.sample_rate)
        self.fine_bands = Bands(
            min(NOISE_BANDS, self.framing.bins), self.framing.bins, self.framing.sample_rate
        )

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        noise = self._noise(noisy, estimate, valid)
        voicing_rule = self.tuned("voicing_threshold"), VOICING_SLOPE
        parts = decompose(self._wave(estimate, valid), estimate, valid, self.tracker, *voicing_rule)
        tracks = self._tracked(parts, noise)
        modelled = self._speech(parts, tracks)
        logs = (power(estimate) + POWER_FLOOR).log(), (modelled + POWER_FLOOR).log()
        log_snr = torch.lerp(*logs, self.tuned("trust")) - (noise * self.tuned("noise_scale")).log()
        gain = torch.sigmoid(self.tuned("exponent") * log_snr) * above_rumble(self.framing, log_snr)
        source = self._synthesis(parts, tracks) if self.synthesise else noisy
        return source * with_floor(gain, self.tuned("floor_db"))

    def _noise(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        """`N`: the tracked power, plus the envelope of what the stages before have removed."""
        tracked = track_noise(power(noisy), valid, self.framing, self.noise_seconds)
        removed = self.bands.average(smooth_frames(power(noisy - estimate), 1 / 3))
        return tracked + self.tuned("removed_share") * self.bands.interpolate(removed)

    def _speech(self, parts: Parts, tracks: Tensor) -> Tensor:
        """`S`: the power of the tracked harmonics, plus the envelope of the rest."""
        spread = smooth_bins(tracks.square(), self.tuned("spread"))
        harmonics = power(_harmonics(parts, spread))
        envelope = self._envelope(power(parts.rest), parts.voicing, parts.voiced_limit)
        return self.tuned("harmonic_scale") * harmonics + envelope

    def _synthesis(self, parts: Parts, tracks: Tensor) -> Tensor:
        """The tracked harmonics, plus flat noise under the envelope of the rest.

        That noise has the rest's phases. Random ones would cancel where frames overlap.
        """
        rest = power(parts.rest)
        flat = parts.rest * (rest + POWER_FLOOR).rsqrt()
        hiss = under_envelope(flat, self.fine_bands.average(rest), self.fine_bands)
        return _harmonics(parts, tracks.square()) + hiss

    def _envelope(self, rest: Tensor, voicing: Tensor, limit: Tensor) -> Tensor:
        unvoiced = self.bands.average(smooth_frames(rest, self.tuned("smoothing")))
        hertz = self.bands.centres
        between = 1 + (self.tuned("between_scale") - 1) * voiced_share(hertz, voicing, limit)
        scale = self.tuned("unvoiced_scale") * (hertz / 1000) ** self.tuned("unvoiced_tilt")
        return self.bands.interpolate(unvoiced * between * scale)

    def _wave(self, spectrum: Tensor, valid: Tensor) -> Tensor:
        hop = self.framing.hop
        covered = valid[:, self.framing.overlap - 1 :]
        wave = synthesise(spectrum, self.framing, covered.shape[1] * hop)
        return (wave.unflatten(1, (-1, hop)) * covered).flatten(1)

    def _tracked(self, parts: Parts, noise: Tensor) -> Tensor:
        """Each harmonic's amplitude as a random walk, which breaks where voicing or pitch does."""
        comb = parts.comb
        voicing = parts.voicing
        measured = (power(parts.amplitudes) + TINY).sqrt() * (voicing > 0)
        variance = comb.around(noise) / (comb.spacing * comb.energy) + TINY
        last_spacing = neighbours(comb.spacing)[0]
        last_voicing = neighbours(voicing)[0]
        glide = (last_spacing / comb.spacing - 1) / BREAKING_GLIDE
        unbroken = voicing * last_voicing * torch.exp(-glide.square())
        step = self.tuned("agility") * (measured.square() + neighbours(measured)[0].square()) / 2
        coupling = unbroken / (step + LEAST_STEP * variance)
        return kalman_smooth(measured, 1 / variance, coupling, levels=3)


def _harmonics(parts: Parts, powers: Tensor) -> Tensor:
    """The spectrum of the voiced harmonics, with their own phases and these powers."""
    scale = ((powers + POWER_FLOOR**2) / (power(parts.amplitudes) + TINY)).sqrt()
    return parts.comb.spectrum(parts.amplitudes * (scale * parts.share))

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
from torchse.methods.hnm.harmonics import Comb
from torchse.methods.hnm.model import voiced_share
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
    """Models the estimate so far, which should be pre-cleaned, and filters the noisy spectrum anew.

    The model's power restores harmonics that the pre-cleaning weakened, and is low between them.
    """

    needs = Needs(drops_offset=True)

    noise_seconds: float = gains.noise_seconds()
    voicing_threshold: Tunable = setting(0.1, "the pitch salience of a half-voiced frame", 0, 1)
    agility: Tunable = setting(0.21, "an amplitude's step's variance, over its power", 0.01, 100)
    spread: Tunable = setting(0.28, "the weight of each neighbouring harmonic", 0, 0.5)
    harmonic_scale: Tunable = setting(2.3, "a factor on the harmonics' power", 0.01, 100)
    unvoiced_scale: Tunable = setting(0.18, "a factor on the noise part's power", 0.01, 100)
    between_scale: Tunable = setting(0.93, "a further one, between voiced harmonics", 0.01, 100)
    unvoiced_tilt: Tunable = setting(-0.44, "and one of (f / 1 kHz) to this power", -2, 2)
    smoothing: Tunable = setting(0.39, "each neighbouring frame's weight in the noise part", 0, 0.5)
    trust: Tunable = setting(0.98, "in the model's power, against the estimate's own", 0, 1)
    removed_share: Tunable = setting(0.54, "of what was removed, added to the noise", 0, 100)
    noise_scale: Tunable = gains.noise_scale(0.95)
    exponent: Tunable = setting(0.55, "p, in the gain S^p / (S^p + N^p) on powers", 0.1, 10)
    floor_db: Tunable = gains.floor_db(-20.0)

    def build(self) -> None:
        self.tracker = PitchTracker(self.framing)
        self.bands = Bands(ENVELOPE_BANDS, self.framing.bins, self.framing.sample_rate)

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        observed = power(estimate)
        noise = self._noise(noisy, estimate, valid)
        modelled = self._speech(estimate, observed, noise, valid)
        logs = (observed + POWER_FLOOR).log(), (modelled + POWER_FLOOR).log()
        log_snr = torch.lerp(*logs, self.tuned("trust")) - (noise * self.tuned("noise_scale")).log()
        gain = torch.sigmoid(self.tuned("exponent") * log_snr) * above_rumble(self.framing, log_snr)
        return noisy * with_floor(gain, self.tuned("floor_db"))

    def _noise(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        """`N`: the tracked power, plus the envelope of what the stages before have removed."""
        tracked = track_noise(power(noisy), valid, self.framing, self.noise_seconds)
        removed = self.bands.average(smooth_frames(power(noisy - estimate), 1 / 3))
        return tracked + self.tuned("removed_share") * self.bands.interpolate(removed)

    def _speech(self, estimate: Tensor, observed: Tensor, noise: Tensor, valid: Tensor) -> Tensor:
        """`S`: the power of the tracked harmonics, plus the envelope of the rest."""
        pitch, salience = self.tracker(self._wave(estimate, valid), valid)
        voicing = (
            torch.sigmoid(VOICING_SLOPE * (salience - self.tuned("voicing_threshold"))) * valid
        )
        comb = Comb(pitch, self.framing)
        fitted = comb.fit(estimate)
        limit = comb.voiced_limit(fitted, observed, valid)
        share = voiced_share(comb.hertz, voicing, limit)
        harmonics = power(comb.spectrum(self._tracked(comb, fitted, noise, voicing) * share))
        rest = power(estimate - comb.spectrum(fitted * share))
        return self.tuned("harmonic_scale") * harmonics + self._envelope(rest, voicing, limit)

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

    def _tracked(self, comb: Comb, fitted: Tensor, noise: Tensor, voicing: Tensor) -> Tensor:
        """Each harmonic's amplitude as a random walk, which breaks where voicing or pitch does."""
        measured = (power(fitted) + TINY).sqrt() * (voicing > 0)
        variance = comb.around(noise) / (comb.spacing * comb.energy) + TINY
        last_spacing = neighbours(comb.spacing)[0]
        last_voicing = neighbours(voicing)[0]
        glide = (last_spacing / comb.spacing - 1) / BREAKING_GLIDE
        unbroken = voicing * last_voicing * torch.exp(-glide.square())
        step = self.tuned("agility") * (measured.square() + neighbours(measured)[0].square()) / 2
        coupling = unbroken / (step + LEAST_STEP * variance)
        amplitudes = kalman_smooth(measured, 1 / variance, coupling, levels=3)
        spread = smooth_bins(amplitudes.square(), self.tuned("spread"))
        return fitted * ((spread + POWER_FLOOR**2) / (power(fitted) + TINY)).sqrt()

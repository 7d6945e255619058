"""Enhancement with the harmonic plus noise model, Kalman tracking and a final Wiener gain."""

import torch
from torch import Tensor

from torchse.dsp.bands import Bands
from torchse.dsp.kalman import kalman_smooth
from torchse.dsp.masked import neighbours, smooth_bins, smooth_frames
from torchse.dsp.stft import istft, power, root_hann
from torchse.methods.hnm.harmonics import Comb
from torchse.methods.hnm.model import voiced_share
from torchse.methods.hnm.pitch import PitchTracker
from torchse.methods.noise import above_rumble, track_noise
from torchse.methods.stage import Stage, Tunable
from torchse.methods.wiener import with_floor

ENVELOPE_BANDS = 32


class HNM(Stage):
    """Models the estimate so far, which should be pre-cleaned, and filters the noisy spectrum anew.

    The model's power restores harmonics that the pre-cleaning weakened, and is low between them.
    """

    drops_offset = True

    noise_seconds: float = 4.0  # how far the noise tracker looks
    voicing_threshold: Tunable = 0.1  # the pitch salience at which a frame is half voiced
    agility: Tunable = 0.21  # the variance of an amplitude's step, over its own power
    spread: Tunable = 0.28  # the weight of each neighbouring harmonic in a harmonic's power
    harmonic_scale: Tunable = 2.3  # of the harmonics' power
    unvoiced_scale: Tunable = 0.18  # of the noise part's power
    between_scale: Tunable = 0.93  # a further factor on it between voiced harmonics
    unvoiced_tilt: Tunable = -0.44  # and one of (f / 1 kHz) to this power
    smoothing: Tunable = 0.39  # the weight of each neighbouring frame in the noise part
    trust: Tunable = 0.98  # in the model's power, against the estimate's own
    removed_share: Tunable = 0.54  # how much of what was removed adds to the tracked noise
    noise_scale: Tunable = 0.95  # higher removes more noise, and more speech
    exponent: Tunable = 0.55  # of the gain S^p / (S^p + N^p), on powers
    floor_db: Tunable = -20.0

    limits = {
        "noise_seconds": (0.1, 600),
        **dict.fromkeys(["voicing_threshold", "trust"], (0, 1)),
        **dict.fromkeys(["spread", "smoothing"], (0, 0.5)),
        **dict.fromkeys(
            ["agility", "harmonic_scale", "unvoiced_scale", "noise_scale"], (0.01, 100)
        ),
        "between_scale": (0.01, 100),
        "unvoiced_tilt": (-2, 2),
        "removed_share": (0, 100),
        "exponent": (0.1, 10),
        "floor_db": (-120, 0),
    }

    def build(self) -> None:
        self.tracker = PitchTracker(self.framing)
        self.bands = Bands(ENVELOPE_BANDS, self.framing.bins, self.framing.sample_rate)

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        observed = power(estimate)
        noise = track_noise(power(noisy), valid, self.framing, self.noise_seconds)
        removed = self.bands.average(smooth_frames(power(noisy - estimate), 1 / 3))
        noise = noise + self.tuned("removed_share") * self.bands.interpolate(removed)

        pitch, salience = self.tracker(self._wave(estimate, valid), valid)
        voicing = torch.sigmoid(40 * (salience - self.tuned("voicing_threshold"))) * valid
        comb = Comb(pitch, self.framing)
        fitted = comb.fit(estimate)
        limit = comb.voiced_limit(fitted, observed, valid)
        share = voiced_share(comb.hertz, voicing, limit)
        rest = power(estimate - comb.spectrum(fitted * share))
        harmonics = power(comb.spectrum(self._tracked(comb, fitted, noise, voicing) * share))
        unvoiced = self.bands.average(smooth_frames(rest, self.tuned("smoothing")))
        hertz = self.bands.centres
        between = 1 + (self.tuned("between_scale") - 1) * voiced_share(hertz, voicing, limit)
        scale = self.tuned("unvoiced_scale") * (hertz / 1000) ** self.tuned("unvoiced_tilt")
        modelled = self.tuned("harmonic_scale") * harmonics + self.bands.interpolate(
            unvoiced * between * scale
        )

        speech = torch.lerp((observed + 1e-8).log(), (modelled + 1e-8).log(), self.tuned("trust"))
        log_snr = speech - (noise * self.tuned("noise_scale")).log()
        gain = torch.sigmoid(self.tuned("exponent") * log_snr) * above_rumble(self.framing, log_snr)
        return noisy * with_floor(gain, self.tuned("floor_db"))

    def _wave(self, spectrum: Tensor, valid: Tensor) -> Tensor:
        n_fft, hop = self.framing.n_fft, self.framing.hop
        covered = valid[:, n_fft // hop - 1 :]
        wave = istft(spectrum, root_hann(n_fft, valid), hop, covered.shape[1] * hop)
        return (wave.unflatten(1, (-1, hop)) * covered).flatten(1)

    def _tracked(self, comb: Comb, fitted: Tensor, noise: Tensor, voicing: Tensor) -> Tensor:
        """Each harmonic's amplitude as a random walk, which breaks where voicing or pitch does."""
        measured = (power(fitted) + 1e-12).sqrt() * (voicing > 0)
        variance = comb.around(noise) / (comb.spacing * comb.energy) + 1e-12
        last_spacing, last_voicing = neighbours(comb.spacing)[0], neighbours(voicing)[0]
        glide = (last_spacing / comb.spacing - 1) / 0.15
        unbroken = voicing * last_voicing * torch.exp(-glide.square())
        step = self.tuned("agility") * (measured.square() + neighbours(measured)[0].square()) / 2
        amplitudes = kalman_smooth(
            measured, 1 / variance, unbroken / (step + 0.05 * variance), levels=3
        )
        spread = smooth_bins(amplitudes.square(), self.tuned("spread"))
        return fitted * ((spread + 1e-16) / (power(fitted) + 1e-12)).sqrt()

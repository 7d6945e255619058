"""Training losses. Each takes `(estimate, clean)` as `(batch, time)` and returns `(batch,)`."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.dsp.masked import rms
from torchse.dsp.stft import power, root_hann, stft
from torchse.errors import require_known


class SISDRLoss(nn.Module):
    """Minus the scale-invariant signal-to-distortion ratio in dB, levelling off at `ceiling_db`."""

    def __init__(self, ceiling_db: float = 50.0) -> None:
        super().__init__()
        self.floor = 10 ** (-ceiling_db / 10)

    def forward(self, estimate: Tensor, clean: Tensor) -> Tensor:
        scale = (estimate * clean).sum(-1) / (clean.square().sum(-1) + 1e-12)
        target = scale[:, None] * clean
        distortion = (estimate - target).square().sum(-1) / (target.square().sum(-1) + 1e-12)
        return 10 * torch.log10(distortion + self.floor)


class Spectrum(NamedTuple):
    values: Tensor
    power: Tensor


class SpectralLoss(nn.Module):
    """A loss on 32 ms Hann frames. `Objective` analyses once, then calls `compare` on each."""

    def __init__(self, sample_rate: int = 16000) -> None:
        super().__init__()
        self.hop = round(0.016 * sample_rate)
        self.hertz = torch.fft.rfftfreq(2 * self.hop, 1 / sample_rate)

    def analyse(self, wave: Tensor) -> Spectrum:
        values = stft(wave, root_hann(2 * self.hop, wave).square(), self.hop)
        return Spectrum(values, power(values))

    def compare(self, estimate: Spectrum, clean: Spectrum) -> Tensor:
        raise NotImplementedError

    def forward(self, estimate: Tensor, clean: Tensor) -> Tensor:
        return self.compare(self.analyse(estimate), self.analyse(clean))


class CompressedSpectralLoss(SpectralLoss):
    """`(1 - w) (|X|^c - |S|^c)² + w |X^c - S^c|²`, where `X^c` keeps the phase of `X`.

    It depends on the level; `Objective` brings each mixture to an RMS of 1 first.
    """

    def __init__(
        self, sample_rate: int = 16000, exponent: float = 0.3, complex_weight: float = 0.4
    ) -> None:
        super().__init__(sample_rate)
        self.exponent = exponent
        self.complex_weight = complex_weight

    def compare(self, estimate: Spectrum, clean: Spectrum) -> Tensor:
        ours = estimate.power + 1e-6
        theirs = clean.power + 1e-6
        x, s = (torch.exp(p.log() * (self.exponent / 2)) for p in (ours, theirs))
        # |X^c - S^c|² = (x - s)² + 2 x s (1 - cos φ)
        cross = (estimate.values * clean.values.conj()).real + 1e-6
        phase_error = x * (s * (2 * self.complex_weight)) * (1 - cross * (ours * theirs).rsqrt())
        return ((x - s).square() + phase_error).mean((1, 2))


class LogSpectralLoss(SpectralLoss):
    """The squared error of the log magnitudes, in nepers. It depends on the level, as above."""

    FLOOR = 1e-3  # 53 dB under the mean bin of a wave whose RMS is 1

    def compare(self, estimate: Spectrum, clean: Spectrum) -> Tensor:
        ratio = (estimate.power + self.FLOOR) / (clean.power + self.FLOOR)
        return (ratio.log() / 2).square().mean((1, 2))


class PerceptualLoss(SpectralLoss):
    """The disturbance of PESQ's model: about `4.5 - raw PESQ`, for aligned signals.

    Both signals are brought to one listening level and into Bark bands. Slow filtering and gain
    changes are forgiven, powers become Zwicker loudness, and the audible differences are pooled,
    with added sound weighing more than lost sound. Bands and thresholds come from formulas rather
    than the standard's tables, and hard limits are kept only where a gradient survives them.
    """

    bands: Tensor
    threshold: Tensor
    exponent: Tensor
    speech_band: Tensor

    def __init__(self, sample_rate: int = 16000) -> None:
        super().__init__(sample_rate)
        hertz = self.hertz
        bark = 7 * torch.asinh(hertz / 650)
        self.width = 0.5
        centres = torch.arange(0.75, float(bark[hertz <= 8000][-1]), self.width)
        triangles = (1 - (bark[:, None] - centres).abs() / self.width).clamp_min(0)
        high_pass = 7.5 * hertz**4 / (hertz**4 + 100**4)  # the wide-band input filter
        kilohertz = 0.65 * torch.sinh(centres / 7)
        for name, value in {
            "bands": triangles * high_pass[:, None] * (2.1e-4 / self.width),
            "threshold": 10 ** ((19 * kilohertz**-0.45 - 26).clamp_min(-5) / 10),
            "exponent": 0.23 * (6 / (centres + 2)).clamp(1, 2) ** 0.15,
            "speech_band": ((hertz > 325) & (hertz < 3300)) / (0.375 * 2 * 256**2),
        }.items():
            self.register_buffer(name, value, persistent=False)

    def _density(self, spectrum: Spectrum) -> Tensor:
        level = spectrum.power.mean(1) @ self.speech_band
        return spectrum.power @ self.bands * (1e7 / (level + 1e-10))[:, None, None]

    def _audible(self, density: Tensor, margin: float = 1.0) -> Tensor:
        return density * (density > margin * self.threshold)

    def _loudness(self, density: Tensor) -> Tensor:
        excess = torch.exp(self.exponent * torch.log(0.5 + 0.5 * density / self.threshold)) - 1
        return 0.1866 * (2 * self.threshold) ** self.exponent * excess.relu()

    def compare(self, estimate: Spectrum, clean: Spectrum) -> Tensor:
        heard = self._density(estimate)
        meant = self._density(clean)
        speaking = self._audible(meant, 100).sum(-1, keepdim=True) > 1e7
        mean_heard, mean_meant = (
            (self._audible(d, 100) * speaking).mean(1) for d in (heard, meant)
        )
        meant = meant * ((mean_heard + 1000) / (mean_meant + 1000)).clamp(0.01, 100)[:, None]
        total_heard, total_meant = (self._audible(d).sum(-1) for d in (heard, meant))
        gain = (total_meant + 5e3) / (total_heard + 5e3)
        gain = torch.lerp(gain, torch.cat([gain[:, :1], gain[:, :-1]], 1), 0.2).clamp(3e-4, 5)
        heard = heard * gain[..., None]

        loud_heard = self._loudness(heard)
        loud_meant = self._loudness(meant)
        masked = 0.25 * torch.minimum(loud_heard, loud_meant)
        disturbance = ((loud_heard - loud_meant).abs() - masked).relu() * self.width
        added = torch.exp(1.2 * torch.log((heard + 50) / (meant + 50))).clamp_max(12)
        added = added * (added - 2).clamp(0, 1)
        span = self.width * len(self.threshold)
        symmetric = (disturbance.square().sum(-1) * span + 1e-8).sqrt()
        asymmetric = (disturbance * added).sum(-1)
        emphasis = ((total_meant + 1e5) / 1e7) ** -0.04
        return 0.1 * _pool(symmetric * emphasis) + 0.0309 * _pool(asymmetric * emphasis)


def _pool(disturbance: Tensor) -> Tensor:
    """The L6 mean over each syllable of 20 frames, then the L2 mean over syllables."""
    syllables = pad(45 * torch.tanh(disturbance / 45), (0, 19)).unfold(1, 20, 10)
    return ((syllables.square().pow(3).mean(-1) + 1e-12) ** (1 / 3)).mean(-1).sqrt()


class IntelligibilityLoss(SpectralLoss):
    """About `1 - STOI`: the correlation of third-octave envelopes over 384 ms of speech."""

    bands: Tensor

    def __init__(self, sample_rate: int = 16000) -> None:
        super().__init__(sample_rate)
        band = torch.round(3 * torch.log2(self.hertz / 150))
        self.register_buffer("bands", (band[:, None] == torch.arange(15)).float(), persistent=False)

    def compare(self, estimate: Spectrum, clean: Spectrum) -> Tensor:
        def segments(frames: Tensor) -> Tensor:
            return pad(frames, (0, 0, 12, 12)).unfold(1, 24, 6)

        energy = clean.power.sum(-1, keepdim=True)
        speaking = segments((energy > 1e-4 * energy.amax(1, keepdim=True)).to(energy.dtype))
        count = speaking.sum(-1, keepdim=True)
        x, s = (
            segments((p.power @ self.bands + 1e-8).sqrt()) * speaking for p in (estimate, clean)
        )
        x = torch.minimum(_unit(x), _unit(s) * (1 + 10 ** (15 / 20)))
        x, s = (
            _unit((e - e.sum(-1, keepdim=True) / count.clamp_min(1)) * speaking) for e in (x, s)
        )
        weight = count[..., 0, 0].square()
        return ((1 - (x * s).sum(-1).mean(-1)) * weight).sum(1) / weight.sum(1).clamp_min(1)


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-10).rsqrt()


class TrebleLoss(SpectralLoss):
    """The error above 7.5 kHz, in tens of dB against the clean treble.

    Part of it is taken on compressed spectra, in which the noise that is left in pauses counts too.
    """

    ABOVE_HZ = 7500
    COMPRESSED_SHARE = 0.12
    FLOOR = 3e-4  # the least error that counts, against the clean treble
    QUIET = 1e-5  # a bin's power, in a mixture whose RMS is 1, that can hardly be heard

    def compare(self, estimate: Spectrum, clean: Spectrum) -> Tensor:
        first = min(int((self.hertz < self.ABOVE_HZ).sum()), len(self.hertz) - 1)
        x = estimate.values[..., first:]
        s = clean.values[..., first:]
        x_power = estimate.power[..., first:]
        s_power = clean.power[..., first:]
        linear = self._relative(power(x - s), s_power, self.QUIET)
        x_root, s_root = ((p + self.QUIET) ** 0.25 for p in (x_power, s_power))
        compressed = self._relative((x_root - s_root).square(), s_root.square(), self.QUIET**0.5)
        return torch.lerp(linear, compressed, self.COMPRESSED_SHARE)

    def _relative(self, error: Tensor, clean: Tensor, quiet: float) -> Tensor:
        return torch.log10(error.mean((1, 2)) / (clean.mean((1, 2)) + quiet) + self.FLOOR)


class Objective(nn.Module):
    """A weighted sum of the losses, on examples scaled so that each mixture has an RMS of 1.

    `snr` is the error's level in dB. Unlike `si_sdr` it fixes the output's gain and is defined for
    noise alone. Terms that need speech skip the examples that have none.
    """

    def __init__(self, sample_rate: int, weights: Mapping[str, float]) -> None:
        super().__init__()
        self.spectral = CompressedSpectralLoss(sample_rate)
        self.log_spectral = LogSpectralLoss(sample_rate)
        self.perceptual = PerceptualLoss(sample_rate)
        self.intelligibility = IntelligibilityLoss(sample_rate)
        self.si_sdr = SISDRLoss()
        self.treble = TrebleLoss(sample_rate)
        known = [*dict(self.named_children()), "snr"]
        require_known("loss", weights, known)
        self.weights = {name: weight for name, weight in weights.items() if weight}

    def forward(self, estimate: Tensor, clean: Tensor, noisy: Tensor) -> dict[str, Tensor]:
        """The batch's mean of each term, and their weighted sum as `loss`."""
        scale = 1 / rms(noisy).clamp_min(1e-12)
        estimate = estimate * scale
        clean = clean * scale
        spectra = self.spectral.analyse(estimate), self.spectral.analyse(clean)
        has_speech = clean.square().mean(-1) > 1e-4
        terms = {}
        for name in self.weights:
            if name == "snr":
                term = 10 * torch.log10((estimate - clean).square().mean(-1) + 1e-4)
            elif name in ("spectral", "log_spectral", "treble"):
                term = getattr(self, name).compare(*spectra)
            elif name == "si_sdr":
                term = self.si_sdr(estimate, clean) * has_speech
            else:
                term = getattr(self, name).compare(*spectra) * has_speech
            terms[name] = term.mean()
        loss = torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()
        return {"loss": loss, **terms}

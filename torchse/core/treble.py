"""The kind of stage that cleans the band above a model's, and the one that needs no training."""

from collections.abc import Sequence

from torch import Tensor

from torchse.core.domains import Step, Waves
from torchse.core.stage import Needs, Stage
from torchse.dsp.framing import Framing
from torchse.dsp.masked import frame_mean, smooth_bins, smooth_frames
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import analyse, synthesise, valid_frames
from torchse.methods import treble
from torchse.methods.noise import track_noise
from torchse.methods.treble import FLOOR, Split

NOISE_SECONDS = 4.0  # how far the noise tracker looks
NOISE_SCALE = 1.3  # higher removes more noise, and more speech
GUIDE_BANDS = 4  # the model's highest, whose gain tells whether there is speech


def full_band(steps: Sequence[Step], waves: Waves) -> Tensor:
    """`step(noisy, estimate, valid)`, on spectra at the input's own rate and level."""
    noisy = analyse(waves.noisy, waves.framing)
    estimate = analyse(waves.estimate, waves.framing)
    valid = valid_frames(waves.lengths, noisy, waves.framing.hop)
    for step in steps:
        estimate = step(noisy, estimate, valid)
    return synthesise(estimate, waves.framing, waves.noisy.shape[-1])


class TrebleStage(Stage):
    """Gives each band of the treble a gain. Its framing is that of the stages before it."""

    needs = Needs(full_band, any_rate=True, is_treble=True)

    def gains(self, bands: Split, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Those of `(batch, frame, band, part)`, and the notches by bin."""
        raise NotImplementedError

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        rate = self.framing.sample_rate
        if noisy.shape[-1] <= Framing.at(rate).bins:
            return estimate
        bands = treble.split(noisy, estimate, valid, treble.crossover(rate))
        return treble.joined(noisy, estimate, *self.gains(bands, valid))


class StatisticalTreble(TrebleStage):
    """A Wiener gain, as far as the model heard speech, and never below the model's own floor.

    So a model that removes nothing leaves the treble as it is too.
    """

    def gains(self, bands: Split, valid: Tensor) -> tuple[Tensor, Tensor]:
        heard, kept = (
            x[..., -GUIDE_BANDS:].sum(-1, keepdim=True) for x in (bands.noisy, bands.kept)
        )
        guide = ((kept + FLOOR) / (heard + FLOOR)).clamp_max(1).sqrt()
        floor = (frame_mean(guide.clamp_min(1e-3) ** -2, valid) + 1e-6).rsqrt().clamp_max(1)
        presence = (4 * (guide - floor).relu() / (1.001 - floor)).clamp_max(1)

        upper = bands.upper.mean(-1)
        noise = NOISE_SCALE * track_noise(upper, valid, self.framing, NOISE_SECONDS)
        snr = smooth_bins(smooth_frames(upper / noise * valid, 0.2), 0.15)
        wiener = (1 - 1 / snr.clamp_min(1)) * presence
        gains = floor + (1 - floor) * wiener
        return gains[..., None], bands.notches ** (1 - floor)

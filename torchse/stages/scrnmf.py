"""Speech atoms that span several frames, learnt from the noisy recording alone."""

from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.dsp.masked import frame_mean
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power
from torchse.methods.noise import above_rumble
from torchse.methods.scrnmf import ConvolutiveNMF, Decomposition
from torchse.methods.separation import magnitude_of
from torchse.stages.shared.ratio import RatioStage


class SCRNMF(RatioStage):
    """With `noise_rank=0`, what the atoms leave unexplained counts as noise."""

    atoms: int = setting(16, "of speech", 1, 4096)
    span: int = setting(3, "frames in each atom", 1, 4096)
    noise_rank: int = setting(2, "of the noise term; 0 is plain convolutive NMF", 0, 4096)
    alpha: float = setting(2.0, "α, of Amari's divergence; 1 is Kullback-Leibler", 0.25, 2)
    iterations: int = setting(20, "of the multiplicative updates", 1, 4096)
    sparsity: Tunable = 0.1
    noise_scale: Tunable = 1.2
    exponent: Tunable = 1.3
    smoothing: Tunable = 0.2
    floor_db: Tunable = -20.0

    def decompose(self, spectrum: Tensor, valid: Tensor) -> Decomposition:
        nmf = ConvolutiveNMF(
            self.atoms,
            self.span,
            self.noise_rank,
            self.alpha,
            self.iterations,
            self.noise_seconds,
            self.framing,
        )
        return nmf(magnitude_of(power(spectrum)), valid, self.tuned("sparsity"), self.tuned("tie"))

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        _, _, speech, noise = self.decompose(estimate, valid)
        if not self.noise_rank:
            unexplained = (magnitude_of(power(estimate)) - speech).abs()
            noise = frame_mean(unexplained, valid)
        return estimate * self.gain(speech * above_rumble(self.framing, speech), noise, valid)

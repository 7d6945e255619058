"""The statistical baseline: the gain `ξ / (1 + ξ)`, for the a priori SNR `ξ`."""

from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.core.stage import Needs, Stage
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power
from torchse.methods.noise import above_rumble, track_noise
from torchse.methods.wiener import decision_directed, with_floor
from torchse.stages.shared import gains


class Wiener(Stage):
    """Needs no training, and suits noise that changes slowly."""

    needs = Needs(drops_offset=True)

    noise_seconds: float = gains.noise_seconds()
    speech_snr: float = setting(10.0, "the SNR at which the tracker expects speech", 0.1, 1000)
    noise_scale: Tunable = gains.noise_scale(1.3)
    smoothing: Tunable = setting(0.95, "α, the weight of the neighbouring frames in ξ", 0, 1)
    spread: Tunable = setting(0.05, "the weight of each neighbouring bin in ξ", 0, 0.5)
    sweeps: int = setting(3, "of the decision-directed rule", 0, 100)
    floor_db: Tunable = gains.floor_db(-17.0)

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        observed = power(estimate)
        noise = track_noise(observed, valid, self.framing, self.noise_seconds, self.speech_snr)
        noise = noise * self.tuned("noise_scale")
        smoothing = self.tuned("smoothing")
        spread = self.tuned("spread")
        prior = decision_directed(observed / noise, valid, smoothing, spread, self.sweeps)
        gain = prior / (prior + 1) * above_rumble(self.framing, prior)
        return estimate * with_floor(gain, self.tuned("floor_db"))

"""Stages that model speech `S` and noise `N` as magnitudes, and filter by `S^p / (S^p + N^p)`."""

import torch
from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.core.stage import Needs, Stage
from torchse.dsp.masked import smooth_frames
from torchse.methods.nmf import FLOOR
from torchse.methods.wiener import with_floor
from torchse.stages.shared import gains


class RatioStage(Stage):
    needs = Needs(drops_offset=True)

    noise_seconds: float = gains.noise_seconds()
    tie: Tunable = setting(0.75, "how closely the noise part follows the tracker", 0, 1)
    sparsity: Tunable = setting(0.0, "λ, the penalty on the speech activations", 0, 100)
    noise_scale: Tunable = gains.noise_scale(1.4)
    exponent: Tunable = setting(1.4, "p, in the gain S^p / (S^p + N^p)", 0.1, 10)
    smoothing: Tunable = setting(0.34, "the weight of each neighbouring frame in S", 0, 0.5)
    floor_db: Tunable = gains.floor_db(-23.0)

    def gain(self, speech: Tensor, noise: Tensor, valid: Tensor) -> Tensor:
        speech = smooth_frames(speech * valid, self.tuned("smoothing"))
        log_ratio = (speech / (noise * self.tuned("noise_scale") + FLOOR) + FLOOR).log()
        return with_floor(torch.sigmoid(log_ratio * self.tuned("exponent")), self.tuned("floor_db"))

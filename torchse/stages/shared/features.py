"""What the networks are told about a spectrum's level."""

from torch import Tensor

from torchse.dsp.masked import frame_mean, neighbours, sounding
from torchse.dsp.precision import full_precision

POWER_FLOOR = 1e-4  # 64 dB under the mean bin of a wave whose RMS is 1
TINY = 1e-6  # keeps padding and empty clips finite


@full_precision
def log_levels(power: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Log powers of about unit spread, their mean over the clip, and the clip's noise floor.

    The floor is the harmonic mean of three-frame powers, which the quietest moments dominate.
    """
    before, now, after = neighbours(power + POWER_FLOOR * valid)
    level = (power + POWER_FLOOR).log() / 4
    weight = sounding(power, valid)
    quietness = frame_mean(3 / (before + now + after + TINY), weight)
    return level, frame_mean(level, weight), (quietness + TINY).log() / -4

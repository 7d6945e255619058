"""LLE difference compensation: from `enhanced - noisy` to `clean - noisy`."""

from torch import Tensor

from torchse.stages.shared.exemplars import ExemplarStage


class LDC(ExemplarStage):
    def origin(self, noisy_level: Tensor) -> Tensor | float:
        return noisy_level

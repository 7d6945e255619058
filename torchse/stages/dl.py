"""Direct LLE: from enhanced speech to clean speech."""

from torch import Tensor

from torchse.stages.shared.exemplars import ExemplarStage


class DL(ExemplarStage):
    def origin(self, noisy_level: Tensor) -> Tensor | float:
        return 0.0

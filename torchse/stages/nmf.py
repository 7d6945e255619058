"""Plain dictionaries, with an L1 penalty on the speech activations."""

from collections.abc import Callable

from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.dsp.masked import frame_mean
from torchse.methods.nmf import FLOOR, NMF
from torchse.stages.shared.dictionaries import DictionaryStage


class NMFStage(DictionaryStage):
    beta: int = setting(1, "β: Itakura-Saito, Kullback-Leibler or squared error", choices=(0, 1, 2))
    exponent: Tunable = 1.2
    training_sparsity: float = setting(0.0, "λ while a dictionary is trained", 0, 100)

    def factoriser(self, atoms: int) -> NMF:
        return NMF(atoms, self.beta, self.training_sparsity)

    def penalty(self, magnitude: Tensor, valid: Tensor) -> Callable[[Tensor], Tensor]:
        level = frame_mean(magnitude.mean(-1, keepdim=True), valid)
        weight = self.tuned("sparsity") * (level + FLOOR) ** (self.beta - 1)
        return lambda _: weight

"""Local dictionaries, of which each frame of speech may use only a few."""

import math
from collections.abc import Callable

from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.methods.enmf import ENMF, block_penalty
from torchse.methods.nmf import NMF
from torchse.stages.shared.dictionaries import DictionaryStage


class ENMFStage(DictionaryStage):
    block_size: int = setting(4, "atoms in each local dictionary", 1, 1024)
    training_sparsity: float = setting(0.02, "λ while a dictionary is trained", 0, 100)
    concentration: float = setting(0.3, "η: in training, a block's pull to its centre", 0, 100)
    sparsity: Tunable = 0.006
    softness: Tunable = setting(0.05, "ε: a block under this share of a frame is off", 1e-4, 100)

    def factoriser(self, atoms: int) -> NMF:
        blocks = math.ceil(atoms / self.block_size)
        sparsity = self.training_sparsity
        return ENMF(blocks, self.block_size, sparsity, concentration=self.concentration)

    def penalty(self, magnitude: Tensor, valid: Tensor) -> Callable[[Tensor], Tensor]:
        totals = magnitude.sum(-1, keepdim=True)
        sparsity = self.tuned("sparsity")
        return block_penalty(totals, self.block_size, sparsity, self.tuned("softness"))

"""Muon for weight matrices, beside Adam for everything else."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from torchse.core.enhancer import Enhancer


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of a stack towards 1, by five quintic Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised and scaled to the size of an Adam step.

    `torch.optim.Muon` takes no convolution kernels and always iterates in bfloat16, which many CPUs
    only emulate.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._step_alike(weights, group["lr"], group["weight_decay"])

    def _step_alike(self, weights: list[Tensor], lr: float, weight_decay: float) -> None:
        """Weights of one shape share their kernels."""
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients: list[Any] = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 0.05)
        nesterov = torch.stack(torch._foreach_lerp(gradients, momenta, 0.95))
        updates = orthogonalise(nesterov.flatten(2))
        size = lr * 0.2 * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_sub_(weights, updates.reshape_as(nesterov).unbind(), alpha=size)


def optimisers(
    model: Enhancer, lr: float, relative_lr: float, weight_decay: float
) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, and Adam, without decay, for the rest.

    Tunable settings and dictionaries have units of their own, so they move by a share of their
    size, `relative_lr`. Each stage says which of its parameters are which.
    """
    declared = [stage.parameter_groups() for stage in model.stages]
    matrices = {weight for groups in declared for weight in groups.matrices}
    sizes = {value: size for groups in declared for value, size in groups.relative.items()}
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    chosen: list[torch.optim.Optimizer] = []
    if for_muon := [parameter for parameter in trained if parameter in matrices]:
        chosen.append(Muon(for_muon, lr, weight_decay))
    for_adam = [
        {"params": [parameter], "lr": relative_lr * sizes[parameter] if parameter in sizes else lr}
        for parameter in trained
        if parameter not in matrices
    ]
    if for_adam:
        chosen.append(torch.optim.Adam(for_adam, lr, betas=(0.9, 0.99)))
    return chosen

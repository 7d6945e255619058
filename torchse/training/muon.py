"""Muon for weight matrices, beside Adam for everything else."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from torchse.core.enhancer import Enhancer


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1, by five quintic Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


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
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                update = orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(
                    update.view_as(weight), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
                )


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

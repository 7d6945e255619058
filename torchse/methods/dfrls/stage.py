"""DFRLS: two adaptive filters in a feedback loop, each taking one source out of one microphone."""

import torch
from torch import Tensor

from torchse.dsp.masked import rms
from torchse.errors import unknown
from torchse.methods.dfrls.operator import cancel, new_state
from torchse.methods.stage import ArrayStage, Carry

ALGORITHMS = ("rls", "nlms")


class DFRLS(ArrayStage):
    """The reference microphone must be nearer the talker, and the next one nearer the noise."""

    works_at_any_rate = True
    taps: int = 12  # of each filter, from a delay of 0; a real room needs hundreds
    algorithm: str = "rls"  # or nlms, the paper's comparison
    memory: float = 2500.0  # of rls, in samples per tap: the forgetting is 1 - 1 / (memory · taps)
    nlms_step: float = 0.01
    lead_in: int = 3000  # samples per tap that the filters hear twice before they start
    both: bool = False  # also return the noise, as a second channel

    limits = ArrayStage.limits | {
        "taps": (1, 8192),
        "memory": (10, 1e9),
        "nlms_step": (0, 1),
        "lead_in": (0, 10**6),
    }

    def build(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise unknown("algorithm", self.algorithm, ALGORITHMS)

    @property
    def output_channels(self) -> int:
        return 2 if self.both else 1

    def forward(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, carry: Carry | None = None
    ) -> Tensor:
        pair = _without_copy(microphones[:, :2])
        power, peak = rms(pair, lengths[:, None]).square(), pair.abs().amax(-1, keepdim=True)
        levels = torch.cat([power.clamp_min(1e-30), 3 * peak + 1e-15], -1).detach()
        is_nlms = self.algorithm == "nlms"
        settings = self.taps, 1 - 1 / (self.memory * self.taps), self.nlms_step if is_nlms else 1.0

        def run(part: Tensor, start: int, state: Tensor) -> tuple[Tensor, Tensor]:
            needs_gradient = part.requires_grad and torch.is_grad_enabled()
            return cancel(part, lengths - start, levels, state, *settings, is_nlms, needs_gradient)[
                :2
            ]

        state = carry.states.get(self) if carry else None
        if state is None:
            state = new_state(pair, self.taps)
            for _ in range(2):
                heard = run(pair[..., : self.lead_in * self.taps].detach(), 0, state)[1]
                state[:, :, 0] = heard[:, :, 0]  # the filters alone
        if carry is None:
            separated = run(pair, 0, state)[0]
        else:
            head, carry.states[self] = run(pair[..., : carry.step], 0, state)
            tail = run(pair[..., carry.step :], carry.step, carry.states[self])[0]
            separated = torch.cat([head, tail], -1)
        return separated if self.both else separated[:, 0]


def _without_copy(pair: Tensor) -> Tensor:
    """Silence a second microphone that only repeats the first: it would cancel the speech."""
    first, second = (
        pair.detach() / pair.detach().norm(dim=-1, keepdim=True).clamp_min(1e-18)
    ).unbind(1)
    differs = (first * second).sum(-1, keepdim=True).abs() < 0.999
    return torch.stack([pair[:, 0], pair[:, 1] * differs], 1)

"""Two adaptive filters in a feedback loop, each taking one source out of one microphone.

M. Gabrea and C. Tadj, "Speech enhancement for speaker identification". From the microphones
`p₁ = s + h₁ ∗ b` and `p₂ = b + h₂ ∗ s`, it makes `s₁ = p₁ - w₁ ∗ s₂` and `s₂ = p₂ - w₂ ∗ s₁`.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from torchse.core.settings import setting
from torchse.core.stage import ArrayStage, State
from torchse.dsp.masked import rms
from torchse.dsp.precision import full_precision
from torchse.methods.dfrls.operator import cancel, new_state

HEARINGS = 2  # of the lead-in
MOST_GAIN = (
    3  # an output over this many times its microphone's peak means that the loop is unstable
)
COPY_CORRELATION = 0.999
TINY = 1e-15  # under levels


class DFRLS(ArrayStage):
    """The reference microphone must be nearer the talker, and the next one nearer the noise."""

    needs = replace(ArrayStage.needs, any_rate=True, has_state=True, prefers_cores=True)

    taps: int = setting(12, "of each filter; a real room needs hundreds", 1, 8192)
    algorithm: str = setting("rls", "nlms is the paper's comparison", choices=("rls", "nlms"))
    memory: float = setting(2500.0, "of rls, in samples for each tap", 10, 1e9)
    nlms_step: float = setting(0.01, "μ, the step size of nlms", 0, 1)
    lead_in: int = setting(3000, "samples for each tap that are heard twice first", 0, 10**6)
    both: bool = setting(False, "also return the noise, as a second channel")

    @property
    def output_channels(self) -> int:
        return 2 if self.both else 1

    @full_precision
    def resume(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, state: State, step: int
    ) -> tuple[Tensor, State]:
        pair = _without_copy(microphones[:, :2])
        levels = _levels(pair, lengths)
        has_adapted = state and state["filters"].any()
        filters = state["filters"] if has_adapted else self._warmed_up(pair, lengths, levels)
        separated, filters = self._cancel(pair[..., :step], lengths, levels, filters)
        if step < pair.shape[-1]:
            rest, _ = self._cancel(pair[..., step:], lengths - step, levels, filters)
            separated = torch.cat([separated, rest], -1)
        return separated if self.both else separated[:, 0], {"filters": filters}

    def _warmed_up(self, pair: Tensor, lengths: Tensor, levels: Tensor) -> Tensor:
        lead_in = pair[..., : self.lead_in * self.taps].detach()
        filters = new_state(pair, self.taps)
        for _ in range(HEARINGS):
            _, adapted = self._cancel(lead_in, lengths, levels, filters)
            filters[:, :, 0] = adapted[:, :, 0]  # the taps alone
        return filters

    def _cancel(
        self, pair: Tensor, lengths: Tensor, levels: Tensor, filters: Tensor
    ) -> tuple[Tensor, Tensor]:
        is_nlms = self.algorithm == "nlms"
        forgetting = 1 - 1 / (self.memory * self.taps)
        step_size = self.nlms_step if is_nlms else 1.0
        needs_gradient = pair.requires_grad and torch.is_grad_enabled()
        settings = self.taps, forgetting, step_size, is_nlms, needs_gradient
        separated, filters, _ = cancel(pair, lengths, levels, filters, *settings)
        return separated, filters


def _levels(pair: Tensor, lengths: Tensor) -> Tensor:
    """`(batch, 2, 2)`: each microphone's power, and its largest sane output."""
    mean_power = rms(pair, lengths[:, None]).square().clamp_min(TINY**2)
    largest = MOST_GAIN * pair.abs().amax(-1, keepdim=True) + TINY
    return torch.cat([mean_power, largest], -1).detach()


def _without_copy(pair: Tensor) -> Tensor:
    """Silence a second microphone that only repeats the first: it would cancel the speech."""
    first, second = nn.functional.normalize(pair.detach(), dim=-1, eps=TINY).unbind(1)
    differs = (first * second).sum(-1, keepdim=True).abs() < COPY_CORRELATION
    return torch.stack([pair[:, 0], pair[:, 1] * differs], 1)

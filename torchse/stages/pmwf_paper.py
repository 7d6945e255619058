"""The multichannel Wiener filter as Bagheri and Giacobello's slides give it, with their settings.

One speech presence probability gates the noise covariance, sets β and weights the output. Each
frame's filter depends only on that frame and those before it.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from torchse.core.settings import Tunable, setting
from torchse.core.stage import ArrayStage, State
from torchse.dsp.framing import Framing
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import istft, root_hann, stft
from torchse.errors import require
from torchse.methods.online_pmwf.operator import new_state, track
from torchse.methods.pmwf import presence_gains
from torchse.stages.shared import gains

MAX_MICROPHONES = 16  # each frame costs the cube of their number


class PaperPMWF(ArrayStage):
    needs = replace(ArrayStage.needs, has_state=True, prefers_cores=True)

    beta: Tunable = gains.beta()
    alpha_beta: Tunable = gains.alpha_beta()
    mmse: bool = gains.mmse()
    floor_db: Tunable = gains.floor_db(-20.0)
    absence: float = gains.absence(0.5)
    alpha_y: float = setting(0.95, "α_y, the smoothing of the mixture's covariance", 0.5, 1)
    alpha_v: float = setting(0.95, "α_v, that of the noise's where speech is absent", 0.5, 1)
    alpha_p: float = setting(0.1, "α_p, that of the presence", 0, 1)
    frame_seconds: float = setting(0.032, "under a Hann window, overlapping by half", 0.004, 2)
    lead_in: int = setting(8, "the first frames, which are taken as noise", 1, 10_000)

    def build(self) -> None:
        self.own_framing = Framing.lasting(self.frame_seconds, self.framing.sample_rate)

    @full_precision
    def resume(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, state: State, step: int
    ) -> tuple[Tensor, State]:
        is_allowed = microphones.shape[1] <= MAX_MICROPHONES
        require(is_allowed, f"pmwf_paper takes at most {MAX_MICROPHONES} microphones: use pmwf")
        spectra = self._analyse(microphones)
        weights, state = self._design(spectra, state, step // self.own_framing.hop)
        return self._apply_filter(weights, spectra, microphones), state

    def filter_parts(self, parts: Tensor, estimate: Tensor) -> Tensor:
        """What the filter for their sum makes of each of `(part, channel, time)`."""
        weights, _ = self._design(self._analyse(parts.sum(0, keepdim=True)), {}, 0)
        return self._apply_filter(weights, self._analyse(parts), parts)

    def _design(self, spectra: Tensor, state: State, keep: int) -> tuple[Tensor, State]:
        """Each frame's whole filter, in the shape of the spectra."""
        odds = math.log(self.absence / (1 - self.absence))
        rates = [self.alpha_y, self.alpha_v, self.alpha_p, odds, self.lead_in]
        earlier = state["recursion"] if state else new_state(spectra)
        column, snr, presence, later = track(spectra, earlier, keep, list(map(float, rates)))
        floor_db = self.tuned("floor_db") if self.mmse else None
        trade_off = self.tuned("beta"), self.tuned("alpha_beta")
        gain, bypass = presence_gains(snr, presence, *trade_off, floor_db)
        weights = column * (gain / snr)[:, :, None]
        if bypass is not None:
            weights[:, :, 0] += bypass
        return weights.to(spectra.dtype).transpose(1, 2), {"recursion": later}

    def _window(self, like: Tensor) -> Tensor:
        return root_hann(self.own_framing.n_fft, like).square()

    def _analyse(self, waves: Tensor) -> Tensor:
        return stft(waves, self._window(waves), self.own_framing.hop)

    def _apply_filter(self, weights: Tensor, spectra: Tensor, like: Tensor) -> Tensor:
        output = torch.linalg.vecdot(weights, spectra, dim=1)
        return istft(output, self._window(like), self.own_framing.hop, like.shape[-1])

"""Computing batches in this process: at once, or in threads while the caller goes on."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import Executor

import torch
from torch import Tensor

from torchse.engine.batches import Batch, Form
from torchse.engine.compute import Engine, Seam
from torchse.engine.pipeline import Result, Wait

PINNED = {"device": "cpu", "pin_memory": True}


class Local:
    """A runner for rows on the host or, with `on_device`, rows and results on the device."""

    def __init__(
        self, engine: Engine, pool: Executor | None = None, ahead: int = 0, on_device: bool = False
    ) -> None:
        self.engine = engine
        self.ahead = ahead
        self._pool = pool
        self._is_direct = on_device or engine.device.type == "cpu"
        self._seam: Seam | None = None

    def submit(self, batch: Batch) -> Wait:
        self._seam = self.engine.seam(batch.first_window, self._seam)
        work = functools.partial(self._compute, batch, self._seam)
        return self._pool.submit(work).result if self._pool else work

    def _compute(self, batch: Batch, seam: Seam | None) -> Result:
        form = batch.form
        place = {"device": self.engine.device} if self._is_direct else PINNED
        empty: Callable[..., Tensor] = functools.partial(torch.empty, **place)
        audio = empty(batch.shape, dtype=getattr(torch, form.source))
        batch.fill(audio if torch.is_tensor(batch.rows[0].audio) else audio.numpy())
        if self._is_direct:
            return self.engine(audio, batch.lengths, form, seam)
        shape = self.engine.traits.result_shape(batch.shape, form)
        out = empty(shape, dtype=getattr(torch, form.target or form.source))
        return from_the_host(self.engine, audio, batch.lengths, form, seam, out)


def from_the_host(
    engine: Engine, audio: Tensor, lengths: list[int], form: Form, seam: Seam | None, out: Tensor
) -> Result:
    """Each thread copies on a stream of its own, so its copies overlap the others' kernels.

    It waits for each step to end, which also keeps one stream's memory from being reused too soon.
    """
    device = engine.device
    if device.type == "cpu":
        return engine(audio, lengths, form, seam, out)
    copying = _own_stream(device, threading.get_ident())
    with torch.cuda.stream(copying):
        audio = audio.to(device, non_blocking=True)
    _wait_for(copying)
    result = engine(audio, lengths, form, seam)
    copying.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(copying):
        out.copy_(result.audio, non_blocking=True)
        peak = result.peak.to("cpu", non_blocking=True)
        powers = result.powers.to("cpu", non_blocking=True) if form.is_measured else None
    _wait_for(copying)
    return Result(out, peak, powers)


@functools.lru_cache(256)
def _own_stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _wait_for(stream: torch.cuda.Stream) -> None:
    """Asleep: `stream.synchronize` would spin on a core that could be decoding."""
    stream.record_event(torch.cuda.Event(blocking=True)).synchronize()

"""Faster ways to run a model: half precision, a few fixed shapes, and compilation."""

import logging
import math
import threading
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.core.enhancer import Enhancer, Handover
from torchse.engine.batches import SHAPE_STEP
from torchse.engine.graphs import Graphed, require_agreement
from torchse.errors import one_line
from torchse.models.registry import are_built_in

log = logging.getLogger(__name__)

LADDER = (1, 1.25, 1.5, 1.875, 2)  # the sizes in each octave, which hold whole windows
GRAPH_SAMPLES = 2**24  # a larger batch keeps the GPU busy anyway

Run = Callable[[Tensor, Tensor, int, Handover | None], Tensor]


def rounded_up(size: float) -> float:
    """To one of a few sizes, by at most a quarter."""
    octave = 2 ** math.floor(math.log2(size))
    return next(octave * step for step in LADDER if octave * step >= size)


def narrowed(run: Run, dtype: torch.dtype) -> Run:
    """With its layers in 16 bits."""

    def narrow(wave: Tensor, lengths: Tensor, rate: int, handover: Handover | None) -> Tensor:
        with torch.autocast(wave.device.type, dtype, cache_enabled=False):
            return run(wave, lengths, rate, handover)

    return narrow


class Shortcuts:
    """A model's `run` on a GPU, a batch at a time. Only built-in stages are known to suit them."""

    def __init__(
        self, model: Enhancer, half: bool = True, graphs: bool = True, compiles: bool = False
    ) -> None:
        self.model = model
        self._is_built_in = are_built_in(model.stages)
        run: Run = _Compiled(model.run) if compiles else model.run
        self._run = narrowed(run, torch.float16) if half and model.takes_half else run
        self._graphed = Graphed(lambda wave, lengths, rate: [self._run(wave, lengths, rate, None)])
        self._takes_graphs = graphs
        self._lock = threading.Lock()

    def __call__(
        self, wave: Tensor, lengths: Tensor, rate: int, handover: Handover | None
    ) -> Tensor:
        with self._lock:
            if handover or not self._is_built_in:
                return self.model.run(wave, lengths, rate, handover)
            is_small = wave.numel() <= GRAPH_SAMPLES
            if not (self._takes_graphs and is_small and _is_on_the_default_stream(wave)):
                return self._run(wave, lengths, rate, None)
            rows, _, samples = wave.shape
            spare_rows = math.ceil(rounded_up(rows)) - rows
            seconds = rounded_up(max((samples - SHAPE_STEP) / rate, 0.5))
            spare = math.ceil(seconds * rate) + SHAPE_STEP - samples
            padded = pad(wave, (0, spare, 0, 0, 0, spare_rows))
            (result,) = self._graphed(padded, pad(lengths, (0, spare_rows)), rate=rate)
            return result[:rows, :, :samples]


def _is_on_the_default_stream(wave: Tensor) -> bool:
    """Graphs share their memory, so those on two streams would overwrite each other."""
    cuda = torch.cuda
    return not wave.is_cuda or cuda.current_stream(wave.device) == cuda.default_stream(wave.device)


class _Compiled:
    """`run` compiled, for as long as that works, and once it has given the same result."""

    def __init__(self, run: Run) -> None:
        self._plain = run
        self._compiled: Run | None = torch.compile(run, dynamic=True)
        self._is_checked = False

    def __call__(
        self, wave: Tensor, lengths: Tensor, rate: int, handover: Handover | None
    ) -> Tensor:
        arguments = wave, lengths, rate, handover
        if self._compiled:
            try:
                result = self._compiled(*arguments)
                if not self._is_checked:
                    require_agreement([result], [self._plain(*arguments)])
                    self._is_checked = True
                return result
            except Exception as error:
                log.warning("going on without compilation: %s", one_line(error))
                self._compiled = None
        return self._plain(*arguments)

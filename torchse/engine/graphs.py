"""CUDA graphs, which launch a function's hundreds of kernels as one.

A graph is used only once it has given the plain function's result. If that or its capture fails,
the plain function does all the work.
"""

import contextlib
import functools
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchse.errors import one_line

log = logging.getLogger(__name__)

AGREEMENT_DB = 40
SIGHTINGS = 3  # of a shape, before it is worth a capture
MOST_GRAPHS = 32

Function = Callable[..., Sequence[Tensor]]


def require_agreement(results: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    ours, theirs = (torch.cat([x.flatten() for x in xs]).double() for xs in (results, expected))
    if not (ours - theirs).norm() <= 10 ** (-AGREEMENT_DB / 20) * theirs.norm():
        raise RuntimeError("its result differs")


class Graph(NamedTuple):
    replay: Callable[[], None]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        for place, tensor in zip(self.inputs, tensors, strict=True):
            place.copy_(tensor)
        self.replay()
        return [output.clone() for output in self.outputs]


class Graphed:
    """A function from tensors and keyword constants to tensors, with a graph for each usual shape.

    The graphs share their memory, so calls must not overlap.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self._has_failed = False
        self._graphs: dict[Hashable, Graph] = {}
        self._sightings = Counter[Hashable]()

    def __call__(self, *tensors: Tensor, **constants: Hashable) -> Sequence[Tensor]:
        key = *((tensor.shape, tensor.dtype) for tensor in tensors), *constants.items()
        if graph := self._graphs.get(key):
            return graph(*tensors)
        plain = functools.partial(self.function, **constants)
        results = plain(*tensors)
        if self._has_failed or len(self._graphs) == MOST_GRAPHS:
            return results
        self._sightings[key] += 1
        if self._sightings[key] >= SIGHTINGS:
            try:
                graph = self._capture(plain, tensors)
                require_agreement(graph(*tensors), results)
                self._graphs[key] = graph
            except Exception as error:
                log.warning("going on without CUDA graphs: %s", one_line(error))
                self._has_failed = True
                self._graphs.clear()
                _end_failed_capture(tensors[0])
        return results

    @functools.cached_property
    def _shared(self) -> tuple[Any, Any]:
        return torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def _capture(self, function: Function, tensors: Sequence[Tensor]) -> Graph:
        with torch.cuda.device(tensors[0].device):
            stream, pool = self._shared
            with torch.inference_mode(False):  # since later calls write to them
                inputs = [tensor.clone() for tensor in tensors]
            graph = torch.cuda.CUDAGraph()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                function(*inputs)  # libraries set up their workspaces for each stream
                with torch.cuda.graph(graph, pool, stream, "thread_local"):
                    outputs = function(*inputs)
            return Graph(graph.replay, inputs, outputs)


def _end_failed_capture(like: Tensor) -> None:
    """PyTorch's random generator refuses all work until some capture has ended well."""
    with contextlib.suppress(Exception):
        Graphed(list)._capture(lambda x: [x + 1], [like.new_zeros(1)])

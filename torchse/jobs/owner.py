"""The one process that uses a GPU, which is replaced whenever it dies."""

import contextlib
import functools
import logging
import multiprocessing
import os
import pickle
import socket
import threading
from multiprocessing.connection import Connection, wait

import torch

from torchse.core.enhancer import Enhancer
from torchse.engine import serving
from torchse.engine.compute import Engine
from torchse.engine.devices import ready_on
from torchse.engine.shortcuts import Shortcuts
from torchse.errors import DeviceError, one_line
from torchse.system.workers import begin_child, interrupts_deferred, stop

READY = "ready"


class Owner:
    """Workers join it through `door`, even before it has started. They wait for their results.

    The first is forked if it may be, which saves importing PyTorch. Its successors are spawned, and
    do without graphs and compilation, in case those were the cause.
    """

    def __init__(
        self,
        model: Enhancer,
        strength: float,
        device: torch.device,
        may_fork: bool,
        half: bool,
        compiles: bool,
    ) -> None:
        self.door, self._inside = socket.socketpair()
        self._model = model
        self._half = half
        self._arguments = self._inside, strength, device
        self._lock = threading.Lock()
        self._is_closed = False
        with interrupts_deferred():
            self._start("fork" if may_fork else "spawn", graphs=True, compiles=compiles)
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def watch(self) -> None:
        """Once nothing more will be forked, since this starts a thread."""
        self._watcher.start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._process.kill()  # it holds nothing of value, and CUDA is slow to shut down
        self._inside.shutdown(socket.SHUT_RDWR)
        if self._watcher.is_alive():
            self._watcher.join()
        self.door.close()
        self._inside.close()

    def _start(self, method: str, **shortcuts: bool) -> None:
        context = multiprocessing.get_context(method)
        model = self._model if method == "fork" else pickle.dumps(self._model)
        self._news, theirs = context.Pipe(duplex=False)
        arguments = theirs, model, *self._arguments
        self._process = context.Process(  # type: ignore[attr-defined]
            target=_own, args=arguments, kwargs=shortcuts | {"half": self._half}, daemon=True
        )
        self._process.start()
        theirs.close()

    def _watch(self) -> None:
        is_first = True
        while True:
            news = "its process died as it started"
            with self._news, contextlib.suppress(EOFError):
                news = self._news.recv()
            wait([self._process.sentinel])
            with self._lock:
                stop(self._process)
                if self._is_closed:
                    return
                if news != READY and not is_first:
                    break
                is_first = False
                try:
                    self._start("spawn", graphs=False)
                except Exception as error:
                    news = one_line(error)
                    break
        refusal = DeviceError(f"can't use {self._arguments[-1]}: {news}")
        serving.serve(self._inside, functools.partial(serving.refuse, refusal))


def _own(
    news: Connection,
    model: Enhancer | bytes,
    door: socket.socket,
    strength: float,
    device: torch.device,
    **shortcuts: bool,
) -> None:
    begin_child()
    torch.set_num_threads(1)
    logging.getLogger("torchse").setLevel(logging.WARNING)
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        ready = ready_on(device, pickle.loads(model) if isinstance(model, bytes) else model)
        run = Shortcuts(ready, **shortcuts) if device.type == "cuda" else None
        engine = Engine(ready, device, strength, run)
        torch.ones(1, device=device).item()
    except Exception as error:
        news.send(one_line(error))
        os._exit(1)
    news.send(READY)
    serving.serve(door, functools.partial(serving.compute, engine))

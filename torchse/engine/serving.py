"""The owner's side of `remote`: a thread for each worker, which computes its batches in order."""

import contextlib
import mmap
import os
import socket
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch

from torchse.engine.compute import Engine, Seam
from torchse.engine.local import from_the_host
from torchse.engine.remote import Request, receive_descriptor
from torchse.errors import AudioError, cause_of


def serve(door: socket.socket, answer: Callable[[Connection], None]) -> None:
    """Until the door is shut."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe = Connection(receive_descriptor(door))
            threading.Thread(target=answer, args=(pipe,), daemon=True).start()


def refuse(error: Exception, pipe: Connection) -> None:
    for _, descriptor in _requests(pipe):
        if descriptor is not None:
            os.close(descriptor)
        _reply(pipe, error)


def compute(engine: Engine, pipe: Connection) -> None:
    device = engine.device
    if device.type == "cuda":
        torch.cuda.set_device(device)
    slots: dict[int, mmap.mmap] = {}
    seam: Seam | None = None
    with contextlib.ExitStack() as stack:
        for request, descriptor in _requests(pipe):
            if descriptor is not None:
                slots[request.slot] = stack.enter_context(_pinned(descriptor, device))
            audio, out = map(torch.from_numpy, request.arrays(slots[request.slot], engine.traits))
            seam = engine.seam(request.first_window, seam)
            try:
                result = from_the_host(engine, audio, request.lengths, request.form, seam, out)
                powers = result.powers.numpy() if request.form.is_measured else None
                _reply(pipe, (float(result.peak), powers))
            except Exception as error:
                _require_a_working(device)
                _reply(pipe, AudioError(cause_of(error)))  # not every error can be pickled


def _requests(pipe: Connection) -> Iterator[tuple[Request, int | None]]:
    with pipe, contextlib.suppress(EOFError, OSError):  # the worker has gone
        while True:
            request = pipe.recv()
            yield request, receive_descriptor(pipe) if request.new_size else None


def _reply(pipe: Connection, reply: Any) -> None:
    with contextlib.suppress(OSError):
        pipe.send(reply)


def _require_a_working(device: torch.device) -> None:
    """After some errors, CUDA fails at everything until the process ends."""
    try:
        torch.ones(1, device=device).item()
    except Exception:
        os._exit(1)


@contextlib.contextmanager
def _pinned(descriptor: int, device: torch.device) -> Iterator[mmap.mmap]:
    """A worker's memory, locked so that the GPU can copy it while it computes."""
    memory = mmap.mmap(descriptor, 0)
    os.close(descriptor)
    if device.type != "cuda":
        yield memory
        return
    runtime: Any = torch.cuda.cudart()
    address = torch.frombuffer(memory, dtype=torch.uint8).data_ptr()
    is_pinned = int(runtime.cudaHostRegister(address, len(memory), 0)) == 0
    if not is_pinned:  # copies are slower then, and the error would surface in the next kernel
        with contextlib.suppress(RuntimeError):
            torch.ones(1, device=device)
    try:
        yield memory
    finally:
        if is_pinned:
            runtime.cudaHostUnregister(address)

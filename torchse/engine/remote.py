"""Having batches computed by the process that owns a GPU, through shared memory.

This side needs no PyTorch. Only a few bytes pass through the pipe.
"""

import itertools
import math
import mmap
import multiprocessing
import os
import socket
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from torchse.engine.batches import Batch, Form, Traits
from torchse.engine.pipeline import Result, Wait

SLOTS = 2  # one is filled or emptied while the GPU has the other
SIZE_STEP = 2**24  # bytes, so that a slot seldom has to grow


class OwnerLost(SystemExit):
    """No file is to blame yet, so this ends the worker, whose files are then tried again."""


class Request(NamedTuple):
    slot: int
    new_size: int  # if it has grown, in which case its file descriptor follows
    form: Form
    shape: tuple[int, int, int]
    lengths: list[int]
    first_window: int | None

    def places(self, traits: Traits) -> list[tuple[tuple[int, ...], np.dtype, int]]:
        """The shape, type and offset of the input and of the result, which follows it."""
        source = np.dtype(self.form.source)
        after = math.prod(self.shape) * source.itemsize
        result = traits.result_shape(self.shape, self.form), np.dtype(self.form.target), after
        return [(self.shape, source, 0), result]

    def arrays(self, memory: Any, traits: Traits) -> list[np.ndarray]:
        return [np.ndarray(shape, kind, memory, at) for shape, kind, at in self.places(traits)]


def send_descriptor(through: Any, descriptor: int) -> None:
    with socket.socket(fileno=os.dup(through.fileno())) as channel:
        socket.send_fds(channel, [b"."], [descriptor])


def receive_descriptor(through: Any) -> int:
    with socket.socket(fileno=os.dup(through.fileno())) as channel:
        _, descriptors, *_ = socket.recv_fds(channel, 1, 1)
    if not descriptors:
        raise EOFError
    return descriptors[0]


class Remote:
    """A runner. It joins the owner by passing one end of a new pipe through `door`."""

    ahead = SLOTS - 1

    def __init__(self, door: socket.socket, traits: Traits) -> None:
        self._traits = traits
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            send_descriptor(door, theirs.fileno())
        self._memories: list[Any] = [b""] * SLOTS
        self._slots = itertools.cycle(range(SLOTS))
        self._replies = deque[list[Any]]()  # an empty list for each that is still to come

    def submit(self, batch: Batch) -> Wait:
        while len(self._replies) >= SLOTS:  # of a file that was given up
            self._receive()
        slot = next(self._slots)
        request = Request(slot, 0, batch.form, batch.shape, batch.lengths, batch.first_window)
        shape, kind, offset = request.places(self._traits)[-1]
        size = offset + math.prod(shape) * kind.itemsize
        descriptor = None
        if size > len(self._memories[slot]):
            request = request._replace(new_size=size + -size % SIZE_STEP)
            descriptor = os.memfd_create("batch")  # unlike /dev/shm, it has no small quota
            os.ftruncate(descriptor, request.new_size)
            self._memories[slot] = mmap.mmap(descriptor, request.new_size)
        audio, out = request.arrays(self._memories[slot], self._traits)
        batch.fill(audio)
        self._send(request, descriptor)
        reply: list[Any] = []
        self._replies.append(reply)

        def wait() -> Result:
            while not reply:
                self._receive()
            if isinstance(reply[0], Exception):
                raise reply[0]
            return Result(out, *reply[0])

        return wait

    def _send(self, request: Request, descriptor: int | None) -> None:
        try:
            self._pipe.send(request)
            if descriptor is not None:
                send_descriptor(self._pipe, descriptor)
                os.close(descriptor)
        except OSError as error:
            raise OwnerLost(1) from error

    def _receive(self) -> None:
        try:
            self._replies.popleft().append(self._pipe.recv())
        except (EOFError, OSError) as error:
            raise OwnerLost(1) from error

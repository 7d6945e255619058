"""A pool of processes in which a crash costs only the item that caused it.

The standard pools can't say which item a dead worker held, and one death ends all their work.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from threadpoolctl import threadpool_limits

from torchse.system import keep_freed_memory

GRACE_SECONDS = 2  # for a stopped worker to remove its unfinished file

Report = Callable[[int | None, Any], None]  # an item's key and result, or None and any news
Work = Callable[[dict[int, Any], Report], None]


@dataclass(frozen=True)
class Crash:
    """The result of an item that killed its worker when it was alone."""

    cause: str


class _Worker:
    def __init__(self, context: Any, start: Callable[[int], Work], number: int) -> None:
        self.number, self.items = number, dict[int, Any]()
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, start, number), daemon=True)
        self.process.start()
        theirs.close()

    def stop(self) -> str:
        self.process.terminate()
        self.process.join(GRACE_SECONDS)
        self.process.kill()
        self.process.join()
        self.pipe.close()
        code = self.process.exitcode
        return signal.strsignal(-code) or "" if code < 0 else f"exit status {code}"


def scatter(
    start: Callable[[int], Work], tasks: Iterable[dict[int, Any]], count: int, fork: bool = True
) -> Iterator[tuple[int | None, Any]]:
    """Run the tasks in `count` processes, and yield what they report, as it comes.

    Worker `n` calls `start(n)` once, and the result on each task, which must report on every item.
    When a worker dies, its unreported items are tried again one by one.
    """
    context = multiprocessing.get_context("fork" if fork and sys.platform == "linux" else "spawn")
    fresh, retries = iter(tasks), deque[dict[int, Any]]()
    workers: dict[int, _Worker] = {}
    retried: set[int] = set()
    try:
        while True:
            for number in range(count):
                if number in workers and workers[number].items:
                    continue
                if task := retries.popleft() if retries else next(fresh, None):
                    worker = workers[number] = workers.get(number) or _Worker(
                        context, start, number
                    )
                    worker.items = task
                    with contextlib.suppress(OSError):  # a death shows when reading
                        worker.pipe.send(task)
            busy = {worker.pipe: worker for worker in workers.values() if worker.items}
            if not busy:
                return
            for worker in (busy[pipe] for pipe in wait(list(busy))):
                try:
                    key, result = worker.pipe.recv()
                except (EOFError, OSError):
                    cause = workers.pop(worker.number).stop()
                    for key, item in worker.items.items():
                        if key in retried:
                            yield key, Crash(f"its worker died ({cause})")
                        else:
                            retried.add(key)
                            retries.append({key: item})
                    continue
                if key is None and isinstance(result, Exception):
                    raise result
                worker.items.pop(key, None)
                yield key, result
    finally:
        for worker in workers.values():
            worker.stop()


def _serve(pipe: Connection, start: Callable[[int], Work], number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_die_with_parent, daemon=True).start()
    gc.freeze()  # finalising the parent's garbage could wait on threads that a fork doesn't have
    keep_freed_memory()
    threadpool_limits(1)
    sending = threading.Lock()

    def report(key: int | None, result: Any) -> None:
        with sending:
            pipe.send((key, result))

    try:
        work = start(number)
        while True:
            work(pipe.recv(), report)
    except (EOFError, BrokenPipeError):
        return
    except Exception as error:  # not one item's fault, so it ends the whole job
        report(None, error)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

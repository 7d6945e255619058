"""A pool of processes in which a crash costs only the item that caused it.

The standard pools can't say which item a dead worker held, and one death ends all their work.
"""

import contextlib
import functools
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from torchse.errors import require
from torchse.system.machine import keep_freed_memory, usable_cores

ATTEMPTS = 3  # an item may be unlucky twice: a worker can die for other reasons
LIFE_SECONDS = 30  # of a forked worker: its heap fragments, and a new one costs next to nothing
GRACE_SECONDS = 2  # for a stopped worker to remove its unfinished file

Report = Callable[[int | None, Any], None]  # an item's key and result, or None and any news
Work = Callable[[dict[int, Any], Report], None]


@dataclass(frozen=True)
class Crash:
    """The result of an item that killed its worker when it was alone."""

    cause: str


class Backlog:
    """The tasks still to do. The items of a worker that died are tried again one by one.

    An item's last attempt is made while nothing else runs, so that only its own fault can fail it.
    """

    def __init__(self, tasks: Iterable[dict[int, Any]]) -> None:
        self._fresh = iter(tasks)
        self._next = deque[dict[int, Any]]()
        self._last = deque[dict[int, Any]]()
        self._deaths = Counter[int]()

    def is_empty(self) -> bool:
        self._next.extend(itertools.islice(self._fresh, not self._next))
        return not (self._next or self._last)

    def take(self, running: Iterable[dict[int, Any]]) -> dict[int, Any] | None:
        if self.is_empty():
            return None
        if self._next:
            return self._next.popleft()
        return None if any(running) else self._last.popleft()

    def give_back(self, items: dict[int, Any], cause: str) -> list[tuple[int, Crash]]:
        """Returns the results of the items that have had all their attempts."""
        self._deaths.update(items.keys())
        for key, item in items.items():
            if left := ATTEMPTS - self._deaths[key]:
                (self._next if left > 1 else self._last).append({key: item})
        crash = Crash(f"its worker died ({cause})")
        return [(key, crash) for key in items if self._deaths[key] == ATTEMPTS]


def stop(process: Any) -> str:
    """Returns how it ended."""
    process.terminate()
    process.join(GRACE_SECONDS)
    process.kill()
    process.join()
    code = process.exitcode
    return signal.strsignal(-code) or "" if code < 0 else f"exit status {code}"


class _Worker:
    def __init__(self, context: Any, start: Callable[[int], Work], number: int) -> None:
        self.number = number
        self.items = dict[int, Any]()
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, start, number), daemon=True)
        self.process.start()
        self.is_forked = context.get_start_method() == "fork"
        self.started = time.monotonic()
        theirs.close()

    def is_worn(self) -> bool:
        return self.is_forked and time.monotonic() > self.started + LIFE_SECONDS

    def stop(self) -> str:
        if not self.items:
            self.process.kill()  # it has nothing to clear up
        ending = stop(self.process)
        self.pipe.close()
        return ending


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Python discards a `KeyboardInterrupt` that is raised in the hooks around a fork."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: arrived.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # which the child inherits
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if arrived:
            signal.raise_signal(signal.SIGINT)


def scatter(
    start: Callable[[int], Work], tasks: Iterable[dict[int, Any]], count: int, fork: bool = True
) -> Generator[tuple[int | None, Any], None, None]:
    """Run the tasks in `count` processes, and yield what they report, as it comes.

    Worker `n` calls `start(n)` once, and the result on each task, which must report on every item.
    CUDA doesn't survive a fork.
    """
    context = multiprocessing.get_context("fork" if fork and sys.platform == "linux" else "spawn")
    backlog = Backlog(tasks)
    workers = dict[int, _Worker]()
    try:
        while True:
            for number in range(count):
                if number in workers and workers[number].items:
                    continue
                if task := backlog.take(worker.items for worker in workers.values()):
                    if number in workers and workers[number].is_worn():
                        workers.pop(number).stop()
                    if number not in workers:
                        with interrupts_deferred():
                            workers[number] = _Worker(context, start, number)
                    worker = workers[number]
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
                    yield from backlog.give_back(worker.items, workers.pop(worker.number).stop())
                    continue
                if key is None and isinstance(result, Exception):
                    raise result
                worker.items.pop(key, None)
                yield key, result
    finally:
        for worker in workers.values():
            worker.stop()


def map_items(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    label: str,
    cores: int | None,
    together: int = 1,
) -> list[Any]:
    """`function` of each item, or a `Crash`, on all cores and with a progress bar."""
    require(cores is None or cores > 0, "workers must be positive")
    keys = range(len(items))
    results = dict[int | None, Any]()
    tasks = (
        {key: items[key] for key in keys[start : start + together]} for start in keys[::together]
    )
    fork = "torch" not in sys.modules or not sys.modules["torch"].cuda.is_initialized()
    tqdm.monitor_interval = 0  # no thread, since workers are forked
    reports = scatter(functools.partial(_each, function), tasks, cores or usable_cores(), fork)
    results.update(iter(tqdm(reports, label, len(items), unit="file", leave=False, disable=None)))
    return [results[key] for key in keys]


def _each(function: Callable[[Any], Any], number: int) -> Work:
    def work(items: dict[int, Any], report: Report) -> None:
        for key, item in items.items():
            report(key, function(item))

    return work


def prepare_process() -> None:
    keep_freed_memory()
    threadpool_limits(1)


def begin_child() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_die_with_parent, daemon=True).start()
    gc.freeze()  # finalising the parent's garbage could wait on threads that a fork doesn't have
    prepare_process()


def _serve(pipe: Connection, start: Callable[[int], Work], number: int) -> None:
    begin_child()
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

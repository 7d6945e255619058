"""The same workers as on one machine, as Ray actors that may die or lose their node."""

import contextlib
import logging
import math
import os
import pickle
import secrets
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

from torchse.errors import UsageError, one_line, require
from torchse.system.machine import usable_cores
from torchse.system.workers import Backlog, Work, prepare_process

POLL_SECONDS = 5  # between looks at the cluster's size

Resources = Mapping[str, float]  # of one node


@contextlib.contextmanager
def privately() -> Iterator[dict[str, Any]]:
    """Options for a Ray of our own: on loopback, closed to other users, and calling nobody."""
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    }
    with (
        # Its sockets need a short path.
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, environment, RAY_TMPDIR=folder),
        # Even with both turned off, the dashboard's process starts for the usage statistics, and
        # asks the cloud's metadata address where it is. No option stops that.
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield {
            "include_dashboard": False,
            "object_store_memory": 2**28,  # only names pass through it
            "resources": {"TPU": 0},  # finding one would ask that address too
        }


@contextlib.contextmanager
def connected(address: str, device: str, workers: int | None) -> Iterator["Pool"]:
    with contextlib.ExitStack() as stack:
        options: dict[str, Any] = {}
        if address == "local":
            options = stack.enter_context(privately()) | {"num_cpus": workers or usable_cores()}
        import ray  # it reads the environment as it loads

        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, ValueError) as error:
            raise UsageError(f"can't join Ray at {address}: {one_line(error)}") from error
        stack.callback(ray.shutdown)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpu_nodes = [node for node in nodes if node.get("GPU")]
        require(device != "cuda" or bool(gpu_nodes), "the Ray cluster has no GPU")
        if gpu_nodes and device != "cpu":
            yield Pool("cuda", cores_per_gpu(gpu_nodes, workers), workers)
        else:
            yield Pool("cpu", 1, workers)


def cores_per_gpu(nodes: Sequence[Resources], most_cores: int | None) -> int:
    """Such that every node has room for a worker on each of its GPUs."""
    fewest = min(node.get("CPU", 0) / node["GPU"] for node in nodes)
    allowed_per_gpu = (most_cores or math.inf) / sum(node["GPU"] for node in nodes)
    return max(1, int(min(fewest, allowed_per_gpu)))


class _Actor:
    def start(self, paths: list[str], pickled: bytes) -> None:
        sys.path += [path for path in paths if path not in sys.path]  # for the user's own stages
        prepare_process()
        self.work = pickle.loads(pickled)(0)

    def run(self, task: dict[int, Any]) -> list[tuple[int | None, Any]]:
        results: list[tuple[int | None, Any]] = []
        self.work(task, lambda key, result: results.append((key, result)))
        return results


@dataclass
class Pool:
    device: str
    cores: int  # of each worker
    most_cores: int | None

    def size(self) -> int:
        """How many workers the cluster has room for now."""
        import ray

        room = sum(self._room(node["Resources"]) for node in ray.nodes() if node["Alive"])
        return max(1, min(room, (self.most_cores or sys.maxsize) // self.cores))

    def _room(self, node: Resources) -> int:
        by_cores = node.get("CPU", 0) // self.cores
        by_gpus = node.get("GPU", 0)
        return int(min(by_cores, by_gpus) if self.device == "cuda" else by_cores)

    def __str__(self) -> str:
        return f"Ray ({self.device}, workers: {self.size()})"

    def scatter(
        self, start: Callable[[int], Work], tasks: Iterable[dict[int, Any]]
    ) -> Generator[tuple[int | None, Any], None, None]:
        """Like `workers.scatter`. A worker gets a task only once it has started, so one that waits
        for a node holds nothing up."""
        import ray

        gpus = int(self.device == "cuda")
        actor_class: Any = ray.remote(num_cpus=self.cores, num_gpus=gpus, max_restarts=0)(_Actor)
        backlog = Backlog(tasks)
        pickled = pickle.dumps(start)
        waiting: dict[Any, tuple[Any, dict[int, Any]]] = {}  # actors and their tasks, by reply
        idle: list[Any] = []
        size = self.size()
        failed_starts = 0
        while True:
            while idle and (task := backlog.take([task for _, task in waiting.values()])):
                actor = idle.pop()
                waiting[actor.run.remote(task)] = actor, task
            if backlog.is_empty() and not any(task for _, task in waiting.values()):
                break
            while not backlog.is_empty() and len(waiting) < size:
                actor = actor_class.remote()
                waiting[actor.start.remote(sys.path, pickled)] = actor, {}
            replies = ray.wait(list(waiting), timeout=POLL_SECONDS)[0]
            for reply in replies:
                actor, task = waiting.pop(reply)
                try:
                    results = ray.get(reply)
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from None
                except ray.exceptions.RayError as error:
                    ray.kill(actor)
                    failed_starts = 0 if task else failed_starts + 1
                    require(
                        failed_starts < 10 * size,
                        f"Ray's workers don't start: {str(error).strip().splitlines()[-1]}",
                    )
                    yield from backlog.give_back(task, type(error).__name__)
                else:
                    idle.append(actor)
                    yield from results or ()
            size = self.size()

"""Jobs on real Ray. `test_ray.py` runs each of these inside a network namespace of its own."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from jobs import assert_like_an_unbroken_run, command, make_corpus
from signals import files_in, noisy, save, snr

import torchse
from torchse.jobs import cluster


def make_network():
    """A default route that leads nowhere, so that whatever tries to leave can be counted."""
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    for line in (
        "link set lo up",
        "link add outward type veth peer name nowhere",
        "address add 10.9.9.1/24 dev outward",
        "link set outward up",
        "link set nowhere up",
        "route add default via 10.9.9.2",
    ):
        subprocess.run(["ip", *line.split()], check=True)


def wait_until(condition, job):
    while not condition():
        assert job.poll() is None, "the job ended too soon"
        time.sleep(0.02)


def local(folder):
    make_corpus(folder / "in", 300)
    listening = set()
    with subprocess.Popen(command(folder / "in", folder / "out", "--ray", "local")) as job:
        while job.poll() is None:
            listening |= {c.laddr.ip for c in psutil.net_connections("tcp") if c.status == "LISTEN"}
            time.sleep(0.1)
    assert job.returncode == 0
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, listening
    assert psutil.net_io_counters(pernic=True)["outward"].packets_sent == 0
    assert_like_an_unbroken_run(folder / "in", folder / "out")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:  # the counter does see an attempt
        probe.sendto(b"", ("10.9.9.2", 9))
    assert psutil.net_io_counters(pernic=True)["outward"].packets_sent > 0


def data(folder):
    clips = [noisy(1 + k, seed=k) for k in range(3)]
    enhance = torchse.Enhance("wiener", "cpu")
    with cluster.privately() as options:
        import ray

        ray.init(num_cpus=2, **options)
        table = ray.data.from_items([{"wave": clip} for clip in clips])
        rows = table.map_batches(lambda batch: {"wave": enhance(batch["wave"])}).take_all()
        ray.shutdown()
    by_length = sorted((row["wave"] for row in rows), key=len)
    assert all(snr(*pair) > 80 for pair in zip(enhance(clips), by_length, strict=True))


def two_nodes(folder):
    make_corpus(folder / "in", 2500)
    out = folder / "out"
    with cluster.privately() as options:
        from ray.cluster_utils import Cluster

        shared = options | {"num_cpus": 1}
        nodes = Cluster(True, head_node_args=shared)
        second = nodes.add_node(**shared)
        with subprocess.Popen(
            command(folder / "in", out, "--ray", nodes.address, model="default")
        ) as job:
            wait_until(lambda: len(list(out.glob(".torchse/*.jsonl"))) == 2, job)  # both nodes work
            raylet = psutil.Process(nodes.head_node.all_processes["raylet"][0].process.pid)
            (worker,) = (
                p for p in raylet.children(True) if p.cmdline()[0].startswith("ray::_Actor")
            )
            worker.send_signal(signal.SIGKILL)
            wait_until(
                lambda: len(list(out.glob(".torchse/*.jsonl"))) == 3, job
            )  # its successor too
            nodes.remove_node(second, allow_graceful=False)
            assert len(files_in(out)) < 2500
        assert job.returncode == 0
        assert_like_an_unbroken_run(folder / "in", out, "default")

        # A file that kills every worker it meets, in a stage from outside the package.
        (folder / "fragile.py").write_text(FRAGILE)
        (folder / "fragile.yaml").write_text("stages: [fragile.Fragile]")
        for seconds in (1, 2, 3):
            save(folder / f"few/{seconds}.wav", noisy(seconds))
        arguments = command(
            folder / "few",
            folder / "survivors",
            "--ray",
            nodes.address,
            model=str(folder / "fragile.yaml"),
        )
        done = subprocess.run(arguments, capture_output=True, text=True)
        nodes.shutdown()
    assert done.returncode == 1 and "2.wav: its worker died" in done.stderr, done.stderr
    assert files_in(folder / "survivors") == ["1.wav", "3.wav"]


FRAGILE = """
import os, torchse

class Fragile(torchse.Stage):
    def forward(self, noisy, estimate, valid):
        return os._exit(1) if (valid.sum(1) == 126).any() else estimate
"""

if __name__ == "__main__":
    assert (
        set(psutil.net_io_counters(pernic=True)).isdisjoint({"eth0", "outward"})
        and os.getpid() == 1
    )
    make_network()
    globals()[sys.argv[1]](Path(sys.argv[2]))

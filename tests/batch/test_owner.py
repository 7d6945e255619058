"""The processes of a GPU job. Where there is no GPU, the CPU stands in as the owner's device."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
import soundfile
import torch
from signals import files_in, noisy, save

import torchse
from torchse.jobs import layouts, placement
from torchse.jobs.job import Machines, enhance_files
from torchse.jobs.treatment import Treatment

DEVICE = torch.device("cuda:0" if torch.cuda.device_count() else "cpu")


class Fragile(torchse.Stage):
    """Fails on a clip of two seconds."""

    fault: str = "kill"

    def forward(self, noisy, estimate, valid):
        if not (valid.sum(1) == 126).any():
            return estimate
        if self.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return estimate * torch.nan if self.fault == "nan" else 1 / 0


class Watching(torchse.Stage):
    """Fails unless the job's workers are all without PyTorch."""

    def forward(self, noisy, estimate, valid):
        family = [p for p in psutil.Process().parent().children() if p.pid != os.getpid()]
        workers = [p for p in family if "--multiprocessing-fork" in p.cmdline()]
        assert workers
        assert not any("libtorch" in part.path for p in workers for part in p.memory_maps())
        return estimate


@pytest.fixture
def with_owners(monkeypatch):
    def use(count=1):
        monkeypatch.setattr(
            layouts, "on_cores", lambda *a: layouts.on_devices(*a, [DEVICE] * count)
        )

    return use


@pytest.mark.parametrize("owners", [1, 2])
def test_outputs_are_those_of_the_cores(source, out, with_owners, owners):
    stereo = np.stack([noisy(75, 22050), noisy(75, 22050, seed=1)], 1)
    save(source / "long.flac", stereo, 22050, subtype="PCM_24")
    save(source / "float.wav", noisy(2), subtype="FLOAT")
    save(source / "broken.wav", np.append(noisy(75), np.nan), subtype="FLOAT")
    model = torchse.load("wiener")
    enhance_files(source, out / "cores", model, Treatment(0.9), machines=Machines("cpu"))
    with_owners(owners)
    summary = enhance_files(
        source, out / "owner", model, Treatment(0.9), machines=Machines("cpu", 1)
    )
    assert list(summary.failures) == [str(source / "broken.wav")]
    assert files_in(out / "owner") == files_in(out / "cores")
    for name in files_in(out / "cores"):
        ours, theirs = (soundfile.read(out / part / name)[0] for part in ("owner", "cores"))
        np.testing.assert_allclose(ours, theirs, atol=4e-5)


@pytest.mark.parametrize(
    ("fault", "cause"), [("kill", "worker died"), ("nan", "NaN"), ("raise", "ZeroDivisionError")]
)
def test_a_file_that_breaks_the_owner_costs_only_itself(source, out, with_owners, fault, cause):
    with_owners()
    summary = enhance_files(
        source, out, torchse.Enhancer([Fragile(fault=fault)]), machines=Machines("cpu")
    )
    assert list(summary.failures) == [str(source / "speaker1/take.wav")]
    assert cause in summary.failures[str(source / "speaker1/take.wav")]
    assert files_in(out) == ["speaker0/take.wav", "speaker2/take.wav"]


def test_workers_do_without_pytorch(source, out, with_owners):
    with_owners()
    assert not enhance_files(
        source, out, torchse.Enhancer([Watching()]), machines=Machines("cpu")
    ).failures


def test_no_process_outlives_a_killed_job(tmp_path, out):
    source = save(tmp_path / "a.wav", noisy(900))
    script = (
        "from torchse.jobs import layouts as l; from torchse.cli.main import run;"
        "l.on_cores = lambda *a: l.on_devices(*a, [l.CPU]); run()"
    )
    arguments = sys.executable, "-c", script, "enhance", source, out / "a.wav", "--device", "cpu"
    with psutil.Popen(arguments, stderr=subprocess.PIPE) as job:
        while job.poll() is None and not any(out.glob("*.part")):
            psutil.wait_procs([job], 0.01)
        job.kill()
        job.communicate(timeout=60)  # until all that share its pipe have gone
    assert os.listdir(out) == []


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: DEVICE.type == "cuda")


def test_a_small_job_stays_on_the_cpu_and_says_so(cli, source, out, broken_gpu):
    assert "too small to repay" in cli("enhance", source, out, "-m", "wiener")


def test_a_gpu_that_does_not_start_costs_no_file(cli, source, out, broken_gpu, monkeypatch):
    monkeypatch.setattr(placement, "SECONDS_PER_CORE", 0)
    assert "on cpu (can't use cuda:0" in cli("enhance", source, out, "-m", "wiener")
    assert files_in(out) == files_in(source)


def test_unless_it_was_asked_for(cli, source, out, broken_gpu):
    assert "error: can't use cuda:0" in cli("enhance", source, out, "--device", "cuda", status=2)

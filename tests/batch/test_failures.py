"""Bad files, kills and full disks."""

import os
import random
import resource
import shlex
import signal
import struct
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from jobs import WIENER, assert_like_an_unbroken_run, command, make_corpus
from signals import files_in, noisy, save

import torchse
from torchse.jobs.job import Machines, enhance_files


def test_bad_files_are_named_and_the_rest_go_on(cli, source, out):
    (source / "text.wav").write_text("not audio")
    (source / "empty.flac").touch()
    (source / "dangling.wav").symlink_to("nowhere")
    save(source / "nan.wav", np.append(noisy(41), np.nan), subtype="FLOAT")
    save(source / "slow.wav", noisy(1), 10)
    printed = cli("enhance", source, out, *WIENER, status=1)
    for message in (
        "text.wav: not readable",
        "empty.flac: the file is empty",
        "dangling.wav: No such",
        "nan.wav: the audio has NaN",
        "slow.wav: a sample rate",
    ):
        assert message in printed
    assert files_in(out) == [f"speaker{k}/take.wav" for k in range(3)]
    assert {path.suffix for path in (out / ".torchse").iterdir()} == {".jsonl", ".root"}


@pytest.mark.parametrize("fault", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: 1 / 0])
def test_a_file_that_breaks_the_model_costs_only_itself(source, out, fault):
    class Fragile(torchse.Stage):
        def forward(self, noisy, estimate, valid):
            return fault() if (valid.sum(1) == 126).any() else estimate

    summary = enhance_files(source, out, torchse.Enhancer([Fragile()]), machines=Machines("cpu"))
    assert list(summary.failures) == [str(source / "speaker1/take.wav")]
    assert files_in(out) == ["speaker0/take.wav", "speaker2/take.wav"]


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_a_failed_write_leaves_no_partial_file(cli, tmp_path, out, extension):
    save(tmp_path / f"in/a.{extension}", noisy(3))
    cli("enhance", tmp_path / "in", tmp_path / "whole", *WIENER)
    size = (tmp_path / f"whole/a.{extension}").stat().st_size - 10
    done = subprocess.run(
        command(tmp_path / "in", out),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
    )
    assert done.returncode == 1 and b"too large" in done.stderr
    assert files_in(out) == []


def test_a_killed_job_resumes_and_leaves_no_litter(cli, tmp_path, out):
    for k in range(6):
        save(tmp_path / f"in/{k}.wav", noisy(100, seed=k))
    with subprocess.Popen(command(tmp_path / "in", out), stderr=subprocess.PIPE) as job:
        while job.poll() is None and not (any(out.glob("*.wav")) and any(out.rglob("*.part"))):
            time.sleep(0.005)
        job.kill()
        job.communicate()  # until the workers have gone too
    assert "already done" in cli("enhance", tmp_path / "in", out, *WIENER)
    assert [soundfile.info(out / name).frames for name in files_in(out)] == [1_600_000] * 6
    assert {path.suffix for path in (out / ".torchse").iterdir()} == {".jsonl", ".root"}


def test_an_interrupted_file_leaves_nothing(tmp_path, out):
    with subprocess.Popen(command(save(tmp_path / "a.wav", noisy(1500)), out / "a.wav")) as job:
        while job.poll() is None and not any(out.glob("*.part")):
            time.sleep(0.005)
        job.send_signal(signal.SIGINT)
    assert (job.returncode, os.listdir(out)) == (130, [])


def test_a_killed_single_file_leaves_no_litter_after_the_next_run(cli, tmp_path, out):
    source = save(tmp_path / "a.wav", noisy(600))
    with subprocess.Popen(command(source, out / "a.wav"), start_new_session=True) as job:
        while job.poll() is None and not any(out.glob("*.part")):
            time.sleep(0.005)
        os.killpg(job.pid, signal.SIGKILL)
    cli("enhance", source, out / "a.wav", *WIENER)
    assert os.listdir(out) == ["a.wav"]


def test_two_jobs_on_one_folder_both_succeed(tmp_path, out):
    make_corpus(tmp_path / "in", 150)
    jobs = [subprocess.Popen(command(tmp_path / "in", out)) for _ in range(2)]
    assert [job.wait(120) for job in jobs] == [0, 0]
    assert_like_an_unbroken_run(tmp_path / "in", out)


def test_an_output_that_appears_during_the_job_is_kept_and_reported(source, out):
    class Intruding(torchse.Stage):
        def forward(self, noisy, estimate, valid):
            (out / "speaker0").mkdir(exist_ok=True)
            (out / "speaker0/take.wav").write_text("theirs")
            return estimate

    summary = enhance_files(
        source, out, torchse.Enhancer([Intruding()]), machines=Machines("cpu", 1)
    )
    assert list(summary.failures) == [str(source / "speaker0/take.wav")]
    assert (out / "speaker0/take.wav").read_text() == "theirs"


@pytest.mark.extras
def test_twenty_kills_at_random_moments(tmp_path, out):
    make_corpus(tmp_path / "in", 1500)
    rng = random.Random(0)
    for _ in range(20):
        before = len(files_in(out))
        with subprocess.Popen(
            command(tmp_path / "in", out, model="default"), start_new_session=True
        ) as job:
            while (
                job.poll() is None
                and not any(out.glob(".torchse/*.part"))
                and len(files_in(out)) == before
            ):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.1))
            assert job.poll() is None
            os.killpg(
                job.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
            )
        for name in files_in(out):
            assert (
                soundfile.info(out / name).frames == soundfile.info(tmp_path / "in" / name).frames
            )
    subprocess.run(command(tmp_path / "in", out, model="default"), check=True)
    assert_like_an_unbroken_run(tmp_path / "in", out, "default")


def wav_header(channels, rate, size):
    form = struct.pack("<HHIIHH", 1, channels, rate, 0, 2 * channels % 2**16, 16)
    return b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0%bdata%b" % (form, struct.pack("<I", size))


def test_absurd_headers_are_refused_under_a_cap_on_memory_and_time(tmp_path, out):
    (tmp_path / "in").mkdir()
    claims = {
        "wide": (1000, 16000),
        "widest": (65535, 16000),
        "fast": (1, 2**31 - 1),
        "slow": (1, 1),
    }
    claims |= {"both": (256, 768000), "long": (256, 48000)}
    for name, (channels, rate) in claims.items():
        (tmp_path / f"in/{name}.wav").write_bytes(
            wav_header(channels, rate, 2**32 - 2) + bytes(4096)
        )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    arguments = command(tmp_path / "in", out, "--device", "cpu", "--workers", 1)
    done = subprocess.run(arguments, preexec_fn=cap, capture_output=True, text=True)
    assert files_in(out) == ["long.wav"]  # only its length was wrong
    assert done.returncode == 1 and "5 failed" in done.stderr
    assert "died" not in done.stderr and "Error" not in done.stderr


@pytest.mark.extras
def test_a_full_disk_leaves_whole_files_and_the_job_resumes(tmp_path, out):
    make_corpus(tmp_path / "in", 100)
    (disk := tmp_path / "disk").mkdir()
    job = shlex.join(command(tmp_path / "in", disk))
    script = f"""mount -t tmpfs -o size=4m none {disk} && ! {job} && cp -a {disk} {tmp_path}/full &&
        mount -o remount,size=64m {disk} && {job} && cp -a {disk} {out}"""
    done = subprocess.run(
        ["unshare", "--mount", "--map-root-user", "sh", "-c", script],
        capture_output=True,
        text=True,
    )
    assert (
        done.returncode == 0 and "No space left" in done.stderr and "Traceback" not in done.stderr
    )
    kept = files_in(tmp_path / "full")
    assert kept and all(
        (tmp_path / "full" / n).read_bytes() == (out / n).read_bytes() for n in kept
    )
    assert_like_an_unbroken_run(tmp_path / "in", out)


def test_an_interrupt_while_a_worker_starts_is_not_lost(source, out):
    script = (
        "import os, signal; from torchse.cli.main import run;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT)); run()"
    )
    arguments = sys.executable, "-c", script, "enhance", source, out, *WIENER, "--device", "cpu"
    done = subprocess.run(
        arguments, capture_output=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 130 and b"Traceback" not in done.stderr

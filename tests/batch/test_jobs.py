"""`torchse enhance` on files and folders."""

import os
import subprocess
import sys

import numpy as np
import soundfile
import torch
from jobs import WIENER, command
from signals import files_in, noisy, save, snr

import torchse
from torchse.jobs import layouts, placement
from torchse.jobs.cluster import cores_per_gpu
from torchse.system import workers


def test_a_folder_is_mirrored_and_matches_the_python_call(cli, source, out):
    save(source / "long.flac", np.stack([noisy(45, 22050), noisy(45, 22050, seed=1)], 1), 22050)
    assert "on cpu" in cli("enhance", source, out, "--device", "cpu")
    assert files_in(out) == files_in(source)
    for name in files_in(source):
        expected = torchse.enhance(*soundfile.read(source / name, dtype="int16"), device="cpu")
        np.testing.assert_allclose(soundfile.read(out / name, dtype="int16")[0], expected, atol=1)


def test_odd_names_links_and_clutter(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [
        "音声, take (1)=a.WAV",
        "${x}/[a].wav",
        os.fsdecode(b"caf\xe9.wav"),
        "x" * 250 + ".wav",
    ]
    for name in names:
        (tmp_path / "2024" / name).parent.mkdir(exist_ok=True)
        save(tmp_path / "new.wav", noisy(1)).rename(tmp_path / "2024" / name)
    save(tmp_path / "elsewhere/b.wav", noisy(1))
    (tmp_path / "2024/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "2024/loop").symlink_to(tmp_path / "2024")
    (tmp_path / "2024/._a.wav").write_text("resource fork")
    (tmp_path / "2024/notes.txt").touch()
    cli("enhance", "2024", "a=b, c", *WIENER)
    assert files_in(tmp_path / "a=b, c") == sorted([*names, "linked/b.wav"])


def test_no_audio_is_an_error(cli, tmp_path, out):
    assert "no audio" in cli("enhance", tmp_path, out, status=2)
    assert not out.exists()


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(minutes):
        path = save(tmp_path / f"{minutes}.wav", noisy(60 * minutes))
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        return int(
            subprocess.check_output(
                [
                    sys.executable,
                    "-c",
                    script,
                    *command(path, tmp_path / "out", "--device", "cpu", "--workers", 1),
                ]
            )
        )

    assert peak(20) < 1.15 * peak(2)


def test_spawned_workers_as_beside_a_gpu(cli, source, out, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert "GPU is unused" in cli("enhance", source, out, "--device", "cpu", "--workers", 1)
    assert files_in(out) == files_in(source)


def test_a_large_job_takes_bfloat16_where_the_cores_have_it(cli, source, out, monkeypatch):
    monkeypatch.setattr(layouts, "has_bfloat16", lambda: True)
    cli("enhance", source, out / "small", "--device", "cpu")
    monkeypatch.setattr(placement, "HALF_BYTES", 0)
    cli("enhance", source, out / "large", "--device", "cpu")
    cli("enhance", source, out / "exact", "--device", "cpu", "--float32")
    small, large, exact = (
        soundfile.read(out / job / "speaker2/take.wav")[0] for job in ("small", "large", "exact")
    )
    assert np.array_equal(small, exact)
    assert 40 < snr(exact, large) < 90


def test_workers_are_renewed_between_tasks(monkeypatch):
    monkeypatch.setattr(workers, "LIFE_SECONDS", 0)
    results = workers.map_items(lambda item: (item, os.getpid()), range(6), "", cores=2)
    assert [item for item, _ in results] == list(range(6))
    assert len({process for _, process in results}) == 6


def test_ray_workers_are_sized_for_the_nodes_that_have_gpus():
    assert cores_per_gpu([{"CPU": 8, "GPU": 1}], None) == 8
    assert cores_per_gpu([{"CPU": 8, "GPU": 1}, {"CPU": 256, "GPU": 8}], None) == 8
    assert cores_per_gpu([{"CPU": 64, "GPU": 1}], 8) == 8

"""`torchse enhance` on files and folders."""

import os
import resource
import signal
import subprocess
import sys
import time

import av
import numpy as np
import pytest
import soundfile
import torch
from signals import files_in, noisy, save, snr, speech

import torchse
from torchse.audio.reading import read_audio
from torchse.batch.job import enhance_files

WIENER = ("-m", "wiener")


@pytest.fixture
def source(tmp_path):
    for k in range(3):
        save(tmp_path / "in" / f"speaker{k}" / "take.wav", noisy(1 + k, seed=k))
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_folder_is_mirrored_and_matches_the_python_call(cli, source, out):
    save(source / "long.flac", np.stack([noisy(45, 22050), noisy(45, 22050, seed=1)], 1), 22050)
    assert "on cpu" in cli("enhance", source, out, "--device", "cpu")
    assert files_in(out) == files_in(source)
    for name in files_in(source):
        expected = torchse.enhance(*soundfile.read(source / name, dtype="int16"), device="cpu")
        np.testing.assert_allclose(soundfile.read(out / name, dtype="int16")[0], expected, atol=1)


LOSSLESS = [
    ("wav", "WAV", s)
    for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
]
LOSSLESS += [("flac", "FLAC", "PCM_24"), ("aiff", "AIFF", "PCM_16"), ("wav", "NIST", "PCM_16")]


def test_lossless_formats_are_kept_and_strength_0_is_the_input(cli, tmp_path, out):
    wave = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    for suffix, container, encoding in LOSSLESS:
        save(
            tmp_path / f"in/{container}_{encoding}.{suffix}",
            wave,
            44100,
            format=container,
            subtype=encoding,
        )
    cli("enhance", tmp_path / "in", out, "--strength", 0)
    for name in files_in(tmp_path / "in"):
        before, after = (soundfile.info(folder / name) for folder in (tmp_path / "in", out))
        assert (before.format, before.subtype, 44100) == (
            after.format,
            after.subtype,
            after.samplerate,
        )
        assert np.array_equal(soundfile.read(before.name)[0], soundfile.read(after.name)[0]), name


def test_lossy_files_become_flac_without_clashes(cli, tmp_path, out):
    for name in ("a.mp3", "a.wav", "b.mp3", "b.FLAC", "c.mp3", "c.ogg", "c.ogg.flac"):
        save(tmp_path / "in" / name, noisy(1))
    save(tmp_path / "in/d.wav", noisy(1), subtype="IMA_ADPCM")
    cli("enhance", tmp_path / "in", out, *WIENER)
    assert files_in(out) == [
        "a.flac",
        "a.wav",
        "b.FLAC",
        "b.mp3.flac",
        "c.mp3.flac",
        "c.ogg.flac",
        "c.ogg.flac.flac",
        "d.flac",
    ]
    assert "8 already done" in cli("enhance", tmp_path / "in", out, *WIENER)


@pytest.mark.parametrize("extension", ["wav", "mp3", "ogg", "opus"])
def test_format_picks_another(cli, tmp_path, out, extension):
    save(tmp_path / "in/a.flac", noisy(2))
    cli("enhance", tmp_path / "in", out, "--format", extension.upper(), *WIENER)
    assert snr(speech(2), read_audio(out / f"a.{extension}")[0][0]) > 8


def test_a_long_mp3_is_decoded_intact(cli, tmp_path):
    path = save(tmp_path / "a.mp3", noisy(45))
    cli("enhance", path, tmp_path / "b.wav", "--strength", 0)
    assert snr(soundfile.read(path)[0], soundfile.read(tmp_path / "b.wav")[0]) > 70


def test_peaks_neither_wrap_nor_clip(tmp_path):
    class Louder(torchse.Stage):
        def forward(self, noisy, estimate, valid):
            return 1.5 * estimate

    wave = 0.999 * np.sin(np.arange(16000) / 10)
    enhance_files(
        save(tmp_path / "a.wav", wave),
        tmp_path / "b.wav",
        torchse.Enhancer([Louder()]),
        device="cpu",
    )
    assert snr(wave, soundfile.read(tmp_path / "b.wav")[0]) > 50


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
    assert {path.suffix for path in (out / ".torchse").iterdir()} == {".jsonl"}


@pytest.mark.parametrize("fault", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: 1 / 0])
def test_a_file_that_breaks_the_model_costs_only_itself(source, out, fault):
    class Fragile(torchse.Stage):
        def forward(self, noisy, estimate, valid):
            return fault() if (valid.sum(1) == 126).any() else estimate

    summary = enhance_files(source, out, torchse.Enhancer([Fragile()]), device="cpu")
    assert list(summary.failures) == [str(source / "speaker1/take.wav")]
    assert files_in(out) == ["speaker0/take.wav", "speaker2/take.wav"]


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


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{1}",
        '\ufeffMy files\r\n\r\n"{0}"\r\n {1} \r\n{0}\r\n',
        "in\\speaker0\\take.wav\nin/speaker2/take.wav",
    ],
)
def test_a_list_of_paths(cli, source, out, text):
    listing = source.parent / "list.TXT"
    listing.write_bytes(text.format(source / "speaker0/take.wav", "in/speaker2/take.wav").encode())
    cli("enhance", listing, out, *WIENER)
    assert files_in(out) == ["speaker0/take.wav", "speaker2/take.wav"]


def test_limit_samples_the_corpus_and_the_full_run_keeps_it(cli, source, out):
    cli("enhance", source, out, "--limit", 1, *WIENER)
    assert files_in(out) == ["speaker1/take.wav"]
    assert "1 already done" in cli("enhance", source, out, *WIENER)


def test_a_rerun_redoes_only_what_changed(cli, source, out):
    cli("enhance", source, out, *WIENER)
    save(source / "speaker0/take.wav", noisy(0.5))
    (out / "speaker1/take.wav").unlink()
    assert "2 files enhanced" in cli("enhance", source, out, *WIENER)
    assert soundfile.info(out / "speaker0/take.wav").frames == 8000


@pytest.mark.parametrize("change", [("--strength", 0.5), ("floor_db=-3",), ("-m", "nmf")])
def test_other_settings_need_overwrite(cli, source, out, change):
    cli("enhance", source, out, *WIENER)
    before = (out / "speaker0/take.wav").read_bytes()
    assert "other settings" in cli("enhance", source, out, *WIENER, *change, status=2)
    assert (out / "speaker0/take.wav").read_bytes() == before
    cli("enhance", source, out, *WIENER, *change, "--overwrite")
    assert (out / "speaker0/take.wav").read_bytes() != before


def test_a_foreign_output_needs_overwrite(cli, source, out):
    save(out / "speaker0/take.wav", noisy(0.1))
    assert "not ours" in cli("enhance", source, out, status=2)
    assert files_in(out) == ["speaker0/take.wav"]


def test_inputs_are_never_overwritten(cli, source, out):
    file = source / "speaker0/take.wav"
    save(source / "take.wav", noisy(1))
    before = file.read_bytes()
    out.mkdir()
    (out / "speaker0").symlink_to(file.parent)
    for pair in (
        (source, source),
        (file, file),
        (file, file.parent),
        (source, file.parent),
        (source, out),
    ):
        assert "input" in cli("enhance", *pair, "--overwrite", status=2)
    assert file.read_bytes() == before


def test_an_output_folder_inside_the_input_is_not_read_back(cli, source):
    for _ in range(2):
        cli("enhance", source, source / "out", *WIENER)
    assert len(files_in(source / "out")) == 3


def test_a_single_file_keeps_no_state_and_refuses_an_existing_output(cli, source, out):
    cli("enhance", source / "speaker0/take.wav", out / "a.flac", *WIENER)
    assert os.listdir(out) == ["a.flac"]
    assert "exists" in cli("enhance", source / "speaker0/take.wav", out / "a.flac", status=2)


def test_no_audio_is_an_error(cli, tmp_path, out):
    assert "no audio" in cli("enhance", tmp_path, out, status=2)
    assert not out.exists()


def command(*arguments):
    return [sys.executable, "-m", "torchse", "enhance", *map(str, arguments), *WIENER]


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
    assert {path.suffix for path in (out / ".torchse").iterdir()} == {".jsonl"}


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


def test_real_formats(cli, data, out):
    printed = cli("enhance", data / "formats", out, *WIENER, status=1)
    failed = sorted(
        line.split(": ")[1].rpartition("/")[2]
        for line in printed.splitlines()
        if line.startswith("failed")
    )
    assert failed == ["test-44100Hz-le-1ch-4bytes-early-eof-no-data.wav"]
    for path in (data / "formats").iterdir():
        if path.name not in failed:
            (result,) = (other for other in out.iterdir() if other.stem == path.stem)
            (before, rate), (after, new_rate) = read_audio(path), read_audio(result)
            assert (before.shape, rate) == (after.shape, new_rate)


def test_a_missing_path_in_a_list_does_not_move_the_others(cli, source, out):
    listing = source.parent / "list.txt"
    listing.write_text("in/speaker0/take.wav\nin/speaker1/take.wav\nim/a.wav")
    assert "a.wav: No such file" in cli("enhance", listing, out, "-m", "Wiener", status=1)
    assert files_in(out) == ["speaker0/take.wav", "speaker1/take.wav"]


def test_spawned_workers_as_beside_a_gpu(cli, source, out, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "GPU is unused" in cli("enhance", source, out, "--device", "cpu", "--workers", 1)
    assert files_in(out) == files_in(source)


def test_an_interrupted_file_leaves_nothing(tmp_path, out):
    with subprocess.Popen(command(save(tmp_path / "a.wav", noisy(1500)), out / "a.wav")) as job:
        while job.poll() is None and not any(out.glob("*.part")):
            time.sleep(0.005)
        job.send_signal(signal.SIGINT)
    assert (job.returncode, os.listdir(out)) == (130, [])


def test_an_mp3_is_read_to_its_end_whatever_its_header_says(tmp_path):
    wave = np.append(noisy(2, 44100), np.zeros(8 * 44100))
    whole = save(
        tmp_path / "a.mp3", wave, 44100, bitrate_mode="VARIABLE", compression_level=0.3
    ).read_bytes()
    headless = whole[whole.index(b"\xff\xfb", 200) :]
    for content, seconds in ((whole, 10), (headless, 10), (whole + whole, 20)):
        (tmp_path / "b.mp3").write_bytes(content)
        assert read_audio(tmp_path / "b.mp3")[0].shape[1] / 44100 == pytest.approx(seconds, abs=0.1)


def test_m4a_becomes_aligned_flac(cli, tmp_path):
    with av.open(tmp_path / "a.m4a", "w") as container:
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(speech(2)[None], "fltp", "mono")
        frame.rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    cli("enhance", tmp_path / "a.m4a", tmp_path / "out", "--strength", 0)
    assert snr(speech(2), soundfile.read(tmp_path / "out/a.flac")[0][:32000]) > 12


def test_another_corpus_with_equal_sizes_and_times_is_not_taken_for_done(cli, tmp_path, out):
    for seed in range(2):
        os.utime(save(tmp_path / f"in{seed}/a.wav", noisy(1, seed=seed)), (0, 0))
    cli("enhance", tmp_path / "in0", out, *WIENER)
    assert "another input" in cli("enhance", tmp_path / "in1", out, *WIENER, status=2)

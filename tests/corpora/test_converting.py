"""`--rate`, `--mono` and `--loudness`, pipes, and `torchse.Enhance`."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait

import numpy as np
import pyloudnorm
import pytest
import soundfile
import soxr
import torch
from jobs import WIENER, command
from signals import files_in, level_db, noise, noisy, save, snr, speech, voice

import torchse
from torchse.dsp.rates import Ratio, resample

UNTOUCHED = *WIENER, "--strength", 0


@pytest.mark.parametrize(("rate", "seconds"), [(24000, 3), (16000, 70), (48000, 2), (12345, 2)])
def test_the_rate_changes_as_soxr_changes_it(cli, tmp_path, out, rate, seconds):
    audio = soundfile.read(save(tmp_path / "a.flac", noisy(seconds, 44100), 44100))[0]
    cli("enhance", tmp_path / "a.flac", out, "--rate", rate, *UNTOUCHED)
    result, own_rate = soundfile.read(out / "a.flac")
    assert own_rate == rate
    np.testing.assert_allclose(result, soxr.resample(audio, 44100, rate), atol=1e-4)


def test_files_and_the_python_call_agree(cli, tmp_path, out):
    stereo = np.stack([noisy(45, 48000), -noisy(45, 48000, seed=1)], 1)
    audio = soundfile.read(save(tmp_path / "a.wav", stereo, 48000), dtype="int16")[0]
    cli("enhance", tmp_path / "a.wav", out, "--rate", 16000, "--mono", "--report", *WIENER)
    expected = torchse.enhance(audio, 48000, "wiener", rate=16000, mono=True, device="cpu")
    assert expected.shape == (45 * 16000,)
    np.testing.assert_allclose(soundfile.read(out / "a.wav", dtype="int16")[0], expected, atol=2)


def test_a_final_rate_on_a_device_has_no_aliases():
    tone = torch.sin(2 * torch.pi * 8100 / 48000 * torch.arange(48000, dtype=torch.float64))
    assert level_db(resample(tone, Ratio(1, 3), is_final=True)[200:-200].numpy()) < -65
    audio = torch.empty(2, 48000, device="meta")
    assert torchse.enhance(audio, 48000, "wiener", rate=24000, mono=True).shape == (24000,)


def mono(*channels):
    return torchse.enhance(np.stack(channels), 16000, "wiener", strength=0, mono=True)


@pytest.mark.parametrize("gain", [1, -1, 0.3, -0.3, 0])
def test_a_talker_in_both_channels_keeps_their_level(gain):
    assert snr(speech(5), mono(speech(5), gain * speech(5))) > 40


def test_spaced_microphones_leave_no_comb():
    assert snr(speech(5), mono(speech(5), np.roll(speech(5), 9))) > 17


def test_both_parties_of_a_call_stay():
    first = np.pad(speech(4), (0, 64000))
    second = 0.05 * np.pad(voice(4, seed=3), (64000, 0))
    result = mono(first + noise(8, level=1e-4), second + noise(8, seed=1, level=1e-4))
    assert snr(first[:64000], result[:64000]) > 30 and snr(second[64000:], result[64000:]) > 20


@pytest.mark.parametrize("order", [1, -1])
def test_a_dead_channel_adds_no_noise(order):
    hum = 0.05 * np.sin(2 * np.pi * 150 / 16000 * np.arange(80000), dtype=np.float32)
    assert snr(speech(5), mono(*[speech(5), noise(5, level=0.1) + hum][::order])) > 60


def test_a_held_note_is_not_a_dead_channel():
    time = np.arange(80000) / 16000
    note = sum(0.05 / k * np.sin(2 * np.pi * 311 * k * time) for k in range(1, 8)).astype("f")
    assert mono(speech(5), note) @ note > 0.7 * note @ note


@pytest.mark.parametrize(
    ("rate", "seconds", "channels"), [(16000, 4, 1), (44100, 50, 2), (8000, 3, 1)]
)
def test_loudness_by_a_peers_meter(cli, tmp_path, out, rate, seconds, channels):
    audio = np.stack([0.05 * noisy(seconds, rate, seed=k) for k in range(channels)], 1)
    cli("enhance", save(tmp_path / "a.flac", audio, rate), out, "--loudness", -24, *WIENER)
    result = soundfile.read(out / "a.flac")[0]
    assert len(result) == len(audio)
    assert pyloudnorm.Meter(rate).integrated_loudness(result) == pytest.approx(-24, abs=0.2)


def test_silence_is_not_levelled_and_loud_speech_does_not_clip(cli, tmp_path, out):
    save(tmp_path / "in/silent.wav", np.zeros(16000))
    save(tmp_path / "in/loud.wav", speech(4))
    cli("enhance", tmp_path / "in", out, "--loudness", -9, *WIENER)
    assert not soundfile.read(out / "silent.wav")[0].any()
    is_full = np.abs(soundfile.read(out / "loud.wav")[0]) > 0.9999
    assert is_full.any() and not (is_full[1:] & is_full[:-1]).any()


def test_other_options_make_other_outputs(cli, source, out):
    cli("enhance", source, out, *WIENER, "--rate", 8000)
    assert "already done" in cli("enhance", source, out, *WIENER, "--rate", 8000)
    for options in ([], ["--rate", 8000, "--mono"], ["--rate", 8000, "--loudness", -20]):
        assert "other settings" in cli("enhance", source, out, *WIENER, *options, status=2)


@pytest.mark.parametrize(
    "options", [["--rate", 16], ["--loudness", 23], ["--rate", 22050, "--format", "opus"]]
)
def test_impossible_options_are_refused(cli, source, out, options):
    cli("enhance", source, out, *WIENER, *options, status=2)
    assert files_in(out) == []


def streamed_wav(audio):
    """As FFmpeg writes one to a pipe, with no length."""
    file = io.BytesIO()
    soundfile.write(file, audio, 16000, format="WAV")
    content = file.getvalue()
    return content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:]


def test_a_pipe_is_answered_before_it_ends():
    content = streamed_wav(noisy(100))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    arguments = command("-", "-", "--device", "cpu")
    with ThreadPoolExecutor(1) as feeder, subprocess.Popen(arguments, **pipes) as job:
        feeder.submit(job.stdin.write, content[:2_000_000])
        assert wait([job.stdout], 60) or job.kill()
        feeder.submit(job.stdin.write, content[2_000_000:])
        feeder.submit(job.stdin.close)
        result = job.stdout.read()
    assert job.returncode == 0
    audio = np.frombuffer(content[44:], np.int16)
    expected = torchse.enhance(audio, 16000, "wiener", device="cpu")
    np.testing.assert_allclose(
        soundfile.read(io.BytesIO(result), dtype="int16")[0], expected, atol=1
    )


def test_a_pipe_that_is_not_audio_is_one_line():
    done = subprocess.run(command("-", "-"), input=b"words" * 99, capture_output=True)
    assert done.returncode and not done.stdout and done.stderr.count(b"\n") == 1


def test_the_callable_takes_ragged_clips_and_pickles():
    enhance = torchse.Enhance("wiener", "cpu", floor_db=-10)
    clips = [noisy(1), torch.from_numpy(noisy(45)), noisy(2, 8000), np.zeros(0), noisy(1).tolist()]
    rates = [16000, 16000, 8000, 16000, 16000]
    results = enhance(clips, rates)
    for clip, rate, result in zip(clips[:4], rates, results, strict=False):
        expected = torchse.enhance(clip, rate, "wiener", device="cpu", floor_db=-10)
        assert type(result) is type(clip)
        np.testing.assert_allclose(result, expected, atol=1e-5)
    assert len(pickle.dumps(enhance)) < 1000
    np.testing.assert_allclose(pickle.loads(pickle.dumps(enhance))(noisy(1)), results[4], atol=1e-5)


def test_the_callable_loads_nothing_until_it_is_called():
    script = "import sys, torchse; torchse.Enhance(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_callable_in_a_data_loader():
    clips = [noisy(1 + k, seed=k) for k in range(4)]
    enhance = torchse.Enhance("wiener", "cpu")
    batches = list(torch.utils.data.DataLoader(clips, 2, collate_fn=enhance, num_workers=1))
    np.testing.assert_allclose(batches[1][1], enhance(clips[3]), atol=1e-5)

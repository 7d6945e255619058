"""Formats in and out."""

import av
import numpy as np
import pytest
import soundfile
from jobs import WIENER
from signals import files_in, noisy, save, snr, speech

import torchse
from torchse.audio.reading import read_audio
from torchse.jobs.job import Machines, enhance_files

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
        machines=Machines("cpu"),
    )
    assert snr(wave, soundfile.read(tmp_path / "b.wav")[0]) > 50


def test_real_formats(cli, data, out):
    printed = cli("enhance", data / "formats", out, *WIENER, status=1)
    failed = sorted(
        line.split(": ")[1].rpartition("/")[2]
        for line in printed.splitlines()
        if line.startswith("failed")
    )
    assert failed == [f"test-44100Hz-le-1ch-4bytes-early-eof{end}.wav" for end in ("-no-data", "")]
    for path in (data / "formats").iterdir():
        if path.name not in failed:
            (result,) = (other for other in out.iterdir() if other.stem == path.stem)
            (before, rate), (after, new_rate) = read_audio(path), read_audio(result)
            assert (before.shape, rate) == (after.shape, new_rate)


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


def film(path, codec, wave=None):
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", 10, width=32, height=32)
        audio = container.add_stream(codec, 48000, layout="mono") if codec else None
        picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"), "rgb24")
        container.mux([*video.encode(picture), *video.encode()])
        if audio:
            frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            frame.rate, frame.pts = 48000, 0
            container.mux([*audio.encode(frame), *audio.encode()])


def test_the_audio_track_of_a_video(cli, tmp_path, out):
    (tmp_path / "in").mkdir()
    for name, codec in {
        "a.MP4": "aac",
        "b.mkv": "libopus",
        "c.avi": "pcm_s16le",
        "mute.mp4": None,
    }.items():
        film(tmp_path / "in" / name, codec, speech(2, 48000))
    assert "mute.mp4: it has no audio track" in cli(
        "enhance", tmp_path / "in", out, "--strength", 0, status=1
    )
    for name in ("a.flac", "b.flac", "c.flac"):
        assert snr(speech(2, 48000), soundfile.read(out / name)[0][:96000]) > 12, name


@pytest.mark.parametrize("codec", ["VORBIS", "OPUS"])
def test_a_chained_ogg_is_read_to_its_end(tmp_path, codec):
    parts = [
        save(tmp_path / "a.ogg", noisy(seconds), subtype=codec).read_bytes() for seconds in (2, 3)
    ]
    (tmp_path / "b.ogg").write_bytes(b"".join(parts))
    audio, rate = read_audio(tmp_path / "b.ogg")
    assert audio.shape[1] / rate == pytest.approx(5, abs=0.1)


@pytest.mark.extras
def test_an_output_past_4_gib(cli, tmp_path):
    """The input is sparse, and ends in a mark."""
    frames, mark = 2**26 + 2**20, np.linspace(-0.5, 0.5, 800).reshape(-1, 8)
    with soundfile.SoundFile(tmp_path / "a.w64", "w", 48000, 8, "DOUBLE") as file:
        file.truncate(frames - len(mark))
        file.seek(frames - len(mark))
        file.write(mark)
    try:
        cli("enhance", tmp_path / "a.w64", tmp_path / "b.wav", "--strength", 0)
        info = soundfile.info(tmp_path / "b.wav")
        assert (info.format, info.frames) == ("RF64", frames)
        assert np.array_equal(soundfile.read(tmp_path / "b.wav", start=-len(mark))[0], mark)
    finally:
        (tmp_path / "b.wav").unlink(missing_ok=True)

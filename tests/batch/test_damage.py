"""Audio comes out whole and in its place, or is named as damaged."""

import contextlib
import json
import os
import re

import av
import numpy as np
import pytest
import soundfile
import soxr
from media import encode
from scipy.signal import correlate
from signals import files_in, level_db, save, snr, speech

from torchse.audio.reading import Reader, read_audio
from torchse.audio.suffixes import AUDIO_SUFFIXES
from torchse.errors import AudioError

RATE = 48000
WAVE = speech(10, RATE)
CODECS = {"wav": "pcm_s16le", "aiff": "pcm_s16be", "au": "pcm_s16be", "caf": "pcm_s16be"}
CODECS |= {"w64": "pcm_s16le", "mka": "flac", "mp3": "libmp3lame", "flac": "flac", "m4a": "aac"}
CODECS |= {"webm": "libopus", "opus": "libopus", "wv": "wavpack", "avi": "pcm_s16le", "aac": "aac"}


def written(folder, suffix):
    if suffix in ("ogg", "sph", "rf64"):
        return save(folder / f"a.{suffix}", WAVE, RATE, format={"sph": "NIST"}.get(suffix))
    options = {"m4a": {"movflags": "faststart"}, "webm": {"cluster_time_limit": "1000"}}
    return encode(folder / f"a.{suffix}", WAVE, RATE, CODECS[suffix], **options.get(suffix, {}))


def decoded(path):
    with Reader(path) as reader:
        return reader.read(2**40)[0], reader.damage


def lag(wave, reference):
    return correlate(wave, reference).argmax() - len(reference) + 1


@pytest.mark.parametrize("suffix", [*CODECS.keys() - {"aac"}, "ogg", "sph", "rf64"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_cut_file_is_saved_as_far_as_it_goes(tmp_path, suffix, share):
    path = written(tmp_path, suffix)
    assert decoded(path)[1] is None
    os.truncate(path, int(share * path.stat().st_size))
    audio, damage = decoded(path)
    assert len(audio) / RATE == pytest.approx(10 * share, abs=1.1)
    assert snr(WAVE[: 3 * RATE], audio[: 3 * RATE]) > 12
    if suffix in ("ogg", "opus"):  # which promise no length
        assert damage.startswith("damaged")
    else:
        lost = float(re.search(r"[\d.]+", damage)[0])
        assert lost == pytest.approx(10 - len(audio) / RATE, abs=0.2)


@pytest.mark.parametrize("suffix", ["webm", "ogg", "opus", "flac", "mp3", "aac", "wv"])
def test_what_follows_a_bad_stretch_stays_in_its_place(tmp_path, suffix):
    path = written(tmp_path, suffix)
    whole = decoded(path)[0]
    content = bytearray(path.read_bytes())
    size = 16 if suffix in ("ogg", "opus", "flac", "wv") else 700  # the others have no checksums
    content[len(content) // 2 : len(content) // 2 + size] = b"\xff\0" * (size // 2)
    path.write_bytes(content)
    audio, damage = decoded(path)
    assert damage
    assert len(audio) == pytest.approx(len(whole), abs=0.05 * RATE)
    assert abs(lag(audio[8 * RATE :], whole[8 * RATE :])) <= RATE * (0.05 if size > 16 else 0)


@pytest.mark.parametrize("seconds", [0, 1])
@pytest.mark.parametrize(
    ("suffix", "name", "order"), [("wav", b"data", "little"), ("aiff", b"SSND", "big")]
)
def test_a_header_that_a_crash_left_unfinished(tmp_path, suffix, name, order, seconds):
    path = save(tmp_path / f"a.{suffix}", WAVE, RATE)
    content = bytearray(path.read_bytes())
    size, place = 2 * RATE * seconds + 8 * (suffix == "aiff"), content.index(name) + 4
    content[4:8] = (place + size - 4).to_bytes(4, order)
    content[place : place + 4] = size.to_bytes(4, order)
    path.write_bytes(content)
    assert snr(WAVE, read_audio(path)[0][0]) > 60


@pytest.mark.parametrize("size", [2**32 - 1, 2**31 - 1, 2**31, 0x7FFFF000])
def test_a_wav_from_a_pipe_is_not_damaged(tmp_path, size):
    content = bytearray(save(tmp_path / "a.wav", WAVE, RATE).read_bytes())
    content[40:44] = size.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(content)
    assert read_audio(tmp_path / "a.wav")[0].shape == (1, len(WAVE))


@pytest.mark.parametrize("tag", [b"TAG" + bytes(125), b"ID3\3\0\0\0\0\x7f\x7f" + b"x" * 16383])
@pytest.mark.parametrize("suffix", ["wav", "mp3", "flac"])
def test_a_tag_at_the_end_is_neither_audio_nor_damage(tmp_path, suffix, tag):
    path = written(tmp_path, suffix)
    path.write_bytes(path.read_bytes() + tag)
    assert read_audio(path)[0].shape[1] == pytest.approx(len(WAVE), abs=0.05 * RATE)


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
@pytest.mark.parametrize("start", [0, 4])
def test_a_gap_in_a_film_keeps_the_sound_with_the_picture(tmp_path, suffix, start):
    def times(position):
        return position + RATE * (not start or position >= start * RATE)

    audio = read_audio(encode(tmp_path / f"a.{suffix}", WAVE, RATE, "aac", times=times, film=True))
    assert lag(audio[0][0, 6 * RATE :], WAVE[5 * RATE :]) == pytest.approx(0, abs=0.025 * RATE)


def test_a_huge_gap_is_refused(tmp_path):
    path = encode(tmp_path / "a.mka", WAVE, RATE, "aac", times=lambda k: k + (k > RATE) * 2**32)
    with pytest.raises(AudioError, match="gaps of over"):
        read_audio(path)


@pytest.mark.parametrize("rates", [(44100, 22050), (16000, 48000)])
def test_joined_mp3s_of_two_rates(tmp_path, rates):
    first = encode(tmp_path / "a.mp3", speech(5, rates[0]), rates[0], "libmp3lame")
    second = encode(tmp_path / "b.mp3", [speech(5, rates[1])] * 2, rates[1], "libmp3lame", "stereo")
    first.write_bytes(first.read_bytes() + second.read_bytes())
    audio, rate = read_audio(first)
    assert audio.shape[1] / rate == pytest.approx(10, abs=0.2)
    assert level_db(audio[0, 5 * rate :]) == pytest.approx(level_db(speech(5)), abs=4)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_a_second_file_joined_on_is_not_dropped_unnoticed(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", WAVE, RATE)
    path.write_bytes(path.read_bytes() * 2)
    audio, damage = decoded(path)
    assert damage or len(audio) == 2 * len(WAVE)


def test_a_latin_1_tag(tmp_path):
    path = encode(tmp_path / "a.mp3", WAVE, RATE, "libmp3lame", id3v2_version="0")
    path.write_bytes(path.read_bytes() + b"TAGcaf\xe9".ljust(128, b"\0"))
    assert read_audio(path)[0].shape[1] == pytest.approx(len(WAVE), abs=0.05 * RATE)


def test_a_damaged_file_is_written_and_listed_as_a_failure_in_every_run(cli, tmp_path, out):
    os.truncate(save(tmp_path / "in/cut.wav", WAVE, RATE), 44 + len(WAVE))
    save(tmp_path / "in/whole.wav", WAVE, RATE)
    (tmp_path / "list.txt").write_text("in/cut.wav\nin/whole.wav")
    for _ in range(2):
        cli("enhance", tmp_path / "list.txt", out, "-m", "wiener", status=1)
        failure = json.loads((out / ".torchse/failed.jsonl").read_text())
        assert failure["cause"].startswith("damaged: 5.0 s")
        assert soundfile.info(out / "cut.wav").duration == 5
        assert (out / "list.txt").read_text() == f"{out}/whole.wav\n"


def test_what_is_passed_over_is_counted_and_a_pipe_fails(cli, source, out):
    os.mkfifo(source / "p.wav")
    for name in ("a.txt", "b.TXT", "c.xyz"):
        (source / name).touch()
    encode(source / "call.g722", speech(1), 16000, "g722")
    gsm = save(source / "call.gsm", speech(1, 8000), 8000, format="RAW", subtype="GSM610")
    printed = cli("enhance", source, out, "--strength", 0, status=1)
    assert "2 .txt, 1 .xyz" in printed and "p.wav: it is a pipe" in printed
    assert {"call.g722.flac", "call.gsm.flac"} < set(files_in(out))
    assert snr(speech(1, 8000), read_audio(gsm)[0][0]) > 8


def encoders():
    for name in sorted(av.codecs_available):
        try:
            if av.Codec(name, "w").type == "audio" and av.Codec(name, "w").name == name:
                yield name
        except ValueError:
            continue


def as_ffmpeg_reads_it(path):
    """Mono at 8 kHz, or None for the pairs that FFmpeg writes but can't read back."""
    try:
        with av.open(path) as container:
            resampler = av.AudioResampler("fltp", "mono", 8000)
            parts = [p for frame in container.decode(audio=0) for p in resampler.resample(frame)]
            return np.concatenate([part.to_ndarray()[0] for part in parts])
    except (av.FFmpegError, ValueError, IndexError):
        return None


def likeness(wave):
    """The SNR against the source, at the best delay."""
    source = speech(1.2, 8000)
    start = lag(wave, source)
    return snr(source[2000:7000], np.resize(wave[max(0, start + 2000) :], 5000))


def one_suffix_for_each_container():
    found = {}
    for suffix in sorted(AUDIO_SUFFIXES - {".al", ".ul"}):  # those two are 8 kHz by convention
        with contextlib.suppress(ValueError, av.FFmpegError), av.open(f"x{suffix}", "w") as file:
            found[file.format.name] = suffix
    return sorted(found.values())


@pytest.mark.parametrize("suffix", one_suffix_for_each_container())
def test_every_container_and_codec_that_ffmpeg_writes(tmp_path, suffix):
    wrong = {}
    for codec in encoders():
        path = tmp_path / f"{codec}{suffix}"
        for rate in (48000, 16000, 8000):
            try:
                encode(path, speech(1.2, rate), rate, codec)
            except (av.FFmpegError, ValueError):
                continue
            if (theirs := as_ffmpeg_reads_it(path)) is not None and likeness(theirs) > 5:
                audio, own_rate = read_audio(path)
                ours = soxr.resample(audio[0], own_rate, 8000)
                if likeness(ours) < min(10, likeness(theirs) - 3) or len(ours) < len(theirs) - 400:
                    wrong[codec] = likeness(ours), len(ours), len(theirs)
                break
    assert not wrong

"""What an output keeps besides its samples: layout, depth, timecode and tags."""

import av
import numpy as np
import pytest
import soundfile
from media import encode
from signals import save, snr, speech

from torchse.audio.reading import read_audio

RATE = 48000


def tags_of(path):
    with av.open(path) as container:
        tags = container.metadata | container.streams.audio[0].metadata
        return {name.lower(): value for name, value in tags.items()}


def only(channel, count):
    waves = np.zeros((count, RATE), np.float32)
    waves[channel] = speech(1, RATE)
    return waves


def loudest_by_name(path):
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    planar = av.AudioResampler("fltp")
    audio = np.hstack([p.to_ndarray() for frame in frames for p in planar.resample(frame)])
    return frames[0].layout.channels[audio.std(1).argmax()].name


@pytest.mark.parametrize("extension", ["flac", "wav", "ogg", "opus"])
@pytest.mark.parametrize(("layout", "count"), [("3.0", 3), ("5.1", 6), ("7.1", 8)])
def test_the_centre_stays_the_centre(cli, tmp_path, out, extension, layout, count):
    encode(tmp_path / "in/a.opus", only(2, count), RATE, "libopus", layout)
    save(tmp_path / "in/b.ogg", only(1, count).T, RATE)  # in Ogg's order
    cli("enhance", tmp_path / "in", out, "--strength", 0, "--format", extension)
    for name in "ab":
        path = out / f"{name}.{extension}"
        assert read_audio(path)[0].std(1).argmax() == 2
        assert loudest_by_name(path) == "FC"


def test_an_unusual_layout_is_kept(cli, tmp_path):
    encode(tmp_path / "a.wav", only(2, 3), RATE, "pcm_s24le", "2.1")
    cli("enhance", tmp_path / "a.wav", tmp_path / "b.wav", "--strength", 0)
    assert loudest_by_name(tmp_path / "b.wav") == "LFE"


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mov", "pcm_s24le"), ("mkv", "pcm_s24le"), ("mov", "pcm_f32be")],
)
def test_depth_is_kept(cli, tmp_path, out, suffix, codec):
    source = encode(tmp_path / f"a.{suffix}", speech(1, RATE), RATE, codec)
    cli("enhance", source, out, "--strength", 0)
    assert snr(speech(1, RATE), soundfile.read(out / "a.flac")[0]) > 110


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.wav", "pcm_s24le", {"write_bext": "1"}),
        ("a.wav", "pcm_f32le", {"write_bext": "1", "rf64": "always"}),
        ("a.wav", "pcm_u8", {"write_bext": "1"}),
        ("a.aiff", "pcm_s16be", {"write_id3v2": "1"}),
        ("a.caf", "pcm_s16be", {}),
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
    ],
)
@pytest.mark.parametrize("extension", [None, "flac"])
def test_tags_and_timecode_are_kept(cli, tmp_path, out, name, codec, options, extension):
    tags = {"title": "Café", "time_reference": "172800000"}
    wave = speech(1, RATE)[:-1]  # an odd length
    source = encode(tmp_path / name, wave, RATE, codec, tags=tags, **options)
    cli("enhance", source, out, "--strength", 0, *["--format", extension] * bool(extension))
    (result,) = out.iterdir()
    assert tags.items() <= tags_of(result).items()
    np.testing.assert_allclose(read_audio(result)[0], read_audio(source)[0], atol=2**-15)
    if result.read_bytes().startswith(b"RIFF"):
        assert int.from_bytes(result.read_bytes()[4:8], "little") == result.stat().st_size - 8


def test_chunks_after_the_audio_stay_there(cli, tmp_path):
    marker = b"cue \4\0\0\0\0\0\0\0"
    source = save(tmp_path / "a.wav", speech(1))
    content = bytearray(source.read_bytes() + marker)
    content[4:8] = (len(content) - 8).to_bytes(4, "little")
    source.write_bytes(content)
    cli("enhance", source, tmp_path / "b.wav", "--strength", 0)
    assert (tmp_path / "b.wav").read_bytes() == content


@pytest.mark.parametrize(
    ("rate", "extension", "new_rate"),
    [(44100, "opus", 48000), (250000, "ogg", 192000), (96000, "mp3", 48000), (2000, "ogg", 8000)],
)
def test_a_rate_that_an_encoder_lacks_is_converted(cli, tmp_path, out, rate, extension, new_rate):
    source = save(tmp_path / "a.wav", speech(2, rate), rate)
    cli("enhance", source, out, "--strength", 0, "--format", extension)
    audio, own_rate = read_audio(out / f"a.{extension}")
    assert (own_rate, audio.shape[1]) == (new_rate, 2 * new_rate)
    assert snr(speech(2, new_rate), audio[0]) > 8


def test_too_many_channels_for_an_encoder(cli, tmp_path, out):
    source = save(tmp_path / "a.wav", only(0, 3).T)
    assert "MP3 can't hold 3" in cli("enhance", source, out, "--format", "mp3", status=1)

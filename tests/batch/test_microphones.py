"""Array recordings through the command line and `torchse.enhance`."""

import numpy as np
import pytest
import soundfile
from signals import ARRAY_MODELS, files_in, noise, noisy, save, snr, speech, two_microphones

import torchse
from torchse.audio.listing import Recording
from torchse.audio.microphones import group_microphones
from torchse.errors import UsageError

PAIR = two_microphones(speech(4), noise(4))


def test_names_group_in_numeric_order():
    names = ["a.CH10.wav", "a.CH2.wav", "b_ch0.flac", "b_ch1.FLAC", "c.CH1.wav", "d/mic1.wav"]
    names += ["d/mic2.wav", "e.CH1.wav", "e.CH2.wav", "e.wav", "speech1.wav", "speech2.wav"]
    assert {
        r.name: r.microphones for r in group_microphones(Recording(None, n) for n in names)
    } == {
        "a.wav": ("a.CH2.wav", "a.CH10.wav"),
        "b.flac": ("b_ch0.flac", "b_ch1.FLAC"),
        "d/array.wav": ("d/mic1.wav", "d/mic2.wav"),
        "e.CH1.wav": ("e.CH1.wav", "e.CH2.wav"),
        **dict.fromkeys(["c.CH1.wav", "e.wav", "speech1.wav", "speech2.wav"], ()),
    }


@pytest.mark.parametrize("name", ARRAY_MODELS)
def test_one_file_or_one_for_each_microphone(cli, tmp_path, out, name):
    save(tmp_path / "in/whole.wav", PAIR.T)
    save(tmp_path / "in/three.wav", PAIR[[0, 1, 1]].T[:9000])
    save(tmp_path / "in/mono.wav", PAIR[0])
    for number, wave in enumerate(PAIR, 1):
        save(tmp_path / f"in/x.CH{number}.wav", wave)
    assert "mono.wav: this model needs two or more" in cli(
        "enhance", tmp_path / "in", out, "-m", name, status=1
    )
    assert files_in(out) == ["three.wav", "whole.wav", "x.wav"]
    whole, joined = (soundfile.read(out / file)[0] for file in ("whole.wav", "x.wav"))
    np.testing.assert_allclose(whole, joined, atol=2**-15)
    assert snr(speech(4), whole) > snr(speech(4), PAIR[0]) + 3


def test_a_group_is_redone_when_any_of_its_files_changes(cli, tmp_path, out):
    files = [save(tmp_path / f"in/x.CH{k}.wav", wave) for k, wave in enumerate(PAIR, 1)]
    cli("enhance", files[1], tmp_path / "single", "-m", "pmwf")
    assert files_in(tmp_path / "single") == ["x.wav"]
    cli("enhance", tmp_path / "in", out, "-m", "pmwf")
    assert "1 already done" in cli("enhance", tmp_path / "in", out, "-m", "pmwf")
    save(files[1], PAIR[1, :30000])
    assert "differ in length" in cli("enhance", tmp_path / "in", out, "-m", "pmwf", status=1)
    save(files[1], PAIR[1, :-100])
    assert "1 file enhanced" in cli("enhance", out / ".torchse/failed.jsonl", out, "-m", "pmwf")


@pytest.mark.parametrize("name", ["pmwf", "dfrls"])
def test_shapes_rates_and_strength(name):
    expected = torchse.enhance(PAIR, 16000, name)
    assert expected.shape == (64000,)
    np.testing.assert_allclose(torchse.enhance(PAIR.T, 16000, name), expected)
    np.testing.assert_allclose(torchse.enhance(np.stack([PAIR] * 3), 16000, name), [expected] * 3)
    np.testing.assert_allclose(
        torchse.enhance(PAIR[::-1], 16000, name, reference=1), expected, atol=1e-6
    )
    assert np.array_equal(torchse.enhance(PAIR, 16000, name, strength=0, reference=1), PAIR[1])
    for rate in (8000, 44100):
        clean, pair = speech(4, rate), two_microphones(speech(4, rate), noise(4, rate))
        assert snr(clean, torchse.enhance(pair, rate, name)) > snr(clean, pair[0]) + 3
    for wrong, settings, message in ((noisy(1), {}, "mono"), (PAIR, {"reference": 2}, "0 to 1")):
        with pytest.raises(UsageError, match=message):
            torchse.enhance(wrong, 16000, name, **settings)


FAULTS = {
    "dead": 0 * PAIR[0],
    "hissing": noise(4, seed=5, level=1e-4),
    "stuck": 0 * PAIR[0] + 0.3,
    "a copy": PAIR[0],
    "a quiet copy": PAIR[0] * 1e-3,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ARRAY_MODELS)
def test_a_faulty_microphone_does_no_harm(name, fault):
    clean, is_copy = speech(4), "copy" in fault
    margin = 1.5 if (name, fault) == ("pmwf_paper", "stuck") else 1  # it removes no offset first

    def score(*channels):
        return snr(clean, torchse.enhance(np.stack(channels), 16000, name))

    assert score(PAIR[0], FAULTS[fault]) > snr(clean, PAIR[0]) - 0.5
    assert score(*PAIR, FAULTS[fault]) > score(*PAIR) - margin
    if not is_copy:  # the next one stands in for it
        assert score(FAULTS[fault], *PAIR) > score(*PAIR) - margin


@pytest.mark.parametrize("name", ARRAY_MODELS)
@pytest.mark.parametrize("gains", [(1, 0.01), (0.01, 1)])
def test_a_much_quieter_microphone_does_no_harm(name, gains):
    result = torchse.enhance(PAIR * np.array(gains, "f")[:, None], 16000, name) / gains[0]
    assert snr(speech(4), result) > snr(speech(4), torchse.enhance(PAIR, 16000, name)) - 1.5


def test_dfrls_gives_both_signals_and_starts_a_cascade(cli, tmp_path):
    clean, hiss = speech(4, 8000), noise(4, 8000)
    file = save(tmp_path / "a.wav", two_microphones(clean, hiss).T, 8000)
    cli("enhance", file, tmp_path / "both.wav", "-m", "dfrls", "both=true")
    first, second = soundfile.read(tmp_path / "both.wav")[0].T
    assert snr(clean, first) > 25 and snr(1.6 * hiss[1:], second[:-1]) > 15
    (tmp_path / "two.yaml").write_text("stages: [dfrls, wiener]")
    audio = soundfile.read(file, dtype="float32")[0]
    one_by_one = torchse.enhance(torchse.enhance(audio, 8000, "dfrls"), 8000, "wiener")
    np.testing.assert_allclose(
        torchse.enhance(audio, 8000, tmp_path / "two.yaml"), one_by_one, atol=1e-6
    )


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "settings"),
    [("pmwf", {}), ("pmwf_paper", {}), ("dfrls", {"taps": 10}), ("dfrls", {"taps": 256})],
)
def test_an_hour_with_silences_and_level_jumps(name, settings):
    rate = 8000 if settings.get("taps") == 256 else 16000
    clean, rng = speech(60, rate), np.random.default_rng(0)
    gains = rng.choice([0, 1e-3, 0.03, 1, 1], 60).astype("f")
    gains[[0, 1, 20, 21, 22, 58, 59]] = 1, 1, 0, 0, 0, 1e-3, 1
    minutes = [g * two_microphones(clean, noise(60, rate, seed=k)) for k, g in enumerate(gains)]
    result = torchse.enhance(np.concatenate(minutes, 1), rate, name, **settings).reshape(60, -1)
    second, last = (snr(clean, result[k]) for k in (1, 59))
    print(f"{name} {settings}: second minute {second:.1f} dB, last {last:.1f} dB")
    assert last > second - 1 > snr(clean, minutes[1][0]) + 5
    assert not result[21].any()

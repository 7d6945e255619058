"""The contract's first rule, for every single-channel model: no voice is erased."""

import functools

import numpy as np
import pytest
import soundfile
import soxr
from signals import MONO_MODELS, level_db, noise, snr, speech, two_microphones
from voices import RATE, VOICES, at_level, hum, loss_db, note, talker

import torchse

MODELS = [name for name in MONO_MODELS if name != "rdae"]  # which is `default`
TALK_DB = -22
# Where each voice starts, in seconds. The second window runs from 28 s, and the first to 30 s.
ORDERS = {
    "quiet first": (["35 dB quieter", "whisper", "note", "child", "laugh"], [0, 12, 26.5, 35, 45]),
    "quiet last": (
        ["high note", "low note", "25 dB quieter", "straight note", "35 dB quieter"],
        [4, 15, 26, 36, 44],
    ),
}


@functools.cache
def recording(order):
    """50 s of an ordinary talker who gives way to other voices, and each of those in its place."""
    clean, parts = at_level(speech(50), TALK_DB), {}
    for name, start in zip(*ORDERS[order], strict=True):
        make, level = VOICES[name]
        voice = at_level(make(), TALK_DB + level)[: round((50 - start) * RATE)]
        parts[name] = slice(round(start * RATE), round(start * RATE) + len(voice))
        clean[parts[name]] = voice
    return clean, parts


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("order", "noise_db"), [("quiet first", -71), ("quiet last", -130)])
def test_voices_that_take_turns(name, order, noise_db):
    clean, parts = recording(order)
    result = torchse.enhance(clean + at_level(noise(50), noise_db), RATE, name)
    losses = {voice: loss_db(clean[part], result[part]) for voice, part in parts.items()}
    if name == "ddae_paper":  # it isn't told the noise's level, so a faint whisper looks like noise
        assert losses.pop("whisper", 0) < 6
    assert max(losses.values()) < 3, losses


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("snr_db", [14, 60])
def test_voices_on_their_own(name, snr_db):
    voices = np.stack([at_level(make()[: 4 * RATE], TALK_DB) for make, _ in VOICES.values()])
    results = torchse.enhance(voices + at_level(noise(4), TALK_DB - snr_db), RATE, name)
    losses = dict(zip(VOICES, map(loss_db, voices, results), strict=True))
    assert max(losses.values()) < 3, losses


@pytest.mark.parametrize("name", [*MODELS, "pmwf", "pmwf_guided", "array", "dfrls"])
@pytest.mark.parametrize("hertz", [0, 7, 24])
def test_an_offset_or_rumble_does_not_set_the_level(name, hertz):
    clean, hiss = at_level(speech(6), -50), at_level(noise(6), -65)
    heard = two_microphones(clean, hiss) if name not in MODELS else clean + hiss
    low = 0.1 * np.cos(2 * np.pi * hertz * np.arange(len(clean)) / RATE, dtype=np.float32)
    assert abs(loss_db(clean, torchse.enhance(heard + low, RATE, name))) < 3


@pytest.mark.parametrize("name", ["pmwf_guided", "array"])
def test_the_guide_of_an_array_keeps_a_quiet_talker(name):
    clean = np.append(at_level(speech(8), TALK_DB), at_level(talker(5), TALK_DB - 30))
    heard = two_microphones(clean, at_level(noise(13), TALK_DB - 44))
    assert loss_db(clean[8 * RATE :], torchse.enhance(heard, RATE, name)[8 * RATE :]) < 3


@pytest.mark.parametrize(("order", "noise_db"), [("quiet first", -71), ("quiet last", -130)])
def test_the_array_model_keeps_voices_that_take_turns(order, noise_db):
    clean, parts = recording(order)
    result = torchse.enhance(two_microphones(clean, at_level(noise(50), noise_db)), RATE, "array")
    losses = {voice: loss_db(clean[part], result[part]) for voice, part in parts.items()}
    assert max(losses.values()) < 3, losses


@pytest.mark.parametrize("snr_db", [14, 60])
@pytest.mark.parametrize("voice", VOICES)
def test_the_array_model_keeps_voices_on_their_own(voice, snr_db):
    clean = at_level(VOICES[voice][0]()[: 4 * RATE], TALK_DB)
    heard = two_microphones(clean, at_level(noise(4), TALK_DB - snr_db))
    assert loss_db(clean, torchse.enhance(heard, RATE, "array")) < 3


@pytest.mark.parametrize("colour", [0, 0.95, 0.999])
def test_minutes_of_steady_noise_still_go(colour):
    from scipy.signal import lfilter

    steady = at_level(lfilter([1], [1, -colour], noise(100)), -30)
    assert level_db(torchse.enhance(steady, RATE)) < -70


@pytest.mark.parametrize(
    ("seconds", "mains", "drift"), [(3, 50, 0), (3, 60, 0), (12, 59.8, 0.02), (45, 50.1, 0.04)]
)
def test_hum_goes_from_under_the_words(seconds, mains, drift):
    clean, buzz = at_level(speech(seconds), TALK_DB), hum(seconds, mains, drift=drift)
    buzz = at_level(buzz, TALK_DB - 10)
    words = np.convolve(clean**2, np.ones(512) / 512, "same") > 0.1 * np.mean(clean**2)
    left = (torchse.enhance(clean + buzz, RATE) - torchse.enhance(clean - buzz, RATE)) / 2
    assert level_db(left[words]) < level_db(buzz[words]) - 20


@pytest.mark.parametrize("pitch", [150, 240, 300, 400])
@pytest.mark.parametrize("hum_db", [-40, -200])
def test_a_held_note_on_a_harmonic_of_the_mains_is_not_hum(pitch, hum_db):
    held = at_level(note(4, pitch, vibrato=0), TALK_DB)
    for before in (0, 10):
        clean = np.append(speech(before), held)
        heard = clean + at_level(hum(before + 4, 60 if pitch == 240 else 50), hum_db)
        assert loss_db(held, torchse.enhance(heard, RATE)[-len(held) :]) < 3


def test_real_voices_that_no_model_was_trained_on(data):
    names = [
        "singing/scratch",
        "singing/vocobox_notes",
        "singing/berklee_female_group",
        "child/speechocean_0070",
        "laughter/freesound_phantastonia",
        "whisper/freesound_carmsie",
    ]
    for name in names:
        wave, rate = soundfile.read(data / f"voices/{name}.opus", 14 * RATE)
        voice = at_level(soxr.resample(wave, rate, RATE), TALK_DB - 15)
        clean = np.append(at_level(speech(27), TALK_DB), voice)
        result = torchse.enhance(clean + at_level(noise(45), TALK_DB - 29)[: len(clean)], RATE)
        assert loss_db(voice, result[-len(voice) :]) < 3, name
        assert snr(voice, result[-len(voice) :]) > 8, name

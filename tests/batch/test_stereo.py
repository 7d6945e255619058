"""Talkers stay in place, and channels that hold different ones are left alone."""

import numpy as np
import pytest
import soundfile
from signals import delayed, noise, save, snr, speech
from voices import RATE, at_level, loss_db, talker

import torchse

FIRST, SECOND = at_level(speech(12), -25), at_level(talker(12), -25)
TURN = (np.arange(12 * RATE) // (3 * RATE) % 2).astype(np.float32)
HISS = at_level(np.stack([noise(12, seed=0), noise(12, seed=1)]), -38)
PANNED = np.stack([FIRST, FIRST / 4])


def share_moved(clean, result):
    """Of the speech frames, those whose balance is over 6 dB off."""
    was, now = (10 * np.log10(x.reshape(2, -1, 512).var(-1) + 1e-20) for x in (clean, result))
    speaking = was.max(0) > was.max() - 30
    return np.mean(np.abs(np.diff(now, axis=0) - np.diff(was, axis=0))[0, speaking] > 6)


@pytest.mark.parametrize(
    "clean",
    [
        PANNED,
        np.stack([delayed(FIRST, 7) / 4, FIRST]),
        PANNED * TURN + np.stack([SECOND / 4, SECOND]) * (1 - TURN),
    ],
    ids=["panned", "spaced microphones", "two talkers"],
)
@pytest.mark.parametrize("hiss", [HISS, HISS[[0, 0]]], ids=["own noise", "shared noise"])
def test_a_panned_talker_stays_in_place(clean, hiss):
    linked, apart = (torchse.enhance(clean + hiss, RATE, link=link) for link in (None, False))
    assert share_moved(clean, linked) < 0.05
    assert snr(clean, linked) > snr(clean, apart)


def test_files_are_linked_too(cli, tmp_path):
    cli("enhance", save(tmp_path / "a.wav", (PANNED + HISS).T), tmp_path / "b.wav")
    assert share_moved(PANNED, soundfile.read(tmp_path / "b.wav")[0].T) < 0.05


@pytest.mark.parametrize(
    "clean",
    [np.stack([FIRST * TURN, SECOND * (1 - TURN)]), np.stack([10 * FIRST, SECOND])],
    ids=["in turn", "at once"],
)
@pytest.mark.parametrize("hiss", [HISS, HISS[[0, 0]]], ids=["own noise", "shared noise"])
def test_a_call_loses_nothing(clean, hiss):
    linked, apart = (torchse.enhance(clean + hiss, RATE, link=link) for link in (True, False))
    for party in range(2):
        assert snr(clean[party], linked[party]) > snr(clean[party], apart[party]) - 0.1


def test_a_quiet_reply_under_the_other_talkers_spill_is_kept():
    reply = SECOND * TURN
    result = torchse.enhance(np.stack([8 * FIRST, 2 * FIRST + reply]) + HISS / 2, RATE)
    assert loss_db(reply, result[1] - 2 * FIRST) < 1.5


def test_a_batch_of_clips_is_not_linked():
    clips = np.concatenate([PANNED + HISS, HISS[:1]])
    assert snr(torchse.enhance(clips[1], RATE), torchse.enhance(clips, RATE)[1]) > 60

"""The simulated rooms of the experiments, and those that array models are trained in."""

import numpy as np
import pytest
import torch
from scipy.signal import coherence
from signals import noise, save, snr, speech

from torchse.dsp.fields import plane_wave
from torchse.errors import UsageError
from torchse.experiments.acoustics import Room, image, line, moving_image
from torchse.experiments.rooms import Rooms


def room(seed=0):
    return Room(line(3, 0.1), 0.2, np.random.default_rng(seed))


def test_diffuse_noise_has_the_coherence_of_its_distance():
    field = room().diffuse(noise(90).reshape(3, -1))
    for other, metres in ((1, 0.1), (2, 0.2)):
        hertz, found = coherence(field[0], field[other], 16000)
        np.testing.assert_allclose(found[1:], np.sinc(2 * hertz[1:] * metres / 343) ** 2, atol=0.04)


def test_a_plane_wave_reaches_the_nearer_microphone_first():
    places = torch.tensor([[0.0, 0, 0], [343 * 3 / 16000, 0, 0]])
    response = plane_wave(places, torch.tensor([-2.0, 0, 0]), torch.fft.rfftfreq(64, 1 / 16000))
    assert torch.fft.irfft(response).argmax(1).tolist() == [0, 3]


@pytest.mark.parametrize("seed", range(20))
def test_a_walk_has_its_length_and_stays_in_the_room(seed):
    path = (inside := room(seed)).walk(2)
    assert np.linalg.norm(path[-1] - path[0]) == pytest.approx(2)
    assert (path > 0).all() and (path < inside.size).all()


def test_a_moving_source_starts_and_ends_at_its_places():
    inside, wave = room(), noise(4)
    first, last = (inside.response(inside.place()) for _ in range(2))
    assert snr(image(wave, first), moving_image(wave, [first] * 3)) > 100
    moving = moving_image(wave, [first, last])
    assert snr(image(wave, first)[:, :2000], moving[:, :2000]) > 20
    assert snr(image(wave, last)[:, -2000:], moving[:, -2000:]) > 15


@pytest.mark.parametrize("changes", [{"noise_sources": 2}, {"diffuse": True}, {"shape": "line"}])
def test_a_scene_has_its_snr(tmp_path, changes):
    talker, hiss = save(tmp_path / "a.wav", speech(2)), save(tmp_path / "b.wav", noise(9))
    rooms = Rooms(talker, {"hiss": hiss}, count=1, t60=0.2, snr_db=7, seconds=2, **changes)
    ((_, heard, interference),) = rooms.scenes(seed=0)
    assert heard.shape == interference.shape == (4, 32000)
    assert snr(heard[0], heard[0] + interference[0]) == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("changes", [{"walk": 3}, {"shape": "ring"}, {"t_60": 1}, {"count": 0}])
def test_a_wrong_condition_is_refused_before_any_work(tmp_path, changes):
    rooms = Rooms(tmp_path, {}, conditions={"fine": {}, "wrong": changes})
    with pytest.raises(UsageError, match=next(iter(changes))):
        next(rooms.run({}, tmp_path, 0))

"""Names, cascades, settings and checkpoints."""

import json
import re
import sys

import pytest
import safetensors
import safetensors.torch
import soundfile
import torch
from signals import MODELS, noisy, save, snr, speech

import torchse
from torchse.errors import CheckpointError, UsageError
from torchse.models import checkpoint

WAVE = torch.from_numpy(noisy(1)[None])


@pytest.fixture
def saved(tmp_path):
    torchse.save(torchse.load("enmf"), tmp_path)
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_same_output(name, tmp_path):
    model = torchse.load(name)
    torchse.save(model, tmp_path)
    wave = torch.stack([WAVE, WAVE.roll(1)], 1) if model.is_array else WAVE
    assert torch.equal(torchse.load(tmp_path)(wave), model(wave))


def test_tuned_settings_are_saved_within_their_limits(tmp_path):
    model = torchse.load("wiener")
    model.stages[0].smoothing.data.fill_(1.2)
    torchse.save(model, tmp_path)
    assert torchse.load(tmp_path).stages[0].settings()["smoothing"] == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-9],
        lambda b: b[:-1] + bytes([b[-1] ^ 1]),
        lambda b: b.replace(b"16000", b"18000"),
        lambda b: b"\x80\x04pickle",
    ],
)
def test_a_damaged_checkpoint_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(CheckpointError, match="damaged"):
        torchse.load(saved.parent)


@pytest.mark.parametrize(
    ("header", "message"), [({"format": "2"}, "newer"), (None, "not a torchse")]
)
def test_a_newer_or_foreign_checkpoint_is_refused(saved, header, message):
    safetensors.torch.save_file({"x": torch.ones(1)}, saved, header)
    with pytest.raises(CheckpointError, match=message):
        torchse.load(saved)


def test_a_checkpoint_cannot_import_code(saved, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    tensors, plain = checkpoint.read_tensors(saved)
    checkpoint.write_tensors(
        saved, tensors, json.loads(json.dumps(plain).replace("enmf", "planted.X"))
    )
    with pytest.raises(CheckpointError, match="can't import"):
        torchse.load(saved)
    assert "planted" not in sys.modules


def test_a_cascade_and_its_settings(tmp_path):
    path = tmp_path / "cascade.YML"
    path.write_text("- enmf\n- stage: wiener\n  noise_scale: 1e0\n- wiener\n")
    model = torchse.load(path, floor_db=-9, **{"enmf.iterations": 3, "2.floor_db": -3})
    assert [stage.settings()["floor_db"] for stage in model.stages] == [-9, -9, -3]
    assert (model.stages[0].iterations, model.stages[1].noise_scale) == (3, 1)
    assert model(WAVE).norm() < torchse.Enhancer(model.stages[:1])(WAVE).norm()


def test_one_setting_swaps_a_dictionary_in_a_cascade(tmp_path):
    own = torchse.load("enmf", weights=None, speech_atoms=8)
    torchse.save(own, tmp_path / "own")
    (tmp_path / "cascade.yaml").write_text("stages: [enmf, wiener]")
    model = torchse.load(tmp_path / "cascade.yaml", weights=tmp_path / "own")
    assert torch.equal(model.stages[0].atoms("speech"), own.stages[0].atoms("speech"))


def test_stages_of_different_framings_and_rates_mix(tmp_path):
    own = torchse.load("enmf", weights=None, speech_atoms=8, sample_rate=8000)
    torchse.save(own, tmp_path / "own")
    (tmp_path / "cascade.yaml").write_text(
        "[rdae, {stage: wiener, n_fft: 400, hop: 160}, {stage: hnm, n_fft: 400, hop: 160},"
        " {stage: enmf, weights: own}]"
    )
    model = torchse.load(tmp_path / "cascade.yaml")
    assert [stage.framing.n_fft for stage in model.stages] == [512, 400, 400, 512]
    assert [stage.framing.sample_rate for stage in model.stages] == [16000] * 3 + [8000]
    assert torchse.Enhancer(model.stages[:3])(WAVE).isfinite().all()
    assert snr(speech(3), torchse.enhance(noisy(3), 16000, "wiener", n_fft=400, hop=160)) > 15
    torchse.save(model, tmp_path / "saved")
    assert torch.equal(torchse.load(tmp_path / "saved")(WAVE), model(WAVE))


def test_every_setting_is_listed_with_its_meaning(cli):
    for name in MODELS:
        rows = [line.split("|") for line in cli("models", name).splitlines()[2:]]
        assert all(row[5].strip() for row in rows), name
    assert re.search(r"floor_db +\| -9 +\| -120 to 0", cli("models", "wiener", "floor_db=-9"))


def test_the_fingerprint_sees_what_half_precision_would_lose():
    model = torchse.load("ddae")
    before = checkpoint.fingerprint(model)
    model.stages[0].frames.weight.data *= 1 + 1e-5
    assert checkpoint.fingerprint(model) != before


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("weiner", {}, "did you mean 'wiener'"),
        ("no/such", {}, "no such file"),
        ("wiener", {"floor": -3}, "did you mean 'floor_db'"),
        ("wiener", {"floor_db": "low"}, "takes a value like"),
        ("wiener", {"floor_db": 3}, "must be from"),
        ("wiener", {"hop": 300}, "twice the hop"),
        ("nmf", {"beta": 3}, "choose from 0, 1, 2"),
        ("nmf", {"n_fft": 1024}, "n_fft 512"),
        ("rdae", {"width": 64}, "don't fit"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(UsageError, match=message):
        torchse.load(name, **settings)


def test_a_stage_from_outside_the_package(cli, tmp_path):
    (tmp_path / "outside.py").write_text(
        "import torchse\n"
        "class Scale(torchse.Stage):\n"
        "    gain: torchse.Tunable = 0.5\n"
        "    def forward(self, noisy, estimate, valid):\n"
        "        return self.gain * estimate\n"
    )
    (tmp_path / "model.yaml").write_text("stages: [outside.Scale]")
    source = save(tmp_path / "a.wav", noisy(1), subtype="FLOAT")
    cli("enhance", source, tmp_path / "b.wav", "-m", tmp_path / "model.yaml", "gain=0.25")
    assert snr(0.25 * noisy(1), soundfile.read(tmp_path / "b.wav")[0]) > 100

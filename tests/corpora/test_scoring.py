"""`torchse score`, `--keep` and `--skip-clean`, and comparing folders."""

import csv
import json

import numpy as np
import pyloudnorm
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from jobs import WIENER
from signals import files_in, level_db, noise, noisy, save, speech

from torchse.audio.meters import Meter
from torchse.errors import UsageError
from torchse.jobs.conditions import parse_conditions


def at_snr(snr_db, seconds=5):
    clean = speech(seconds)
    return clean + noise(seconds, level=10 ** ((level_db(clean) - snr_db) / 20))


def scores_in(path):
    with path.open() as file:
        rows = {row.pop("file"): row for row in csv.DictReader(file)}
    return {name: {k: float(v or "nan") for k, v in row.items()} for name, row in rows.items()}


@pytest.fixture
def mixed(tmp_path):
    save(tmp_path / "in/noisy.wav", at_snr(5))
    save(tmp_path / "in/fair.flac", at_snr(20, 50))
    save(tmp_path / "in/clean.flac", speech(4))
    save(tmp_path / "in/phone.wav", soxr.resample(soxr.resample(at_snr(20), 2, 1), 1, 6), 48000)
    return tmp_path / "in"


def test_the_measures(cli, mixed, out):
    save(mixed / "clipped.wav", 0.5 * (clipped := np.clip(12 * speech(4), -1, 1)))
    save(mixed / "pause.wav", np.pad(speech(3), (0, 9 * 16000)) + noise(12, level=0.003))
    save(mixed / "=silent.wav", np.zeros(100))
    (mixed / "bad.wav").write_text("not audio")
    assert "bad.wav: not readable" in cli("score", mixed, "--out", out, status=1)
    scores = scores_in(out / "scores.csv")
    assert scores["noisy.wav"]["snr_estimate"] == pytest.approx(5, abs=1.5)
    assert scores["fair.flac"]["snr_estimate"] == pytest.approx(20, abs=2)
    assert (scores["fair.flac"]["duration"], scores["phone.wav"]["rate"]) == (50, 48000)
    assert 3700 < scores["phone.wav"]["bandwidth"] < 4200 < 7900 < scores["noisy.wav"]["bandwidth"]
    assert scores["clipped.wav"]["clipping"] == pytest.approx(np.mean(abs(clipped) == 1), rel=0.05)
    assert scores["clean.flac"]["clipping"] == 0
    assert 0.1 < scores["pause.wav"]["speech_share"] < 0.3
    assert np.isnan(scores["'=silent.wav"]["snr_estimate"])
    assert "Noisiest" in (out / "report.html").read_text()


@given(st.sampled_from([16000, 22050, 48000]), st.integers(1, 2), st.integers(3000, 99999))
def test_loudness_is_a_peers_in_any_blocks(rate, channels, block):
    audio = np.stack([speech(4, rate) / (1 + k) for k in range(channels)])
    meter = Meter(rate)
    for start in range(0, audio.shape[1], block):
        meter.hear(audio[:, start : start + block])
    expected = pyloudnorm.Meter(rate, "DeMan").integrated_loudness(audio.T)
    assert meter.loudness() == pytest.approx(expected, abs=0.1)


def test_scoring_resumes_and_shards(cli, mixed, out):
    for shard in ("0/2", "1/2"):
        cli("score", mixed, "--out", out, *WIENER, "--shard", shard)
    parts = [scores_in(out / f"scores.{k}-of-2.csv") for k in range(2)]
    assert "scoring 4" not in cli("score", mixed, "--out", out, *WIENER)
    assert scores_in(out / "scores.csv") == parts[0] | parts[1]
    save(mixed / "noisy.wav", at_snr(10, 2))
    assert "scoring 1 file" in cli("score", mixed, "--out", out, *WIENER)
    assert scores_in(out / "scores.csv")["noisy.wav"]["duration"] == 2
    assert "scoring 4 files" in cli("score", mixed, "--out", out, *WIENER, "floor_db=-9")


def test_a_foreign_table_is_not_replaced(cli, mixed, out):
    out.mkdir()
    (out / "scores.csv").write_text("mine")
    assert "not ours" in cli("score", mixed, "--out", out, status=2)


KEEP = "--keep", "snr_estimate > 15 AND bandwidth > 7000"


def test_keep_lists_the_inputs_that_pass(cli, mixed, out):
    rows = [{"audio_filepath": name, "text": "a"} for name in files_in(mixed)]
    (mixed / "all.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    printed = cli("score", mixed / "all.jsonl", "--out", out, *KEEP)
    assert "snr_estimate > 15 drops 0.001389 hours" in printed
    kept = [str(mixed / name) for name in ("clean.flac", "fair.flac")]
    assert (out / "kept.txt").read_text().splitlines() == kept
    lines = (out / "kept-all.jsonl").read_text().splitlines()
    assert [json.loads(line)["audio_filepath"] for line in lines] == kept


@pytest.mark.parametrize("is_finished", [False, True])
def test_keep_lists_the_outputs_that_pass(cli, mixed, out, is_finished):
    if is_finished:
        cli("enhance", mixed, out, "--rate", 24000)
    assert ("scoring 4" in cli("enhance", mixed, out, "--rate", 24000, *KEEP)) == is_finished
    assert (out / "kept.txt").read_text().split() == [f"{out}/clean.flac", f"{out}/fair.flac"]
    cli("enhance", mixed, out, "--rate", 24000, "--keep", "duration > 9")
    assert (out / "kept.txt").read_text().split() == [f"{out}/fair.flac"]


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("1 < a <= 3", "0110"),
        ("not a > 1 or a == 3", "1010"),
        ("a != -2", "1110"),
        ("-a < -2.5", "0010"),
    ],
)
def test_conditions(text, passes):
    (condition,) = parse_conditions(text, ["a"])
    assert "".join(str(int(x)) for x in condition({"a": np.array([1, 2, 3, np.nan])})) == passes


@pytest.mark.parametrize(
    "text", ["", "a", "b > 1", "a = 1", "print(a) > 1", "a.real > 1", "a in a", "a > '1'", "1 > 0"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError):
        parse_conditions(text, ["a"])


def test_clean_files_pass_bit_for_bit(cli, mixed, out):
    soundfile.write(mixed / "lossy.ogg", speech(45), 16000)
    cli("enhance", mixed, out, "--skip-clean")
    same = [n for n in files_in(out) if (out / n).read_bytes() == (mixed / n).read_bytes()]
    assert same == ["clean.flac", "lossy.ogg"]
    assert "5 already done" in cli("enhance", mixed, out, "--skip-clean")


def test_clean_files_are_still_converted(cli, mixed, out):
    cli("enhance", mixed / "clean.flac", out / "a.wav", "--skip-clean", "--rate", 8000)
    expected = soxr.resample(soundfile.read(mixed / "clean.flac")[0], 2, 1)
    np.testing.assert_allclose(soundfile.read(out / "a.wav")[0], expected, atol=4e-5)


@pytest.fixture
def tools(tmp_path):
    for k in range(3):
        save(tmp_path / f"clean/{k}.wav", speech(2))
        save(tmp_path / f"noisy/{k}.wav", noisy(2, seed=k))
        save(tmp_path / f"good/out/{k}.flac", speech(2) + noise(2, seed=k, level=0.001))
        save(tmp_path / f"poor/out/{k}.wav", speech(2) + noise(2, seed=k, level=0.01))
    return tmp_path


def test_several_folders_are_compared_pairwise(cli, tools, out):
    folders = tools / "clean", tools / "poor/out", tools / "good/out"
    cli("evaluate", *folders, "--noisy", tools / "noisy", "--out", out, "--metrics", "si_sdr")
    with (out / "differences.csv").open() as file:
        gains = {(row["system"], row["less"]): float(row["mean"]) for row in csv.DictReader(file)}
    assert len(gains) == 3 and gains["good", "poor"] == pytest.approx(20, abs=0.2)


def test_a_recipe_takes_another_tools_folder(cli, tools, out):
    recipe = {
        "test": {"noisy": f"{tools}/noisy", "clean": f"{tools}/clean", "metrics": ["si_sdr"]},
        "systems": {"ours": {"model": "wiener"}, "theirs": {"folder": f"{tools}/good/out"}},
    }
    (tools / "recipe.yaml").write_text(json.dumps(recipe))
    printed = cli("run", tools / "recipe.yaml", "--out", out)
    assert [line.split()[-2] for line in printed.splitlines() if "theirs" in line] == ["3"]

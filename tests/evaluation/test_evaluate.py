import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from signals import noise, noisy, save, speech

from torchse.audio.listing import Recording
from torchse.audio.pairing import References
from torchse.evaluation.scores import Row
from torchse.evaluation.scoring import _scored


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(*options, status=0):
        cli(
            "evaluate",
            tmp_path / "clean",
            tmp_path / "estimate",
            "--out",
            tmp_path / "scores",
            *options,
            status=status,
        )
        with (tmp_path / "scores/scores.csv").open() as file:
            rows = {row["file"]: row for row in csv.DictReader(file)}
        return json.loads((tmp_path / "scores/summary.json").read_text()), rows

    return run


@pytest.mark.parametrize(
    ("name", "references", "expected"),
    [
        ("x/a.flac", ["x/a.wav", "y/a.wav"], "x/a.wav"),
        ("a.mp3.flac", ["a.mp3", "a.flac"], "a.mp3"),
        ("P232_001.WAV", ["p232_001.flac", "p232_002.flac"], "p232_001.flac"),
        ("babble_5dB/sp01_babble_sn5.wav", ["sp01.wav", "sp02.wav"], "sp01.wav"),
        (
            "book_00_snr3_tl-21_fileid_7.wav",
            ["clean_fileid_7.wav", "clean_fileid_70.wav"],
            "clean_fileid_7.wav",
        ),
        ("noisy1_SNRdb_0.0_clnsp1.wav", ["clnsp1.wav", "clnsp11.wav"], "clnsp1.wav"),
        ("talk-enhanced.wav", ["talk_clean.wav"], "talk_clean.wav"),
        ("take_2.wav", ["take.wav"], None),
        ("y/a.wav", ["x/a.wav"], None),
        ("a.wav", ["x/a.wav", "y/a.wav"], None),
    ],
)
def test_pairing(name, references, expected):
    index = References(Recording(Path(), reference) for reference in references)
    if expected:
        assert index.match(name).name == expected
    else:
        with pytest.raises(LookupError):
            index.match(name)


def test_means_counts_and_gains(evaluate, tmp_path):
    for name, seconds in (("long", 3), ("short", 0.1)):
        clean = speech(4)[12000:][: round(16000 * seconds)]
        save(tmp_path / f"clean/{name}.flac", clean)
        save(tmp_path / f"noisy/{name}.wav", clean + noise(seconds))
        save(tmp_path / f"estimate/{name}.wav", clean + 0.1 * noise(seconds))
    summary, rows = evaluate("--noisy", tmp_path / "noisy")
    assert (summary["count"]["pesq"], summary["count"]["snr"]) == (1, 2)
    assert summary["mean"]["pesq"] == float(rows["long.wav"]["pesq"]) > summary["noisy"]["pesq"]
    assert summary["gain"]["snr"] == pytest.approx(20, abs=0.01)
    assert rows["short.wav"]["pesq"] == ""
    assert "pesq: shorter than 0.25 s" in rows["short.wav"]["missing"]


def test_unpaired_and_broken_files_are_reported(evaluate, tmp_path):
    for name in ("clean/a", "clean/b", "clean/c", "clean/d", "estimate/a", "estimate/e"):
        save(tmp_path / f"{name}.wav", noisy(1))
    save(tmp_path / "estimate/b.wav", noisy(2))
    (tmp_path / "estimate/c.wav").write_text("text")
    summary, _ = evaluate("--metrics", "snr", status=1)
    assert [list(summary["unpaired"][role]) for role in ("estimate", "clean")] == [
        ["e.wav"],
        ["d.wav"],
    ]
    assert (
        "lasts 2.00 s" in summary["failed"]["b.wav"]
        and "not readable" in summary["failed"]["c.wav"]
    )
    assert summary["count"] == {"snr": 1}


def test_no_mean_mixes_pesq_scales(evaluate, tmp_path):
    def add(rate):
        save(tmp_path / f"clean/{rate}.wav", speech(2, rate), rate)
        save(tmp_path / f"estimate/{rate}.wav", noisy(2, rate), rate)
        return evaluate("--metrics", "pesq,pesq_nb,pesq_wb")[0]

    narrow, mixed = add(8000), add(48000)
    assert narrow["mean"]["pesq"] == narrow["mean"]["pesq_nb"] and narrow["mean"]["pesq_wb"] is None
    assert mixed["mean"]["pesq"] == mixed["mean"]["pesq_wb"]
    assert (mixed["count"]["pesq"], mixed["count"]["pesq_nb"]) == (1, 2)


def test_channels_are_averaged_and_names_stay_text(evaluate, tmp_path):
    name, clean = "=1+<b>.wav", np.stack([noise(1, level=0.1)] * 2, 1)
    save(tmp_path / "clean" / name, clean)
    save(tmp_path / "estimate" / name, clean * [0.9, 0.99])
    summary, rows = evaluate("--metrics", "snr")
    assert summary["mean"]["snr"] == pytest.approx(30, abs=0.1)
    assert list(rows) == [f"'{name}"]
    assert "<b>" not in (tmp_path / "scores/report.html").read_text()


@pytest.mark.parametrize("is_longer", [False, True])
def test_a_delay_is_taken_out_and_reported(evaluate, tmp_path, is_longer):
    estimate = np.pad(speech(4) + noise(4, level=0.002), (2400, 0))
    save(tmp_path / "clean/a.wav", speech(4))
    save(tmp_path / "estimate/a.wav", estimate if is_longer else estimate[:64000])
    summary, rows = evaluate("--metrics", "si_sdr")
    assert summary["mean"]["si_sdr"] > 25
    assert summary["delay_ms"] == float(rows["a.wav"]["delay_ms"]) == 150
    assert "150.0 ms" in (tmp_path / "scores/report.html").read_text()


def test_compared_columns_cover_the_same_files_and_the_worst_leads(evaluate, tmp_path):
    for name, gain in {"good": 1, "muted": 0, "alone": 1}.items():
        save(tmp_path / f"clean/{name}.wav", speech(2))
        save(tmp_path / f"estimate/{name}.wav", gain * speech(2))
        save(tmp_path / f"noisy/{name}.wav", noisy(2)[: 100 if name == "alone" else None])
    summary, _ = evaluate("--noisy", tmp_path / "noisy", "--metrics", "pesq")
    assert summary["count"] == summary["noisy_count"] == {"pesq": 2}
    assert summary["mean"]["pesq"] == pytest.approx((4.64 + 1) / 2, abs=0.01)
    text = (tmp_path / "scores/report.html").read_text()
    assert "pesq for 1 of 3 files" in text and str(tmp_path / "noisy") in text
    assert text.partition("<h2>Worst")[2].partition("<h3>")[2].startswith("muted.wav")
    assert "good.wav" not in text.partition("<h2>Most harmed")[2].partition("<h2>")[0]


@pytest.mark.parametrize("name", ["scores.csv", "summary.json", "report.html"])
def test_a_foreign_file_is_not_replaced(cli, corpora, tmp_path, name):
    arguments = corpora / "clean", corpora / "noisy", "--metrics", "snr", "--out", tmp_path
    for _ in range(2):
        cli("evaluate", *arguments)
    (tmp_path / name).write_text("mine")
    assert "not ours" in cli("evaluate", *arguments, status=2)
    assert (tmp_path / name).read_text() == "mine"


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for minutes in (9, 20):
        path = save(tmp_path / "a.wav", noisy(60 * minutes))
        tracemalloc.start()
        row = _scored(["stoi", "si_sdr"], Row("a", path, path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert row.scores["si_sdr"] == 100
    assert peaks[1] < 1.1 * peaks[0]

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jobs import WIENER
from scipy import stats
from signals import files_in, noise, noisy, save, speech

from torchse.evaluation.reporting import html, page
from torchse.evaluation.reporting.breakdowns import breakdowns, conditions
from torchse.evaluation.reporting.statistics import estimate


@given(st.integers(2, 50), st.integers(0, 99))
def test_intervals_are_students(count, seed):
    values = np.random.default_rng(seed).normal(size=count)
    mean, margin, files = estimate(np.append(values, np.nan))
    assert (mean - margin, mean + margin) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert files == count


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("babble_5dB/sp01_babble_sn5.wav", ("babble", 5)),
        ("car/-5dB/0-a.wav", ("car", -5)),
        ("car-10dB/a.wav", ("car", 10)),
        ("clnsp1_air_snr12_tl-20_fileid_7.wav", (None, 12)),
        ("noisy1_SNRdb_-2.5_clnsp1.wav", (None, -2.5)),
        ("p232/p232_001.wav", (None, None)),
        ("clips/5db3a9.wav", (None, None)),
    ],
)
def test_conditions_in_names(name, expected):
    assert conditions(name) == expected


def test_a_table_too_large_for_the_page_is_sampled_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "TABLE_BYTES", 5000)
    scores = {"enhanced": {"snr": np.random.default_rng(0).normal(size=5000)}}
    html.write_page(page.Page("t", list(map(str, range(5000))), scores), tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text()
    assert "the CSV has all" in text and "Over 5,000 files" in text


def test_what_was_removed_without_a_reference(cli, tmp_path, out):
    clean = np.append(speech(3), np.zeros(32000))
    save(tmp_path / "in/=loud.wav", clean + noise(5, level=0.05))
    save(tmp_path / "in/noise.wav", noise(5))
    save(tmp_path / "in/silent.wav", np.zeros(10))
    cli("enhance", tmp_path / "in", out, "--strength", 0.9, "--limit", 1)
    cli("enhance", tmp_path / "in", out, "--strength", 0.9, "--report")
    loud, hiss, silent = csv.DictReader((out / "report.csv").read_text("utf-8-sig").splitlines())
    assert loud["file"] == "'=loud.wav" and silent["removed_db"] == ""
    assert float(loud["noise_removed_db"]) == pytest.approx(20, abs=2)
    assert float(loud["loud_removed_db"]) < 2 < 18 < float(hiss["loud_removed_db"])
    text = (out / "report.html").read_text()
    assert (
        text.partition("Most removed from the loud parts")[2]
        .partition("<h3>")[2]
        .startswith("noise.wav")
    )
    cli("enhance", tmp_path / "in", out, "--strength", 0.9, "--report")


def test_a_report_replaces_no_foreign_file(cli, tmp_path, out):
    file = save(tmp_path / "a.wav", noisy(1))
    cli("enhance", file, out / "b.flac", "--report", *WIENER)
    assert files_in(out) == ["b.flac", "b.report.csv", "b.report.html"]
    (out / "c.report.csv").write_text("mine")
    assert "not ours" in cli("enhance", file, out / "c.flac", "--report", status=2)


@pytest.mark.parametrize(("shares_speech", "title"), [(True, "noise"), (False, "folder")])
def test_each_group_has_its_paired_gain_and_count(shares_speech, title):
    files = [f"{kind}/{snr}dB/{k}.wav" for kind in "ab" for snr in (0, 5) for k in range(3)]
    before = np.arange(12.0)
    scores = {page.INPUT: {"snr": before}, "enhanced": {"snr": before + np.repeat([1, 2, 3, 4], 3)}}
    scores["enhanced"]["snr"][-1] = np.nan
    references = [name[-5:] if shares_speech else name for name in files]
    tables = breakdowns(page.Page("t", files, scores, references=references))
    assert list(tables) == [title, "SNR", f"{title} and SNR"]
    line = tables[f"{title} and SNR"]["snr"]["b, 5 dB"]
    assert (line.files, line.means[0].mean, line.gains[1]) == (2, 9.5, (4, 0, 2))

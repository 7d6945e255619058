"""Running a job again, and what it may replace."""

import os

import pytest
import soundfile
from jobs import WIENER
from signals import files_in, noisy, save


def test_limit_samples_the_corpus_and_the_full_run_keeps_it(cli, source, out):
    cli("enhance", source, out, "--limit", 1, *WIENER)
    assert files_in(out) == ["speaker1/take.wav"]
    assert "1 already done" in cli("enhance", source, out, *WIENER)


def test_a_rerun_redoes_only_what_changed(cli, source, out):
    cli("enhance", source, out, *WIENER)
    save(source / "speaker0/take.wav", noisy(0.5))
    (out / "speaker1/take.wav").unlink()
    assert "2 files enhanced" in cli("enhance", source, out, *WIENER)
    assert soundfile.info(out / "speaker0/take.wav").frames == 8000


@pytest.mark.parametrize("change", [("--strength", 0.5), ("floor_db=-3",), ("-m", "nmf")])
def test_other_settings_need_overwrite(cli, source, out, change):
    cli("enhance", source, out, *WIENER)
    before = (out / "speaker0/take.wav").read_bytes()
    assert "other settings" in cli("enhance", source, out, *WIENER, *change, status=2)
    assert (out / "speaker0/take.wav").read_bytes() == before
    cli("enhance", source, out, *WIENER, *change, "--overwrite")
    assert (out / "speaker0/take.wav").read_bytes() != before


def test_a_foreign_output_needs_overwrite(cli, source, out):
    save(out / "speaker0/take.wav", noisy(0.1))
    assert "not ours" in cli("enhance", source, out, status=2)
    assert files_in(out) == ["speaker0/take.wav"]


def test_inputs_are_never_overwritten(cli, source, out):
    file = source / "speaker0/take.wav"
    save(source / "take.wav", noisy(1))
    before = file.read_bytes()
    out.mkdir()
    (out / "speaker0").symlink_to(file.parent)
    for pair in (
        (source, source),
        (file, file),
        (file, file.parent),
        (source, file.parent),
        (source, out),
    ):
        assert "input" in cli("enhance", *pair, "--overwrite", status=2)
    assert file.read_bytes() == before


def test_an_output_folder_inside_the_input_is_not_read_back(cli, source):
    for _ in range(2):
        cli("enhance", source, source / "out", *WIENER)
    assert len(files_in(source / "out")) == 3


def test_a_single_file_keeps_no_state_and_refuses_an_existing_output(cli, source, out):
    cli("enhance", source / "speaker0/take.wav", out / "a.flac", *WIENER)
    assert os.listdir(out) == ["a.flac"]
    assert "exists" in cli("enhance", source / "speaker0/take.wav", out / "a.flac", status=2)


def test_another_corpus_with_equal_sizes_and_times_is_not_taken_for_done(cli, tmp_path, out):
    for seed in range(2):
        os.utime(save(tmp_path / f"in{seed}/a.wav", noisy(1, seed=seed)), (0, 0))
    cli("enhance", tmp_path / "in0", out, *WIENER)
    assert "another input" in cli("enhance", tmp_path / "in1", out, *WIENER, status=2)

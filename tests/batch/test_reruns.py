"""Running a job again, and what it may replace."""

import os

import pytest
import soundfile
from jobs import WIENER
from signals import files_in, noisy, save

from torchse.system.unfinished import part_in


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


def test_an_earlier_output_inside_the_input_is_passed_over(cli, source, out):
    cli("enhance", source, source / "first", *WIENER)
    save(source / "first/mine.wav", noisy(1))
    assert "earlier job: 3" in cli("enhance", source, out, *WIENER)
    assert files_in(out) == ["first/mine.wav", *(f"speaker{k}/take.wav" for k in range(3))]


def test_spoilt_lines_in_the_log_are_passed_over(cli, source, out):
    cli("enhance", source, out, *WIENER)
    lines = ["7", "[]", "[1, 2]", '{"a": 1}', '[1, [], "", "", "", ""]', '["x"]', "[" * 10**5]
    (out / ".torchse" / f"{0:016}.jsonl").write_text("\n".join(lines))
    assert "3 already done" in cli("enhance", source, out, *WIENER)


def test_only_abandoned_parts_are_removed(cli, source, out):
    (state := out / ".torchse").mkdir(parents=True)
    far_and_live, far_and_old = (state / f".torchse-00000000-4000000-{k}.part" for k in range(2))
    with part_in(state) as near_and_live:
        for part in (far_and_live, far_and_old, near_and_live):
            part.touch()
        os.utime(far_and_old, (0, 0))
        cli("enhance", source, out, *WIENER)
        assert set(state.glob("*.part")) == {far_and_live, near_and_live}

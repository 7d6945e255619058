"""Corpus lists, roots and shards."""

import csv
import json
import os

import pytest
import soundfile
from jobs import WIENER
from signals import files_in, noisy, save

from torchse.evaluation.transcripts import Transcripts


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{1}",
        '\ufeffMy files\r\n\r\n"{0}"\r\n {1} \r\n{0}\r\n',
        "in\\speaker0\\take.wav\nin/speaker2/take.wav",
    ],
)
def test_a_list_of_paths(cli, source, out, text):
    listing = source.parent / "list.TXT"
    listing.write_bytes(text.format(source / "speaker0/take.wav", "in/speaker2/take.wav").encode())
    cli("enhance", listing, out, *WIENER)
    assert files_in(out) == [listing.name, "speaker0/take.wav", "speaker2/take.wav"]


def test_a_missing_path_in_a_list_does_not_move_the_others(cli, source, out):
    listing = source.parent / "list.txt"
    listing.write_text("in/speaker0/take.wav\nin/speaker1/take.wav\nim/a.wav")
    assert "a.wav: No such file" in cli("enhance", listing, out, "-m", "Wiener", status=1)
    assert files_in(out) == [listing.name, "speaker0/take.wav", "speaker1/take.wav"]


PATHS = ["in/speaker0/take.wav", "in/speaker2/café, 1.wav"]
TEXTS = ['she said "hi", twice', "-5; déjà"]


def table(separator, title="", ending="\n", header=("ID", "File", "Text")):
    rows = [
        header,
        *([k, path, text] for k, (path, text) in enumerate(zip(PATHS, TEXTS, strict=True))),
    ]
    quoted = ([f'"{str(cell).replace(chr(34), 2 * chr(34))}"' for cell in row] for row in rows)
    return title + ending.join(map(separator.join, quoted)) + ending


@pytest.fixture
def listed(source):
    save(source.parent / PATHS[1], noisy(1))
    return source.parent


@pytest.mark.parametrize(
    ("name", "separator", "content"),
    [
        ("a.csv", ",", table(",").encode()),
        ("a.CSV", ";", table(";", "sep=;\r\n", "\r\n").encode("cp1252")),
        (
            "a.csv",
            ",",
            (table(",", "My corpus,,\r\n,,\r\n", "\r\n") + ",,\r\n").encode("utf-8-sig"),
        ),
        ("a.txt", "\t", table("\t", ending="\r\n").encode("utf-16")),
        ("a.tsv", "\t", table("\t", ending="\r").encode()),
        ("a.csv", ",", table(",").replace("café", "cafe\u0301").encode()),
        ("a.csv", "|", table("|").encode()),
    ],
)
def test_a_table_however_it_was_saved(cli, listed, out, name, separator, content):
    (listed / name).write_bytes(content)
    for _ in range(2):
        cli("enhance", listed / name, out, *WIENER)
    with (out / name).open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file, delimiter=separator)) == [
            ["ID", "File", "Text"],
            *([str(k), f"{out}/{PATHS[k][3:]}", TEXTS[k]] for k in range(2)),
        ]
    assert files_in(out) == [name, *(path[3:] for path in PATHS)]


def test_two_columns_of_audio_need_a_choice(cli, listed, out):
    (listed / "a.csv").write_text(f"clean,noisy\n{PATHS[0]},in/speaker1/take.wav\n")
    assert "clean and noisy name audio" in cli("enhance", listed / "a.csv", out, status=2)
    cli("enhance", listed / "a.csv", out, "--column", "Noisy", "--root", listed / "in", *WIENER)
    assert (out / "a.csv").read_text() == f"clean,noisy\n{PATHS[0]},{out}/speaker1/take.wav\n"


def test_rows_that_share_a_recording_enhance_it_once(cli, listed, out):
    rows = [
        {"audio_filepath": f"{dot}{PATHS[0]}", "offset": k, "text": "é"}
        for k, dot in enumerate(["", "./"])
    ]
    (listed / "m.json").write_text("\n\n".join(map(json.dumps, rows)))
    assert "1 file enhanced" in cli("enhance", listed / "m.json", out, *WIENER)
    written = list(map(json.loads, (out / "m.json").read_text("utf-8").splitlines()))
    assert written == [row | {"audio_filepath": f"{out}/take.wav"} for row in rows]


def test_a_piped_command_is_refused_and_never_run(cli, listed, out):
    lines = [f"a {PATHS[0]}", f"b touch {listed}/ran |", f"c\t{PATHS[1]} "]
    (listed / "wav.scp").write_text("\r\n".join(lines), "utf-8")
    assert "never run" in cli("enhance", listed / "wav.scp", out, *WIENER, status=1)
    assert not (listed / "ran").exists()
    assert (out / "wav.scp").read_text(
        "utf-8"
    ) == f"a {out}/{PATHS[0][3:]}\nc {out}/{PATHS[1][3:]}\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"audio_filepath": "a.wav"}\n{"audio_file', "line 2"),
        ("a.jsonl", '{"audio_filepath": "a.wav"}\n{"text": "a"}', "line 2"),
        ("a.json", '[{"audio_filepath": "a.wav"}]', "line 1"),
        ("a.csv", "path,text\na.wav,a\n,b", "line 3"),
        ("a.csv", "name,age\na,1", "no column names audio"),
        ("a.csv", "", "no audio"),
        ("a.txt", "a\0b", "not text"),
    ],
)
def test_a_bad_list_names_its_fault(cli, tmp_path, out, name, text, message):
    (tmp_path / name).write_text(text)
    assert message in cli("enhance", tmp_path / name, out, status=2)
    assert not out.exists()


def test_an_overlong_list_is_refused_unread(cli, tmp_path, out):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(2**34)
    assert "over the limit" in cli("enhance", tmp_path / "a.txt", out, status=2)


def test_the_failure_list_is_an_input_that_lands_in_the_same_places(cli, source, out):
    broken = source / "speaker1" / os.fsdecode(b"=caf\xe9\n.wav")
    broken.write_text("not audio")
    failures = out / ".torchse/failed.jsonl"
    assert str(failures) in cli("enhance", source, out, *WIENER, status=1)
    assert json.loads(failures.read_text()) == {
        "audio_filepath": str(broken),
        "cause": "not readable as audio",
    }
    save(source / "new.wav", noisy(1)).rename(broken)
    cli("enhance", failures, out, *WIENER)
    assert files_in(out) == files_in(source)
    assert not failures.exists()


def test_the_root_is_recorded(cli, source, out):
    listing = source.parent / "list.txt"
    listing.write_text("in/speaker0/take.wav")
    assert "doesn't hold" in cli("enhance", listing, out, "--root", source / "speaker1", status=2)
    cli("enhance", listing, out, "--root", source, *WIENER)
    listing.write_text("in/speaker1/take.wav")
    cli("enhance", listing, out, *WIENER)
    assert files_in(out) == ["list.txt", "speaker0/take.wav", "speaker1/take.wav"]
    assert "mirrors" in cli("enhance", listing, out, "--root", source.parent, *WIENER, status=2)


def test_the_list_of_outputs_replaces_neither_the_input_nor_a_foreign_file(cli, source, out):
    out.mkdir()
    for folder in (out, source):
        (folder / "list.txt").write_text(f"{source}/speaker0/take.wav")
    assert "not ours" in cli("enhance", source / "list.txt", out, *WIENER, status=2)
    cli("enhance", out / "list.txt", out, *WIENER)
    assert (out / "list.txt").read_text() == f"{source}/speaker0/take.wav"
    assert (out / "enhanced-list.txt").read_text() == f"{out}/take.wav\n"


@pytest.mark.parametrize("first", [0, 1])
def test_shards_split_a_corpus_and_keep_their_files_as_it_grows(cli, tmp_path, out, first):
    for k in range(12):
        save(tmp_path / f"in/{k}.wav", noisy(0.1))
    counts = []
    for number in range(first, first + 3):
        cli("enhance", tmp_path / "in", out, "--shard", f"{number}/3", *WIENER)
        counts.append(len(files_in(out)))
    assert 0 < counts[0] < counts[1] < counts[2] == 12
    save(tmp_path / "in/00.wav", noisy(0.1))
    cli("enhance", tmp_path / "in", tmp_path / "again", "--shard", f"{first}/3", *WIENER)
    assert len(set(files_in(tmp_path / "again")) - {"00.wav"}) == counts[0]
    assert "I/N" in cli("enhance", tmp_path / "in", out, "--shard", "4/3", status=2)


SENTENCES = ['"Unclosed, he said', '"Yes," she said.', "  two  spaces ", 'closed here"', "a\u2028b"]


@pytest.mark.parametrize("separator", ["\t", "|"])
@pytest.mark.parametrize("sentences", [SENTENCES, SENTENCES[::3], ['"Yes."', "x" * 200_000]])
def test_an_unquoted_table_keeps_every_row_and_character(cli, tmp_path, out, separator, sentences):
    def text(folder):
        rows = ([f"c{k}", f"{folder}{k}.wav", s, ""] for k, s in enumerate(sentences))
        return "".join(separator.join(r) + "\n" for r in [["id", "path", "sentence", "age"], *rows])

    for k in range(len(sentences)):
        save(tmp_path / f"{k}.wav", noisy(0.1))
    (tmp_path / "a.tsv").write_text(text(""), "utf-8")
    cli("enhance", tmp_path / "a.tsv", out, *WIENER)
    assert (out / "a.tsv").read_text("utf-8") == text(f"{out}/")
    if len(sentences[1]) < 100:
        transcripts = Transcripts(tmp_path / "a.tsv")
        assert [transcripts.of(f"{k}.wav") for k in range(len(sentences))] == sentences


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_spreadsheets_cell_may_have_several_lines(cli, listed, out, separator):
    text = 'path;text\n{};"one\r\ntwo ""2"""\n{}; 007\n'.replace(";", separator)
    (listed / "a.csv").write_bytes(text.format(PATHS[0], "in/speaker1/take.wav").encode())
    cli("enhance", listed / "a.csv", out, *WIENER)
    expected = text.format(*(f"{out}/speaker{k}/take.wav" for k in range(2)))
    assert (out / "a.csv").read_bytes() == expected.encode()


@pytest.mark.parametrize("later", ["b.wav,x", 'b.wav,"x"', 'b.wav,x"'])
def test_an_unclosed_quote_in_a_csv_names_its_line(cli, tmp_path, out, later):
    (tmp_path / "a.csv").write_text(f'path,text\n\na.wav,"open\n{later}\n')
    assert "line 3" in cli("enhance", tmp_path / "a.csv", out, status=2)


def test_json_lines_keep_their_text(cli, listed, out):
    text = '{{"id":"{0}","audio_filepath": "{1}",  "duration": 1.10, "text": "\\u00e9"}}\n'
    (listed / "a.jsonl").write_text(text.format(PATHS[0], PATHS[0]))
    cli("enhance", listed / "a.jsonl", out, *WIENER)
    assert (out / "a.jsonl").read_text() == text.format(PATHS[0], out / "take.wav")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "My files, v1.2\nx.ogx\n{}"),
        ("wav.scp", "u1 x.ark:12\nu2 {}"),
        ("a.csv", "file.name,text\nx.ogx,a\n{},b"),
        ("a.csv", "x.ogx,a\n{},b"),
    ],
)
def test_a_leading_row_is_not_taken_for_a_title(cli, listed, out, name, text):
    (listed / name).write_text(text.format(PATHS[0]))
    printed = cli("enhance", listed / name, out, *WIENER, status=1)
    assert "1 file enhanced" in printed and "1 failed" in printed


def test_a_list_in_a_linked_folder(cli, tmp_path, out):
    for name, seconds in {"real/audio/a": 1, "real/side/b": 1, "view/audio/a": 2}.items():
        save(tmp_path / f"{name}.wav", noisy(seconds))
    (tmp_path / "real/lists").mkdir()
    (tmp_path / "real/lists/a.txt").write_text("../audio/a.wav\n../side/b.wav")
    (tmp_path / "view/lists").symlink_to(tmp_path / "real/lists")
    cli("enhance", tmp_path / "view/lists/a.txt", out / "deep", *WIENER)
    assert files_in(out) == ["deep/a.txt", "deep/audio/a.wav", "deep/side/b.wav"]
    assert soundfile.info(out / "deep/audio/a.wav").duration == 1


def test_a_trial_and_a_retry_add_to_the_lists_of_a_full_run(cli, source, out):
    def listed_outputs():
        return [line.split(",")[1] for line in (out / "a.csv").read_text().splitlines()[1:]]

    names = ["bad.wav", *(f"speaker{k}/take.wav" for k in range(3))]
    listing, failures = source.parent / "a.csv", out / ".torchse/failed.jsonl"
    listing.write_text("path,noisy\n" + "".join(f"x.wav,{name}\n" for name in names))
    (source / "bad.wav").write_text("not audio")
    options = "--root", source, "--column", "noisy", *WIENER
    cli("enhance", listing, out, *options, status=1)
    cli("enhance", listing, out, "--limit", 1, *options)
    assert listed_outputs() == [f"{out}/{name}" for name in names[1:]]
    assert "bad.wav" in failures.read_text()
    save(source / "bad.wav", noisy(1))
    cli("enhance", failures, out, *WIENER)
    assert listed_outputs() == [f"{out}/{name}" for name in names]
    assert "4 already done" in cli("enhance", listing, out, *options)


@pytest.mark.parametrize("title", ["", "Transcripts\n", "Text,\n,\n", "Made in May, by us\n"])
@pytest.mark.parametrize("suffix", ["", ".wav"])
def test_transcripts_with_a_title(tmp_path, title, suffix):
    (tmp_path / "a.csv").write_text(f'{title}id,text\na{suffix},"one, two"\nb{suffix},three\n')
    assert Transcripts(tmp_path / "a.csv").of("a.wav") == "one, two"

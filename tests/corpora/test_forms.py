"""Corpora come out in the form that they went in. In `tests/extras`, their libraries agree."""

import gzip
import io
import json
import shutil
import tarfile

import numpy as np
import pytest
import soundfile
from jobs import WIENER
from signals import noisy, save, snr

from torchse.audio.commands import recognise
from torchse.audio.facts import View


def put(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def names_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".torchse" not in path.parts)
    return sorted(str(path.relative_to(folder)) for path in files)


def test_transcripts_and_the_corpuss_own_lists_come_along(cli, tmp_path, out):
    save(tmp_path / "in/wav/19-198-0.mp3", noisy(1))
    save(tmp_path / "in/wav/19-198-1.wav", noisy(1))
    same = {
        "txt/19-198-0.lab": "a",
        "wav/19-198-1.normalized.txt": "b",
        "19-198.trans.txt": "19-198-0 A",
    }
    table = "file_name,text,sampling_rate\nwav/19-198-0.{},a,{rate}\nwav/19-198-1.wav,b,{rate}\n"
    put(
        tmp_path / "in",
        same | {"notes.txt": "mine", "metadata.csv": table.format("mp3", rate=16000)},
    )
    for _ in range(2):
        cli("enhance", tmp_path / "in", out, "--rate", 8000, *WIENER)
    assert names_in(out) == sorted([*same, "metadata.csv", "wav/19-198-0.flac", "wav/19-198-1.wav"])
    assert {name: (out / name).read_text() for name in same} == same
    assert (out / "metadata.csv").read_text() == table.format("flac", rate=8000)


def test_a_transcript_follows_its_source_but_an_edited_one_is_kept(cli, source, out):
    for text in ("first", "second"):
        put(source, {"speaker0/take.txt": text})
        cli("enhance", source, out, *WIENER)
        assert (out / "speaker0/take.txt").read_text() == text
    put(out, {"speaker0/take.txt": "corrected by hand"})
    assert "take.txt exists" in cli("enhance", source, out, *WIENER, status=1)
    assert (out / "speaker0/take.txt").read_text() == "corrected by hand"


@pytest.mark.parametrize(
    ("name", "audio", "before", "after"),
    [
        (
            "train.tsv",
            "clips/a.mp3",
            'id\tpath\tsentence\n7\ta.mp3\t"Hi\n',
            'id\tpath\tsentence\n7\ta.flac\t"Hi\n',
        ),
        ("metadata.csv", "wavs/LJ001-0001.wav", 'LJ001-0001|Well, "yes", no|x, y\n', None),
        ("metadata.jsonl", "data/a.wav", '{"file_name": "data/a.wav"}\n', None),
        ("train.txt", "x/a.wav", "x/a.wav|Well, yes|3\n", "OUT/a.wav|Well, yes|3\n"),
        (
            "a.jsonl.gz",
            "a.wav",
            '{"path": "a.wav", "SR": 16000}\n',
            '{"path": "OUT/a.wav", "SR": 8000}\n',
        ),
    ],
)
def test_lists_are_found_with_no_root(cli, tmp_path, out, name, audio, before, after):
    save(tmp_path / "in" / audio, noisy(1))
    opener = gzip.open if name.endswith(".gz") else open
    with opener(tmp_path / "in" / name, "wt") as file:
        file.write(before)
    cli("enhance", tmp_path / "in" / name, out, "--rate", 8000, *WIENER)
    with opener(out / name, "rt") as file:
        assert file.read() == (after or before).replace("OUT", str(out))
    assert len(names_in(out)) == 2
    cli("enhance", out / name, tmp_path / "again", *WIENER)  # so its paths hold


@pytest.mark.parametrize(
    ("command", "view"),
    [
        ("/kaldi/tools/sph2pipe_v2.5/sph2pipe -f wav -p -c 2 'a b' |", View(channel=1)),
        ("flac -c -d -s 'a b' |", View()),
        ("sox 'a b' -r 16k -b 16 -c 1 -t wav - |", View(None, 16000, True)),
        ("sox -t sph 'a b' -t wav - remix 1 rate 8000|", View(0, 8000)),
        ("ffmpeg -v quiet -i 'a b' -f wav -ar 16000 -ab 16 -ac 1 - |", View(None, 16000, True)),
        ("sox 'a b' -t wav - speed 0.9 |", None),
        ("sox 'a b' -t wav - trim 1 2 |", None),
        ("ffmpeg -ss 3 -i 'a b' -f wav - |", None),
        ("flac -cds 'a b' | sox - -t wav - vol 2 |", None),
        ("sox -m one 'a b' -t wav - |", None),
        ("flac -cds $(ls) |", None),
    ],
)
def test_decoding_commands_are_recognised(command, view):
    assert recognise(command) == (view is not None and ("a b", view) or None)


def test_a_first_row_whose_file_is_missing_is_no_header(cli, tmp_path, out):
    save(tmp_path / "in/wavs/LJ001-0002.wav", noisy(1))
    put(tmp_path / "in", {"metadata.csv": "LJ001-0001|One\nLJ001-0002|Two\n"})
    assert "LJ001-0001" in cli("enhance", tmp_path / "in/metadata.csv", out, *WIENER, status=1)


def test_a_kaldi_folder_stays_valid(cli, tmp_path, out):
    call = np.stack([noisy(2), 0.1 * noisy(2, seed=1)], 1)
    soundfile.write(tmp_path / "call.sph", call, 8000, format="NIST")
    save(tmp_path / "book.flac", noisy(2))
    rows = [f"call-{side} sph2pipe -f wav -p -c {k} call.sph |" for k, side in ((1, "A"), (2, "B"))]
    rows += ["read flac -c -d -s book.flac |", "gone lost.wav"]
    tables = {
        "segments": "a1 call-A 0 1\nb1 call-B 1 2\nr1 read 0 1\n",
        "text": "a1 ONE\nb1 TWO\nr1 THREE\n",
        "utt2spk": "a1 ann\nb1 bo\nr1 bo\n",
        "spk2utt": "ann a1\nbo b1 r1\n",
    }
    extra = {
        "segments": "x1 gone 0 1\n",
        "text": "x1 LOST\n",
        "utt2spk": "x1 zed\n",
        "spk2utt": "zed x1\n",
    }
    folder = tmp_path / "data/train"
    put(folder, {name: text + extra[name] for name, text in tables.items()})
    put(folder, {"wav.scp": "\n".join(rows), "feats.scp": "a1 old.ark:3"})
    cli("enhance", folder, out, *WIENER, "--strength", 0, status=1)
    assert {name: (out / name).read_text() for name in tables} == tables
    paths = dict(line.split() for line in (out / "wav.scp").read_text().splitlines())
    assert list(paths) == ["call-A", "call-B", "read"] and not (out / "feats.scp").exists()
    assert {soundfile.info(path).format for path in paths.values()} == {"WAV"}
    assert snr(call[:, 1], soundfile.read(paths["call-B"])[0]) > 40


def encoded(audio, form="WAV"):
    soundfile.write(file := io.BytesIO(), audio, 16000, format=form)
    return file.getvalue()


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return path


def read_tar(path):
    with tarfile.open(path) as archive:
        return {header.name: archive.extractfile(header).read() for header in archive}


def test_shard_in_shard_out(cli, tmp_path, out):
    members = {"b.txt": b"two", "b.mp3": encoded(noisy(1), "MP3"), "../x.wav": encoded(noisy(45))}
    members |= {"a.json": b'{"sample_rate": 16000}', "a.flac": encoded(noisy(2), "FLAC")}
    for number in range(2):
        write_tar(tmp_path / f"in/{number}.tar", members)
    cli("enhance", tmp_path / "in", out, "--rate", 8000, *WIENER, "--keep", "duration > 9")
    result = read_tar(out / "0.tar")
    assert list(result) == ["b.txt", "b.flac", "../x.wav", "a.json", "a.flac"]
    assert (result["b.txt"], json.loads(result["a.json"])) == (b"two", {"sample_rate": 8000})
    assert (out / "kept.txt").read_text().split() == [f"{out}/{k}.tar/../x.wav" for k in range(2)]
    (tmp_path / "loose.wav").write_bytes(members["../x.wav"])
    cli("enhance", tmp_path / "loose.wav", tmp_path / "same.wav", "--rate", 8000, *WIENER)
    assert result["../x.wav"] == (tmp_path / "same.wav").read_bytes()
    assert not (tmp_path / "x.wav").exists()
    (out / "1.tar").unlink()
    assert "1 already done" in cli("enhance", tmp_path / "in", out, "--rate", 8000, *WIENER)


def test_a_bad_member_stays_as_it_is_and_is_reported(cli, tmp_path, out):
    shard = write_tar(tmp_path / "a.tar", {"a.wav": b"words", "b.wav": encoded(noisy(1))})
    assert "a.wav: not readable" in cli("enhance", shard, out / "b.tar", *WIENER, status=1)
    result = read_tar(out / "b.tar")
    assert result["a.wav"] == b"words" and result["b.wav"] != encoded(noisy(1))


@pytest.mark.parametrize("size", [512, 20000, 32768 + 512])
def test_a_shard_that_is_cut_off_is_refused(cli, tmp_path, out, size):
    shard = write_tar(tmp_path / "in/a.tar", {f"{k}.wav": encoded(noisy(1)) for k in range(2)})
    shard.write_bytes(shard.read_bytes()[:size])
    cli("enhance", tmp_path / "in", out, *WIENER, status=1)
    assert names_in(out) == []


def test_a_tiny_shard_that_claims_to_be_huge_is_refused(cli, tmp_path, out):
    header = tarfile.TarInfo("a.wav")
    header.size = 2**50
    (tmp_path / "a.tar").write_bytes(header.tobuf(tarfile.GNU_FORMAT) + bytes(9728))
    assert "claims" in cli("enhance", tmp_path / "a.tar", out, *WIENER, status=1)


def test_the_download_beside_its_unpacked_audio_is_passed_over(cli, source, out):
    shutil.make_archive(source / "all", "tar", source / "speaker0")
    assert "1 .tar" in cli("enhance", source, out, *WIENER)

import csv
import json

import numpy as np
import pytest
from signals import noise, save, speech

from torchse.errors import UsageError
from torchse.evaluation.transcripts import Transcripts
from torchse.evaluation.words import is_english, plain_words

WHISPER = "--asr", "openai/whisper-tiny", "--language", "en"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text", "a_1 Hello, there\r\n\r\nb\tBye\r\n"),
        ("t.CSV", 'Title;\nFile;Sentence\nx\\a_1.mp3;"Hello, there"\nb.wav;Bye\n'),
        ("t.csv", 'id,text\na_1,"Hello, there"\nb,Bye\n'),
        ("t.jsonl", '{"audio_filepath": "/x/a_1.wav", "text": "Hello, there"}\n'),
        ("folder/x/a_1.txt", "Hello, there\n"),
        ("folder/1-2.trans.txt", "a_1 Hello, there\n"),
    ],
)
def test_forms_of_transcripts(tmp_path, name, content):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(content.encode("utf-8-sig"))
    transcripts = Transcripts(tmp_path / name.partition("/")[0])
    assert transcripts.of("a_1.flac") == transcripts.of("x/a_1.flac") == "Hello, there"
    with pytest.raises(LookupError):
        transcripts.of("a_2.wav")


def test_two_transcripts_of_one_file_are_refused(tmp_path):
    (tmp_path / "text").write_text("a one\na two")
    with pytest.raises(UsageError, match="two transcripts"):
        Transcripts(tmp_path / "text")


@pytest.mark.extras
def test_word_error_rates(cli, tmp_path, out):
    from torchse.evaluation.recognition import WordErrors

    waves = {
        "short": speech(4),
        "long": np.append(np.zeros(31 * 16000), speech(4)),
        "untold": speech(1),
    }
    for name, wave in waves.items():
        save(tmp_path / f"clean/{name}.wav", wave)
        save(tmp_path / f"noisy/{name}.wav", wave + noise(len(wave) / 16000, level=0.25))
    (tmp_path / "text").write_text("short x")
    (said,) = WordErrors(tmp_path / "text", WHISPER[1], "en").heard([tmp_path / "clean/short.wav"])
    (tmp_path / "text").write_text(f"short {said.upper()} apple pear\nlong {said}")
    arguments = tmp_path / "clean", tmp_path / "clean", "--noisy", tmp_path / "noisy", "--out", out
    cli("evaluate", *arguments, "--metrics", "wer", "--transcripts", tmp_path / "text", *WHISPER)
    long, short, untold = csv.DictReader((out / "scores.csv").read_text("utf-8-sig").splitlines())
    words, summary = len(said.split()), json.loads((out / "summary.json").read_text())
    assert words > 5 and float(short["wer"]) == pytest.approx(200 / (words + 2))
    assert float(long["wer"]) < 50  # so it was heard past 30 s
    assert "no transcript" in untold["missing"]
    assert summary["mean"]["wer"] == pytest.approx(
        (200 + float(long["wer"]) * words) / (2 * words + 2)
    )
    assert summary["noisy"]["wer"] > summary["mean"]["wer"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("किताब, मेरी है।", ["किताब", "मेरी", "है"]),
        ("今天 OK。好", ["今", "天", "ok", "好"]),
        ("L’Été: très (bien)!", ["lété", "très", "bien"]),
    ],
)
def test_words_in_other_languages(text, words):
    assert plain_words(text).split() == words
    assert not is_english(None, text)


@pytest.mark.extras
def test_a_whisper_that_was_saved_to_a_folder(cli, tmp_path, out):
    import transformers

    for kind in (transformers.WhisperProcessor, transformers.WhisperForConditionalGeneration):
        kind.from_pretrained(WHISPER[1]).save_pretrained(tmp_path / "whisper")
    (tmp_path / "whisper/normalizer.json").unlink(missing_ok=True)
    save(tmp_path / "clean/a.wav", speech(2))
    save(tmp_path / "muted/a.wav", 0 * speech(2))
    (tmp_path / "text").write_text("a thank you")
    folders = tmp_path / "clean", tmp_path / "muted", "--out", out
    cli("evaluate", *folders, "--transcripts", tmp_path / "text", "--asr", tmp_path / "whisper")
    assert json.loads((out / "summary.json").read_text())["mean"]["wer"] == 100

"""What was said in each recording, from a list or from a folder of text files."""

import re
from collections.abc import Iterator
from pathlib import Path

from torchse.audio.listing import Recording
from torchse.audio.lists import CorpusList, lines_of, read_text
from torchse.audio.pairing import References
from torchse.audio.suffixes import JSON_SUFFIXES, TABLE_SUFFIXES
from torchse.errors import UsageError, require, require_path

TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence", "words", "wrd")


class Transcripts:
    """Found by a recording's name, under the same rules as a clean reference."""

    def __init__(self, source: Path) -> None:
        require_path(source)
        self._texts: dict[str, str] = {}
        for name, text in _entries(source):
            is_new = self._texts.setdefault(name, text) == text
            require(is_new, f"{source} has two transcripts of {name}: each file can have one")
        require(bool(self._texts), f"no transcripts in {source}")
        self._index = References(Recording(source, name) for name in self._texts)

    def of(self, name: str, *others: str) -> str:
        """By the first of these names that has one. Raises `LookupError` with the reason."""
        try:
            return self._texts[self._index.match(name).name]
        except LookupError:
            if not others:
                raise
            return self.of(*others)


def _entries(source: Path) -> Iterator[tuple[str, str]]:
    if source.is_dir():
        for file in sorted(path for path in source.rglob("*") if path.suffix.lower() == ".txt"):
            if file.name.lower().endswith(".trans.txt"):
                yield from _entries(file)
            elif not file.name.startswith("._"):
                yield file.relative_to(source).with_suffix("").as_posix(), read_text(file).strip()
    elif source.suffix.lower() in TABLE_SUFFIXES | JSON_SUFFIXES:
        rows = [row for row in CorpusList(source, known_names=TEXT_COLUMNS) if row.path]
        column = next((name for name in TEXT_COLUMNS if rows and name in rows[0].fields), None)
        if column is None:
            raise UsageError(f"{source} needs a column named one of {', '.join(TEXT_COLUMNS)}")
        yield from (
            (row.path.replace("\\", "/"), str(row.fields.get(column) or "")) for row in rows
        )
    else:  # Kaldi's and LibriSpeech's form: a name, then the words
        lines = (re.split(r"\s+", line.strip(), maxsplit=1) for line in lines_of(read_text(source)))
        yield from ((line[0], line[1]) for line in lines if len(line) == 2)

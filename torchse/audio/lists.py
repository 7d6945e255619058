"""Corpus lists: plain paths, Kaldi's wav.scp, CSV and JSON lines, as people really save them."""

import functools
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio.cells import CellTable, Line
from torchse.audio.suffixes import JSON_SUFFIXES, TABLE_SUFFIXES, is_audio_name
from torchse.errors import UsageError, require
from torchse.system.machine import absolute

MAX_BYTES = 2**33
MAX_ROWS = 20_000_000
SAMPLE_ROWS = 200  # that decide a table's separator and its column of paths
USUAL_COLUMNS = ("audio_filepath", "path")  # these win where several columns name recordings
SEPARATORS = ",;\t|"
# Any suffix but the ends of R's column names, and perhaps an offset into a Kaldi archive.
SUFFIX = re.compile(r"\.(?!name$|path$|file$|id$)[a-z]\w{0,7}(:\d+)?(\[.*\])?$", re.IGNORECASE)
JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class ListRow(NamedTuple):
    path: str  # as written; empty in a header
    line: Callable[[str], str]  # the row's text, with another path in it
    fields: Mapping[str, Any] = {}  # by lower-case name
    is_command: bool = False


def read_text(path: Path) -> str:
    """A text file as any editor or spreadsheet saves it."""
    from bs4 import UnicodeDammit

    require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 30} GiB")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    require(text is not None and "\0" not in text, f"{path} is not text: save it as UTF-8")
    return text or ""


def lines_of(text: str) -> Iterator[str]:
    """Unlike `str.splitlines`, this doesn't break at the other separators that Unicode has."""
    return (line[1] for line in re.finditer(r"([^\r\n]*)(?:\r\n?|\n|\Z)", text))


class CorpusList:
    """`column` names the paths' column, by its header or its number, where several could be.

    Relative paths start from the list's folder or, if they are only there, from one of `folders`.
    A table whose header has one of the `known_names` may also give recordings without a suffix.
    """

    def __init__(
        self,
        source: Path,
        folders: Sequence[Path] = (Path(),),
        column: str | None = None,
        known_names: Collection[str] = (),
    ) -> None:
        self.source = source
        self.column = column and column.strip().lower()
        self.folders = [absolute(folder) for folder in folders]
        self._known_names = set(known_names)
        self._text = read_text(source)
        count = max(self._text.count("\n"), self._text.count("\r"))
        require(count <= MAX_ROWS, f"{source} has over {MAX_ROWS:,} rows: split it")
        self._bases = [absolute(source.parent), *self.folders]
        if "../" in self._text or "..\\" in self._text:  # which leaves a link by its real parent
            self._bases = list(map(os.path.realpath, self._bases))

    def locate(self, path: str) -> str:
        """An absolute path."""
        if path.startswith("/") and path.isascii() and "\\" not in path:
            return absolute(path)
        spellings = [os.path.expanduser(path), path.replace("\\", "/")]
        spellings += [unicodedata.normalize(form, spellings[1]) for form in ("NFC", "NFD")]  # macOS
        places = (absolute(os.path.join(base, one)) for base in self._bases for one in spellings)
        found = next(filter(os.path.exists, places), None)
        return found or absolute(os.path.join(self._bases[0], spellings[0]))

    def __iter__(self) -> Iterator[ListRow]:
        suffix = self.source.suffix.lower()
        if suffix in JSON_SUFFIXES:
            return self._json_rows()
        lines = map(str.strip, lines_of(self._text))
        has_cells = any("\t" in line.strip() for line in lines_of(self._head))
        if suffix in TABLE_SUFFIXES or (has_cells and suffix != ".scp"):
            return self._table_rows()
        rows = filter(None, map(_kaldi_row if suffix == ".scp" else _plain_row, lines))
        return itertools.dropwhile(self._is_title, rows)

    def _is_title(self, row: ListRow) -> bool:
        return not (row.is_command or self._is_path(row.path))

    @functools.cached_property
    def _head(self) -> str:
        return "\n".join(itertools.islice(filter(None, lines_of(self._text)), SAMPLE_ROWS))

    def _exists(self, path: str) -> bool:
        return os.path.isfile(self.locate(path))

    def _is_path(self, text: str) -> bool:
        """As opposed to a title or a column's name."""
        marks = bool(SUFFIX.search(text)) + bool(re.search(r"[/\\]", text)) + (" " not in text)
        return marks >= 2 or is_audio_name(text) or self._exists(text)

    def _choose(self, columns: Mapping[str, list[str]]) -> str:
        """The column that holds the recordings, given some of each column's cells."""
        where = f"in {self.source}, whose columns are {', '.join(columns)}"
        if self.column:
            require(self.column in columns, f"there is no column '{self.column}' {where}")
            return self.column
        found = [name for name, cells in columns.items() if any(map(is_audio_name, cells))]
        found = [name for name in found if any(map(self._exists, columns[name]))] or found
        found = [name for name in found or columns if name in USUAL_COLUMNS][:1] or found
        found = found or [name for name, cells in columns.items() if any(map(self._exists, cells))]
        if self._known_names and not found:
            found = [name for name in columns if name not in self._known_names][:1]
        require(bool(found), f"no column names audio files {where}")
        require(len(found) == 1, f"{' and '.join(found)} name audio files {where}: add --column")
        return found[0]

    def _json_rows(self) -> Iterator[ListRow]:
        column = None
        for number, line in enumerate(lines_of(self._text), 1):
            if not line.strip() or (column is None and not line.lstrip().startswith(("{", "["))):
                continue  # a title
            try:
                record = json.loads(line)
                keys = {key.lower(): key for key in record.keys()}  # noqa: SIM118
            except (ValueError, AttributeError, RecursionError) as error:
                raise UsageError(f"line {number} of {self.source} is not a JSON object") from error
            fields = {name: record[key] for name, key in keys.items()}
            column = column or self._choose({name: [str(v)] for name, v in fields.items()})
            path = fields.get(column)
            if not (path and isinstance(path, str)):
                raise UsageError(f"line {number} of {self.source} has no path in '{column}'")
            yield ListRow(path, functools.partial(_json_line, line, record, keys[column]), fields)

    def _separator(self) -> str:
        """The one that leaves whole paths or known names in cells, or else that is in most rows."""

        def merit(separator: str) -> tuple[int, ...]:
            rows = [_trimmed(line) for line in CellTable(self._head, separator)]
            cells = [cell for row in rows for cell in row]
            paths = list(filter(is_audio_name, cells))
            names = sum(cell.lower() in self._known_names for cell in cells)
            split = sum(len(row) > 1 for row in rows)
            return sum(map(self._exists, paths)), len(paths), names, split

        return max(SEPARATORS, key=merit)

    def _table_rows(self) -> Iterator[ListRow]:
        table = CellTable(self._text, self._separator())
        lines = list(itertools.islice(table, SAMPLE_ROWS))
        sample = list(map(_trimmed, lines))
        start = self._first_row(sample)
        for line in lines[max(0, start - 1) :]:
            table.check(line, self.source)
        if not (body := sample[start:]):
            return
        has_header = start > 0 and _is_wide(sample[start - 1], body)
        header = sample[start - 1] if has_header else []
        numbered = itertools.zip_longest(header, range(max(map(len, body))), fillvalue="")
        names = [str(name).lower() or str(k) for k, (name, _) in enumerate(numbered, 1)]
        columns = itertools.zip_longest(*body, fillvalue="")
        index = names.index(self._choose(dict(zip(names, map(list, columns), strict=False))))
        if has_header:
            yield ListRow("", lambda _: table.separator.join(lines[start - 1].cells) + "\n")
        for line in itertools.islice(table, start, None):
            table.check(line, self.source)
            if not (path := "".join(line.values[index : index + 1]).strip().strip('"')):
                number = table.number(line.position)
                raise UsageError(f"line {number} of {self.source} has no path in '{names[index]}'")
            rewrite = functools.partial(table.with_cell, line, index)
            yield ListRow(path, rewrite, dict(zip(names, line.values, strict=False)))

    def _first_row(self, sample: list[list[str]]) -> int:
        """The first that is neither a title nor the header."""
        places = ((r, c) for r, row in enumerate(sample) for c, _ in enumerate(row))
        first = next(((r, c) for r, c in places if is_audio_name(sample[r][c])), None)
        if first is None:
            wide = [number for number, row in enumerate(sample) if _is_wide(row, sample)]
            named = (k for k in wide if self._known_names & {cell.lower() for cell in sample[k]})
            top = next(named, wide[0] if wide else 0)
            return top if sample and any(map(self._exists, sample[top])) else top + 1
        start, column = first
        while start and _is_wide(row := sample[start - 1], sample[start:]):
            if column < len(row) and row[column] and not self._is_path(row[column]):
                break
            start -= 1
        return start


def _trimmed(line: Line) -> list[str]:
    return [value.strip().strip('"') for value in line.values]


def _is_wide(row: list[str], others: list[list[str]]) -> bool:
    """A header is about as wide as the other rows, and a title is not."""
    return 2 * sum(map(bool, row)) > max(sum(map(bool, other)) for other in others)


def _plain_row(line: str) -> ListRow | None:
    path = line.strip('"')
    return (
        ListRow(path, "{}\n".format) if path and (is_audio_name(path) or path[0] != "#") else None
    )


def _kaldi_row(line: str) -> ListRow | None:
    if not line or line.startswith("#"):
        return None
    key, path = [*re.split(r"\s+", line, maxsplit=1), line][:2]
    is_command = path.startswith("|") or path.endswith("|")
    return ListRow(path.strip('"'), lambda new: f"{key} {new}\n", is_command=is_command)


def _json_line(line: str, record: dict[str, Any], key: str, path: str) -> str:
    """The line as it was written, less the one string. Other strings may have the same text."""
    new = json.dumps(path, ensure_ascii=False)
    olds = (match for match in JSON_STRING.finditer(line) if json.loads(match[0]) == record[key])
    lines = (line[: old.start()] + new + line[old.end() :] for old in olds)
    return next(line for line in lines if json.loads(line).get(key) == path) + "\n"

"""Corpus lists: plain paths, Kaldi's wav.scp, CSV and JSON lines, as people really save them."""

import csv
import functools
import io
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio.suffixes import JSON_SUFFIXES, TABLE_SUFFIXES, is_audio_name
from torchse.errors import UsageError, require

MAX_BYTES, MAX_ROWS = 2**33, 20_000_000
SAMPLE_ROWS = 200  # that decide a table's separator and its column of paths
USUAL_COLUMNS = ("audio_filepath", "path")  # these win where several columns name recordings


class Row(NamedTuple):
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


class CorpusList:
    """`column` names the paths' column, by its header or its number, where several could be.

    Unless it `names_files`, a first column of names without extensions will do.
    """

    def __init__(
        self,
        source: Path,
        root: Path | None = None,
        column: str | None = None,
        names_files: bool = True,
    ) -> None:
        self.source, self._column = source, column and column.strip().lower()
        self._names_files = names_files
        self._bases = [os.path.abspath(base) for base in (source.parent, root, Path()) if base]
        self._content = read_text(source).encode()
        count = max(self._content.count(b"\n"), self._content.count(b"\r"))
        require(count <= MAX_ROWS, f"{source} has over {MAX_ROWS:,} rows: split it")

    def locate(self, path: str) -> str:
        """An absolute path. A relative one starts from the list's folder or, if it is only there,
        from the root or the current folder."""
        if path.startswith("/") and path.isascii() and "\\" not in path:
            return os.path.normpath(path)
        spellings = [os.path.expanduser(path), path.replace("\\", "/")]
        spellings += [unicodedata.normalize(form, spellings[1]) for form in ("NFC", "NFD")]  # macOS
        places = (os.path.join(base, spelling) for base in self._bases for spelling in spellings)
        missing = os.path.join(self._bases[0], spellings[0])
        return os.path.normpath(next(filter(os.path.exists, places), missing))

    def __iter__(self) -> Iterator[Row]:
        suffix = self.source.suffix.lower()
        if suffix in JSON_SUFFIXES:
            return self._json_rows()
        has_cells = any(
            "\t" in line.strip() for line in itertools.islice(self._lines(), SAMPLE_ROWS)
        )
        if suffix in TABLE_SUFFIXES or (has_cells and suffix != ".scp"):
            return self._table_rows()
        rows = map(_kaldi_row if suffix == ".scp" else _plain_row, map(str.strip, self._lines()))
        return itertools.dropwhile(self._is_title, filter(None, rows))

    def _lines(self) -> Iterable[str]:
        return io.TextIOWrapper(io.BytesIO(self._content), "utf-8", newline="")

    def _exists(self, path: str) -> bool:
        return os.path.isfile(self.locate(path))

    def _is_title(self, row: Row) -> bool:
        return not (row.is_command or is_audio_name(row.path) or self._exists(row.path))

    def _choose(self, columns: Mapping[str, list[str]]) -> str:
        """The column that holds the recordings, given some of each column's cells."""
        where = f"in {self.source}, whose columns are {', '.join(columns)}"
        if self._column:
            require(self._column in columns, f"there is no column '{self._column}' {where}")
            return self._column
        found = [name for name, cells in columns.items() if any(map(is_audio_name, cells))]
        found = [name for name in found if any(map(self._exists, columns[name]))] or found
        found = [name for name in found or columns if name in USUAL_COLUMNS][:1] or found
        found = found or list(columns)[: not self._names_files]
        require(bool(found), f"no column names audio files {where}")
        require(len(found) == 1, f"{' and '.join(found)} name audio files {where}: add --column")
        return found[0]

    def _json_rows(self) -> Iterator[Row]:
        column = None
        for number, line in enumerate(self._lines(), 1):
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
            yield Row(path, functools.partial(_json_line, record, keys[column]), fields)

    def _cells(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that aren't empty, with their line numbers."""
        reader = csv.reader(self._lines(), delimiter=separator, skipinitialspace=True)
        try:
            yield from ((reader.line_num, row) for row in reader if "".join(row).strip())
        except csv.Error as error:
            raise UsageError(f"line {reader.line_num} of {self.source}: {error}") from error

    def _separator(self) -> str:
        """The one that leaves whole paths in cells."""

        def merit(separator: str) -> tuple[int, int, int]:
            rows = csv.reader(itertools.islice(self._lines(), SAMPLE_ROWS), delimiter=separator)
            cells = [cell.strip().strip('"') for row in rows for cell in row]
            paths = list(filter(is_audio_name, cells))
            return sum(map(self._exists, paths)), len(paths), len(cells)

        return max(",;\t|", key=merit)

    def _table_rows(self) -> Iterator[Row]:
        separator = self._separator()
        sample = [
            [c.strip() for c in row]
            for _, row in itertools.islice(self._cells(separator), SAMPLE_ROWS)
        ]
        start = next((k for k, row in enumerate(sample) if any(map(is_audio_name, row))), 1)
        if not (body := sample[start:]):
            return
        # A header comes just before the first recording, and is about as wide. A title is not.
        header, width = sample[start - 1] if start else [], max(map(len, body))
        if 2 * sum(map(bool, header)) <= max(sum(map(bool, row)) for row in body):
            header = []
        names = [
            name.lower() or str(k)
            for k, name in enumerate(header + [""] * (width - len(header)), 1)
        ]
        columns = itertools.zip_longest(*body, fillvalue="")
        index = names.index(self._choose(dict(zip(names, map(list, columns), strict=False))))
        if header:
            yield Row("", lambda _: _csv_line(header, separator))
        for number, row in itertools.islice(self._cells(separator), start, None):
            path = "".join(row[index : index + 1]).strip()
            require(
                bool(path), f"line {number} of {self.source} has no path in column {names[index]}"
            )
            line = functools.partial(_csv_line, row, separator, index)
            yield Row(path, line, dict(zip(names, row, strict=False)))


def _plain_row(line: str) -> Row | None:
    path = line.strip('"')
    return Row(path, "{}\n".format) if path and (is_audio_name(path) or path[0] != "#") else None


def _kaldi_row(line: str) -> Row | None:
    if not line or line.startswith("#"):
        return None
    key, path = [*re.split(r"\s+", line, maxsplit=1), line][:2]
    is_command = path.startswith("|") or path.endswith("|")
    return Row(path.strip('"'), lambda new: f"{key} {new}\n", is_command=is_command)


def _json_line(record: dict[str, Any], key: str, path: str) -> str:
    return json.dumps(record | {key: path}, ensure_ascii=False) + "\n"


def _csv_line(cells: list[str], separator: str, index: int = -1, path: str = "") -> str:
    line = io.StringIO()
    writer = csv.writer(line, delimiter=separator, lineterminator="\r\n")
    writer.writerow(path if k == index else cell for k, cell in enumerate(cells))
    return line.getvalue()[:-2] + "\n"

"""Corpus lists: plain paths, Kaldi's wav.scp, CSV and JSON lines, as people really save them."""

import functools
import gzip
import itertools
import json
import os
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio.cells import CellTable, Line
from torchse.audio.commands import recognise
from torchse.audio.facts import Shape, View, changed_fields
from torchse.audio.suffixes import (
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    is_archive_name,
    is_audio_name,
    list_suffix,
    split_suffix,
)
from torchse.errors import UsageError, require
from torchse.system.machine import absolute

MAX_BYTES = 2**33
MAX_ROWS = 20_000_000
SAMPLE_ROWS = 200  # that decide a table's separator and its column of paths
USUAL_COLUMNS = ("audio_filepath", "path")  # these win where several columns name recordings
AUDIO_FOLDERS = ("clips", "wavs")  # beside the lists of Common Voice and LJSpeech
MAX_INFLATION = 1000
SEPARATORS = ",;\t|"
# Any suffix but the ends of R's column names, and perhaps an offset into a Kaldi archive.
SUFFIX = re.compile(r"\.(?!name$|path$|file$|id$)[a-z]\w{0,7}(:\d+)?(\[.*\])?$", re.IGNORECASE)
JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


Outputs = Mapping[tuple[str, View], str]  # absolute paths, by those of the inputs and their views


class ListRow(NamedTuple):
    path: str  # as written; empty in a header
    line: Callable[[str, Mapping[str, Any]], str] = lambda path, _: f"{path}\n"
    fields: Mapping[str, Any] = {}  # by lower-case name; `line` takes a new path and new fields
    is_command: bool = False  # that we don't recognise
    view: View = View()
    original: str | None = None  # its text, if that is a command


def read_text(path: Path) -> str:
    """A text file as any editor or spreadsheet saves it, perhaps compressed."""
    from bs4 import UnicodeDammit

    size = path.stat().st_size
    require(size <= MAX_BYTES, f"{path} is over the limit of {MAX_BYTES >> 30} GiB")
    content = _inflated(path, size) if path.suffix.lower() == ".gz" else path.read_bytes()
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    require(text is not None and "\0" not in text, f"{path} is not text: save it as UTF-8")
    return text or ""


def _inflated(path: Path, size: int) -> bytes:
    most = min(MAX_BYTES, MAX_INFLATION * size + 2**20)
    content = bytearray()
    try:
        with gzip.open(path) as file:
            while block := file.read(2**24):
                content += block
                require(len(content) <= most, f"{path} unpacks to over {most:,} bytes: unpack it")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is not a whole gzip file") from error
    return bytes(content)


def encoded(name: str, lines: Iterable[str]) -> bytes:
    """The content of a list of this name."""
    content = "".join(lines).encode(errors="backslashreplace")
    return gzip.compress(content, 6, mtime=0) if name.lower().endswith(".gz") else content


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
        self.text = read_text(source)
        count = max(self.text.count("\n"), self.text.count("\r"))
        require(count <= MAX_ROWS, f"{source} has over {MAX_ROWS:,} rows: split it")
        self._bases = [absolute(source.parent), *self.folders]
        if "../" in self.text or "..\\" in self.text:  # which leaves a link by its real parent
            self._bases = list(map(os.path.realpath, self._bases))
        if list_suffix(source.name) == ".scp":  # Kaldi's start from the recipe, above data/train
            self._bases.append(os.path.dirname(os.path.dirname(self._bases[0])))
        beside = (os.path.join(self._bases[0], name) for name in AUDIO_FOLDERS)
        self._beside = list(filter(os.path.isdir, beside))
        self.keeps_relative = False  # whether relative paths stay so when it is rewritten

    def locate(self, path: str) -> str:
        """An absolute path."""
        return self._find(path)[0]

    def _find(self, path: str) -> tuple[str, str | None]:
        """Also the folder that the path starts from, unless it is absolute."""
        if path.startswith("/") and path.isascii() and "\\" not in path:
            return absolute(path), None
        spellings = [os.path.expanduser(path), path.replace("\\", "/")]
        spellings += [unicodedata.normalize(form, spellings[1]) for form in ("NFC", "NFD")]  # macOS
        tries = [(base, one) for base in self._bases for one in dict.fromkeys(spellings)]
        tries += [
            (base, path + suffix) for base in self._beside for suffix in ("", ".wav", ".flac")
        ]
        is_bare = "/" not in spellings[1]
        found = (one for one in tries if os.path.exists(absolute(os.path.join(*one))))
        base, rest = next(found, (self._beside[0], path) if self._beside and is_bare else tries[0])
        return absolute(os.path.join(base, rest)), None if os.path.isabs(rest) else base

    def is_part_of_a_layout(self, path: str) -> bool:
        """Whether the list's readers expect this path to be relative, as Common Voice's do."""
        base = self._find(path)[1]
        is_metadata = self.source.name.lower().startswith("metadata.") and base == self._bases[0]
        return base in self._beside or (is_metadata and "file_name" in self._head.lower())

    def rewritten(self, outputs: Outputs, target: Path, are_inputs: bool = False) -> Iterator[str]:
        """The header, and the rows that have outputs, as the lines of a list at `target`."""
        for row in self:
            if not row.path:
                yield row.line("", {})
            elif output := outputs.get((self.locate(row.path), row.view)):
                if are_inputs:
                    yield row.original or row.line(self.locate(row.path), {})
                    continue
                changes = changed_fields(row.fields, functools.partial(Shape.of, output))
                yield row.line(self._spelt(row.path, output, target), changes)

    def _spelt(self, old: str, output: str, target: Path) -> str:
        place, base = self._find(old)
        if base is None or not (self.keeps_relative or self.is_part_of_a_layout(old)):
            return output
        new_base = target.parent / os.path.relpath(base, self._bases[0])
        relative = os.path.relpath(output, os.path.abspath(new_base))
        has_suffix = split_suffix(place)[1] == split_suffix(old)[1]
        return relative if has_suffix else split_suffix(relative)[0]

    def __iter__(self) -> Iterator[ListRow]:
        suffix = list_suffix(self.source.name)
        if suffix in JSON_SUFFIXES:
            return self._json_rows()
        lines = map(str.strip, lines_of(self.text))
        head = list(map(str.strip, lines_of(self._head)))
        has_cells = any("\t" in line or ("|" in line and not self._exists(line)) for line in head)
        if suffix in TABLE_SUFFIXES or (has_cells and suffix != ".scp"):
            return self._table_rows()
        rows = filter(None, map(_kaldi_row if suffix == ".scp" else _plain_row, lines))
        return itertools.dropwhile(self._is_title, rows)

    def _is_title(self, row: ListRow) -> bool:
        return not (row.is_command or self._is_path(row.path))

    @functools.cached_property
    def _head(self) -> str:
        return "\n".join(itertools.islice(filter(None, lines_of(self.text)), SAMPLE_ROWS))

    def _exists(self, path: str) -> bool:
        return os.path.isfile(self.locate(path))

    def _is_path(self, text: str) -> bool:
        """As opposed to a title or a column's name."""
        marks = bool(SUFFIX.search(text)) + bool(re.search(r"[/\\]", text)) + (" " not in text)
        return marks >= 2 or is_audio_name(text) or is_archive_name(text) or self._exists(text)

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
        for number, line in enumerate(lines_of(self.text), 1):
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
            stems = [row[0] for row in rows if self._beside and not paths]
            return sum(map(self._exists, paths + stems)), len(paths), names, split

        return max(SEPARATORS, key=merit)

    def _table_rows(self) -> Iterator[ListRow]:
        table = CellTable(self.text, self._separator())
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
            yield ListRow("", lambda *_: table.separator.join(lines[start - 1].cells) + "\n")
        for line in itertools.islice(table, start, None):
            table.check(line, self.source)
            if not (path := "".join(line.values[index : index + 1]).strip().strip('"')):
                number = table.number(line.position)
                raise UsageError(f"line {number} of {self.source} has no path in '{names[index]}'")
            rewrite = functools.partial(_table_line, table, line, names, index)
            yield ListRow(path, rewrite, dict(zip(names, line.values, strict=False)))

    def _first_row(self, sample: list[list[str]]) -> int:
        """The first that is neither a title nor the header."""
        places = ((r, c) for r, row in enumerate(sample) for c, _ in enumerate(row))
        first = next(((r, c) for r, c in places if is_audio_name(sample[r][c])), None)
        if first is None:
            wide = [number for number, row in enumerate(sample) if _is_wide(row, sample)]
            named = (k for k in wide if self._known_names & {cell.lower() for cell in sample[k]})
            top = next(named, wide[0] if wide else 0)
            cells = sample[top] if sample else []
            first_cell = "".join(cells[:1])  # a stem has digits, even if its file is missing
            is_a_stem = self._beside and re.fullmatch(r"\S*\d\S*", first_cell)
            return top if is_a_stem or any(map(self._exists, cells)) else top + 1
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
    return ListRow(path) if path and (is_audio_name(path) or path[0] != "#") else None


def _kaldi_row(line: str) -> ListRow | None:
    if not line or line.startswith("#"):
        return None
    key, path = [*re.split(r"\s+", line, maxsplit=1), line][:2]
    is_command = path.startswith("|") or path.endswith("|")
    row = ListRow(path.strip('"'), lambda new, _: f"{key} {new}\n", {"key": key}, is_command)
    if is_command and (found := recognise(path)):
        return row._replace(path=found[0], view=found[1], is_command=False, original=f"{line}\n")
    return row


def _table_line(
    table: CellTable,
    line: Line,
    names: list[str],
    index: int,
    path: str,
    changes: Mapping[str, Any],
) -> str:
    return table.with_cells(line, {index: path} | {names.index(n): v for n, v in changes.items()})


def _json_line(
    line: str, record: dict[str, Any], key: str, path: str, changes: Mapping[str, Any]
) -> str:
    """The line as it was written, less the one string. Other strings may have the same text."""
    if changes:
        fields = {name: changes.get(name.lower(), value) for name, value in record.items()}
        return json.dumps(fields | {key: path}, ensure_ascii=False) + "\n"
    new = json.dumps(path, ensure_ascii=False)
    olds = (match for match in JSON_STRING.finditer(line) if json.loads(match[0]) == record[key])
    lines = (line[: old.start()] + new + line[old.end() :] for old in olds)
    return next(line for line in lines if json.loads(line).get(key) == path) + "\n"

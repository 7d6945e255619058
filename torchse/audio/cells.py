"""Splitting a table into cells that keep their text exactly, quotes and all.

Spreadsheets quote a cell that holds a separator. Corpora such as Common Voice and LJSpeech quote
nothing, and their sentences may start with a quotation mark. The `csv` module would drop that mark,
or read on to the next one through any number of rows.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torchse.audio.suffixes import is_audio_name
from torchse.errors import UsageError

MAY_BE_UNQUOTED = "\t|"
QUOTED = r' *+"(?:[^"]++|"")*+"'
LINE_END = re.compile(r"\r\n?|\n")
_WHOLE_QUOTED = re.compile(QUOTED + " *")


class Line(NamedTuple):
    position: int  # in the text
    cells: list[str]  # as written
    values: list[str]


class CellTable:
    def __init__(self, text: str, separator: str) -> None:
        self.text = text
        self.separator = separator
        sign = re.escape(separator)
        cell = rf"(?:{QUOTED})?[^{sign}\r\n]*+"
        self._cell = re.compile(rf"{sign}({cell})")
        self._quoted_row = re.compile(rf"{cell}(?:{sign}{cell})*+")
        self.is_quoted = separator not in MAY_BE_UNQUOTED or self._has_only_sound_quotes()

    def __iter__(self) -> Iterator[Line]:
        """The rows that aren't empty."""
        rows = self._quoted_row if self.is_quoted else re.compile(r"[^\r\n]+")
        for row in rows.finditer(self.text):
            if self.is_quoted and '"' in row[0]:
                cells = self._cells(row[0])
                values = list(map(_unquoted, cells))
            else:
                cells = values = row[0].split(self.separator)
            if "".join(values).strip():
                yield Line(row.start(), cells, values)

    def _cells(self, row: str) -> list[str]:
        return self._cell.findall(self.separator + row)

    def number(self, position: int) -> int:
        return 1 + len(LINE_END.findall(self.text, 0, position))

    def check(self, line: Line, name: object) -> None:
        if self.is_quoted and any(map(self._is_unclosed, line.cells)):
            raise UsageError(f"line {self.number(line.position)} of {name} has an unclosed quote")

    def _is_unclosed(self, cell: str) -> bool:
        """Whether it opens a quote that never closes, or only in another row."""
        if not cell.lstrip(" ").startswith('"'):
            return False
        if not LINE_END.search(cell):
            return not re.match(QUOTED, cell)
        later = LINE_END.split(cell)[1:]
        if self.separator in MAY_BE_UNQUOTED and self.separator in "".join(later):
            return True
        parts = (part.strip(' "') for line in later for part in line.split(self.separator)[:-1])
        return not _WHOLE_QUOTED.fullmatch(cell) or any(map(is_audio_name, parts))

    def _has_only_sound_quotes(self) -> bool:
        rows = self._quoted_row.finditer(self.text) if '"' in self.text else ()
        cells = (cell for row in rows if '"' in row[0] for cell in self._cells(row[0]))
        opened = (cell for cell in cells if cell.lstrip(" ").startswith('"'))
        return all(_WHOLE_QUOTED.fullmatch(cell) and not self._is_unclosed(cell) for cell in opened)

    def with_cells(self, line: Line, values: Mapping[int, str]) -> str:
        """The row's text, with the cells at these positions changed."""
        cells = list(line.cells)
        for index, value in values.items():
            is_special = self.separator in value or re.search(r'["\r\n]', value)
            if cells[index].lstrip(" ").startswith('"') or (is_special and self.is_quoted):
                value = '"{}"'.format(value.replace('"', '""'))
            cells[index] = value
        return self.separator.join(cells) + "\n"


def _unquoted(cell: str) -> str:
    return cell.strip(" ")[1:-1].replace('""', '"') if _WHOLE_QUOTED.fullmatch(cell) else cell

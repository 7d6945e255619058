"""Tables for the terminal and for spreadsheets."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from torchse.system.environment import concealed
from torchse.system.unfinished import atomic

Table = Sequence[Sequence[Any]]  # a header, then rows


def cell(value: Any) -> str:
    return (
        "-"
        if value is None
        else f"{value:.3f}"
        if isinstance(value, float)
        else concealed(str(value))
    )


def markdown(table: Table) -> str:
    cells = [[cell(value) for value in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return concealed(f"'{value}" if is_formula else value)

    with (
        atomic(path) as part,
        part.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(inert, row) for row in rows)

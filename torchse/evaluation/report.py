"""An evaluation as `scores.csv`, `summary.json` and `report.html`."""

import html
import json
from pathlib import Path
from typing import Any

from torchse.evaluation.scoring import Evaluation, Row
from torchse.system import atomic
from torchse.tables import Table, cell, write_csv

PAGE_ROWS = 1000
STYLE = (
    "body{font:15px system-ui;margin:2em}table{border-collapse:collapse}"
    "td,th{padding:.2em .7em;border-bottom:1px solid #ddd;text-align:left}"
)


def means_table(evaluation: Evaluation) -> Table:
    summary = evaluation.summary()
    parts = list(evaluation.patterns)
    rows = [
        [
            f"pesq ({evaluation.pesq_scale})" if name == "pesq" else name,
            *(summary[part][name] for part in parts),
            f"{summary['count'][name]} of {summary['files']}",
        ]
        for name in evaluation.metrics
    ]
    return [["measure", *parts, "files"], *rows]


def files_table(evaluation: Evaluation) -> Table:
    columns = [p.format(name) for p in evaluation.patterns.values() for name in evaluation.metrics]
    rows: list[list[Any]] = [
        [
            row.file,
            row.seconds,
            row.rate,
            *map(row.scores.get, columns),
            _reasons(row),
            str(row.reference),
        ]
        for row in evaluation.rows
    ]
    return [["file", "seconds", "sample_rate", *columns, "missing", "reference"], *rows]


def _reasons(row: Row) -> str:
    return row.error or "; ".join(f"{column}: {reason}" for column, reason in row.missing.items())


def write_report(evaluation: Evaluation, out: Path) -> None:
    files = files_table(evaluation)
    write_csv(out / "scores.csv", files)
    with atomic(out / "summary.json") as part:
        part.write_text(json.dumps(evaluation.summary(), indent=2) + "\n")
    more = f"<p>The first {PAGE_ROWS} files; scores.csv has all.</p>" * (len(files) > PAGE_ROWS + 1)
    page = (
        f"<!doctype html><meta charset=utf-8><title>torchse scores</title><style>{STYLE}</style>"
        f"<h1>Means</h1>{_html(means_table(evaluation))}"
        f"<h1>Files</h1>{more}{_html(files[: PAGE_ROWS + 1])}"
    )
    with atomic(out / "report.html") as part:
        part.write_text(page, "utf-8", "backslashreplace")


def _html(table: Table) -> str:
    def line(row: Any, tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell(value))}</{tag}>" for value in row)

    return f"<table>{line(table[0], 'th')}{''.join(line(row, 'td') for row in table[1:])}</table>"

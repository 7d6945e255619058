"""An evaluation as `scores.csv`, `summary.json` and `report.html`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchse.evaluation.page import INPUT, Page, columns_of, write_page
from torchse.evaluation.scores import Evaluation, Row
from torchse.system import atomic
from torchse.tables import Table, write_csv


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
    heard = [
        p.format("heard")
        for p in list(evaluation.patterns.values())[:2]
        if "wer" in evaluation.metrics
    ]
    rows: list[list[Any]] = [
        [
            row.file,
            row.seconds,
            row.rate,
            *map(row.scores.get, columns),
            *map(row.heard.get, heard),
            _reasons(row),
            str(row.reference),
        ]
        for row in evaluation.rows
    ]
    return [["file", "seconds", "sample_rate", *columns, *heard, "missing", "reference"], *rows]


def _reasons(row: Row) -> str:
    return row.error or "; ".join(f"{column}: {reason}" for column, reason in row.missing.items())


def write_scores(evaluation: Evaluation, out: Path) -> None:
    write_csv(out / "scores.csv", files_table(evaluation))
    with atomic(out / "summary.json") as part:
        part.write_text(json.dumps(evaluation.summary(), indent=2) + "\n")


def write_report(evaluation: Evaluation, out: Path) -> None:
    def version(prefix: str) -> list[Row]:
        return [
            replace(
                row,
                estimate=row.noisy if prefix else row.estimate,
                scores={
                    m: row.scores[prefix + m]
                    for m in evaluation.metrics
                    if prefix + m in row.scores
                },
            )
            for row in evaluation.rows
        ]

    write_scores(evaluation, out)
    systems = ({INPUT: version("noisy_")} if evaluation.has_noisy else {}) | {
        "enhanced": version("")
    }
    page = comparison("torchse scores", systems)
    page.notes = [f"pesq is {evaluation.pesq_scale}."] if "pesq" in evaluation.metrics else []
    page.failures = {**page.failures, **evaluation.unpaired["estimate"]}
    write_page(page, out / "report.html")


def comparison(title: str, systems: Mapping[str, Sequence[Row]]) -> Page:
    """A page for several systems' rows, which pair by their files' names."""
    by_name = {system: {row.file: row for row in rows} for system, rows in systems.items()}
    firsts = {name: row for rows in reversed(by_name.values()) for name, row in rows.items()}
    files = sorted(firsts)

    def versions(index: int) -> dict[str, list[Path]]:
        rows = {system: rows.get(files[index]) for system, rows in by_name.items()}
        paths = {system: row and row.estimate for system, row in rows.items()}
        paths["clean"] = firsts[files[index]].reference
        return {label: [path] for label, path in paths.items() if path}

    scores = {
        system: columns_of([rows[name].scores if name in rows else {} for name in files])
        for system, rows in by_name.items()
    }
    failures = {row.file: row.error for rows in systems.values() for row in rows if row.error}
    weights = {"wer": np.array([firsts[name].words for name in files], float)}
    has_audio = any(row.estimate for row in firsts.values())
    return Page(title, files, scores, weights, versions if has_audio else None, failures=failures)

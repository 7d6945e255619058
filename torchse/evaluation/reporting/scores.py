"""An evaluation as `scores.csv`, `summary.json` and `report.html`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchse.errors import require
from torchse.evaluation.metrics import UNITS
from torchse.evaluation.reporting.html import SIGNATURE, write_page
from torchse.evaluation.reporting.page import CLEAN, INPUT, Page, columns_of
from torchse.evaluation.scores import Evaluation, Row
from torchse.system.environment import concealed
from torchse.system.machine import starts_with
from torchse.system.tables import Table, write_csv
from torchse.system.unfinished import atomic

FIRST_COLUMNS = ["file", "seconds", "sample_rate"]
STARTS = {  # by which each of our files is known
    "scores.csv": ",".join(FIRST_COLUMNS),
    "summary.json": '{\n  "files": ',
    "report.html": SIGNATURE,
}


def check_folder(out: Path) -> None:
    """Earlier scores may be replaced, but nothing else."""
    require(not out.is_file(), f"{out} is a file, not a folder")
    for name, start in STARTS.items():
        is_free = not (out / name).exists() or starts_with(out / name, start)
        require(is_free, f"{out / name} exists (not ours): choose another --out")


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
    versions = list(evaluation.patterns.values())[:2]
    heard = [pattern.format("heard") for pattern in versions if "wer" in evaluation.metrics]
    delays = [pattern.format("delay_ms") for pattern in versions]
    rows: list[list[Any]] = [
        [
            row.file,
            row.seconds,
            row.rate,
            *map(row.scores.get, columns),
            *map(row.heard.get, heard),
            *map(row.delays_ms.get, delays),
            _reasons(row),
            str(row.reference),
        ]
        for row in evaluation.rows
    ]
    return [[*FIRST_COLUMNS, *columns, *heard, *delays, "missing", "reference"], *rows]


def _reasons(row: Row) -> str:
    return row.error or "; ".join(f"{column}: {reason}" for column, reason in row.missing.items())


def write_scores(evaluation: Evaluation, out: Path) -> None:
    write_csv(out / "scores.csv", files_table(evaluation))
    with atomic(out / "summary.json") as part:
        part.write_text(json.dumps(concealed(evaluation.summary()), indent=2) + "\n")


def version(evaluation: Evaluation, prefix: str) -> list[Row]:
    """The rows of the estimates or, with the prefix `noisy_`, of the inputs."""
    return [
        replace(
            row,
            estimate=row.noisy if prefix else row.estimate,
            scores={
                m: row.scores[prefix + m] for m in evaluation.metrics if prefix + m in row.scores
            },
        )
        for row in evaluation.rows
    ]


def write_report(evaluation: Evaluation, out: Path) -> None:
    write_scores(evaluation, out)
    inputs = {INPUT: version(evaluation, "noisy_")} if evaluation.has_noisy else {}
    page = comparison("torchse scores", inputs | {"enhanced": version(evaluation, "")})
    page.notes = [f"pesq is {evaluation.pesq_scale}."] if "pesq" in evaluation.metrics else []
    page.notes += [evaluation.delay_note] if evaluation.delay_note else []
    if lacking := evaluation.unpaired["clean"]:
        page.notes.append(f"References with no estimate, which no mean covers: {len(lacking)}.")
    page.folders = evaluation.folders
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
        paths[CLEAN] = firsts[files[index]].reference
        return {label: [path] for label, path in paths.items() if path}

    scores = {
        system: columns_of([rows[name].scores if name in rows else {} for name in files])
        for system, rows in by_name.items()
    }
    failures = {row.file: row.error for rows in systems.values() for row in rows if row.error}
    weights = {"wer": np.array([firsts[name].words for name in files], float)}
    has_audio = any(row.estimate for row in firsts.values())
    references = [firsts[name].reference for name in files]
    heard = versions if has_audio else None
    return Page(title, files, scores, weights, heard, references, units=UNITS, failures=failures)

"""The scores of a set of files, and their means."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Row:
    """One estimate. `scores` and `missing` are by column: `stoi`, `noisy_stoi`, `stoi_gain`."""

    file: str
    reference: Path | None = None
    estimate: Path | None = None
    noisy: Path | None = None
    rate: int = 0
    seconds: float = 0.0
    scores: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    error: str | None = None  # why nothing could be scored
    reference_name: str = ""  # below its folder
    words: int = 0  # in its transcript
    heard: dict[str, str] = field(default_factory=dict)  # by the recogniser, in each version


def mean(rows: Sequence[Row], column: str) -> float | None:
    """Over the rows that have the score. A word error rate counts words, and the rest files."""
    scored = [row for row in rows if column in row.scores]
    weights = [row.words for row in scored] if "wer" in column.split("_") else None
    return statistics.fmean([row.scores[column] for row in scored], weights) if scored else None


@dataclass
class Evaluation:
    rows: list[Row]
    metrics: list[str]
    has_noisy: bool
    unpaired: dict[str, dict[str, str]]  # the reason, by role and name
    pesq_scale: str = ""

    @property
    def patterns(self) -> dict[str, str]:
        """How each part of the summary names its columns."""
        return {"mean": "{}"} | ({"noisy": "noisy_{}", "gain": "{}_gain"} if self.has_noisy else {})

    @property
    def failed(self) -> bool:
        return bool(self.unpaired["estimate"]) or any(row.error for row in self.rows)

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"files": len(self.rows), "pesq_scale": self.pesq_scale}
        for part, pattern in self.patterns.items():
            columns = {name: pattern.format(name) for name in self.metrics}
            summary[part] = {name: mean(self.rows, column) for name, column in columns.items()}
            summary["count" if part == "mean" else f"{part}_count"] = {
                name: sum(column in row.scores for row in self.rows)
                for name, column in columns.items()
            }
        failures = {row.file: row.error for row in self.rows if row.error}
        return summary | {"failed": failures, "unpaired": self.unpaired}

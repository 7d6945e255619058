"""The scores of a set of files, and their means."""

import os
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    delays_ms: dict[str, float] = field(default_factory=dict)  # that were taken out, by column


def mean(rows: Sequence[Row], column: str) -> float | None:
    """Over the rows that have the score. A word error rate counts words, and the rest files."""
    scored = [row for row in rows if column in row.scores]
    weights = [row.words for row in scored] if "wer" in column.split("_") else None
    return statistics.fmean([row.scores[column] for row in scored], weights) if scored else None


def having(rows: Sequence[Row], columns: Sequence[str]) -> list[Row]:
    """The rows on which these columns can be compared. One that is empty throughout is no bar."""
    filled = {column for column in columns if any(column in row.scores for row in rows)}
    return [row for row in rows if filled and filled <= row.scores.keys()]


def on_shared_files(systems: Mapping[str, Sequence[Row]], metric: str) -> dict[str, list[Row]]:
    """Each system's rows for the files that all of them have this score for."""
    scored = {system: having(rows, [metric]) for system, rows in systems.items()}
    names = [{row.file for row in rows} for rows in scored.values() if rows]
    shared = set.intersection(*names) if names else set()
    return {system: [row for row in rows if row.file in shared] for system, rows in scored.items()}


@dataclass
class Evaluation:
    rows: list[Row]
    metrics: list[str]
    folders: dict[str, Path]  # by role
    unpaired: dict[str, dict[str, str]]  # the reason, by role and name
    pesq_scale: str = ""

    @property
    def has_noisy(self) -> bool:
        return "noisy" in self.folders

    @property
    def delays_ms(self) -> list[float]:
        return [delay for row in self.rows if (delay := row.delays_ms.get("delay_ms"))]

    @property
    def delay_note(self) -> str:
        if not (delays := self.delays_ms):
            return ""
        return (
            f"{len(delays)} of {len(self.rows)} estimates lag their references, typically by "
            f"{statistics.median(delays):.1f} ms. They are scored without that delay."
        )

    @property
    def patterns(self) -> dict[str, str]:
        """How each part of the summary names its columns."""
        return {"mean": "{}"} | ({"noisy": "noisy_{}", "gain": "{}_gain"} if self.has_noisy else {})

    @property
    def failed(self) -> bool:
        return bool(self.unpaired["estimate"]) or any(row.error for row in self.rows)

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"files": len(self.rows), "pesq_scale": self.pesq_scale}
        versions = [pattern for part, pattern in self.patterns.items() if part != "gain"]
        compared = {
            name: having(self.rows, [pattern.format(name) for pattern in versions])
            for name in self.metrics
        }
        for part, pattern in self.patterns.items():
            summary[part] = {
                name: mean(rows, pattern.format(name)) for name, rows in compared.items()
            }
            summary["count" if part == "mean" else f"{part}_count"] = {
                name: len(rows) * (summary[part][name] is not None)
                for name, rows in compared.items()
            }
        summary["delayed"] = len(self.delays_ms)
        summary["delay_ms"] = statistics.median(self.delays_ms or [0.0])
        failures = {row.file: row.error for row in self.rows if row.error}
        return summary | {"failed": failures, "unpaired": self.unpaired}


def named_alike(systems: Mapping[str, Sequence[Row]]) -> dict[str, list[Row]]:
    """Tools name their outputs differently, so files that only share a reference take one name.

    It is the first system's. A reference with several estimates can't tell them apart, but their
    paths without the suffixes may.
    """
    names: dict[object, str] = {}
    renamed = {}
    for system, rows in systems.items():
        counts = Counter(row.reference for row in rows)
        keys = [
            row.reference if counts[row.reference] == 1 else os.path.splitext(row.file)[0]
            for row in rows
        ]
        keys = keys if len(set(keys)) == len(keys) else [row.file for row in rows]
        pairs = zip(rows, keys, strict=True)
        renamed[system] = [replace(row, file=names.setdefault(key, row.file)) for row, key in pairs]
    return renamed

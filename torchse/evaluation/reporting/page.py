"""What a `report.html` shows: systems' scores on the same files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchse.evaluation.reporting.excerpts import Focus, Stretch
from torchse.evaluation.reporting.statistics import Estimate, estimate
from torchse.system.tables import Table

INPUT = "noisy input"
CLEAN = "clean"
LOWER_IS_BETTER = {"lsd", "wer", "distortion"}


class Pick(NamedTuple):
    """Files to listen to: those with the highest values. NaN leaves a file out."""

    title: str
    reason: str
    values: np.ndarray
    focus: Focus  # finds the part of a long or stereo file that shows it


@dataclass
class Page:
    title: str
    files: Sequence[str] = ()
    scores: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by system and metric
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # of the files, by metric
    versions: Callable[[int], Mapping[str, Sequence[Path]]] | None = None  # a file's, by label
    references: Sequence[Path | None] = ()  # each file's clean one
    picks: Sequence[Pick] | None = None  # by default, the best, the worst and the most harmed
    erased: Sequence[tuple[int, Stretch]] | None = None  # by file, if they were looked for
    table: Table = ()  # shown first
    notes: list[str] = field(default_factory=list)
    folders: Mapping[str, Path] = field(default_factory=dict)  # by what they hold
    units: Mapping[str, str] = field(default_factory=dict)  # by metric
    failures: Mapping[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        columns = (item for scores in self.scores.values() for item in scores.items())
        return list(dict.fromkeys(name for name, values in columns if not np.isnan(values).all()))

    def column(self, system: str, metric: str) -> np.ndarray:
        """NaN where a file has no score."""
        values = self.scores.get(system, {}).get(metric)
        return np.full(len(self.files), np.nan) if values is None else values

    def compared(self, metric: str) -> np.ndarray:
        """`(system, file)`, with NaN for the files that any system lacks, so that all means cover
        the same files. A system that has no such score at all is left out of that rule."""
        columns = np.array([self.column(system, metric) for system in self.scores])
        is_missing = np.isnan(columns)
        columns[:, is_missing[~is_missing.all(1)].any(0)] = np.nan
        return columns

    def means(self, columns: np.ndarray, metric: str) -> list[Estimate | None]:
        return [estimate(values, self.weights.get(metric)) for values in columns]


def columns_of(rows: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, np.nan) for row in rows], float) for name in names}

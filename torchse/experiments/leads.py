"""By how much one system of a recipe leads another, with a confidence interval."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from torchse.errors import require, require_known
from torchse.evaluation.reporting.statistics import estimate
from torchse.evaluation.scores import Row, having


def check_pairs(pairs: Any, systems: Collection[str]) -> None:
    fits = isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs)
    require(fits, "the recipe's `leads` must list pairs of systems, as in [[enmf, nmf]]")
    require_known("system in `leads`,", (str(name) for pair in pairs for name in pair), systems)


def leads(
    pairs: Sequence[Sequence[Any]], scores: Mapping[str, Sequence[Row]], group: str
) -> Iterator[dict[str, Any]]:
    """For the files in the folder `group`, or all: each metric's mean lead and its 95% margin."""
    for system, other in (map(str, pair) for pair in pairs):
        inside = {
            name: [row for row in scores[name] if not group or row.file.startswith(f"{group}/")]
            for name in (system, other)
        }
        line: dict[str, Any] = {"system": system, "over": other}
        for metric in dict.fromkeys(metric for row in inside[system] for metric in row.scores):
            if lead := estimate(_differences(inside[system], inside[other], metric)):
                line |= {metric: lead.mean, f"{metric}_margin": lead.margin}
        yield ({"set": group} if group else {}) | line


def _differences(ours: Sequence[Row], theirs: Sequence[Row], metric: str) -> np.ndarray:
    """One for each utterance or room. Its versions in other noises are no further evidence."""
    baseline = {row.file: row.scores[metric] for row in having(theirs, [metric])}
    by_source = defaultdict(list)
    for row in having(ours, [metric]):
        if row.file in baseline:
            source = row.reference_name or row.file.rpartition("/")[2]
            by_source[source].append(row.scores[metric] - baseline[row.file])
    return np.array([np.mean(values) for values in by_source.values()])

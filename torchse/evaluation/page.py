"""`report.html`: systems' scores on the same files, as one page that works offline."""

import base64
import gzip
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from torchse.errors import AudioError
from torchse.evaluation.examples import Excerpt, excerpt
from torchse.evaluation.statistics import Estimate, conditions, estimate, natural
from torchse.system import atomic
from torchse.tables import Table, cell

INPUT = "noisy input"
LOWER_IS_BETTER = {"lsd", "wer", "distortion"}
TABLE_BYTES, EXAMPLE_BYTES = 11_000_000, 7_000_000  # so that a page stays under 20 MB
EXAMPLES, MOST_GROUPS, MOST_FAILURES, SNR_STEP = 3, 40, 200, 5
SIGNATURE = '<!doctype html><meta name="generator" content="torchse">'


class Pick(NamedTuple):
    """Files to listen to: those with the highest values."""

    title: str
    reason: str
    values: np.ndarray


@dataclass
class Page:
    title: str
    files: Sequence[str] = ()
    scores: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by system and metric
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # of the files, by metric
    versions: Callable[[int], Mapping[str, Sequence[Path]]] | None = None  # a file's, by label
    picks: Sequence[Pick] | None = None  # by default, the best, the worst and the most harmed
    table: Table = ()  # shown first
    notes: Sequence[str] = ()
    failures: Mapping[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        columns = (item for scores in self.scores.values() for item in scores.items())
        return list(dict.fromkeys(name for name, values in columns if not np.isnan(values).all()))

    def column(self, system: str, metric: str) -> np.ndarray:
        """NaN where a file has no score."""
        values = self.scores.get(system, {}).get(metric)
        return np.full(len(self.files), np.nan) if values is None else values

    def mean(self, values: np.ndarray, metric: str) -> Estimate | None:
        return estimate(values, self.weights.get(metric))


def columns_of(rows: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, np.nan) for row in rows], float) for name in names}


def write_page(page: Page, path: Path) -> None:
    systems, metrics = list(page.scores), page.metrics
    differences = {
        base: {
            metric: [
                page.mean(page.column(s, metric) - page.column(base, metric), metric)
                for s in systems
            ]
            for metric in metrics
        }
        for base in (systems if len(systems) > 1 else ())
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("report.html").render(
        page=page,
        systems=systems,
        metrics=metrics,
        means={m: [page.mean(page.column(s, m), m) for s in systems] for m in metrics},
        differences=differences,
        breakdowns=dict(_breakdowns(page, metrics)),
        examples=list(_examples(page)),
        files=_files(page, metrics),
        failures=list(page.failures.items())[:MOST_FAILURES],
        lower_is_better=LOWER_IS_BETTER,
        cell=cell,
    )
    with atomic(path) as part:
        part.write_text(SIGNATURE + text, "utf-8", "backslashreplace")


def _breakdowns(page: Page, metrics: list[str]) -> Iterator[tuple[str, Any]]:
    """Means by noise and by SNR, where the names give them or the input's SNR was measured."""
    named = [conditions(name) for name in page.files]
    snrs = np.array([snr for _, snr in named], float)
    is_named = not np.isnan(snrs).all()
    snrs = snrs if is_named else page.column(INPUT, "snr")
    if not is_named or len(np.unique(snrs)) > 12:
        snrs = SNR_STEP * np.round(snrs / SNR_STEP) + 0.0
    noises = np.array([noise or "" for noise, _ in named], object)
    groupings = {
        "noise": {
            name: noises == name
            for name in sorted(set(noises) - {""}, key=natural)[: MOST_GROUPS + 1]
        },
        "SNR" if is_named else "the input's measured SNR": {
            f"{snr:g} dB": snrs == snr for snr in np.unique(snrs[~np.isnan(snrs)])
        },
    }
    for title, groups in groupings.items():
        if 1 < len(groups) <= MOST_GROUPS:
            yield (
                title,
                {
                    metric: {
                        label: [
                            page.mean(np.where(inside, page.column(s, metric), np.nan), metric)
                            for s in page.scores
                        ]
                        for label, inside in groups.items()
                    }
                    for metric in metrics
                },
            )


def _extremes(page: Page) -> Iterator[Pick]:
    """By the first measure, for the system that does best on it."""
    if not page.metrics:
        return
    metric = page.metrics[0]
    merits = {
        s: page.column(s, metric) * (-1 if metric in LOWER_IS_BETTER else 1) for s in page.scores
    }
    means = {s: mean.mean for s in merits if s != INPUT and (mean := estimate(merits[s]))}
    if not means:
        return
    system = max(means, key=means.__getitem__)
    yield Pick("Best", f"{system}, by {metric}", merits[system])
    yield Pick("Worst", f"{system}, by {metric}", -merits[system])
    if INPUT in merits:
        harm = merits[INPUT] - merits[system]
        title = "Most harmed" if (harm > 0).any() else "Least helped (none was harmed)"
        yield Pick(title, f"{system} against the input, by {metric}", harm)


def _examples(page: Page) -> Iterator[tuple[Pick, list[tuple[int, Excerpt]]]]:
    if page.versions is None:
        return
    picks = list(_extremes(page) if page.picks is None else page.picks)
    for pick in picks:
        chosen, room = list[tuple[int, Excerpt]](), EXAMPLE_BYTES / len(picks)
        order = np.argsort(-pick.values, kind="stable")[
            : min(EXAMPLES, -(-len(page.files) // len(picks)))
        ]
        for index in order[~np.isnan(pick.values[order])].tolist():
            try:
                example = excerpt(page.versions(index))
            except AudioError:
                continue
            while (
                size := sum(len(t.picture) + len(t.sound) for t in example.tracks)
            ) > room and not chosen:
                del example.tracks[-2]  # a long sweep
            if (room := room - size) >= 0:
                chosen.append((index, example))
        if chosen:
            yield pick, chosen


def _files(page: Page, metrics: Iterable[str]) -> dict[str, Any]:
    """The table of files, compressed; for a huge corpus, an even sample that fits."""
    stride = 1
    while True:
        scores = {
            system: {m: _thousandths(page.column(system, m)[::stride]) for m in metrics}
            for system in page.scores
        }
        text = json.dumps({"files": page.files[::stride], "scores": scores}, separators=(",", ":"))
        packed = base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
        if len(packed) <= TABLE_BYTES:
            return {"packed": packed, "stride": stride}
        stride = max(stride + 1, stride * len(packed) // TABLE_BYTES)


def _thousandths(values: np.ndarray) -> list[int | None]:
    whole = np.rint(np.nan_to_num(values) * 1000).astype(int).astype(object)
    return np.where(np.isnan(values), np.array(None), whole).tolist()

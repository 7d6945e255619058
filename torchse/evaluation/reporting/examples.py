"""Choosing what a page plays, within a budget of bytes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from torchse.errors import AudioError
from torchse.evaluation.reporting.excerpts import Excerpt, Focus, Stretch, Survey, excerpt
from torchse.evaluation.reporting.page import CLEAN, INPUT, LOWER_IS_BETTER, Page, Pick
from torchse.evaluation.reporting.statistics import estimate

PICK_BYTES = 5_000_000
ERASED_BYTES = 2_500_000
EXAMPLES = 3  # for each pick
BEST_DB = -30
WORST_DB = 3  # the range within which a second's error is told apart
PAUSE_DB = -45  # a second this far under the reference's loudest has no speech

Examples = list[tuple[int, Excerpt]]  # each with its file's index


class Section(NamedTuple):
    title: str
    reason: str
    examples: Examples


def picked(page: Page) -> Iterator[Section]:
    picks = list(_extremes(page) if page.picks is None else page.picks)
    for pick in picks:
        count = min(EXAMPLES, -(-len(page.files) // len(picks)))
        order = np.argsort(-pick.values, kind="stable")[:count]
        wanted = [(index, pick.focus) for index in order[~np.isnan(pick.values[order])].tolist()]
        if examples := _within(page, wanted, PICK_BYTES / len(picks)):
            yield Section(pick.title, pick.reason, examples)


def erased(page: Page) -> Examples:
    return _within(page, page.erased or (), ERASED_BYTES)


def _within(page: Page, wanted: Iterable[tuple[int, Focus | Stretch]], room: float) -> Examples:
    examples: Examples = []
    for index, part in wanted if page.versions else ():
        try:
            example = excerpt(page.versions(index), part)  # type: ignore[misc]
        except AudioError:
            continue
        while not examples and example.size > room:
            del example.tracks[-2]  # a long sweep
        room -= example.size
        if room < 0:
            break
        examples.append((index, example))
    return examples


def _extremes(page: Page) -> Iterator[Pick]:
    """By the first measure, for the system that does best on it."""
    if not page.metrics:
        return
    metric = page.metrics[0]
    sign = -1 if metric in LOWER_IS_BETTER else 1
    merits = {system: sign * page.column(system, metric) for system in page.scores}
    means = {s: mean.mean for s in merits if s != INPUT and (mean := estimate(merits[s]))}
    if not means:
        return
    system = max(means, key=means.__getitem__)
    reason = f"{system}, by {metric}"
    yield Pick("Best", reason, merits[system], lambda survey: _gain(survey, None, system))
    yield Pick("Worst", reason, -merits[system], lambda survey: _gain(survey, system, CLEAN))
    if INPUT in merits:
        harm = merits[INPUT] - merits[system]
        reason = f"{system} against the input, by {metric}"
        harm[harm <= 0] = np.nan
        yield Pick("Most harmed", reason, harm, lambda survey: _gain(survey, system, INPUT))


def _gain(survey: Survey, worse: str | None, better: str) -> np.ndarray:
    """By how many dB one version is nearer the reference than another, or than the worst that is
    told apart, in each second of speech."""
    speech = survey.powers[CLEAN]

    def error_db(label: str | None) -> np.ndarray | float:
        if label not in survey.errors:
            return WORST_DB
        return (10 * np.log10(survey.errors[label] / speech)).clip(BEST_DB, WORST_DB)

    return (error_db(worse) - error_db(better)) * (speech > speech.max() * 10 ** (PAUSE_DB / 10))

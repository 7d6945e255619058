"""A page's scores by noise, by SNR, and by both."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from torchse.evaluation.reporting.page import INPUT, Page
from torchse.evaluation.reporting.statistics import Estimate, natural

MOST_GROUPS = 40
MOST_PAIRS = 120
MOST_SNRS = 12
SNR_STEP = 5  # dB, to which the values are rounded if there are more
_SNR = re.compile(
    r"(?<![a-z0-9.])(?:(?:snr(?:db)?|sn)[ _=]?(?P<after>-?\d+(?:\.\d+)?)"
    r"|(?P<before>(?:(?<![a-z0-9])-)?\d+(?:\.\d+)?)[ _]?db(?![a-z0-9]))",
    re.IGNORECASE,
)

Groups = dict[str, np.ndarray]  # which files are in each


class Line(NamedTuple):
    files: int
    means: list[Estimate | None]  # by system
    gains: list[Estimate | None]  # paired, over the input


def conditions(name: str) -> tuple[str | None, float | None]:
    """The folder and the SNR in a name like `car/5dB/a.wav` or `car_5dB/a_sn5.wav`."""
    if not (match := _SNR.search(name)):
        return None, None
    folders = (_SNR.sub("", folder).strip(" _-") for folder in name.split("/")[:-1])
    return next(filter(None, folders), None), float(match["after"] or match["before"])


def breakdowns(page: Page) -> dict[str, dict[str, dict[str, Line]]]:
    """By the way of grouping, then by metric, then by group."""
    return {
        title: {metric: _lines(page, metric, groups) for metric in page.metrics}
        for title, groups in _groupings(page)
    }


def _lines(page: Page, metric: str, groups: Groups) -> dict[str, Line]:
    compared = page.compared(metric)
    lines = {}
    for label, inside in groups.items():
        columns = np.where(inside, compared, np.nan)
        means = page.means(columns, metric)
        gains = page.means(columns - page.column(INPUT, metric), metric)
        lines[label] = Line(max(mean.files if mean else 0 for mean in means), means, gains)
    return lines


def _groupings(page: Page) -> Iterator[tuple[str, Groups]]:
    named = [conditions(name) for name in page.files]
    folders = np.array([folder or "" for folder, _ in named], object)
    kinds = sorted(set(folders) - {""}, key=natural)
    by_folder = {kind: folders == kind for kind in kinds} if len(kinds) <= MOST_GROUPS else {}
    folder_title = "noise" if _are_noises(page, folders) else "folder"

    snrs = np.array([snr for _, snr in named], float)
    snr_title = "SNR"
    if np.isnan(snrs).all():
        snrs = page.column(INPUT, "snr")
        snr_title = "the input's measured SNR"
    if snr_title != "SNR" or len(np.unique(snrs)) > MOST_SNRS:
        snrs = SNR_STEP * np.round(snrs / SNR_STEP) + 0.0
    by_snr = {f"{snr:g} dB": snrs == snr for snr in np.unique(snrs[~np.isnan(snrs)])}

    if len(by_folder) > 1:
        yield folder_title, by_folder
    if 1 < len(by_snr) <= MOST_GROUPS:
        yield snr_title, by_snr
    if min(len(by_folder), len(by_snr)) > 1 and len(by_folder) * len(by_snr) <= MOST_PAIRS:
        pairs = {f"{a}, {b}": by_folder[a] & by_snr[b] for a in by_folder for b in by_snr}
        yield f"{folder_title} and {snr_title}", {k: v for k, v in pairs.items() if v.any()}


def _are_noises(page: Page, folders: np.ndarray) -> bool:
    """Folders are noises, not speakers, if their names give an SNR too, or they share speech."""
    parts = (part for name in page.files for part in name.split("/")[:-1])
    if any(_SNR.search(part) and _SNR.sub("", part).strip(" _-") for part in parts):
        return True
    return len(set(zip(page.references, folders, strict=False))) > len(set(page.references))

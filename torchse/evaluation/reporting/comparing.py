"""Several folders of estimates in one table, with each pair's difference."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from torchse.errors import require
from torchse.evaluation.reporting.html import write_page
from torchse.evaluation.reporting.page import INPUT, Page
from torchse.evaluation.reporting.scores import comparison, version, write_scores
from torchse.evaluation.scores import Evaluation, named_alike
from torchse.system.tables import Table, write_csv


def system_names(folders: Sequence[Path]) -> list[str]:
    """Their paths, less the beginning and the end that all share."""
    parts = [Path(os.path.abspath(folder)).parts for folder in folders]
    require(len(set(parts)) == len(parts), "the same estimates are given twice")
    start = min(len(os.path.commonprefix(parts)), min(map(len, parts)) - 1)
    parts = [own[start:] for own in parts]
    end = min(len(os.path.commonprefix([own[::-1] for own in parts])), min(map(len, parts)) - 1)
    return ["/".join(own[: len(own) - end]) for own in parts]


def write_comparison(evaluations: Sequence[Evaluation], out: Path) -> Table:
    """Each system's own files go in a folder of its name. Returns the table of means."""
    first = evaluations[0]
    names = system_names([evaluation.folders["estimate"] for evaluation in evaluations])
    systems = {INPUT: version(first, "noisy_")} if first.has_noisy else {}
    for name, evaluation in zip(names, evaluations, strict=True):
        write_scores(evaluation, out / "systems" / name)
        systems[name] = version(evaluation, "")
    page = comparison("torchse scores", named_alike(systems))
    page.notes = [f"pesq is {first.pesq_scale}."] if "pesq" in first.metrics else []
    page.folders = {
        name: one.folders["estimate"] for name, one in zip(names, evaluations, strict=True)
    }
    write_page(page, out / "report.html")
    write_csv(out / "differences.csv", _differences(page))
    means = [page.means(page.compared(metric), metric) for metric in page.metrics]
    rows = zip(
        page.scores, *([own and own.mean for own in column] for column in means), strict=True
    )
    write_csv(out / "means.csv", table := [["system", *page.metrics], *rows])
    return table


def _differences(page: Page) -> Table:
    table: list[Sequence[object]] = [["measure", "system", "less", "mean", "margin_95"]]
    for metric in page.metrics:
        columns = dict(zip(page.scores, page.compared(metric), strict=True))
        for base, system in itertools.combinations(columns, 2):
            if estimate := page.means((columns[system] - columns[base])[None], metric)[0]:
                table.append([metric, system, base, estimate.mean, estimate.margin])
    return table

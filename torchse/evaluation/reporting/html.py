"""A `Page` as one HTML file that works offline."""

import base64
import gzip
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from torchse.evaluation.reporting import examples
from torchse.evaluation.reporting.breakdowns import breakdowns
from torchse.evaluation.reporting.page import INPUT, LOWER_IS_BETTER, Page
from torchse.system.environment import concealed
from torchse.system.tables import cell
from torchse.system.unfinished import atomic

TABLE_BYTES = 11_000_000  # with the examples, a page stays under 20 MB
MOST_LISTED = 200  # failures, or stretches
GZIP_START = "H4sI"  # in Base64
SIGNATURE = '<!doctype html><meta name="generator" content="torchse">'


def write_page(page: Page, path: Path) -> None:
    systems = list(page.scores)
    compared = {metric: page.compared(metric) for metric in page.metrics}
    differences = {
        base: {metric: page.means(c - c[index], metric) for metric, c in compared.items()}
        for index, base in enumerate(systems if len(systems) > 1 else ())
    }
    incomplete = {metric: int(np.isnan(c).all(0).sum()) for metric, c in compared.items()}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("report.html").render(
        page=page,
        systems=systems,
        metrics=list(compared),
        means={metric: page.means(columns, metric) for metric, columns in compared.items()},
        incomplete={metric: count for metric, count in incomplete.items() if count},
        differences=differences,
        breakdowns=breakdowns(page),
        erased=examples.erased(page),
        sections=list(examples.picked(page)),
        files=_files(page),
        failures=list(page.failures.items())[:MOST_LISTED],
        most_listed=MOST_LISTED,
        input=INPUT,
        lower_is_better=LOWER_IS_BETTER,
        cell=cell,
    )
    with atomic(path) as part:
        part.write_text(SIGNATURE + text, "utf-8", "backslashreplace")


def _shown(value: Any) -> Any:
    is_finished = hasattr(value, "__html__") or str(value).startswith(("data:", GZIP_START))
    return value if is_finished else concealed(value)


def _files(page: Page) -> dict[str, Any]:
    """The table of files, compressed; for a huge corpus, an even sample that fits."""
    stride = 1
    metrics = page.metrics
    while True:
        scores = {
            system: {m: _thousandths(page.column(system, m)[::stride]) for m in metrics}
            for system in page.scores
        }
        content = {"files": page.files[::stride], "scores": scores, "units": page.units}
        text = json.dumps(concealed(content), separators=(",", ":"))
        packed = base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
        if len(packed) <= TABLE_BYTES:
            return {"packed": packed, "stride": stride}
        stride = max(stride + 1, stride * len(packed) // TABLE_BYTES)


def _thousandths(values: np.ndarray) -> list[int | None]:
    whole = np.rint(np.nan_to_num(values) * 1000).astype(int).astype(object)
    return np.where(np.isnan(values), np.array(None), whole).tolist()

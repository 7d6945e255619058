"""`torchse run`: a recipe, once or over a sweep, and its table."""

import importlib.metadata
import itertools
import logging
import platform
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from torchse import __version__
from torchse.config.composing import compose
from torchse.config.overrides import parse_overrides
from torchse.errors import require, unknown
from torchse.evaluation.reporting.html import write_page
from torchse.evaluation.reporting.page import INPUT
from torchse.evaluation.reporting.scores import comparison
from torchse.evaluation.scores import Row
from torchse.experiments.leads import check_pairs, leads
from torchse.experiments.steps import Line, Steps, folder_for
from torchse.system.environment import REFERENCE, concealed
from torchse.system.paths import RECIPES
from torchse.system.tables import Table, write_csv
from torchse.system.unfinished import atomic
from torchse.training import processes

log = logging.getLogger(__name__)

# Their steps may be given any setting, whether or not the recipe lists it.
SECTIONS = ("mix", "train", "test", "rooms", "speakers", "systems")
LIBRARIES = ("torch", "numpy", "soundfile", "soxr", "pesq", "numba", "hydra-core")


@dataclass
class Results:
    rows: list[Line] = field(default_factory=list)
    leads: list[Line] = field(default_factory=list)
    scores: dict[str, list[Row]] = field(default_factory=dict)  # each system's, by file
    notes: list[str] = field(default_factory=list)
    failed: bool = False

    def write(self, title: str, folder: Path) -> None:
        if self.rows:
            write_csv(folder / "results.csv", self.table())
        if self.leads:
            write_csv(folder / "leads.csv", as_table(self.leads))
        page = comparison(title, self.scores)
        page.table = self.table() if self.rows else ()
        page.notes = self.notes
        write_page(page, folder / "report.html")

    def table(self) -> Table:
        return as_table(self.rows)


def as_table(lines: Sequence[Line]) -> Table:
    columns = list(dict.fromkeys(key for line in lines for key in line))
    columns.sort(key=lambda name: (name.startswith("paper_"), name == "files"))
    return [columns, *([line.get(column) for column in columns] for line in lines)]


def run_recipe(
    recipe: str,
    overrides: Sequence[str] = (),
    out: Path | None = None,
    multirun: bool = False,
    device: str | None = None,
) -> Results:
    path = _find(recipe)
    out = out or Path("results") / path.stem
    points = _sweep(overrides, multirun)
    resolved = [compose(path, point, SECTIONS) for point, _ in points]  # mistakes show at once
    results = Results()
    inputs = []
    for settings, (point, swept) in zip(resolved, points, strict=True):
        own = _run_point(path, point, settings, out, device)
        for row in own.rows:
            if row["system"] != INPUT:
                results.rows.append(swept | row)
            elif row not in inputs:
                inputs.append(row)
                results.rows.append(dict.fromkeys(swept) | row)
        results.leads += [swept | line for line in own.leads]
        label = ", ".join(f"{key}={value}" for key, value in swept.items())
        for system, scored in own.scores.items():
            if system != INPUT or results.scores.setdefault(INPUT, scored) != scored:
                results.scores[f"{system} ({label})" if label else system] = scored
        results.notes = own.notes
        results.failed |= own.failed
    if multirun and results.rows:
        results.write(path.stem, folder := folder_for(out, "sweep", resolved))
        log.info("comparison: %s", folder)
    return results


def _run_point(
    path: Path, overrides: list[str], settings: Mapping[str, Any], out: Path, device: str | None
) -> Results:
    """One point. `average: {KEY: [VALUES]}` repeats it, as for folds, and takes the means."""
    folder = folder_for(out, "run", settings)
    pairs = settings.get("leads", [])
    check_pairs(pairs, [INPUT, *map(str, settings.get("systems") or ())])
    if processes.is_first():
        seed = settings.get("seed", 0)
        record = {
            "recipe": str(path),
            "overrides": overrides,
            "seed": seed,
            "versions": _versions(),
        }
        shown = _with_references(settings, compose(path, overrides, SECTIONS, resolve=False))
        for name, content in (("settings", shown), ("provenance", record)):
            with atomic(folder / f"{name}.yaml") as part:
                part.write_text(yaml.safe_dump(concealed(content), sort_keys=False))
    axes = [[f"{key}={v}" for v in values] for key, values in settings.get("average", {}).items()]
    results = Results(notes=settings.get("notes", []))
    repeats = defaultdict(list)
    for repeat in itertools.product(*axes):
        varied = compose(path, [*overrides, *repeat], SECTIONS) if repeat else settings
        steps = Steps(varied, out, device)
        for row in steps.run():
            repeats[row.get("set", ""), row["system"]].append(row)
        for system, scored in steps.scores.items():
            named = (replace(row, file=" ".join([row.file, *repeat])) for row in scored)
            results.scores.setdefault(system, []).extend(named)
        results.failed |= steps.failed
    for (group, system), rows in repeats.items():
        paper = settings.get("paper", {}).get(system, {})
        paper = paper.get(group, {}) if group else paper
        results.rows.append(_mean(rows) | {f"paper_{name}": value for name, value in paper.items()})
    for group in dict.fromkeys(group for group, _ in repeats):
        results.leads += leads(pairs, results.scores, group)
    if processes.is_first():
        results.write(path.stem, folder)
    log.info("results: %s", folder)
    return results


def _with_references(resolved: Any, written: Any) -> Any:
    """The resolved settings, but those from the environment as they were written."""
    if isinstance(written, dict):
        return {key: _with_references(resolved[key], value) for key, value in written.items()}
    return written if REFERENCE.search(str(written)) else resolved


def _mean(rows: list[Line]) -> Line:
    mean = dict(rows[0])
    for column in mean.keys() - {"set", "system"}:
        values = [row[column] for row in rows if row.get(column) is not None]
        mean[column] = (
            sum(values) if column == "files" else statistics.fmean(values) if values else None
        )
    return mean


def _find(recipe: str) -> Path:
    """A file, or a shipped recipe as `NAME`, `NAME.yaml` or `recipes/NAME.yaml`."""
    path, shipped = Path(recipe), {path.stem: path for path in RECIPES.glob("*.yaml")}
    if path.is_file():
        return path
    if path.stem in shipped and str(path.parent) in (".", "recipes"):
        return shipped[path.stem]
    require(not path.suffix, f"no recipe at {recipe}")
    raise unknown("recipe", recipe, shipped)


def _sweep(overrides: Sequence[str], multirun: bool) -> list[tuple[list[str], dict[str, Any]]]:
    """For each point, its overrides and the values that are swept."""
    axes = [_choices(override, multirun) for override in parse_overrides(overrides)]
    points = []
    for choices in itertools.product(*axes):
        swept = {key: value for _, values in choices for key, value in values.items()}
        points.append(([text for text, _ in choices], swept))
    return points


def _choices(override: Any, multirun: bool) -> list[tuple[str, dict[str, Any]]]:
    """The plain overrides that one stands for, each with the value that it sweeps."""
    if not override.is_sweep_override():
        return [(override.input_line, {})]
    require(multirun, f"'{override.input_line}' is a sweep: add --multirun")
    require(override.is_discrete_sweep(), f"'{override.input_line}' must list its values")
    key = override.get_key_element()
    choices = []
    for text, value in zip(
        override.sweep_string_iterator(), override.sweep_iterator(), strict=True
    ):
        shown = value if isinstance(value, int | float) else text
        choices.append((f"{key}={text}", {key: shown}))
    return choices


def _versions() -> dict[str, str]:
    own = {"torchse": __version__, "python": platform.python_version()}
    return own | {name: importlib.metadata.version(name) for name in LIBRARIES}

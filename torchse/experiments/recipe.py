"""`torchse run`: the steps of a recipe, once or over a sweep.

Each step's folder is named after a digest of its settings. So a recipe resumes when run again,
the points of a sweep share the steps that they have in common, and nothing is overwritten.
"""

import hashlib
import importlib.metadata
import itertools
import json
import logging
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from torchse import __version__, config
from torchse.batch.job import enhance_files
from torchse.errors import require, unknown
from torchse.evaluation.report import write_report
from torchse.evaluation.scoring import evaluate, metric_names
from torchse.experiments.mixtures import make_mixtures
from torchse.models import load
from torchse.paths import RECIPES
from torchse.system import atomic
from torchse.tables import Table, write_csv
from torchse.training import processes
from torchse.training.train import Sources, train

log = logging.getLogger(__name__)

LIBRARIES = ("torch", "numpy", "soundfile", "soxr", "pesq", "pystoi", "hydra-core")
DEFAULT_METRICS = ["pesq", "stoi", "si_sdr"]


@dataclass
class Results:
    rows: list[dict[str, Any]] = field(default_factory=list)
    failed: bool = False

    def table(self) -> Table:
        columns = list(dict.fromkeys(key for row in self.rows for key in row))
        return [columns, *([row.get(column) for column in columns] for row in self.rows)]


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
    resolved = [config.compose(path, point) for point, _ in points]
    results, inputs = Results(), []
    for settings, (point, swept) in zip(resolved, points, strict=True):
        run = _Run(settings, out, device)
        folder = _folder(out, "run", settings)
        if processes.is_first():
            record = {
                "recipe": str(path),
                "overrides": point,
                "seed": run.seed,
                "versions": _versions(),
            }
            for name, content in (("settings", settings), ("provenance", record)):
                with atomic(folder / f"{name}.yaml") as part:
                    part.write_text(yaml.safe_dump(content, sort_keys=False))
        own = run.execute()
        if own.rows:
            write_csv(folder / "results.csv", own.table())
        if own.rows and own.rows[0] not in inputs:  # the noisy input, listed once
            inputs.append(own.rows[0])
            results.rows.append(dict.fromkeys(swept) | own.rows[0])
        results.rows += [swept | row for row in own.rows[1:]]
        results.failed |= own.failed
        log.info("results: %s", folder)
    if multirun and results.rows:
        table = _folder(out, "sweep", resolved) / "results.csv"
        write_csv(table, results.table())
        log.info("comparison: %s", table)
    return results


def _find(recipe: str) -> Path:
    shipped = {path.stem: path for path in RECIPES.glob("*.yaml")}
    if Path(recipe).is_file():
        return Path(recipe)
    require(
        not Path(recipe).suffix
        or Path(recipe).stem in shipped
        and Path(recipe).parent.name in ("", "recipes"),
        f"no recipe at {recipe}",
    )
    if Path(recipe).stem not in shipped:
        raise unknown("recipe", recipe, shipped)
    return shipped[Path(recipe).stem]


def _sweep(overrides: Sequence[str], multirun: bool) -> list[tuple[list[str], dict[str, str]]]:
    """For each point, its overrides and the values that are swept."""
    axes = []
    for override in config.parse_overrides(overrides):
        key = override.get_key_element()
        # A step may be given any of its model's settings, whether or not the recipe lists it.
        prefix = "++" if key.startswith(("systems.", "train.")) and key.count(".") > 1 else ""
        if override.is_sweep_override():
            require(multirun, f"'{override.input_line}' is a sweep: add --multirun")
            require(override.is_discrete_sweep(), f"'{override.input_line}' must list its values")
            axes.append(
                [(f"{prefix}{key}={v}", {key: v}) for v in override.sweep_string_iterator()]
            )
        else:
            axes.append([(prefix + override.input_line, {})])
    return [
        ([text for text, _ in point], {k: v for _, swept in point for k, v in swept.items()})
        for point in itertools.product(*axes)
    ]


def _versions() -> dict[str, str]:
    own = {"torchse": __version__, "python": platform.python_version()}
    return own | {name: importlib.metadata.version(name) for name in LIBRARIES}


def _folder(out: Path, name: str, settings: Any) -> Path:
    digest = hashlib.sha256(json.dumps(settings, default=str).encode()).hexdigest()[:8]
    return out / f"{name.replace('/', '-')}-{digest}"


class _Run:
    """One resolved recipe. A path that starts with an earlier step's name lies in its folder."""

    def __init__(self, settings: Mapping[str, Any], out: Path, device: str | None) -> None:
        self.settings, self.out, self.device = settings, out, device
        self.seed = settings.get("seed", 0)
        self.folders: dict[str, Path] = {}
        require(
            bool(settings.get("train") or settings.get("systems")),
            "a recipe needs `train` or `systems`",
        )

    def execute(self) -> Results:
        systems = self._steps("systems")
        if systems:
            test = self._section("test", ["noisy", "clean"], ["metrics"])
            metrics = metric_names(test.get("metrics", DEFAULT_METRICS))
        if self.settings.get("mix"):
            self._mix(self._section("mix", ["speech", "noise", "clips", "snr_db"], []))
        for name, step in self._steps("train").items():
            self._train(name, step)
        results = Results()
        if systems and processes.is_first():
            noisy, clean = self._path(test["noisy"]), self._path(test["clean"])
            self._score(
                "noisy input",
                clean,
                noisy,
                _folder(self.out, "input", [noisy, clean]),
                metrics,
                results,
            )
            for name, step in systems.items():
                folder, model = self._model(name, step, noisy, clean)
                summary = enhance_files(
                    noisy,
                    folder / "audio",
                    model,
                    step.get("strength", 1.0),
                    self.device,
                    overwrite=True,
                )
                results.failed |= bool(summary.failures)
                self._score(name, clean, folder / "audio", folder, metrics, results)
        return results

    def _section(self, name: str, needed: list[str], optional: list[str]) -> dict[str, Any]:
        section = self.settings.get(name)
        is_whole = isinstance(section, dict) and all(key in section for key in needed)
        require(is_whole, f"the recipe's `{name}` needs {', '.join(needed)}")
        for key in self.settings[name].keys() - {*needed, *optional}:
            raise unknown(f"key in `{name}`,", key, [*needed, *optional])
        return dict(self.settings[name])

    def _steps(self, name: str) -> dict[str, dict[str, Any]]:
        """Steps by name, with dotted settings. A step's model is by default its name."""
        steps = self.settings.get(name) or {}
        is_valid = isinstance(steps, dict) and all(
            isinstance(s or {}, dict) for s in steps.values()
        )
        require(is_valid, f"the recipe's `{name}` must map names to settings")
        return {
            str(k): {"model": str(k), **config.flatten(step or {})} for k, step in steps.items()
        }

    def _path(self, value: Any) -> Path:
        first, _, rest = str(value).partition("/")
        return (
            self.folders[first] / rest if first in self.folders else Path(str(value)).expanduser()
        )

    def _with_paths(self, step: Mapping[str, Any]) -> dict[str, Any]:
        def is_step(key: str, value: Any) -> bool:
            return key.rpartition(".")[2] in ("model", "weights") and value in self.folders

        return {k: str(self.folders[v]) if is_step(k, v) else v for k, v in step.items()}

    def _mix(self, step: dict[str, Any]) -> None:
        step |= {name: self._path(step[name]).absolute() for name in ("speech", "noise")}
        folder = self.folders["mix"] = _folder(self.out, "mix", [step, self.seed])
        if not (folder / "speech.txt").exists():
            make_mixtures(folder, self.seed, **step)

    def _train(self, name: str, step: Mapping[str, Any]) -> None:
        settings = {"seed": self.seed} | self._with_paths(step)
        given = {key: settings.pop(key, None) for key in vars(Sources())}
        sources = Sources(**{key: self._path(value) for key, value in given.items() if value})
        folder = _folder(self.out, name, [settings, sources])
        settings.setdefault("cache", str(self.out / "cache"))
        train(settings.pop("model"), sources, folder, settings, self.device)
        self.folders[name] = folder

    def _model(self, name: str, step: Mapping[str, Any], *data: Path) -> tuple[Path, Any]:
        settings = self._with_paths(step)
        folder = _folder(self.out, name, [settings, data])
        settings.pop("strength", None)
        return folder, load(settings.pop("model"), **settings)

    def _score(
        self,
        name: str,
        clean: Path,
        estimate: Path,
        folder: Path,
        metrics: list[str],
        results: Results,
    ) -> None:
        evaluation = evaluate(clean, estimate, metrics=metrics)
        write_report(evaluation, folder)
        summary = evaluation.summary()
        results.rows.append(
            {"system": name, **summary["mean"], "files": min(summary["count"].values())}
        )
        results.failed |= evaluation.failed

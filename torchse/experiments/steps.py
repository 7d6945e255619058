"""The steps of one resolved recipe: mix, train, enhance and score.

Each step's folder is named after a digest of its settings. So a recipe resumes when run again, the
points of a sweep share the steps that they have in common, and nothing is overwritten.
"""

import dataclasses
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torchse import config
from torchse.audio.listing import find_recordings
from torchse.batch.job import enhance_files
from torchse.enhancer import Enhancer
from torchse.errors import require, unknown
from torchse.evaluation.report import write_report
from torchse.evaluation.scoring import evaluate, metric_names
from torchse.experiments import mixtures
from torchse.experiments.atoms import learn_atoms, save_atoms, similarity
from torchse.models import load
from torchse.training import processes
from torchse.training.train import Sources, train

INPUT = "noisy input"
Row = dict[str, Any]


def folder_for(out: Path, name: str, settings: Any) -> Path:
    digest = hashlib.sha256(json.dumps(settings, default=str).encode()).hexdigest()[:8]
    return out / f"{name.replace('/', '-').replace(' ', '_')}-{digest}"


@dataclasses.dataclass(frozen=True)
class Test:
    noisy: str
    clean: str
    metrics: Iterable[str] = ("pesq", "stoi", "si_sdr")
    gains: Iterable[str] = ()  # metrics to show as the gain over the noisy input
    by_folder: bool = False  # a row for each folder directly inside `noisy`
    atoms: bool = False  # also compare the atoms learnt from `noisy` with those from `clean`


class Steps:
    """A path that starts with an earlier step's name lies in that step's folder."""

    def __init__(self, recipe: Mapping[str, Any], out: Path, device: str | None) -> None:
        self.recipe, self.out, self.device = recipe, out, device
        self.seed, self.failed = recipe.get("seed", 0), False
        self.folders: dict[str, Path] = {}

    def run(self) -> list[Row]:
        mixes, models, systems = (self._named(section) for section in ("mix", "train", "systems"))
        require(bool(mixes or models or systems), "a recipe needs `mix`, `train` or `systems`")
        test = _checked(Test, "test", self.recipe.get("test")) if systems else None
        if test:
            metric_names([*test.metrics, *test.gains])
        for name, step in mixes.items():
            self._mix(name, step)
        for name, step in models.items():
            self._train(name, self._with_model(name, step))
        if test is None or not processes.is_first():
            return []
        return list(self._test(test, {n: self._with_model(n, step) for n, step in systems.items()}))

    def _named(self, section: str) -> dict[str, dict[str, Any]]:
        steps = self.recipe.get(section) or {}
        fits = isinstance(steps, dict) and all(isinstance(s or {}, dict) for s in steps.values())
        require(fits, f"the recipe's `{section}` must map names to settings")
        return {str(name): step or {} for name, step in steps.items()}

    def _path(self, value: Any) -> Path:
        first, _, rest = str(value).partition("/")
        return (
            self.folders[first] / rest if first in self.folders else Path(str(value)).expanduser()
        )

    def _with_model(self, name: str, step: Mapping[str, Any]) -> dict[str, Any]:
        """Dotted settings, with earlier steps as folders. The model defaults to the name."""
        settings = {"model": name, **config.flatten(step)}
        for key, value in settings.items():
            if (
                key.rpartition(".")[2] in ("model", "weights", "front_end")
                and value in self.folders
            ):
                settings[key] = str(self.folders[value])
        return settings

    def _mix(self, name: str, step: dict[str, Any]) -> None:
        mix = _checked(mixtures.Mix, name, step)
        if isinstance(mix.noise, Mapping):
            noises = {kind: self._path(path).absolute() for kind, path in mix.noise.items()}
        else:  # a folder, in which each recording is a noise
            found = find_recordings(self._path(mix.noise).absolute())
            noises = {r.name.rpartition(".")[0].replace("/", "-"): r.path for r in found}
        mix = dataclasses.replace(mix, speech=self._path(mix.speech).absolute(), noise=noises)
        folder = self.folders[name] = folder_for(self.out, name, [mix, self.seed])
        if not (folder / mixtures.DONE).exists():
            mix.write(folder, self.seed)

    def _train(self, name: str, step: dict[str, Any]) -> None:
        settings = {"seed": self.seed} | step
        given = {key: settings.pop(key, None) for key in vars(Sources())}
        sources = Sources(**{key: self._path(value) for key, value in given.items() if value})
        folder = self.folders[name] = folder_for(self.out, name, [settings, sources])
        settings.setdefault("cache", str(self.out / "cache"))
        train(settings.pop("model"), sources, folder, settings, self.device)

    def _test(self, test: Test, systems: Mapping[str, dict[str, Any]]) -> Iterator[Row]:
        noisy, clean = self._path(test.noisy), self._path(test.clean)
        models = {name: _load(step) for name, step in systems.items()}  # mistakes show at once
        before = self._score(test, clean, noisy, folder_for(self.out, INPUT, [noisy, clean]))
        scores = {INPUT: before}
        for name, step in systems.items():
            folder, strength = (
                folder_for(self.out, name, [step, noisy, clean]),
                step.get("strength", 1.0),
            )
            summary = enhance_files(
                noisy, folder / "audio", models[name], strength, self.device, overwrite=True
            )
            self.failed |= bool(summary.failures)
            scores[name] = self._score(test, clean, folder / "audio", folder)
            for group, row in scores[name].items() if test.atoms else ():
                if models[name].stages[0].name() == "scrnmf":
                    row["atom_similarity"] = _atoms(
                        models[name], noisy / group, clean, folder / group
                    )
        for group, inputs in sorted(before.items(), key=lambda item: _natural(item[0])):
            for name, by_group in scores.items():
                row = dict(by_group.get(group, {}))
                for metric in test.gains:
                    ours, theirs = row.pop(metric, None), inputs[metric]
                    row[f"{metric}_gain"] = None if None in (ours, theirs) else ours - theirs
                yield ({"set": group} if test.by_folder else {}) | {"system": name} | row

    def _score(self, test: Test, clean: Path, estimate: Path, folder: Path) -> dict[str, Row]:
        """The means of each group of files, and the fewest files behind any of them."""
        evaluation = evaluate(clean, estimate, metrics=[*test.metrics, *test.gains])
        write_report(evaluation, folder)
        self.failed |= evaluation.failed
        groups = defaultdict(list)
        for row in evaluation.rows:
            is_grouped = test.by_folder and "/" in row.file
            groups[row.file.partition("/")[0] if is_grouped else ""].append(row)
        means = {}
        for group, rows in groups.items():
            summary = dataclasses.replace(evaluation, rows=rows).summary()
            means[group] = summary["mean"] | {"files": min(summary["count"].values())}
        return means


def _checked(kind: Any, name: str, settings: Any) -> Any:
    fields = dataclasses.fields(kind)
    needed = [field.name for field in fields if field.default is dataclasses.MISSING]
    is_whole = isinstance(settings, dict) and all(key in settings for key in needed)
    require(is_whole, f"the recipe's `{name}` needs {' and '.join(needed)}")
    for key in settings.keys() - {field.name for field in fields}:
        raise unknown(f"setting of `{name}`,", key, (field.name for field in fields))
    return kind(**settings)


def _natural(name: str) -> list[Any]:
    """A sort key that puts 5dB before 10dB."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


def _load(step: Mapping[str, Any]) -> Enhancer:
    return load(step["model"], **{k: v for k, v in step.items() if k not in ("model", "strength")})


def _atoms(model: Enhancer, noisy: Path, clean: Path, out: Path) -> float:
    learnt = {"noisy": learn_atoms(model, noisy), "clean": learn_atoms(model, clean)}
    for name, atoms in learnt.items():
        save_atoms(atoms, model.sample_rate, out / f"{name}_atoms")
    return similarity(*learnt.values())

"""The steps of one resolved recipe: mix, train, enhance and score.

Each step's folder is named after a digest of its settings and its inputs' contents. So a recipe
resumes when run again, the points of a sweep share their common steps, and nothing is stale.
"""

import dataclasses
import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torchse.audio.digests import content_digest, digest_of
from torchse.audio.listing import find_recordings
from torchse.config.overrides import flatten
from torchse.core.enhancer import Enhancer
from torchse.errors import require, require_known, require_path
from torchse.evaluation.recognition import WordErrors
from torchse.evaluation.reporting.page import INPUT
from torchse.evaluation.reporting.scores import write_scores
from torchse.evaluation.reporting.statistics import natural
from torchse.evaluation.scores import Evaluation, Row, mean, named_alike, on_shared_files
from torchse.evaluation.scoring import evaluate, metric_names
from torchse.experiments import mixtures
from torchse.experiments.atoms import learn_atoms, save_atoms, similarity
from torchse.experiments.identification import Speakers
from torchse.experiments.rooms import Rooms
from torchse.jobs.job import Machines, enhance_files
from torchse.jobs.treatment import Treatment
from torchse.models.loading import load
from torchse.system.unfinished import atomic
from torchse.training import processes
from torchse.training.sources import Sources
from torchse.training.train import contents, train

Line = dict[str, Any]  # of the recipe's table
FOLDER = "folder"  # the one setting of a system that is another tool's outputs
INPUTS = "inputs.digest"
SIMULATIONS = {"rooms": Rooms, "speakers": Speakers}  # tests that make their own audio


def folder_for(out: Path, name: str, settings: Any) -> Path:
    digest = hashlib.sha256(json.dumps(settings, default=str).encode()).hexdigest()[:8]
    return out / f"{name.replace('/', '-').replace(' ', '_')}-{digest}"


def folder_for_inputs(out: Path, name: str, settings: Any, inputs: Any) -> Path:
    """The first inputs get the folder of these settings, and any others one of their own."""
    folder = folder_for(out, name, settings)
    digest = digest_of(inputs)
    if not (folder / INPUTS).exists():
        with atomic(folder / INPUTS) as part:
            part.write_text(digest)
    is_same = (folder / INPUTS).read_text() == digest
    return folder if is_same else folder_for(out, name, [settings, digest])


@dataclasses.dataclass(frozen=True)
class Test:
    noisy: str
    clean: str
    metrics: Iterable[str] = ("pesq", "stoi", "si_sdr")
    gains: Iterable[str] = ()  # metrics to show as the gain over the noisy input
    by_folder: bool = False  # a row for each folder directly inside `noisy`
    atoms: bool = False  # also compare the atoms learnt from `noisy` with those from `clean`
    transcripts: str | None = None  # these three are as for `torchse evaluate`
    asr: str | None = None
    language: str | None = None


class Steps:
    """A path that starts with an earlier step's name lies in that step's folder."""

    def __init__(self, recipe: Mapping[str, Any], out: Path, device: str | None) -> None:
        self.recipe = recipe
        self.out = out
        self.device = device
        self.seed = recipe.get("seed", 0)
        self.failed = False
        self.folders: dict[str, Path] = {}
        self.scores: dict[str, list[Row]] = defaultdict(list)  # each system's, by file
        self._atoms = functools.cache(learn_atoms)

    def run(self) -> list[Line]:
        mixes, models, systems = (self._named(section) for section in ("mix", "train", "systems"))
        require(bool(mixes or models or systems), "a recipe needs `mix`, `train` or `systems`")
        kind = next((kind for kind in SIMULATIONS if kind in self.recipe), "test")
        test = None
        if systems:
            test = _checked(SIMULATIONS.get(kind, Test), kind, self.recipe.get(kind))
        if isinstance(test, Test):
            metric_names([*test.metrics, *test.gains], bool(test.transcripts))
        for name, step in mixes.items():
            self._mix(name, step)
        for name, step in models.items():
            self._train(name, self._with_model(name, step))
        if test is None or not processes.is_first():
            return []
        systems = {name: self._with_model(name, step) for name, step in systems.items()}
        if kind == "test":
            return list(self._test(test, systems))
        return list(self._simulate(kind, test, systems))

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
        settings = {"model": name, **flatten(step)}
        for key, value in settings.items():
            if (
                key.rpartition(".")[2] in ("model", "weights", "front_end")
                and value in self.folders
            ):
                settings[key] = str(self.folders[value])
        return settings

    def _located(self, step: Any) -> Any:
        """A step with absolute paths for its speech and its noises."""
        if isinstance(step.noise, Mapping):
            noises = {kind: self._path(path).absolute() for kind, path in step.noise.items()}
        else:  # a folder, in which each recording is a noise
            found = find_recordings(self._path(step.noise).absolute())
            noises = {r.name.rpartition(".")[0].replace("/", "-"): r.path for r in found}
        return dataclasses.replace(step, speech=self._path(step.speech).absolute(), noise=noises)

    def _contents(self, source: Path) -> str:
        return content_digest(find_recordings(source), self.out / "cache")

    def _mix(self, name: str, step: dict[str, Any]) -> None:
        mix = self._located(_checked(mixtures.Mix, name, step))
        inputs = [self._contents(path) for path in (mix.speech, *mix.noise.values())]
        inputs.append(str(mix.sample_rate))
        folder = self.folders[name] = folder_for_inputs(self.out, name, [mix, self.seed], inputs)
        if not (folder / mixtures.DONE).exists():
            mix.write(folder, self.seed)

    def _train(self, name: str, step: dict[str, Any]) -> None:
        settings = {"seed": self.seed} | step
        given = {key: settings.pop(key, None) for key in vars(Sources())}
        sources = Sources(**{key: self._path(value) for key, value in given.items() if value})
        inputs = contents(settings["model"], sources, settings, self.out / "cache")
        folder = self.folders[name] = folder_for_inputs(self.out, name, [settings, sources], inputs)
        settings.setdefault("cache", str(self.out / "cache"))
        train(settings.pop("model"), sources, folder, settings, self.device)

    def _simulate(
        self, kind: str, test: Any, systems: Mapping[str, dict[str, Any]]
    ) -> Iterator[Line]:
        require(
            not any("strength" in step for step in systems.values()), f"`{kind}` takes no strength"
        )
        test = self._located(test)
        models = {name: _load(step) for name, step in systems.items()}
        for system, row in test.run(
            models, folder_for(self.out, kind, [test, systems, self.seed]), self.seed
        ):
            self.scores[system].append(row)
        for group, by_system in self._groups(by_folder=True).items():
            for system, rows in by_system.items():
                metrics = dict.fromkeys(metric for row in rows for metric in row.scores)
                means = {metric: mean(rows, metric) for metric in metrics}
                yield {"set": group, "system": system} | means | {"files": len(rows)}

    def _test(self, test: Test, systems: Mapping[str, dict[str, Any]]) -> Iterator[Line]:
        given = {name: self._path(step[FOLDER]) for name, step in systems.items() if FOLDER in step}
        for name, path in given.items():  # mistakes show at once
            require_path(path)
            is_plain = systems[name].keys() <= {FOLDER, "model"}
            require(is_plain, f"`{name}` has a folder, so it takes no settings")
        models = {name: _load(step) for name, step in systems.items() if name not in given}
        words = None
        if test.transcripts:
            words = WordErrors(self._path(test.transcripts), test.asr, test.language, self.device)
        metrics = metric_names([*test.metrics, *test.gains], bool(words))
        noisy = self._path(test.noisy)
        clean = self._path(test.clean)
        inputs = noisy, clean, self._contents(noisy)
        folders = {
            name: folder_for(self.out, name, [systems.get(name), *inputs])
            for name in (INPUT, *systems)
        }
        for name, folder in folders.items():
            audio = given.get(name, noisy)
            if name in models:
                audio = self._enhance(noisy, folder / "audio", models[name], systems[name])
            self._keep(name, evaluate(clean, audio, metrics=metrics, word_errors=words), folder)
        self.scores.update(named_alike(self.scores))
        for group, by_system in self._groups(test.by_folder).items():
            for name, line in _lines(by_system, metrics, test).items():
                if test.atoms and name in models and models[name].stages[0].name() == "scrnmf":
                    sources = {"noisy": noisy / group, "clean": clean}
                    line |= self._compare_atoms(models[name], sources, folders[name] / group)
                yield ({"set": group} if test.by_folder else {}) | line

    def _enhance(self, noisy: Path, out: Path, model: Enhancer, step: Mapping[str, Any]) -> Path:
        strength = step.get("strength", 1.0)
        machines = Machines(self.device, half=False)
        summary = enhance_files(
            noisy, out, model, Treatment(strength), machines=machines, overwrite=True
        )
        self.failed |= bool(summary.failures)
        return out

    def _keep(self, system: str, evaluation: Evaluation, folder: Path) -> None:
        write_scores(evaluation, folder)
        self.failed |= evaluation.failed
        self.scores[system] = evaluation.rows

    def _compare_atoms(self, model: Enhancer, sources: Mapping[str, Path], out: Path) -> Line:
        learnt = {role: self._atoms(model, source) for role, source in sources.items()}
        for role, atoms in learnt.items():
            save_atoms(atoms, model.sample_rate, out / f"{role}_atoms")
        return {"atom_similarity": similarity(*learnt.values())}

    def _groups(self, by_folder: bool) -> dict[str, dict[str, list[Row]]]:
        """The rows by top-level folder, and then by system."""
        groups = defaultdict[str, dict[str, list[Row]]](dict)
        for system, rows in self.scores.items():
            for row in rows:
                group = row.file.partition("/")[0] if by_folder and "/" in row.file else ""
                groups[group].setdefault(system, []).append(row)
        return {group: groups[group] for group in sorted(groups, key=natural)}


def _lines(systems: Mapping[str, list[Row]], metrics: list[str], test: Test) -> dict[str, Line]:
    """Each system's means, over the files that all of them have a score for."""
    compared = {metric: on_shared_files(systems, metric) for metric in metrics}
    lines = {}
    for name in systems:
        means = {metric: mean(rows[name], metric) for metric, rows in compared.items()}
        line: Line = {"system": name}
        line |= {metric: means[metric] for metric in metrics if metric not in test.gains}
        line["files"] = min(len(rows[name]) for rows in compared.values())
        for metric in test.gains:
            ours = means[metric]
            theirs = mean(compared[metric].get(INPUT, []), metric)
            line[f"{metric}_gain"] = None if ours is None or theirs is None else ours - theirs
        lines[name] = line
    return lines


def _checked(kind: Any, name: str, settings: Any) -> Any:
    fields = dataclasses.fields(kind)
    needed = [field.name for field in fields if field.default is dataclasses.MISSING]
    is_whole = isinstance(settings, dict) and all(key in settings for key in needed)
    require(is_whole, f"the recipe's `{name}` needs {' and '.join(needed)}")
    require_known(f"setting of `{name}`,", settings, (field.name for field in fields))
    return kind(**settings)


def _load(step: Mapping[str, Any]) -> Enhancer:
    return load(step["model"], **{k: v for k, v in step.items() if k not in ("model", "strength")})

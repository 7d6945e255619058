"""`torchse train`: from a model, corpora and settings to a folder that works as a model."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from torchse import checkpoint, config
from torchse.audio.digests import content_digest, digest_of, file_digest
from torchse.audio.listing import find_recordings
from torchse.devices import choose_device
from torchse.enhancer import Enhancer
from torchse.errors import require, require_path, unknown
from torchse.methods.lle import LLE
from torchse.methods.separation import SeparationStage
from torchse.models import load, own_files
from torchse.training import processes
from torchse.training.cache import cached_corpus, cached_pairs
from torchse.training.corpus import Corpus
from torchse.training.dictionary import DictionarySettings, learn_dictionary
from torchse.training.examples import Batches, Pairs
from torchse.training.exemplars import ExemplarSettings, collect_exemplars
from torchse.training.loop import LoopSettings, Trainer
from torchse.training.mixing.arrays import ArrayMixer
from torchse.training.mixing.mixer import Mixer
from torchse.training.mixing.settings import MixSettings
from torchse.training.pictures import draw_run
from torchse.training.plan import change, pick, preset, resolve
from torchse.training.record import check_folder, claim, kept_defaults

log = logging.getLogger(__name__)

LEAST_SECONDS = {"speech": 2, "pairs": 2, "noise": 0.5}
KNOWN_NOISE_TIE = 0.5  # trained noise atoms need less help from the noise tracker


@dataclass(frozen=True)
class Sources:
    speech: Path | None = None
    noise: Path | None = None
    clean: Path | None = None
    noisy: Path | None = None

    def given(self) -> dict[str, Path]:
        return {name: Path(path) for name, path in vars(self).items() if path is not None}


def train(
    model: str,
    sources: Sources,
    out: Path,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> None:
    """`settings` has dotted keys: `train` picks a preset from `conf/train`, the keys of that preset
    and of `data` change it, and all others are the model's."""
    plan, model_settings = resolve(model, dict(settings or {}))
    for path in sources.given().values():
        require_path(path)
    known = config.flatten(plan)
    given = [key for key in config.flatten(settings or {}) if key in known]
    if earlier := check_folder(out):
        for key, value in kept_defaults(earlier, given).items():
            if key in known:
                change(plan, key, value)
    chosen, description = choose_device(device)
    with processes.joined(chosen) as chosen, torch.random.fork_rng(devices=[]):
        torch.manual_seed(plan["seed"])
        fresh = {"weights": None} if plan.get("from_scratch") else {}
        enhancer = load(model, **fresh | model_settings)
        if plan["method"] == "dictionary":
            enhancer = load(model, **_for_new_atoms(enhancer, sources) | model_settings)
        is_shared = plan["method"] == "gradient"
        require(is_shared or processes.count() == 1, "only the gradient loop runs under torchrun")
        log.info("training on %s", description)
        record = {"model": model, "model_settings": model_settings, **plan, "given": given}
        record["preset"] = preset(model, settings or {})
        record |= {name: str(path.resolve()) for name, path in sources.given().items()}
        run = {"dictionary": _fit_dictionaries, "exemplars": _collect, "gradient": _descend}
        with processes.first_goes_first():
            record["contents"] = contents(model, sources, settings or {}, _cache(out, plan))
            claim(out, record, earlier)
        if is_shared or not (out / checkpoint.FILE_NAME).exists():
            run[plan["method"]](enhancer, sources, out, plan, chosen)
    if processes.is_first():
        draw_run(out)
    log.info("trained model: %s", out)


def contents(
    model: str, sources: Sources, settings: Mapping[str, Any], cache: Path
) -> dict[str, str]:
    """Digests of all the user's files that a run starts from."""
    weights = {key: value for key, value in settings.items() if key.endswith("weights")}
    files = own_files(model, weights)
    if front_end := settings.get("front_end"):
        files += own_files(str(front_end), {})
    corpora = {name: find_recordings(path) for name, path in sources.given().items()}
    digests = {name: content_digest(found, cache) for name, found in corpora.items()}
    return digests | {"model": digest_of(*map(file_digest, files))}


def _cache(out: Path, plan: Mapping[str, Any]) -> Path:
    return Path(plan["cache"] or out / "cache")


def _corpora(
    model: Enhancer, sources: Sources, out: Path, plan: Mapping[str, Any]
) -> dict[str, Corpus]:
    cache, given = _cache(out, plan), sources.given()
    with processes.first_goes_first():
        if "noisy" in given:
            corpora = {
                "pairs": cached_pairs(given["noisy"], given["clean"], model.sample_rate, cache)
            }
        else:
            corpora = {
                name: cached_corpus(path, model.sample_rate, cache) for name, path in given.items()
            }
    for name, corpus in corpora.items():
        seconds, least = len(corpus.samples) / corpus.sample_rate, LEAST_SECONDS[name]
        require(seconds >= least, f"{seconds:.2f} s of {name} is too little: it takes {least} s")
    groups = set[str]().union(*(corpus.group_lengths() for corpus in corpora.values()))
    for name in (_holdout(plan) | set(map(str, plan.get("only", [])))) - groups:
        raise unknown("speaker or kind of noise", name, groups)
    return corpora


def _holdout(plan: Mapping[str, Any]) -> set[str]:
    return set(map(str, plan["holdout"]))


def _for_new_atoms(model: Enhancer, sources: Sources) -> dict[str, Any]:
    """Settings that were tuned together with the old dictionaries don't suit the new ones."""
    settings: dict[str, Any] = {}
    for index, stage in enumerate(model.stages):
        if isinstance(stage, SeparationStage):
            if sources.speech and any(readout.any() for readout in stage.log_readout.values()):
                settings |= {f"{index}.{name}": stage.defaults()[name] for name in stage.tunables()}
            if sources.noise:
                settings[f"{index}.tie"] = KNOWN_NOISE_TIE
    return settings


def _fit_dictionaries(
    model: Enhancer, sources: Sources, out: Path, plan: Mapping[str, Any], device: torch.device
) -> None:
    given = sources.given()
    require(
        bool(given) and given.keys() <= {"speech", "noise"},
        "dictionaries are learnt from --speech, --noise or both; for pairs, add train=finetune",
    )
    stages = [stage for stage in model.stages if isinstance(stage, SeparationStage)]
    require(bool(stages), "the model has no dictionaries")
    for source, corpus in _corpora(model, sources, out, plan).items():
        require(plan["atoms"][source] > 0, f"atoms.{source} must be positive")
        for stage in stages:
            nmf, settings = stage.factoriser(plan["atoms"][source]), pick(DictionarySettings, plan)
            with SummaryWriter(out / "logs") as board:
                record = functools.partial(board.add_scalar, f"train/{source} divergence")
                atoms = learn_dictionary(
                    corpus.without(_holdout(plan)),
                    source == "speech",
                    model,
                    nmf,
                    settings,
                    device,
                    record,
                )
            stage.set_atoms(source, atoms.cpu())
    checkpoint.save(model, out)


def _collect(
    model: Enhancer, sources: Sources, out: Path, plan: Mapping[str, Any], device: torch.device
) -> None:
    _require_mixtures(sources)
    require(not model.is_array, "exemplars are collected after single-channel stages")
    index = next((i for i, stage in enumerate(model.stages) if isinstance(stage, LLE)), -1)
    require(index >= 0, "the model has no LLE post-filter")
    if plan["front_end"]:
        front_end = load(str(plan["front_end"])).stages
        model, index = Enhancer([*front_end, *model.stages[index:]]), len(front_end)
    corpora = {
        name: c.without(_holdout(plan)) for name, c in _corpora(model, sources, out, plan).items()
    }
    if plan["only"]:
        speakers = "pairs" if "pairs" in corpora else "speech"
        corpora[speakers] = corpora[speakers].only(set(map(str, plan["only"])))
    batches = _batches(model, corpora, plan, device)
    collect_exemplars(model.to(device).eval(), index, batches, pick(ExemplarSettings, plan))
    checkpoint.save(model, out)


def _descend(
    model: Enhancer, sources: Sources, out: Path, plan: Mapping[str, Any], device: torch.device
) -> None:
    _require_mixtures(sources)
    for label in map(str, plan["freeze"]):
        frozen = [s for i, s in enumerate(model.stages) if label in (str(i), s.name())]
        if not frozen:
            raise unknown("stage", label, (stage.name() for stage in model.stages))
        for stage in frozen:
            stage.requires_grad_(False)
    trainer = Trainer(model, pick(LoopSettings, plan), device, out)
    training, validation = {}, {}
    for name, corpus in _corpora(model, sources, out, plan).items():
        training[name], validation[name] = corpus.split(_holdout(plan), plan["validation_share"])
    trainer.run(*(_batches(model, part, plan, device) for part in (training, validation)))


def _require_mixtures(sources: Sources) -> None:
    require(
        sources.given().keys() in ({"speech", "noise"}, {"clean", "noisy"}),
        "this model trains on --speech with --noise, or on --clean with --noisy",
    )


def _batches(
    model: Enhancer, corpora: Mapping[str, Corpus], plan: Mapping[str, Any], device: torch.device
) -> Batches:
    if "pairs" in corpora:
        require(not model.is_array, "an array model trains on --speech with --noise")
        return Pairs(corpora["pairs"], plan["data"]["seconds"], device)
    mixer = Mixer(corpora["speech"], corpora["noise"], pick(MixSettings, plan["data"]), device)
    return ArrayMixer(mixer, model.reference) if model.is_array else mixer

"""The settings of a training run, as structured configs. The files in `conf/train` explain them."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from omegaconf import OmegaConf

from torchse.config.composing import compose
from torchse.config.files import options
from torchse.config.overrides import flatten, override
from torchse.errors import require, require_known
from torchse.training.mixing.settings import MixSettings


@dataclass
class TrainingPlan:
    method: str
    batch_size: int
    holdout: list[Any]
    cache: str | None
    seed: int

    def __post_init__(self) -> None:
        for key, value in self.flat().items():
            is_counted = key in POSITIVE or key.startswith("atoms.")
            require(
                not is_counted or value is None or value > 0, f"{key} must be a positive number"
            )

    def flat(self) -> dict[str, Any]:
        return flatten(dataclasses.asdict(self))

    @property
    def held_out(self) -> set[str]:
        return set(map(str, self.holdout))


POSITIVE = {"steps", "minutes", "batch_size", "batches", "lr", "decay_share", "validate_every"}
POSITIVE |= {"validation_clips", "validation_share", "count", "frames_each"}


@dataclass
class LossWeights:
    spectral: float
    log_spectral: float
    snr: float
    si_sdr: float
    perceptual: float
    intelligibility: float
    treble: float


@dataclass
class GradientPlan(TrainingPlan):
    from_scratch: bool
    treble_only: bool
    steps: int
    minutes: float | None
    batches: int | None
    lr: float
    relative_lr: float
    weight_decay: float
    warmup_steps: int
    decay_share: float
    clip_norm: float
    bfloat16: bool | None
    loaders: int | None
    freeze: list[Any]
    loss: LossWeights
    validate_every: int
    validation_clips: int
    validation_share: float
    data: MixSettings


@dataclass
class AtomCounts:
    speech: int
    noise: int


@dataclass
class DictionaryPlan(TrainingPlan):
    steps: int
    crop_seconds: float
    iterations: int
    forgetting: float
    atoms: AtomCounts


@dataclass
class ExemplarPlan(TrainingPlan):
    front_end: str | None
    count: int
    frames_each: int
    only: list[Any]
    data: MixSettings


PLANS = {"gradient": GradientPlan, "dictionary": DictionaryPlan, "exemplars": ExemplarPlan}


def make_plan(
    preset: str, changes: Mapping[str, Any] | None = None, others: Iterable[str] = ()
) -> Any:
    """`others` are further keys to suggest for a mistyped one."""
    presets = options("train")
    require_known("training preset", [preset], presets)
    written = compose(presets[preset])
    config: Any = OmegaConf.merge(OmegaConf.structured(PLANS[written["method"]]), written)
    override(config, changes or {}, others=others)
    return cast(TrainingPlan, OmegaConf.to_object(config))

"""Setting a model up for the gradient loop."""

from collections.abc import Mapping
from typing import Any

from torchse.core.enhancer import Enhancer
from torchse.errors import require_known
from torchse.models import checkpoint
from torchse.models.loading import SHIPPED_TREBLE, load
from torchse.models.registry import make_stage
from torchse.training.loop import Trainer
from torchse.training.plans import GradientPlan
from torchse.training.run import Run
from torchse.training.sources import batches_for


def train_by_gradient(name: str, settings: Mapping[str, Any], plan: GradientPlan, run: Run) -> None:
    run.sources.require_mixtures()
    if plan.treble_only:
        model = _with_treble(load(name, **settings).requires_grad_(False), plan.from_scratch)
    else:
        fresh = {"weights": None} if plan.from_scratch else {}
        model = load(name, **{**fresh, **settings})
    _freeze(model, set(map(str, plan.freeze)))
    trainer = Trainer(model, plan, run.device, run.out)
    training = {}
    validation = {}
    for role, corpus in run.corpora(trainer.sample_rate, plan.held_out).items():
        training[role], validation[role] = corpus.split(plan.held_out, plan.validation_share)
    parts = training, validation
    trainer.run(*(batches_for(model, part, plan.data, trainer.mixing_device) for part in parts))


def _with_treble(model: Enhancer, is_new: bool) -> Enhancer:
    """With the treble as a stage of its own, which is then trained and saved with the others."""
    last = model.stages[-1]
    if last.needs.is_treble and not is_new:
        last.requires_grad_(True)
        return model
    weights = None if is_new else checkpoint.read(SHIPPED_TREBLE)[0].weights
    stages = [stage for stage in model.stages if not stage.needs.is_treble]
    return Enhancer([*stages, make_stage("treble", None, {}, weights)])


def _freeze(model: Enhancer, labels: set[str]) -> None:
    own_labels = [{str(index), stage.name()} for index, stage in enumerate(model.stages)]
    require_known("stage", labels, set[str]().union(*own_labels))
    for stage, own in zip(model.stages, own_labels, strict=True):
        if own & labels:
            stage.requires_grad_(False)

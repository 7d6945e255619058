"""`torchse models`: the shipped models, or every effective setting of one."""

import dataclasses
from typing import Any

from torchse.config.files import options, read_yaml
from torchse.system.tables import Table

FRAMING_MEANINGS = {
    "sample_rate": "in Hz; other rates are converted",
    "n_fft": "samples in each frame",
    "hop": "samples between frames",
}


def shipped_models() -> Table:
    cards = {name: read_yaml(path) for name, path in options("model").items()}
    columns = "channels", "paper", "description"
    rows = ([name, *map(card.get, columns)] for name, card in cards.items())
    return [["model", "channels", "paper", "good for"], *rows]


def effective_settings(name: str, settings: dict[str, Any]) -> Table:
    from torchse.core import domains
    from torchse.models.cascades import describe
    from torchse.models.loading import build
    from torchse.models.registry import settings_of

    cascade = describe(name)
    cascade.change(settings)
    model = build(cascade)
    rows: list[list[Any]] = []
    for stage, entry in zip(model.stages, cascade.entries, strict=True):
        declared = settings_of(stage.name())
        for key, value in stage.settings().items():
            span = declared[key].span if key in declared else ""
            meaning = declared[key].meaning if key in declared else ""
            note = " (tunable)" if key in stage.tunables() else ""
            rows.append([stage.name(), key, _as_typed(value), span, meaning + note])
        for key, value in dataclasses.asdict(stage.framing).items():
            is_used = key == "sample_rate" or stage.needs.domain is domains.spectra
            if is_used and not stage.needs.any_rate:
                rows.append([stage.name(), key, str(value), "", FRAMING_MEANINGS[key]])
        if stage.weights():
            source = getattr(entry.weights, "name", "null")
            rows.append([stage.name(), "weights", source, "", "a checkpoint, or null for none"])
    treble = cascade.treble or ("network" if model.treble else "statistical")
    meaning = "what cleans the band above the model's"
    rows.append(["", "treble", treble, "network, statistical, a checkpoint", meaning])
    rows.append(["", "train", cascade.train, ", ".join(options("train")), "its training preset"])
    return [["stage", "setting", "value", "range", "meaning"], *rows]


def _as_typed(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value).lower() if isinstance(value, bool) else str(value)

"""Pictures of a training run, with the `plot` extra: its curves and its dictionaries."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from torchse.errors import has_modules, install_hint
from torchse.models import checkpoint
from torchse.system.unfinished import atomic

log = logging.getLogger(__name__)


def draw_run(out: Path) -> None:
    """Write `curves.png` and `dictionaries.png`, if the run has such things."""
    if not has_modules("matplotlib"):
        log.info("for pictures of the training, %s", install_hint("plot"))
        return
    for name, figure in (("curves", _curves(out / "logs")), ("dictionaries", _dictionaries(out))):
        if figure:
            save_figure(figure, out / f"{name}.png")


def save_figure(figure: Any, path: Path) -> None:
    with atomic(path) as part:
        figure.savefig(part, format="png", dpi=110)


def _panels(rows: int, columns: int, width: float) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width * columns, 3 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).flat


def _curves(logs: Path) -> Any:
    """A panel for each term of the loss, from TensorBoard's files."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    if not logs.is_dir():
        return None
    events = EventAccumulator(str(logs)).Reload()
    tags = events.Tags()["scalars"]
    terms = list(dict.fromkeys(tag.partition("/")[2] for tag in tags))
    if not terms:
        return None
    columns = min(3, len(terms))
    figure, axes = _panels(-(-len(terms) // columns), columns, 4.2)
    for term, axis in zip(terms, axes, strict=False):
        for part, style in (("train", {"alpha": 0.5}), ("validation", {"marker": "o"})):
            if f"{part}/{term}" in tags:
                points = [(event.step, event.value) for event in events.Scalars(f"{part}/{term}")]
                axis.plot(*zip(*points, strict=True), label=part, **style)
        axis.set(title=term, xlabel="step")
        axis.legend()
    for spare in figure.axes[len(terms) :]:
        spare.remove()
    return figure


def _dictionaries(out: Path) -> Any:
    """Each atom as a column, over the 50 dB below its peak."""
    found = [
        (f"{stage.name}: {key.partition('.')[2]}", logs.numpy(), stage.framing.sample_rate)
        for stage in checkpoint.read(out)
        for key, logs in sorted(stage.weights.items(), reverse=True)
        if stage.framing and key.startswith("log_atoms.")
    ]
    if not found:
        return None
    figure, axes = _panels(len(found), 1, 11)
    for (title, logs, rate), axis in zip(found, axes, strict=True):
        decibels = 20 / np.log(10) * (logs - logs.max(1, keepdims=True))
        image = draw_spectra(axis, decibels, rate)
        axis.set(title=title, xlabel="atom", ylabel="kHz")
        figure.colorbar(image, ax=axis, label="dB")
    return figure


def draw_spectra(axis: Any, decibels: np.ndarray, sample_rate: int) -> Any:
    """`(column, bin)`, over the 50 dB below 0."""
    extent = 0, len(decibels), 0, sample_rate / 2000
    style = {"origin": "lower", "aspect": "auto", "cmap": "magma", "interpolation": "nearest"}
    return axis.imshow(decibels.T, vmin=-50, vmax=0, extent=extent, **style)

"""`torchse enhance --report`: what was removed from each file, which needs no clean reference."""

import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchse.audio.converting import Converter
from torchse.audio.listing import is_single_file
from torchse.audio.microphones import open_recording
from torchse.audio.reading import Reader, resample
from torchse.errors import AudioError, require
from torchse.evaluation.reporting import erased
from torchse.evaluation.reporting.excerpts import Stretch, Survey
from torchse.evaluation.reporting.html import SIGNATURE, write_page
from torchse.evaluation.reporting.page import INPUT, Page, Pick, columns_of
from torchse.jobs.inputs import Shard
from torchse.jobs.plan import names_a_file
from torchse.jobs.running import Summary
from torchse.system.machine import starts_with
from torchse.system.tables import write_csv
from torchse.system.workers import Crash, map_items

log = logging.getLogger(__name__)

FRAME_SECONDS = 0.032
QUIET_SHARE = 0.2
LOUD_SHARE = 0.2
BLOCK_FRAMES = 1024  # read at once
OUTPUT = "enhanced"
MEASURES = {
    "noise_removed": "how far the input's quietest fifth was turned down",
    "loud_removed": "the same for its loudest fifth",
    "removed": "the same for the whole file",
    "range_before": "the loudest fifth over the quietest in the input, a rough SNR",
    "range_after": "the same frames in the output",
}
HEADER = ["file", *(f"{name}_db" for name in MEASURES), "output"]


class Removal(NamedTuple):
    measures: dict[str, float]
    erased: list[Stretch]


def report_path(source: Path, output: Path, shard: Shard | None, overwrite: bool) -> Path:
    """Beside the outputs. A report may replace an earlier one, but nothing else."""
    page = output / (shard or Shard()).label("report.html")
    if is_single_file(source):
        page = (
            output.with_suffix(".report.html")
            if names_a_file(output)
            else output / f"{source.stem}.report.html"
        )
    for path, start in ((page, SIGNATURE), (page.with_suffix(".csv"), ",".join(HEADER))):
        is_free = overwrite or not path.exists() or starts_with(path, start)
        require(is_free, f"{path} exists (not ours): add --overwrite to replace it")
    return page


def write_removal_report(summary: Summary, path: Path, workers: int | None, is_mixed: bool) -> None:
    """It reads the files again, so it also covers those that earlier runs made."""
    plan = summary.plan
    failures = dict(summary.failures)
    names = [plan.recordings[key].name for key in sorted(plan.outputs)]
    pairs = [(plan.recordings[k].paths, plan.folder / v) for k, v in sorted(plan.outputs.items())]
    removals = []
    for pair, result in zip(
        pairs,
        map_items(functools.partial(_removal, is_mixed), pairs, "measuring", workers, together=32),
        strict=True,
    ):
        if isinstance(result, Crash | str):
            failures[str(pair[0][0])] = f"not measured: {getattr(result, 'cause', result)}"
        removals.append(result if isinstance(result, Removal) else Removal({}, []))

    rows = (
        [name, *map(removal.measures.get, MEASURES), str(output), *_erased_cells(removal.erased)]
        for name, removal, (_, output) in zip(names, removals, pairs, strict=True)
    )
    write_csv(path.with_suffix(".csv"), [[*HEADER, "erased_seconds", "erased"], *rows])
    scores = columns_of([removal.measures for removal in removals])
    stretches = [(index, one) for index, removal in enumerate(removals) for one in removal.erased]
    page = Page(
        "What torchse removed",
        names,
        {OUTPUT: scores},
        versions=lambda index: {INPUT: pairs[index][0], OUTPUT: [pairs[index][1]]},
        picks=_picks(scores) if scores else [],
        erased=sorted(stretches, key=lambda item: -item[1].seconds),
        notes=[
            "These figures say what changed, not whether it sounds better.",
            *(f"{name}: {text}." for name, text in MEASURES.items()),
        ],
        folders={INPUT: plan.recordings[0].root, OUTPUT: plan.folder},
        units=dict.fromkeys(MEASURES, "dB"),
        failures=failures,
    )
    write_page(page, path)
    if stretches:
        log.warning("stretches in which a voice may have been removed: %d", len(stretches))
    log.info("report: %s", path)


def _erased_cells(stretches: list[Stretch]) -> tuple[float, str]:
    places = (f"channel {s.channel + 1}: {s.start:.1f} to {s.end:.1f} s" for s in stretches)
    return round(sum(stretch.seconds for stretch in stretches), 2), "; ".join(places)


def _picks(scores: dict[str, np.ndarray]) -> list[Pick]:
    def lost(survey: Survey) -> np.ndarray:
        return survey.powers[INPUT] - survey.powers[OUTPUT]

    def drop(survey: Survey) -> np.ndarray:
        return np.log(survey.powers[INPUT] / survey.powers[OUTPUT])

    loud = "Most removed from the loud parts", "heavy noise, or speech taken for noise"
    noisiest = "Noisiest results", "the least range between loud and quiet"
    quiet = "Most noise removed", "check that quiet speech survived"
    return [
        Pick(*loud, scores["loud_removed"], lost),
        Pick(*noisiest, -scores["range_after"], lambda survey: np.log(survey.powers[OUTPUT])),
        Pick(*quiet, scores["noise_removed"], drop),
    ]


def _removal(is_mixed: bool, pair: tuple[list[Path], Path]) -> Removal | str:
    powers = []
    stretches = list[Stretch]()
    start = 0.0
    try:
        with open_recording(pair[0]) as source, Reader(pair[1]) as output:
            for waves in _blocks(source, output, is_mixed):
                powers.append(_frame_powers(waves, round(FRAME_SECONDS * output.rate)))
                stretches += _erased(waves, output.rate, start)
                start += waves.shape[-1] / output.rate
    except AudioError as error:
        return str(error)
    return Removal(_measures(*np.concatenate(powers, 1)), erased.joined(stretches))


def _blocks(source: Reader, output: Reader, is_mixed: bool) -> Iterator[np.ndarray]:
    """`(2, channel, time)`. A short last block joins the one before, which shows it the noise."""
    size = BLOCK_FRAMES * round(FRAME_SECONDS * output.rate)
    converted = Converter(source, output.rate, None, None)

    def read() -> np.ndarray:
        before = converted.read(size)
        before = before / np.float32(2**15) if before.dtype == np.int16 else before
        after = output.read(size)
        if len(after) < len(before) and is_mixed:
            before = before[before.std(1).argmax(), None] if before.size else before[:1]
        samples = min(before.shape[1], after.shape[1])
        return np.stack([before[: len(after), :samples], after[:, :samples]])

    block = read()
    while (following := read()).shape[-1] == size:
        yield block
        block = following
    yield np.concatenate([block, following], -1)


def _frame_powers(waves: np.ndarray, size: int) -> np.ndarray:
    """`(2, frame)`"""
    size = min(size, waves.shape[-1])
    frames = waves[..., : waves.shape[-1] // size * size].reshape(*waves.shape[:2], -1, size)
    return frames.var(-1).mean(1)


def _erased(waves: np.ndarray, rate: int, start: float) -> Iterator[Stretch]:
    for channel in range(waves.shape[1]):
        for first, last in erased.erased_stretches(*resample(waves[:, channel], rate, erased.RATE)):
            yield Stretch(channel, start + first, start + last)


def _measures(before: np.ndarray, after: np.ndarray) -> dict[str, float]:
    order = np.argsort(before)
    order = order[before[order] > 0]  # less digital silence
    if not len(order):
        return {}
    quiet = order[: 1 + int(QUIET_SHARE * len(order))]
    loud = order[-1 - int(LOUD_SHARE * len(order)) :]

    def decibels(high: np.ndarray, low: np.ndarray) -> float:
        return float(10 * np.log10((high.mean() + 1e-12) / (low.mean() + 1e-12)))

    drops = [decibels(before[frames], after[frames]) for frames in (quiet, loud, order)]
    ranges = [decibels(powers[loud], powers[quiet]) for powers in (before, after)]
    return dict(zip(MEASURES, drops + ranges, strict=True))

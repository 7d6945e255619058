"""`torchse enhance --report`: what was removed from each file, which needs no clean reference."""

import logging
from pathlib import Path

import numpy as np

from torchse.audio.listing import is_single_file
from torchse.audio.microphones import open_recording
from torchse.audio.reading import Reader
from torchse.batch.corpus import Shard
from torchse.batch.job import Summary
from torchse.batch.plan import names_a_file
from torchse.errors import AudioError, require
from torchse.evaluation.page import INPUT, SIGNATURE, Page, Pick, columns_of, write_page
from torchse.tables import write_csv
from torchse.workers import Crash, map_items

log = logging.getLogger(__name__)

FRAME_SECONDS, QUIET_SHARE, LOUD_SHARE = 0.032, 0.2, 0.2
MEASURES = {
    "noise_removed": "how far the input's quietest fifth was turned down",
    "loud_removed": "the same for its loudest fifth",
    "removed": "the same for the whole file",
    "range_before": "the loudest fifth over the quietest in the input, a rough SNR",
    "range_after": "the same frames in the output",
}
HEADER = ["file", *(f"{name}_db" for name in MEASURES), "output"]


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
        if path.exists() and not overwrite:
            with path.open("rb") as file:
                is_ours = start.encode() in file.read(len(start) + 3)
            require(is_ours, f"{path} exists (not ours): add --overwrite to replace it")
    return page


def write_removal_report(summary: Summary, path: Path, workers: int | None) -> None:
    """It reads the files again, so it also covers those that earlier runs made."""
    plan, failures = summary.plan, dict(summary.failures)
    pairs = [
        (plan.recordings[key], plan.folder / name) for key, name in sorted(plan.outputs.items())
    ]
    results = map_items(
        _removal, [(r.paths, output) for r, output in pairs], "measuring", workers, together=32
    )
    rows = []
    for (recording, _), result in zip(pairs, results, strict=True):
        if isinstance(result, Crash | str):
            failures[str(recording.path)] = f"not measured: {getattr(result, 'cause', result)}"
        rows.append(result if isinstance(result, dict) else {})
    names, scores = [recording.name for recording, _ in pairs], columns_of(rows)
    lines = zip(names, rows, pairs, strict=True)
    write_csv(
        path.with_suffix(".csv"),
        [HEADER, *([name, *map(row.get, MEASURES), str(pair[1])] for name, row, pair in lines)],
    )
    page = Page(
        "What torchse removed",
        names,
        {"enhanced": scores},
        versions=lambda k: {INPUT: pairs[k][0].paths, "enhanced": [pairs[k][1]]},
        picks=[
            Pick(
                "Most removed from the loud parts",
                "heavy noise, or speech taken for noise",
                scores["loud_removed"],
            ),
            Pick(
                "Noisiest results", "the least range between loud and quiet", -scores["range_after"]
            ),
            Pick("Most noise removed", "check that quiet speech survived", scores["noise_removed"]),
        ]
        if scores
        else [],
        notes=[
            "All figures are in dB. They say what changed, not whether it sounds better.",
            *(f"{name}: {text}." for name, text in MEASURES.items()),
        ],
        failures=failures,
    )
    write_page(page, path)
    log.info("report: %s", path)


def _removal(pair: tuple[list[Path], Path]) -> dict[str, float] | str:
    try:
        with open_recording(pair[0]) as source, Reader(pair[1]) as output:
            before, after = _frame_powers(source), _frame_powers(output)
    except AudioError as error:
        return str(error)
    order = np.argsort(before[: len(after)])
    order = order[before[order] > 0]  # less digital silence
    if not len(order):
        return {}
    quiet, loud = (
        order[: 1 + int(QUIET_SHARE * len(order))],
        order[-1 - int(LOUD_SHARE * len(order)) :],
    )

    def decibels(high: np.ndarray, low: np.ndarray) -> float:
        return float(10 * np.log10((high.mean() + 1e-12) / (low.mean() + 1e-12)))

    drops = [decibels(before[frames], after[frames]) for frames in (quiet, loud, order)]
    ranges = [decibels(powers[loud], powers[quiet]) for powers in (before, after)]
    return dict(zip(MEASURES, drops + ranges, strict=True))


def _frame_powers(reader: Reader) -> np.ndarray:
    size, powers = round(FRAME_SECONDS * reader.rate), list[np.ndarray]()
    while (block := reader.read(1024 * size)).size:
        step = min(size, block.shape[1]) if not powers else size
        frames = block[:, : block.shape[1] // step * step].reshape(len(block), -1, step)
        powers.append(np.einsum("cft,cft->f", frames, frames) / (len(block) * step))
    return np.concatenate(powers)

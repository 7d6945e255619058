"""`torchse evaluate`: pair the files, score them on all cores, and take the means."""

import functools
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchse.audio.listing import Recording, find_recordings, is_single_file
from torchse.audio.pairing import References
from torchse.audio.reading import LENGTH_TOLERANCE, read_audio, resample
from torchse.errors import AudioError, require, require_extra, unknown
from torchse.evaluation.metrics import DNSMOS, METRICS, STANDARD, Pair, Unscorable, measure
from torchse.evaluation.recognition import WordErrors
from torchse.evaluation.scores import Evaluation, Row
from torchse.workers import Crash, map_items

log = logging.getLogger(__name__)


def evaluate(
    clean: Path,
    estimate: Path,
    noisy: Path | None = None,
    metrics: Sequence[str] = ("standard",),
    workers: int | None = None,
    word_errors: WordErrors | None = None,
) -> Evaluation:
    """`metrics` holds names from `METRICS`, or the groups `standard` and `dnsmos`."""
    names = metric_names(metrics, word_errors is not None)
    rows, unpaired = _pair(clean, estimate, noisy)
    longest_first = sorted(rows, key=lambda row: -_size(row.estimate))
    score = functools.partial(_scored, [name for name in names if name != "wer"])
    for row, result in zip(
        longest_first, map_items(score, longest_first, "scoring", workers), strict=True
    ):
        vars(row).update({"error": result.cause} if isinstance(result, Crash) else vars(result))
        if row.error:
            log.warning("failed: %s: %s", row.file, row.error)
    if word_errors:
        word_errors.score([row for row in longest_first if not row.error])
    for row in rows:
        for name in names:
            if name in row.scores and f"noisy_{name}" in row.scores:
                row.scores[f"{name}_gain"] = row.scores[name] - row.scores[f"noisy_{name}"]
    return Evaluation(rows, names, noisy is not None, unpaired, _unmix_pesq(rows))


def metric_names(wanted: Sequence[str], has_transcripts: bool = False) -> list[str]:
    groups = {"standard": STANDARD, "dnsmos": tuple(DNSMOS)} | {n: (n,) for n in [*METRICS, "wer"]}
    for name in set(wanted) - groups.keys():
        raise unknown("metric", name, groups)
    require(has_transcripts or "wer" not in wanted, "wer needs transcripts")
    names = list(
        dict.fromkeys(
            name for group in [*wanted, *["wer"] * has_transcripts] for name in groups[group]
        )
    )
    if DNSMOS.keys() & names:
        require_extra("dnsmos", "speechmos", "onnxruntime", "librosa")
    return names


def _size(path: Path | None) -> int:
    return path.stat().st_size if path and path.exists() else 0


def _pair(
    clean: Path, estimate: Path, noisy: Path | None
) -> tuple[list[Row], dict[str, dict[str, str]]]:
    references, estimates = find_recordings(clean), find_recordings(estimate)
    inputs = find_recordings(noisy) if noisy else []
    clean_index, noisy_index = References(references), References(inputs)
    unpaired: dict[str, dict[str, str]] = {"estimate": {}, "clean": {}, "noisy": {}}

    def partner(source: Path, among: list[Recording], index: References, name: str) -> Recording:
        are_files = is_single_file(source) and is_single_file(estimate)
        return among[0] if are_files else index.match(name)

    rows = []
    for recording in estimates:
        role = "estimate"
        try:
            reference = partner(clean, references, clean_index, recording.name)
            rows.append(
                Row(recording.name, reference.path, recording.path, reference_name=reference.name)
            )
            role = "noisy"
            rows[-1].noisy = noisy and partner(noisy, inputs, noisy_index, recording.name).path
        except LookupError as error:
            unpaired[role][recording.name] = str(error)
    require(bool(rows), f"no file in {estimate} pairs with one in {clean}")
    used = {row.reference for row in rows}
    unpaired["clean"] = {r.name: "no estimate" for r in references if r.path not in used}
    lacking = {"estimate": "a reference", "clean": "an estimate", "noisy": "a noisy input"}
    for role, names in unpaired.items():
        if names:
            examples = ", ".join(list(names)[:3])
            log.warning("unpaired: %d without %s, such as %s", len(names), lacking[role], examples)
    return rows, unpaired


def _scored(metrics: list[str], row: Row) -> Row:
    try:
        _score(row, metrics)
    except AudioError as error:
        row.error = str(error)
    return row


def _score(row: Row, metrics: list[str]) -> None:
    assert row.reference and row.estimate
    try:
        clean, row.rate = read_audio(row.reference)
    except AudioError as error:
        raise AudioError(f"its reference {row.reference}: {error}") from error
    row.seconds = clean.shape[1] / row.rate
    _measure(row, "", _pairs(clean, row.rate, row.estimate), metrics)
    if row.noisy:
        try:
            _measure(row, "noisy_", _pairs(clean, row.rate, row.noisy), metrics)
        except AudioError as error:
            row.missing |= {f"noisy_{name}": str(error) for name in metrics}
            row.noisy = None


def _pairs(clean: np.ndarray, rate: int, path: Path) -> list[Pair]:
    """Channel by channel. If only one side has several, its first is the reference microphone."""
    other, other_rate = read_audio(path)
    other = resample(other, other_rate, rate)
    seconds = other.shape[1] / rate, clean.shape[1] / rate
    if abs(seconds[0] - seconds[1]) > LENGTH_TOLERANCE:
        raise AudioError("it lasts {:.2f} s, but its reference {:.2f} s".format(*seconds))
    if len(other) != len(clean) and min(len(other), len(clean)) > 1:
        raise AudioError(f"it has {len(other)} channels, but its reference {len(clean)}")
    samples = min(other.shape[1], clean.shape[1])
    return [
        Pair(c[:samples].astype(np.float64), o[:samples].astype(np.float64), rate)
        for c, o in zip(clean, other, strict=False)
    ]


def _measure(row: Row, prefix: str, pairs: list[Pair], metrics: list[str]) -> None:
    pairs = [pair for pair in pairs if pair.clean.any()] or pairs
    for name in metrics:
        try:
            row.scores[prefix + name] = statistics.fmean(measure(name, pair) for pair in pairs)
        except Unscorable as reason:
            row.missing[prefix + name] = str(reason)


def _unmix_pesq(rows: list[Row]) -> str:
    """Keep `pesq` on one scale, and name it."""
    if all(row.rate < 16000 for row in rows):
        return "narrow-band MOS-LQO"
    for row in rows:
        if row.rate < 16000 and "pesq" in row.scores:
            row.missing["pesq"] = "a narrow-band file in a wide-band corpus: see pesq_nb"
        if row.rate < 16000:
            row.scores = {
                k: v for k, v in row.scores.items() if k not in ("pesq", "noisy_pesq", "pesq_gain")
            }
    return "wide-band MOS-LQO"

"""`torchse evaluate`: pair the files, score them on all cores, and take the means."""

import contextlib
import functools
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path

from torchse.audio.listing import Recording, find_recordings, is_single_file
from torchse.audio.pairing import References
from torchse.audio.reading import LENGTH_TOLERANCE
from torchse.audio.spool import Track, spooled
from torchse.errors import AudioError, require, require_extra, require_known
from torchse.evaluation.metrics import DNSMOS, METRICS, STANDARD, Unscorable, measure
from torchse.evaluation.pairs import Pair, aligned, find_delay
from torchse.evaluation.recognition import WordErrors
from torchse.evaluation.scores import Evaluation, Row
from torchse.system.workers import Crash, map_items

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
    folders = {"clean": clean, "estimate": estimate} | ({"noisy": noisy} if noisy else {})
    evaluation = Evaluation(rows, names, folders, unpaired, _unmix_pesq(rows))
    if evaluation.delay_note:
        log.warning("%s", evaluation.delay_note)
    return evaluation


def metric_names(wanted: Sequence[str], has_transcripts: bool = False) -> list[str]:
    groups = {"standard": STANDARD, "dnsmos": tuple(DNSMOS)} | {n: (n,) for n in [*METRICS, "wer"]}
    require_known("metric", wanted, groups)
    require(has_transcripts or "wer" not in wanted, "wer needs transcripts")
    chosen = [*wanted, "wer"] if has_transcripts else wanted
    names = list(dict.fromkeys(name for group in chosen for name in groups[group]))
    if DNSMOS.keys() & names:
        require_extra("dnsmos", "speechmos", "onnxruntime", "librosa")
    return names


def _size(path: Path | None) -> int:
    return path.stat().st_size if path and path.exists() else 0


def _pair(
    clean: Path, estimate: Path, noisy: Path | None
) -> tuple[list[Row], dict[str, dict[str, str]]]:
    references = find_recordings(clean)
    estimates = find_recordings(estimate)
    inputs = find_recordings(noisy) if noisy else []
    clean_index = References(references)
    noisy_index = References(inputs)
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
    with contextlib.ExitStack() as stack:
        try:
            clean, row.rate = stack.enter_context(spooled(row.reference))
        except AudioError as error:
            raise AudioError(f"its reference {row.reference}: {error}") from error
        row.seconds = len(clean[0]) / row.rate
        _score_version(row, "", clean, row.estimate, metrics)
        try:
            if row.noisy:
                _score_version(row, "noisy_", clean, row.noisy, metrics)
        except AudioError as error:
            row.missing |= {f"noisy_{name}": str(error) for name in metrics}
            row.noisy = None


def _score_version(
    row: Row, prefix: str, clean: list[Track], path: Path, metrics: list[str]
) -> None:
    """Channel by channel. If only one side has several, its first is the reference microphone."""
    with spooled(path, row.rate) as (other, rate):
        if len(other) != len(clean) and min(len(other), len(clean)) > 1:
            raise AudioError(f"it has {len(other)} channels, but its reference {len(clean)}")
        channels = list(zip(clean, other, strict=False))
        delays = (find_delay(*channel, rate) for channel in channels)
        delay = next(filter(None, delays), 0)
        extra = len(other[0]) - len(clean[0])
        if min(abs(extra), abs(extra - delay)) > LENGTH_TOLERANCE * rate:
            seconds = len(other[0]) / rate
            raise AudioError(f"it lasts {seconds:.2f} s, but its reference {row.seconds:.2f} s")
        row.delays_ms[f"{prefix}delay_ms"] = 1000 * delay / rate
        _measure(row, prefix, [aligned(*channel, rate, delay) for channel in channels], metrics)


def _measure(row: Row, prefix: str, pairs: list[Pair], metrics: list[str]) -> None:
    pairs = [pair for pair in pairs if pair.products[0, 0]] or pairs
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

"""Lhotse's manifests of recordings and of cuts, in which a row may have several files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchse.audio.commands import recognise
from torchse.audio.facts import Shape, View
from torchse.audio.lists import CorpusList, ListRow, Outputs, lines_of
from torchse.errors import UsageError, require

Record = dict[str, Any]


def open_list(source: Path, *reading: Any) -> CorpusList:
    """Takes the arguments of `CorpusList`."""
    rows = CorpusList(source, *reading)
    first = next(filter(str.strip, lines_of(rows.text)), "")
    is_manifest = '"sources"' in first and '"sampling_rate"' in first and '"source"' in first
    return Manifest(source, *reading) if is_manifest else rows


class Manifest(CorpusList):
    def __iter__(self) -> Iterator[ListRow]:
        for record in self._records():
            for _, recording in _recordings(record):
                yield from map(_row, recording["sources"])

    def rewritten(self, outputs: Outputs, target: Path, are_inputs: bool = False) -> Iterator[str]:
        for record in self._records():
            parts = list(_recordings(record))
            rows = [_row(source) for _, recording in parts for source in recording["sources"]]
            if all((self.locate(row.path), row.view) in outputs for row in rows):
                for cut, recording in () if are_inputs else parts:
                    self._update(cut, recording, outputs)
                yield json.dumps(record, ensure_ascii=False) + "\n"

    def changes_timing(self) -> bool:
        """Whether a recording has transforms, which are set up for its own rate."""
        recordings = (one for record in self._records() for _, one in _recordings(record))
        return any(recording.get("transforms") for recording in recordings)

    def _records(self) -> Iterator[Record]:
        for number, line in enumerate(lines_of(self.text), 1):
            if line.strip():
                try:
                    record = json.loads(line)
                    rows = [_row(one) for _, own in _recordings(record) for one in own["sources"]]
                except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                    raise UsageError(f"line {number} of {self.source} isn't Lhotse's") from error
                require(bool(rows), f"line {number} of {self.source} has no recording")
                yield record

    def _update(self, cut: Record | None, recording: Record, outputs: Outputs) -> None:
        for source in recording["sources"]:
            row = _row(source)
            output = outputs[self.locate(row.path), row.view]
            shape = Shape.of(output)
            source |= {"type": "file", "source": output}
            source.pop("video", None)
            if shape.channels < len(source["channels"]):
                merged = source["channels"]
                source["channels"] = merged[: shape.channels]
                _merge_channels(cut or {}, dict.fromkeys(merged[shape.channels :], merged[0]))
        if "channel_ids" in recording:
            recording["channel_ids"] = sorted(
                k for s in recording["sources"] for k in s["channels"]
            )
        if not recording.get("transforms"):
            recording["sampling_rate"] = shape.rate
            recording["num_samples"] = shape.samples
            recording["duration"] = shape.samples / shape.rate
        if cut:
            cut.pop("features", None)  # they are of the noisy audio
            cut["duration"] = min(cut["duration"], recording["duration"] - cut["start"])


def _recordings(record: Record) -> Iterator[tuple[Record | None, Record]]:
    """Each with its cut, if it has one."""
    if "sources" in record:
        yield None, record
    if record.get("recording"):
        yield record, record["recording"]
    for track in record.get("tracks", ()):
        yield from _recordings(track["cut"])


def _row(source: Record) -> ListRow:
    text = str(source["source"])
    found = recognise(text) if source["type"] == "command" else None
    path, view = found or (text[:1000], View())
    return ListRow(path, view=view, is_command=not found and source["type"] != "file")


def _merge_channels(cut: Record, into: dict[int, int]) -> None:
    for holder in (cut, *cut.get("supervisions", ())):
        if "channel" in holder:
            stated = holder["channel"]
            own: list[int] = stated if isinstance(stated, list) else [stated]
            left = sorted({into.get(channel, channel) for channel in own})
            holder["channel"] = left[0] if len(left) == 1 else left
    if cut.get("type") == "MultiCut" and isinstance(cut["channel"], int):
        cut["type"] = "MonoCut"

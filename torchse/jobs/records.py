"""What a folder job writes besides audio: its root, its failures, and the list of its outputs."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchse.audio import kaldi
from torchse.audio.lhotse import open_list
from torchse.audio.listing import STATE_FOLDER, Recording, at_places, listed
from torchse.audio.lists import CorpusList, Outputs, encoded
from torchse.audio.microphones import group_microphones
from torchse.audio.suffixes import split_suffix
from torchse.errors import require
from torchse.jobs.companions import Companions
from torchse.jobs.inputs import Inputs, Shard, root_record
from torchse.jobs.ledger import Entry, History, Ledger, Standing, entries, stamp, stamp_of
from torchse.jobs.plan import Plan
from torchse.jobs.running import Summary
from torchse.system.machine import absolute
from torchse.system.unfinished import atomic

log = logging.getLogger(__name__)


@dataclass
class Records:
    """A run that `is_partial`, and a retry of the failures, add to the lists of earlier runs."""

    source: Path
    folder: Path
    corpus: Inputs
    shard: Shard
    joins_microphones: bool
    is_partial: bool
    overwrite: bool

    def __post_init__(self) -> None:
        state = self.folder / STATE_FOLDER
        self._is_retry = self.source.is_file() and self.source.resolve().parent == state.resolve()
        self._failure_list = state / self.shard.label("failed.jsonl")
        if self._is_retry:
            self._failure_list = self.source
        self._companion_failures: dict[str, str] = {}
        self._rows = None if self._is_retry else self.corpus.rows
        self._list_name = self.shard.label(self.source.name)
        if (self.folder / self._list_name).resolve() == self.source.resolve():
            self._list_name = f"enhanced-{self.source.name}"

    def begin(self) -> None:
        output_list = self.folder / self._list_name
        if self._rows and output_list.exists() and not self.overwrite:
            entry = _list_entry(self._list_name, output_list, self._rows)
            standing = History(self.folder).standing(*entry)
            require(
                standing in (Standing.DONE, Standing.STALE),
                f"{output_list} exists ({standing.value}): add --overwrite to replace it",
            )
        if not (record := root_record(self.folder, self.corpus.root)).exists():
            with atomic(record) as part:
                part.write_bytes(bytes(self.corpus.root))

    def end(self, summary: Summary, rate: int | None) -> None:
        plan = summary.plan
        self._write_failures(plan, summary.failures)
        if self.corpus.others:
            companions = Companions(self.folder, self.overwrite)
            outputs = self._by_input(plan.recordings, plan.outputs)
            has_lists = self.shard.total == 1 and not self.is_partial
            companions.of_folder(self.corpus.others, plan, outputs, has_lists, rate)
            self._companion_failures |= companions.failures
        if self._rows and not self.is_partial:
            self._write_list(self._list_name, self._rows, plan.recordings, plan.outputs)
        elif self._rows:
            self._complete_list(self._list_name, self._rows, plan.recordings)
        elif self._is_retry:
            for name, rows in self._earlier_lists():
                recordings = at_places(self.corpus.root, listed(rows)[0])
                joined = group_microphones(recordings) if self.joins_microphones else recordings
                self._complete_list(name, rows, joined)
        for path, cause in self._companion_failures.items():
            summary.fail([path], cause)

    def _write_failures(self, plan: Plan, failures: Mapping[str, str]) -> None:
        if (self.is_partial or self._is_retry) and self._failure_list.exists():
            mended = {str(path) for key in plan.outputs for path in plan.recordings[key].paths}
            rows = CorpusList(self._failure_list)
            causes = {row.path: str(row.fields.get("cause")) for row in rows}
            left = {path: cause for path, cause in causes.items() if path not in mended}
            failures = {**left, **failures}
        if not failures:
            self._failure_list.unlink(missing_ok=True)
            return
        records = ({"audio_filepath": path, "cause": cause} for path, cause in failures.items())
        with atomic(self._failure_list) as part:
            lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            part.write_bytes(encoded(self._failure_list.name, lines))
        log.info("to try the failures again, give this as the input: %s", self._failure_list)

    def _earlier_lists(self) -> list[tuple[str, CorpusList]]:
        """The output lists that are still as we wrote them, each with the list that it mirrors."""
        lists = {}
        for entry in entries(self.folder):
            if not entry.settings and self._is_intact(entry) and os.path.isfile(entry.source):
                given, *reading = json.loads(entry.source_stamp or "[null]")
                lists[entry.output] = open_list(Path(given or entry.source), *reading)
        return list(lists.items())

    def _is_intact(self, entry: Entry) -> bool:
        return entry.output_stamp == stamp_of(self.folder / entry.output)

    def _complete_list(self, name: str, rows: CorpusList, recordings: Sequence[Recording]) -> None:
        """With the outputs of every run so far, as long as they and their inputs are unchanged."""
        root = os.path.join(os.path.realpath(self.corpus.root), "")
        keys = Inputs(list(recordings)).choose(Shard.of_label(name), None)
        by_source = defaultdict(list)
        for key in keys:
            by_source[root + recordings[key].files[0]].append(key)
        outputs = {
            key: entry.output
            for entry in entries(self.folder)
            for key in by_source.get(entry.source, ())
            if _is_of_view(entry, recordings[key], len(by_source[entry.source]))
            and self._is_intact(entry)
            and entry.source_stamp == stamp_of(*recordings[key].paths)
        }
        self._write_list(name, rows, recordings, outputs)

    def _write_list(
        self,
        name: str,
        rows: CorpusList,
        recordings: Sequence[Recording],
        outputs: Mapping[int, str],
    ) -> None:
        by_input = self._by_input(recordings, outputs)
        ledger = Ledger(self.folder)
        with ledger.part() as part:
            part.write_bytes(encoded(name, rows.rewritten(by_input, self.folder / name)))
            ledger.commit(part, _list_entry(name, part, rows), replaces=True)
        log.info("list of the outputs: %s", self.folder / name)
        if name == kaldi.LIST:
            companions = Companions(self.folder, self.overwrite)
            companions.of_kaldi(rows, by_input)
            self._companion_failures |= companions.failures

    def _by_input(self, recordings: Sequence[Recording], outputs: Mapping[int, str]) -> Outputs:
        folder = os.path.join(absolute(self.folder), "")
        paths = {key: folder + name for key, name in outputs.items()}
        return outputs_by_input(self.corpus.root, recordings, paths)


def outputs_by_input(
    root: Path, recordings: Sequence[Recording], paths: Mapping[int, str]
) -> Outputs:
    prefix = os.path.join(root, "")
    return {
        (prefix + file, recordings[key].view): path
        for key, path in paths.items()
        for file in recordings[key].files
    }


def _is_of_view(entry: Entry, recording: Recording, views: int) -> bool:
    return views == 1 or split_suffix(entry.output)[0] == split_suffix(recording.name)[0]


def _list_entry(name: str, file: Path, rows: CorpusList) -> Entry:
    """It has no settings and, in place of its source's stamp, how to read that source again."""
    reading = json.dumps([absolute(rows.source), rows.folders, rows.column])
    return Entry(name, stamp(file.stat()), str(rows.source.resolve()), reading, "")

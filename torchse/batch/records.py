"""What a folder job writes besides audio: its root, its failures, and the list of its outputs."""

import contextlib
import json
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchse.audio.listing import STATE_FOLDER
from torchse.audio.lists import CorpusList
from torchse.batch.corpus import Corpus, Shard, root_record
from torchse.batch.ledger import Entry, History, Ledger, Standing, stamp
from torchse.batch.plan import Plan
from torchse.errors import require

log = logging.getLogger(__name__)


@dataclass
class Records:
    source: Path
    folder: Path
    corpus: Corpus
    shard: Shard

    def __post_init__(self) -> None:
        state = self.folder / STATE_FOLDER
        is_retry = self.source.is_file() and self.source.resolve().parent == state.resolve()
        self.failure_list = self.source if is_retry else state / self.shard.label("failed.jsonl")
        self._rows = None if is_retry else self.corpus.rows
        self.output_list = self.folder / self.shard.label(self.source.name)
        if self.output_list.resolve() == self.source.resolve():
            self.output_list = self.folder / f"enhanced-{self.source.name}"

    def _entry(self, file: Path) -> Entry:
        return Entry(self.output_list.name, stamp(file.stat()), str(self.source.resolve()), "", "")

    def begin(self, overwrite: bool) -> None:
        if self._rows and self.output_list.exists() and not overwrite:
            standing = History(self.folder).standing(*self._entry(self.output_list))
            require(
                standing is Standing.DONE,
                f"{self.output_list} exists ({standing.value}): add --overwrite to replace it",
            )
        (self.folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        if not (record := root_record(self.folder, self.corpus.root)).exists():
            with self._part() as (_, part):
                part.write_bytes(bytes(self.corpus.root))
                part.replace(record)

    def end(self, plan: Plan, failures: dict[str, str]) -> None:
        if failures:
            rows = ({"audio_filepath": path, "cause": cause} for path, cause in failures.items())
            with self._part() as (_, part):
                _write(part, (json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
                part.replace(self.failure_list)
            log.info("to try the failures again, give this as the input: %s", self.failure_list)
        else:
            self.failure_list.unlink(missing_ok=True)
        if self._rows:
            with self._part() as (ledger, part):
                _write(part, _output_lines(self._rows, plan))
                ledger.commit(part, self._entry(part), replaces=True)
            log.info("list of the outputs: %s", self.output_list)

    @contextlib.contextmanager
    def _part(self) -> Iterator[tuple[Ledger, Path]]:
        with contextlib.closing(Ledger(self.folder)) as ledger, ledger.part() as part:
            yield ledger, part


def _output_lines(rows: CorpusList, plan: Plan) -> Iterator[str]:
    """The rows whose recordings are enhanced, with the outputs' absolute paths in them."""
    root, folder = (
        os.path.join(os.path.abspath(p), "") for p in (plan.recordings[0].root, plan.folder)
    )
    outputs = {
        name: output for key, output in plan.outputs.items() for name in plan.recordings[key].files
    }
    for row in rows:
        if not row.path:
            yield row.line("")
        elif output := outputs.get(rows.locate(row.path).removeprefix(root)):
            yield row.line(folder + output)


def _write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(lines)

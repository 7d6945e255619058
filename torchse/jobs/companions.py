"""The files that come along with a corpus's audio: transcripts, and its own lists and tables."""

import functools
import logging
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from torchse.audio import kaldi
from torchse.audio.lhotse import open_list
from torchse.audio.lists import CorpusList, Outputs, encoded, read_text
from torchse.audio.suffixes import LIST_SUFFIXES, is_archive_name, list_suffix, split_suffix
from torchse.errors import UsageError
from torchse.jobs.ledger import Entry, History, Ledger, Standing, stamp, stamp_of
from torchse.jobs.plan import Plan

log = logging.getLogger(__name__)

COPIED = "copied"  # in place of an entry's settings
MOST_BYTES = 2**28  # of a file that is taken for a transcript
SAMPLE_CHARACTERS = 2**20  # in which a list must name a recording
CARD = "README.md"  # in which Hugging Face describes a dataset


class Companions:
    """`failures` has the causes, by the companions' paths."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder = folder
        self.failures: dict[str, str] = {}
        self._overwrite = overwrite
        self._ledger = Ledger(folder)

    @functools.cached_property
    def _history(self) -> History:
        return History(self.folder)

    def of_kaldi(self, rows: CorpusList, outputs: Outputs) -> None:
        lost = (row for row in rows if (rows.locate(row.path), row.view) not in outputs)
        for path, content in kaldi.tables(rows.source.parent, {row.fields["key"] for row in lost}):
            self._bring(path, path.name, content)

    def of_folder(
        self,
        others: Mapping[str, Path],
        plan: Plan,
        outputs: Outputs,
        has_lists: bool,
        rate: int | None,
    ) -> None:
        """`others` are the files that aren't audio, by their names in the output."""
        stems = {_stem(recording.name) for recording in plan.recordings}
        done = {_stem(plan.recordings[key].name) for key in plan.outputs}
        names = set(plan.outputs.values())
        for name, path in others.items():
            try:
                is_huge = (
                    path.stat().st_size > MOST_BYTES and list_suffix(name) not in LIST_SUFFIXES
                )
                if name in names or is_huge:
                    continue
                if own := _stems_of(name) & stems:
                    if own & done:
                        self._bring(path, name)
                elif has_lists and name == CARD and any(map(is_archive_name, names)):
                    self._bring(path, name, _card(path, rate))
                elif has_lists and _may_be_list(name) and _names_any(path, stems):
                    self._bring(path, name, self._rewritten(path, name, plan, outputs))
            except (FileNotFoundError, PermissionError) as error:
                self.failures[str(path)] = str(error.strerror)

    def _rewritten(self, path: Path, name: str, plan: Plan, outputs: Outputs) -> bytes | None:
        """None for a file that only has the recordings' stems, which stay as they are."""
        try:
            rows = open_list(path, [plan.recordings[0].root])
            rows.keeps_relative = True
            listed = [(rows.locate(row.path), row.view) for row in rows if row.path]
            if any(place in outputs for place in listed):
                return encoded(name, rows.rewritten(outputs, self.folder / name))
        except UsageError as error:
            names = ((plan.recordings[key].name, new) for key, new in plan.outputs.items())
            renamed = {os.path.basename(old) for old, new in names if old != new}
            if not renamed.isdisjoint(_words(path)):
                self.failures[str(path)] = f"its copy has the old names: {error}"
        return None

    def _bring(self, source: Path, name: str, content: bytes | None = None) -> None:
        target = self.folder / name
        facts = str(source.resolve()), stamp_of(source), COPIED
        standing = self._history.standing(name, stamp_of(target), *facts)
        if standing is Standing.DONE and content is None:
            return
        content = source.read_bytes() if content is None else content
        if target.is_file() and target.read_bytes() == content:
            return
        is_ours = standing in (Standing.DONE, Standing.STALE)
        is_an_input = target.exists() and target.samefile(source)
        with self._ledger.part() as part:
            part.write_bytes(content)
            entry = Entry(name, stamp(part.stat()), *facts)
            if is_an_input or not self._ledger.commit(part, entry, is_ours or self._overwrite):
                self.failures[str(source)] = f"{target} exists ({standing.value}), and differs"


def _stem(name: str) -> str:
    return split_suffix(os.path.basename(name))[0]


def _stems_of(name: str) -> set[str]:
    """`a.normalized.txt` and `a.wav.txt` belong to `a.wav` too."""
    return {_stem(name), _stem(_stem(name))}


def _may_be_list(name: str) -> bool:
    return list_suffix(name) in ("", *LIST_SUFFIXES)


def _names_any(path: Path, stems: Collection[str]) -> bool:
    return any(word in stems or split_suffix(word)[0] in stems for word in _words(path))


def _words(path: Path) -> list[str]:
    """Those of its beginning that could be a file's name, with or without spaces."""
    try:
        head = read_text(path)[:SAMPLE_CHARACTERS]
    except UsageError:
        return []
    cells = re.split(r'[\t\r\n,;|"/\\]', head)
    return [*cells, *(word for cell in cells for word in cell.split())]


def _card(path: Path, rate: int | None) -> bytes | None:
    if rate is None:
        return None
    return re.sub(rb"(sampling_rate: *)\d+", rb"\g<1>%d" % rate, path.read_bytes())

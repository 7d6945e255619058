"""A job's input: its recordings, the root that names their outputs, and its share of them."""

import hashlib
import logging
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from torchse.audio.lhotse import open_list
from torchse.audio.listing import (
    STATE_FOLDER,
    Recording,
    at_places,
    below,
    common_root,
    holds_audio,
    in_folder,
    listed,
)
from torchse.audio.lists import CorpusList
from torchse.audio.suffixes import is_archive_name
from torchse.errors import UsageError, require, require_path
from torchse.jobs.ledger import entries
from torchse.system.machine import absolute

log = logging.getLogger(__name__)


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """`I/N`. Shard N is shard 0, so that a job array may count from 0 or from 1."""
        match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
        number, total = map(int, match.groups()) if match else (0, 0)
        require(number <= total > 0, f"--shard takes I/N, such as 3/16, not '{text}'")
        return cls(number % total, total)

    @classmethod
    def of_label(cls, name: str) -> "Shard":
        match = re.search(r"\.(\d+)-of-(\d+)\.\w+(?:\.gz)?$", name)
        return cls(*map(int, match.groups())) if match else cls()

    def label(self, name: str) -> str:
        """The name of this shard's own copy of a file."""
        mark = f".{self.number}-of-{self.total}" * (self.total > 1)
        return re.sub(r"(?i)(\.\w+(\.gz)?)?$", rf"{mark}\g<0>", name, count=1)


@dataclass
class Inputs:
    recordings: list[Recording]
    rows: CorpusList | None = None
    commands: list[str] = field(default_factory=list)  # rows that were refused
    others: dict[str, Path] = field(default_factory=dict)  # a folder's other files, by their names
    needs_wav: bool = False  # as Kaldi does, in place of the commands that made WAV for it

    @property
    def has_archives(self) -> bool:
        return any(is_archive_name(recording.name) for recording in self.recordings)

    @property
    def root(self) -> Path:
        return self.recordings[0].root

    def choose(self, shard: Shard, limit: int | None) -> Sequence[int]:
        """A recording's shard depends on its name alone, so it holds as the corpus grows."""
        keys: Sequence[int] = range(len(self.recordings))
        if shard.total > 1:
            codes = (zlib.crc32(os.fsencode(recording.name)) for recording in self.recordings)
            keys = [key for key, code in enumerate(codes) if code % shard.total == shard.number]
        if limit is None or limit >= len(keys):
            return keys
        return [keys[(2 * k + 1) * len(keys) // (2 * limit)] for k in range(limit)]  # evenly spread


def find_inputs(source: Path, output: Path, root: Path | None, column: str | None) -> Inputs:
    require(not output.is_file(), f"{output} is a file, but this input needs an output folder")
    if root is not None:
        require_path(root)
    if not source.is_dir():
        return _listed_inputs(
            open_list(source, [root, Path()] if root else [Path()], column), root, output
        )
    if output.is_dir():
        require(not output.samefile(source), "the output folder can't be the input folder")
        is_inside = output.resolve().is_relative_to(source.resolve())
        require(
            not is_inside or (output / STATE_FOLDER).is_dir() or not holds_audio(output),
            f"{output} holds some of the inputs: choose another output folder",
        )
    folder = Path(absolute(source))
    recordings, others = in_folder(folder, skip=output, takes_archives=True)
    found = _less_earlier_outputs(recordings)
    paths = [folder / name for name in others if not _is_from_a_job(folder, name)]
    if root is not None:
        places = [os.path.join(folder, recording.name) for recording in found]
        found = below(_root(places, root, output), places)
    inside = (path for path in paths if path.is_relative_to(found[0].root))
    return Inputs(
        found, others={path.relative_to(found[0].root).as_posix(): path for path in inside}
    )


def _listed_inputs(rows: CorpusList, root: Path | None, output: Path) -> Inputs:
    places, commands = listed(rows)
    first = next(row for row in rows if row.path and not row.is_command)
    layout = Path(absolute(rows.source.parent)) if rows.is_part_of_a_layout(first.path) else None
    chosen = _root([path for path, _ in places], root, output, layout)
    needs_wav = rows.source.suffix.lower() == ".scp" and any(row.original for row in rows)
    return Inputs(at_places(chosen, places), rows, commands, needs_wav=needs_wav)


def _is_from_a_job(folder: Path, name: str) -> bool:
    """Whether it lies among an earlier job's outputs, or is one of its tables."""
    if re.fullmatch(r"(report|scores|kept)(\.\d+-of-\d+)?\.\w+|kept-.*", name):
        return _has_state(folder)
    return any(_has_state(folder / parent) for parent in Path(name).parents[:-1])


def _has_state(folder: Path) -> bool:
    return os.path.isdir(folder / STATE_FOLDER)


def _less_earlier_outputs(found: list[Recording]) -> list[Recording]:
    """Less what jobs wrote into folders inside the input, unless there is nothing else."""
    root = found[0].root
    parents = {recording.name.rpartition("/")[0] for recording in found}
    folders = {folder for name in parents for folder in (Path(name), *Path(name).parents)}
    made = {
        f"{folder.as_posix()}/{entry.output}"
        for folder in folders - {Path()}
        if _has_state(root / folder)
        for entry in entries(root / folder)
    }
    rest = [recording for recording in found if recording.name not in made]
    if rest and len(rest) < len(found):
        log.info("passed over, as the outputs of an earlier job: %d", len(found) - len(rest))
    return rest or found


def _root(
    paths: Sequence[str], given: Path | None, output: Path, layout: Path | None = None
) -> Path:
    """The root that earlier runs into this folder used for these files, or else a new one.

    `layout` is a folder that the list's readers expect to find whole.
    """
    deepest = common_root(paths)
    given = given and Path(absolute(given))
    if given and not deepest.is_relative_to(given):
        given = given.resolve()
    if given and not deepest.is_relative_to(given):
        raise UsageError(f"--root {given} doesn't hold all the inputs, as {deepest} does")
    records = sorted((output / STATE_FOLDER).glob("*.root"), key=lambda file: file.stat().st_mtime)
    known = [Path(os.fsdecode(record.read_bytes())) for record in records]
    if given in known and given:
        return given
    for root in known:
        if deepest.is_relative_to(root) and not given:
            return root
        if any(path.startswith(os.path.join(root, "")) for path in paths):
            advice = "leave out --root" if deepest.is_relative_to(root) else "list only files in it"
            raise UsageError(f"{output} mirrors {root}: {advice}, or choose another output folder")
    return given or (layout if layout and deepest.is_relative_to(layout) else deepest)


def root_record(output: Path, root: Path) -> Path:
    """The file that says that this folder mirrors `root`."""
    return output / STATE_FOLDER / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}.root"

"""Finding the recordings of a corpus: a file, a folder tree, or a list."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchse.audio.facts import View
from torchse.audio.lists import CorpusList
from torchse.audio.suffixes import (
    LIST_SUFFIXES,
    is_archive_name,
    is_audio_name,
    list_suffix,
    split_suffix,
)
from torchse.errors import UsageError, require, require_path

log = logging.getLogger(__name__)

STATE_FOLDER = ".torchse"
MOST_SUFFIXES = 20  # that are named
COMMAND_REFUSED = (
    "a piped command is never run, and this is none that we know: decode it to a file first"
)


class Recording(NamedTuple):
    root: Path
    name: str  # the path below the root, with forward slashes
    microphones: tuple[str, ...] = ()  # the files' names, if it has one for each
    view: View = View()

    @property
    def files(self) -> tuple[str, ...]:
        return self.microphones or (self.name,)

    @property
    def paths(self) -> list[Path]:
        return [self.root / name for name in self.files]

    @property
    def path(self) -> Path:
        return self.paths[0]


def is_single_file(source: Path) -> bool:
    return not source.is_dir() and list_suffix(source.name) not in LIST_SUFFIXES


def find_recordings(source: Path) -> list[Recording]:
    """The recordings in name order."""
    require_path(source)
    if is_single_file(source):
        return [Recording(source.parent, source.name)]
    if source.is_dir():
        return in_folder(source)[0]
    rows = CorpusList(source)
    places, commands = listed(rows)
    if commands := commands + [str(row.original).strip() for row in rows if row.view != View()]:
        raise UsageError(f"{source} has '{commands[0]}', but {COMMAND_REFUSED}")
    return at_places(common_root([path for path, _ in places]), places)


def in_folder(
    folder: Path, skip: Path | None = None, takes_archives: bool = False
) -> tuple[list[Recording], list[str]]:
    """Its recordings and the names of its other files, leaving out the folder `skip`.

    Archives count only where there is no loose audio, which may have come out of them.
    """
    skipped = {_identity(skip)} if skip is not None and skip.is_dir() else set()
    others = list[str]()
    names = list(_walk(folder, skipped, others))
    if takes_archives and not names:
        names = list(filter(is_archive_name, others))
        others = [name for name in others if not is_archive_name(name)]
    counts = Counter(split_suffix(name)[1].lower() or "with no suffix" for name in others)
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common(MOST_SUFFIXES))
    require(bool(names), f"no audio files in {folder}" + (f", only {kinds}" if kinds else ""))
    if others:
        log.info("the files in %s that are not audio: %s", folder, kinds)
    return [Recording(folder, name) for name in sorted(names)], sorted(others)


def listed(rows: CorpusList) -> tuple[list[tuple[str, View]], list[str]]:
    """A list's absolute paths and views, each once and in order, and the commands it refuses."""
    places = set[tuple[str, View]]()
    commands = list[str]()
    for row in rows:
        if row.is_command:
            commands.append(row.path)
        elif row.path:
            places.add((rows.locate(row.path), row.view))
    reason = f": {COMMAND_REFUSED}" if commands else ""
    require(bool(places), f"no audio files in {rows.source}{reason}")
    return sorted(places, key=lambda place: (place[0], place[1].tag)), commands


def at_places(root: Path, places: Sequence[tuple[str, View]]) -> list[Recording]:
    """A view of a file has a name of its own."""
    recordings = below(root, [path for path, _ in places])
    for index, (_, view) in enumerate(places):
        if view != View():
            name = recordings[index].name
            recordings[index] = Recording(root, view.tag.join(split_suffix(name)), (name,), view)
    return recordings


def common_root(paths: Sequence[str]) -> Path:
    """The deepest folder that holds these sorted paths. A mistyped one doesn't move it."""
    ends = [next(filter(os.path.exists, order), order[0]) for order in (paths, paths[::-1])]
    return Path(os.path.commonpath([os.path.dirname(path) for path in ends]))


def below(root: Path, paths: Collection[str]) -> list[Recording]:
    prefix = os.path.join(root, "")
    return [
        Recording(root, p[len(prefix) :] if p.startswith(prefix) else os.path.relpath(p, root))
        for p in paths
    ]


def group_names(names: Sequence[str]) -> list[str]:
    """The first part of the paths in which they differ: a speaker's folder, or else the file."""
    paths = [name.split("/") for name in names]
    shared = len(os.path.commonprefix(paths))
    return [parts[min(shared, len(parts) - 1)] for parts in paths]


def holds_audio(folder: Path) -> bool:
    return any(_walk(folder, set(), []))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _walk(root: Path, seen: set[tuple[int, int]], others: list[str]) -> Iterator[str]:
    """Each folder once: real ones first, so that they keep their names, then linked ones.

    `others` gets the files that aren't audio.
    """
    real = [""]
    linked = list[str]()
    while real or linked:
        prefix = real.pop() if real else linked.pop(0)
        if (identity := _identity(root / prefix)) in seen:
            continue
        seen.add(identity)
        folders = []
        for entry in os.scandir(root / prefix):
            if entry.name.startswith("._") or entry.name == STATE_FOLDER:
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                folders.append((f"{prefix}{entry.name}/", entry.is_symlink()))
            elif is_audio_name(entry.name):
                yield prefix + entry.name
            elif not entry.name.startswith("."):
                others.append(prefix + entry.name)
        for folder, is_link in sorted(folders):
            (linked if is_link else real).append(folder)

"""Finding the recordings of a corpus: a file, a folder tree, or a list of paths."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from torchse.errors import UsageError, require

AUDIO_SUFFIXES = {".wav", ".wave", ".rf64", ".bwf", ".w64", ".aif", ".aiff", ".aifc", ".caf"}
AUDIO_SUFFIXES |= {".flac", ".au", ".snd", ".sph", ".nist", ".voc"}
AUDIO_SUFFIXES |= {".mp3", ".mp2", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".wma", ".amr"}
LIST_SUFFIXES = {".txt", ".lst", ".list"}
STATE_FOLDER = ".torchse"


class Recording(NamedTuple):
    root: Path
    name: str  # the path below the root, with forward slashes

    @property
    def path(self) -> Path:
        return self.root / self.name


def is_single_file(source: Path) -> bool:
    return not source.is_dir() and source.suffix.lower() not in LIST_SUFFIXES


def find_recordings(source: Path, skip: Path | None = None) -> list[Recording]:
    """The recordings in name order, leaving out the folder `skip`."""
    require(source.exists(), f"no such file or folder: {source}")
    if is_single_file(source):
        return [Recording(source.parent, source.name)]
    if source.is_dir():
        skipped = {_identity(skip)} if skip is not None and skip.is_dir() else set()
        found = [Recording(source, name) for name in sorted(_walk(source, skipped))]
    else:
        found = _read_list(source)
    require(bool(found), f"no audio files in {source}")
    return found


def holds_audio(folder: Path) -> bool:
    return any(_walk(folder, set()))


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _walk(root: Path, seen: set[tuple[int, int]]) -> Iterator[str]:
    """Each folder once: real ones first, so that they keep their names, then linked ones."""
    real, linked = [""], list[str]()
    while real or linked:
        prefix = real.pop() if real else linked.pop(0)
        if (identity := _identity(root / prefix)) in seen:
            continue
        seen.add(identity)
        for entry in sorted(os.scandir(root / prefix), key=lambda entry: entry.name):
            if entry.name.startswith("._") or entry.name == STATE_FOLDER:
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                (linked if entry.is_symlink() else real).append(f"{prefix}{entry.name}/")
            elif os.path.splitext(entry.name)[1].lower() in AUDIO_SUFFIXES:
                yield prefix + entry.name


def _read_list(source: Path) -> list[Recording]:
    """One path a line. Names are relative to the deepest folder that holds them all."""
    try:
        lines = source.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{source} is not UTF-8 text: save it as UTF-8") from error
    rows = [row for line in lines if (row := line.strip().strip('"')) and not row.startswith("#")]
    if rows and not Path(rows[0]).suffix and not _resolve(rows[0], source).is_file():
        del rows[0]  # a title
    paths = sorted({_resolve(row, source) for row in rows})
    present = list(filter(os.path.exists, paths)) or paths  # a typo mustn't move the root
    root = Path(os.path.commonpath([path.parent for path in present] or [Path()]))
    return [Recording(root, Path(os.path.relpath(path, root)).as_posix()) for path in paths]


def _resolve(row: str, source: Path) -> Path:
    """A relative path starts from the list's folder or, if it is only there, the current one."""
    require("\0" not in row, f"{source} is not UTF-8 text: save it as UTF-8")
    spellings = [os.path.expanduser(row), row.replace("\\", "/")]
    places = [base / spelling for base in (source.parent, Path()) for spelling in spellings]
    return Path(os.path.abspath(next(filter(os.path.exists, places), places[0])))

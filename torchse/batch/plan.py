"""Where each recording's output goes, and whether it still has to be made."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchse.audio.listing import AUDIO_SUFFIXES, Recording
from torchse.audio.reading import Reader
from torchse.audio.writing import CONTAINERS, LOSSLESS
from torchse.batch.ledger import Entry, read_entries, stamp
from torchse.errors import AudioError, UsageError, require, unknown


class Item(NamedTuple):
    """A file to make. Only its decoder knows its codec, so it has a name for either case."""

    source: str
    size: int
    kept: str | None  # the output's name if the format can be kept
    converted: str  # and otherwise; its extension says the format
    replaces: bool = False


@dataclass
class Plan:
    folder: Path
    items: list[Item]
    finished: int = 0


def plan_file(source: Path, output: Path, extension: str | None, overwrite: bool) -> Plan:
    """OUTPUT is the new file's path if it ends like an audio file's, and otherwise its folder."""
    if output.is_dir() or output.suffix.lower() not in AUDIO_SUFFIXES:
        folder, (item,) = output, _name([Recording(source.parent, source.name)], extension)
    else:
        wanted = output.suffix[1:].lower()
        require(extension in (None, wanted), f"--format {extension} contradicts {output.name}")
        is_same = source.suffix.lower() == output.suffix.lower()
        if wanted not in CONTAINERS and not (is_same and _keeps_format(str(source))):
            raise unknown("output format", wanted, CONTAINERS)
        folder = output.parent
        item = Item(os.path.abspath(source), 0, output.name if is_same else None, output.name)
    target = folder / (item.kept if item.kept and _keeps_format(item.source) else item.converted)
    if target.exists():
        require(not target.samefile(source), f"{target} is the input: choose another output")
        require(overwrite, f"{target} exists: add --overwrite to replace it")
    return Plan(folder, [item._replace(size=source.stat().st_size, replaces=overwrite)])


def plan_corpus(
    recordings: Sequence[Recording],
    folder: Path,
    extension: str | None,
    settings: str,
    overwrite: bool,
    limit: int | None,
) -> Plan:
    """Refuses, before any work, to replace an input or, unasked, anything that isn't ours."""
    statuses = [_status(os.path.join(root, name)) for root, name in recordings]
    inputs = {(status.st_dev, status.st_ino) for status in statuses if status}
    entries, plan, conflicts = read_entries(folder), Plan(folder, []), []
    items = list(_name(recordings, extension))
    count = min(limit or len(items), len(items))
    for index in ((2 * k + 1) * len(items) // (2 * count) for k in range(count)):  # evenly spread
        item, source = items[index], statuses[index]
        name, existing = _existing_output(item, folder, entries)
        if existing and source:
            if (existing.st_dev, existing.st_ino) in inputs:
                raise UsageError(f"{folder / name} is an input: choose another output folder")
            made = [e for e in entries.get(name, []) if e.output_stamp == stamp(existing)]
            alike = [e for e in made if (e.source, e.settings) == (item.source, settings)]
            if any(entry.source_stamp == stamp(source) for entry in alike):
                plan.finished += 1
                continue
            if not alike and not overwrite:
                why = "made from another input or with other settings" if made else "not ours"
                conflicts.append(f"{folder / name} ({why})")
        size = source.st_size if source else 0
        plan.items.append(item._replace(size=size, replaces=bool(existing)))
    if conflicts:
        raise UsageError(
            f"{len(conflicts)} outputs already exist, such as {conflicts[0]}: "
            "add --overwrite to redo them, or choose another output folder"
        )
    return plan


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def _existing_output(
    item: Item, folder: Path, entries: dict[str, list[Entry]]
) -> tuple[str, os.stat_result | None]:
    status = _status(os.path.join(folder, item.kept)) if item.kept else None
    if item.kept and status and (item.kept in entries or _keeps_format(item.source)):
        return item.kept, status
    status = _status(os.path.join(folder, item.converted))
    is_the_output = status and not (item.kept and _keeps_format(item.source))
    return item.converted, status if is_the_output else None


def _keeps_format(source: str) -> bool:
    try:
        with Reader(Path(source)) as reader:
            return reader.encoding in LOSSLESS
    except AudioError:
        return True


def _name(recordings: Sequence[Recording], extension: str | None) -> Iterator[Item]:
    """`a.mp3` becomes `a.flac`, or `a.mp3.flac` if another file has or wants that name."""
    suffix = f".{extension or 'flac'}"
    namesakes = defaultdict(list)
    for recording in recordings:
        namesakes[os.path.splitext(recording.name)[0].casefold()].append(recording)
    roots = {root: os.path.realpath(root) for root in {recording.root for recording in recordings}}

    def wants_the_name(other: Recording) -> bool:
        has_it = other.name.lower().endswith(suffix)
        return has_it or extension is not None or not _keeps_format(str(other.path))

    for recording in recordings:
        root, name = recording
        stem, own_suffix = os.path.splitext(name)
        if own_suffix.lower() == suffix:
            converted = name
        elif any(
            wants_the_name(other) for other in namesakes[stem.casefold()] if other != recording
        ):
            while name.casefold() in namesakes:
                name += suffix  # even a.mp3.flac is taken
            converted = name + suffix
        else:
            converted = stem + suffix
        kept = recording.name if extension is None else None
        yield Item(os.path.join(roots[root], recording.name), 0, kept, converted)

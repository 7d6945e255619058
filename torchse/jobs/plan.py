"""Where each recording's output goes, and whether it still has to be made."""

import errno
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from torchse.audio.facts import View
from torchse.audio.listing import Recording
from torchse.audio.reading import Reader
from torchse.audio.suffixes import is_archive_name, is_audio_name, split_suffix
from torchse.audio.writing import CONTAINERS, LOSSLESS
from torchse.errors import AudioError, UsageError, require, unknown
from torchse.jobs.ledger import History, Standing, stamp, stamp_of


class Item(NamedTuple):
    """A file to make. Only its decoder knows its codec, so it has a name for either case."""

    sources: tuple[str, ...]  # one, or one for each microphone
    kept: str | None  # the output's name if the format can be kept
    converted: str  # and otherwise; its extension says the format
    size: int = 0
    replaces: bool = False
    view: View = View()

    def output_name(self) -> str:
        return self.kept if self.kept and _keeps_format(self.sources[0]) else self.converted


@dataclass
class Plan:
    """The dictionaries' keys are positions in `recordings`."""

    folder: Path
    recordings: Sequence[Recording]
    items: dict[int, Item] = field(default_factory=dict)  # still to make
    outputs: dict[int, str] = field(default_factory=dict)  # made, by their names in the folder
    unreachable: dict[int, str] = field(default_factory=dict)  # inputs, with the causes

    def identity(self, key: int) -> str:
        """What tells a recording from all others."""
        return os.path.join(self.recordings[key].root, self.recordings[key].name)


def names_a_file(output: Path) -> bool:
    """For one input, OUTPUT is the new file if it ends like one, and otherwise its folder."""
    return not output.is_dir() and (is_audio_name(output.name) or is_archive_name(output.name))


def plan_file(source: Recording, output: Path, extension: str | None, overwrite: bool) -> Plan:
    folder = output
    item = _Namer([source], extension).item(source)
    if names_a_file(output) and (is_archive_name(source.name) or is_archive_name(output.name)):
        is_same = source.path.suffix.lower() == output.suffix.lower()
        require(is_same, f"{source.name} can't become {output.name}: an archive keeps its kind")
        folder = output.parent
        item = Item(item.sources, None, output.name)
    elif names_a_file(output):
        wanted = output.suffix[1:].lower()
        require(extension in (None, wanted), f"--format {extension} contradicts {output.name}")
        is_same = source.path.suffix.lower() == output.suffix.lower()
        if wanted not in CONTAINERS and not (is_same and _keeps_format(item.sources[0])):
            raise unknown("output format", wanted, CONTAINERS)
        folder = output.parent
        item = Item(item.sources, output.name if is_same else None, output.name)
    target = folder / item.output_name()
    if target.exists():
        require(
            not any(map(target.samefile, source.paths)),
            f"{target} is the input: choose another output",
        )
        require(overwrite, f"{target} exists: add --overwrite to replace it")
    size = sum(path.stat().st_size for path in source.paths)
    return Plan(folder, [source], {0: item._replace(size=size, replaces=overwrite)})


def plan_corpus(
    recordings: Sequence[Recording],
    chosen: Iterable[int],
    folder: Path,
    extension: str | None,
    settings: str,
    overwrite: bool,
) -> Plan:
    """Refuses, before any work, to replace an input or, unasked, anything that isn't ours."""
    plan = Plan(folder, recordings)
    namer = _Namer(recordings, extension)
    history = History(folder)
    prefix = os.path.join(folder, "")
    doubtful = []
    for key in chosen:
        if recordings[key].name.startswith("../"):  # only missing files lie outside the root
            plan.unreachable[key] = os.strerror(errno.ENOENT)
            continue
        item = namer.item(recordings[key])
        try:
            statuses = [os.stat(source) for source in item.sources]
        except (OSError, ValueError) as error:
            plan.unreachable[key] = getattr(error, "strerror", "not a valid path")
            continue
        name, existing = _existing_output(item, prefix, history)
        if existing:
            facts = name, stamp(existing), item.sources[0], stamp(*statuses), settings
            if history.standing(*facts) is Standing.DONE:
                plan.outputs[key] = name
                continue
            doubtful.append((key, facts, (existing.st_dev, existing.st_ino)))
        size = sum(status.st_size for status in statuses)
        plan.items[key] = item._replace(size=size, replaces=bool(existing))
    if doubtful:
        _settle(plan, doubtful, overwrite)
    return plan


def _settle(
    plan: Plan, doubtful: Sequence[tuple[int, tuple[str, ...], tuple[int, int]]], overwrite: bool
) -> None:
    """Decide on the outputs that exist, but weren't known to be done."""
    names = {identity: facts[0] for _, facts, identity in doubtful}
    for recording in plan.recordings:
        for status in filter(None, map(_status, recording.paths)):
            if name := names.get((status.st_dev, status.st_ino)):
                raise UsageError(f"{plan.folder / name} is an input: choose another output folder")
    history = History(plan.folder)  # afresh, since another job may be running
    conflicts = []
    for key, facts, _ in doubtful:
        standing = history.standing(*facts)
        if standing is Standing.DONE:
            del plan.items[key]
            plan.outputs[key] = facts[0]
        elif standing is not Standing.STALE and not overwrite:
            conflicts.append(f"{plan.folder / facts[0]} ({standing.value})")
    if conflicts:
        raise UsageError(
            f"{len(conflicts)} outputs already exist, such as {conflicts[0]}: "
            "add --overwrite to redo them, or choose another output folder"
        )


def settle_taken(plan: Plan, taken: dict[int, str], settings: str) -> dict[int, str]:
    """Outputs that appeared during the job count if a job like it made them. The rest fail."""
    history = History(plan.folder)
    failures = {}
    for key, name in taken.items():
        sources = plan.items[key].sources
        facts = name, stamp_of(plan.folder / name), sources[0], stamp_of(*sources), settings
        if history.standing(*facts) is Standing.DONE:
            plan.outputs[key] = name
        else:
            failures[key] = f"another program made {plan.folder / name} in the meantime"
    return failures


def _status(path: str | Path) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def _existing_output(
    item: Item, prefix: str, history: History
) -> tuple[str, os.stat_result | None]:
    """Opens the source only if the history can't say which of its two names applies."""
    source = item.sources[0]
    status = _status(prefix + item.kept) if item.kept else None
    if item.kept and status and (history.made(item.kept, status, source) or _keeps_format(source)):
        return item.kept, status
    status = _status(prefix + item.converted)
    if status and item.kept and not history.made(item.converted, status, source):
        return item.converted, None if _keeps_format(source) else status
    return item.converted, status


def _keeps_format(source: str) -> bool:
    try:
        with Reader(Path(source)) as reader:
            return reader.encoding in LOSSLESS
    except AudioError:
        return True


class _Namer:
    """`a.mp3` becomes `a.flac`, or `a.mp3.flac` if another file has or wants that name."""

    def __init__(self, recordings: Sequence[Recording], extension: str | None) -> None:
        self.extension = extension
        self.suffix = f".{extension or 'flac'}"
        self.prefix = os.path.join(os.path.realpath(recordings[0].root), "")
        stems = [split_suffix(recording.name)[0].casefold() for recording in recordings]
        self.stems = Counter(stems)
        self.namesakes = defaultdict(list)
        for stem, recording in zip(stems, recordings, strict=True):
            if self.stems[stem] > 1:
                self.namesakes[stem].append(recording)

    def item(self, recording: Recording) -> Item:
        name = recording.name
        sources = tuple([self.prefix + file for file in recording.files])
        if is_archive_name(name):
            return Item(sources, None, name)
        stem, own_suffix = split_suffix(name)
        if own_suffix.lower() == self.suffix:
            converted = name
        elif self.namesakes and self._is_wanted_by_another(recording, stem):
            converted = name + self.suffix
            while split_suffix(converted)[0].casefold() in self.stems:
                converted += self.suffix  # even a.mp3.flac is taken
        else:
            converted = stem + self.suffix
        return Item(sources, None if self.extension else name, converted, view=recording.view)

    def _is_wanted_by_another(self, recording: Recording, stem: str) -> bool:
        return any(
            self.extension
            or other.name.lower().endswith(self.suffix)
            or not _keeps_format(str(other.path))
            for other in self.namesakes.get(stem.casefold(), ())
            if other != recording
        )

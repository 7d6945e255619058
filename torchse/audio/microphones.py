"""Array recordings that come as a file for each microphone: `x.CH1.wav`, `x.CH2.wav` and so on."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from torchse.audio.listing import Recording, find_recordings, is_single_file
from torchse.audio.reading import LENGTH_TOLERANCE, Reader, check_limits
from torchse.audio.suffixes import is_audio_name
from torchse.errors import AudioError

_NAME = re.compile(
    r"(?P<stem>.*?)(?:^|(?<=/)|[._ -]+)"
    r"(?:ch|chan|channel|mic)[._ -]?(?P<number>\d+)(?P<suffix>\.\w+)",
    re.IGNORECASE | re.DOTALL,
)


def group_microphones(recordings: Iterable[Recording]) -> list[Recording]:
    """Join the files of each array into one recording, named like them less their number."""
    result = []
    groups = defaultdict(list)
    for recording in recordings:
        if match := _NAME.fullmatch(recording.name):
            key = recording.root, match["stem"], match["suffix"].lower()
            groups[key].append((int(match["number"]), recording.name))
        else:
            result.append(recording)
    taken = {recording.name.casefold() for recording in result}
    for (root, stem, suffix), members in groups.items():
        names = tuple(name for _, name in sorted(members))
        if len(names) == 1:
            result.append(Recording(root, names[0]))
            continue
        name = f"{stem}{'array' if stem[-1:] in ('', '/') else ''}{suffix}"
        result.append(Recording(root, names[0] if name.casefold() in taken else name, names))
        taken.add(name.casefold())
    return sorted(result)


def find_joined(source: Path) -> list[Recording]:
    """`find_recordings`, with arrays joined. One file of an array stands for all of them."""
    found = find_recordings(source)
    if not (is_single_file(source) and _NAME.fullmatch(source.name)):
        return group_microphones(found)
    names = filter(is_audio_name, (path.name for path in source.parent.iterdir()))
    groups = group_microphones(Recording(source.parent, name) for name in names)
    return [group for group in groups if source.name in group.microphones] or found


def open_recording(paths: Sequence[Path]) -> Reader:
    return Reader(paths[0]) if len(paths) == 1 else _Joined(paths)


class _Joined(Reader):
    """Mono files as the channels of one, which has the first one's format and length."""

    def __init__(self, paths: Sequence[Path]) -> None:
        with contextlib.ExitStack() as stack:
            self._readers = []
            for path in paths:
                try:
                    self._readers.append(stack.enter_context(Reader(path)))
                except AudioError as error:
                    raise AudioError(f"{path.name}: {error}") from error
            vars(self).update(vars(self._readers[0]), channels=len(paths))
            if any((reader.rate, reader.channels) != (self.rate, 1) for reader in self._readers):
                raise AudioError("its microphones' files must be mono, and have one rate")
            check_limits(self.rate, self.channels)
            self._stack = stack.pop_all()

    @property
    def damage(self) -> str | None:
        return next((f"{r.path.name} is {r.damage}" for r in self._readers if r.damage), None)

    def read(self, samples: int, keeps_pcm: bool = False) -> np.ndarray:
        """As floats, since the files may differ in their bits."""
        first, *others = (reader.read(samples)[0] for reader in self._readers)
        self.position += len(first)
        gap = max(abs(reader.position - self.position) for reader in self._readers)
        if gap > LENGTH_TOLERANCE * self.rate:
            raise AudioError("its microphones' files differ in length")
        fitted = (np.pad(x[: len(first)], (0, max(0, len(first) - len(x)))) for x in others)
        return np.stack([first, *fitted])

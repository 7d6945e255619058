"""Finding the clean reference of a processed or noisy recording by its name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torchse.audio.listing import Recording
from torchse.audio.suffixes import AUDIO_SUFFIXES

_ROLE = re.compile(r"(?<![a-z0-9])(clean|noisy|enhanced|denoised)(?![a-z])")
_FILE_ID = re.compile(r"(?:fileid_|clnsp)\d+$")  # the DNS Challenge and MS-SNSD


class References:
    """Matches names from the most exact rule to the loosest, and never guesses between two."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        self._index: dict[str, list[Recording]] = defaultdict(list)
        for recording in recordings:
            stem = _stem(recording.name)
            base = _base(stem)
            keys = [f"name:{recording.name}", f"stem:{stem}", f"path:{_folder(stem)}{base}"]
            keys += [f"base:{base}", *(f"id:{number}" for number in _FILE_ID.findall(stem))]
            keys += [f"tail:{stem[slash.end() :]}" for slash in re.finditer("/(?=.*/)", stem)]
            for key in keys:
                self._index[key].append(recording)

    def match(self, name: str) -> Recording:
        """Raises `LookupError` with the reason if there is no match, or more than one."""
        for key in _keys(name):
            found = self._index.get(key, [])
            if len(found) == 1:
                return found[0]
            if found:
                raise LookupError(f"it matches both {found[0].name} and {found[1].name}")
        raise LookupError("no file has a matching name")


def _keys(name: str) -> Iterator[str]:
    yield f"name:{name}"
    yield f"name:{os.path.splitext(name)[0]}"  # a.mp3.flac, made from a.mp3
    stem = _stem(name)
    yield f"stem:{stem}"
    yield f"tail:{stem}"  # speaker/a, for corpus/test/speaker/a
    folders = _folder(stem).split("/")
    words = _base(stem).split("_")
    yield from (f"id:{number}" for number in _FILE_ID.findall(stem))
    for count in range(len(words), 0, -1):  # sp01_babble_sn5, sp01_babble, sp01
        if count < len(words) and words[count].isdecimal():
            continue  # take_2 is another recording than take, not a noisy copy of it
        base = "_".join(words[:count])
        yield from (f"path:{'/'.join(folders[k:])}{base}" for k in range(len(folders)))
        if len(folders) == 1:
            yield f"base:{base}"


def _stem(name: str) -> str:
    stem = unicodedata.normalize("NFC", name).casefold()
    while (split := os.path.splitext(stem))[1] in AUDIO_SUFFIXES:
        stem = split[0]
    return stem


def _folder(stem: str) -> str:
    return stem[: stem.rfind("/") + 1]


def _base(stem: str) -> str:
    """The file's own name, less a word like `clean`, with `_` between its parts."""
    return "_".join(re.findall(r"[^\s_-]+", _ROLE.sub("", stem.rpartition("/")[2])))

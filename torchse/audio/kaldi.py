"""The tables of a Kaldi data folder, beside its wav.scp."""

import codecs
from collections.abc import Collection, Iterator
from pathlib import Path

from torchse.audio.listing import holds_audio
from torchse.audio.lists import read_text

LIST = "wav.scp"
TABLES = "segments", "text", "utt2spk"
OF_FEATURES = "utt2num_frames"  # which, like feats.scp, describes the noisy audio


def is_data_folder(folder: Path) -> bool:
    has_list = (folder / LIST).is_file()
    return has_list and (any((folder / n).is_file() for n in TABLES) or not holds_audio(folder))


def tables(folder: Path, lost: Collection[str]) -> Iterator[tuple[Path, bytes]]:
    """Each table, less its rows for the recordings with these keys."""
    recordings = utterances = {key.encode() for key in lost}
    if (folder / "segments").is_file():
        rows = map(bytes.split, _lines(folder / "segments"))
        utterances = {row[0] for row in rows if recordings.intersection(row[1:2])}
    owners = list(map(bytes.split, _lines(folder / "utt2spk")))
    speakers = {row[-1] for row in owners} - {row[-1] for row in owners if row[0] not in utterances}
    dropped = {"segments": utterances, "text": utterances, "utt2": utterances}
    dropped |= {"reco2": recordings, "spk2": speakers}
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        keys = next((keys for start, keys in dropped.items() if path.name.startswith(start)), None)
        if keys is None or path.name == OF_FEATURES:
            continue
        lines = [line for line in _lines(path) if line.split()[0] not in keys]
        if path.name == "spk2utt":
            lines = [_without(line, utterances) for line in lines]
        yield path, b"".join(line + b"\n" for line in lines)


def _without(line: bytes, utterances: Collection[bytes]) -> bytes:
    speaker, *own = line.split()
    return b" ".join([speaker, *(one for one in own if one not in utterances)])


def _lines(path: Path) -> list[bytes]:
    """As bytes, which keeps a transcript in whatever encoding it has, unless that is UTF-16."""
    content = path.read_bytes() if path.is_file() else b""
    content = read_text(path).encode() if b"\0" in content else content
    return list(filter(bytes.strip, content.removeprefix(codecs.BOM_UTF8).splitlines()))

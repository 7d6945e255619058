"""WebDataset's tar shards. A member's name is only ever a name, never a path."""

import copy
import io
import itertools
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path

from torchse.audio.archives import GROUP_BYTES, GROUP_MEMBERS, Member, Replace
from torchse.audio.facts import Shape, changed_fields
from torchse.audio.suffixes import is_audio_name, split_suffix
from torchse.errors import AudioError

MOST_MEMBER_BYTES = 2**31


def rewrite(source: Path, target: Path | None, replace: Replace) -> None:
    size = source.stat().st_size
    with tarfile.open(target or "/dev/null", "w") as new:
        for group in _groups(_members(source, size)):
            members = [Member(header.name, content) for header, content in group]
            chosen = [k for k, (header, _) in enumerate(group) if _is_recording(header)]
            results = replace([members[k] for k in chosen], group[-1][0].offset_data / size)
            taken = {member.name for member in members}
            for index, result in zip(chosen, results, strict=True):
                old_name = members[index].name
                if result.name != old_name and result.name in taken:
                    result = result._replace(name=old_name + split_suffix(result.name)[1])
                members[index] = result
                taken.add(result.name)
            shapes = {_sample_of(member.name): member.shape for member in members if member.shape}
            for (header, _), member in zip(group, members, strict=True) if target else ():
                _add(new, header, _described(member, shapes.get(_sample_of(member.name))))
            new.members.clear()  # type: ignore[attr-defined]


def _members(source: Path, size: int) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    try:
        with source.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
            while header := archive.next():
                if header.issparse() or header.size > min(MOST_MEMBER_BYTES, size):
                    raise AudioError(f"its member {header.name} claims {header.size:,} bytes")
                opened = archive.extractfile(header) if header.isreg() else None
                yield header, opened.read() if opened else b""
                archive.members.clear()  # type: ignore[attr-defined]
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is cut off or has a bad header")
    except (tarfile.TarError, MemoryError, OverflowError) as error:
        raise AudioError(f"not a whole tar file: {error}") from error


def _is_recording(header: tarfile.TarInfo) -> bool:
    is_fork = header.name.rpartition("/")[2].startswith("._")
    return header.isreg() and is_audio_name(header.name) and not is_fork


def _sample_of(name: str) -> str:
    """WebDataset's key: the name up to the first dot after its folders."""
    folder, _, base = name.rpartition("/")
    return f"{folder}/{base.partition('.')[0]}"


def _groups(
    members: Iterator[tuple[tarfile.TarInfo, bytes]],
) -> Iterator[list[tuple[tarfile.TarInfo, bytes]]]:
    """Whole samples together."""
    group: list[tuple[tarfile.TarInfo, bytes]] = []
    size = 0
    for _, sample in itertools.groupby(members, lambda member: _sample_of(member[0].name)):
        for member in sample:
            group.append(member)
            size += len(member[1])
        if size > GROUP_BYTES or len(group) > GROUP_MEMBERS:
            yield group
            group = []
            size = 0
    if group:
        yield group


def _described(member: Member, shape: Shape | None) -> Member:
    """A sample's JSON, with the new recording's rate, channels and length."""
    if not (shape and member.name.lower().endswith(".json")):
        return member
    try:
        fields = dict(json.loads(member.content))
    except (ValueError, TypeError):
        return member
    changes = changed_fields(fields, lambda: shape)
    text = json.dumps(fields | changes, ensure_ascii=False)
    return member._replace(content=text.encode(errors="backslashreplace")) if changes else member


def _add(archive: tarfile.TarFile, old: tarfile.TarInfo, member: Member) -> None:
    header = copy.copy(old)
    header.name = member.name
    header.size = len(member.content)
    header.pax_headers = {k: v for k, v in old.pax_headers.items() if k not in ("path", "size")}
    archive.addfile(header, io.BytesIO(member.content))

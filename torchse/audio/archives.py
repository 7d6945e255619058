"""Files that hold many recordings: WebDataset's tar shards, and Parquet with embedded audio.

Each is copied a few members at a time, with the recordings among them replaced. A member's name is
only ever a name, never a path.
"""

import base64
import copy
import io
import itertools
import json
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio.facts import Shape, changed_fields
from torchse.audio.suffixes import is_audio_name, split_suffix
from torchse.errors import AudioError, require_extra

MOST_MEMBER_BYTES = 2**31
GROUP_BYTES = 2**24
GROUP_MEMBERS = 200


class Member(NamedTuple):
    name: str
    content: bytes
    shape: Shape | None = None  # of a new recording


# Takes recordings and the share of the archive that they end, and returns their replacements.
Replace = Callable[[list[Member], float], list[Member]]


def rewrite(source: Path, target: Path | None, replace: Replace) -> None:
    (_rewrite_tar if source.suffix.lower() == ".tar" else _rewrite_parquet)(source, target, replace)


def _rewrite_tar(source: Path, target: Path | None, replace: Replace) -> None:
    size = source.stat().st_size
    with tarfile.open(target or "/dev/null", "w") as new:
        for group in _groups(_tar_members(source, size)):
            members = [Member(header.name, content) for header, content in group]
            chosen = [k for k, (header, _) in enumerate(group) if _is_recording(header)]
            results = replace([members[k] for k in chosen], group[-1][0].offset_data / size)
            for index, result in zip(chosen, results, strict=True):
                is_taken = any(
                    result.name == other.name != members[index].name for other in members
                )
                name = (
                    members[index].name + split_suffix(result.name)[1] if is_taken else result.name
                )
                members[index] = result._replace(name=name)
            shapes = {_sample_of(member.name): member.shape for member in members if member.shape}
            for (header, _), member in zip(group, members, strict=True) if target else ():
                _add(new, header, _described(member, shapes.get(_sample_of(member.name))))
            new.members.clear()  # type: ignore[attr-defined]


def _tar_members(source: Path, size: int) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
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


def _rewrite_parquet(source: Path, target: Path | None, replace: Replace) -> None:
    require_extra("parquet", "pyarrow")
    import pyarrow
    from pyarrow import parquet

    pyarrow.set_cpu_count(1)  # files are read side by side
    with parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as old:
        schema = old.schema_arrow
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        columns = [field.name for field in schema if _holds_audio(field, features)]
        if not columns:
            raise AudioError("it has no column of embedded audio")
        rows = max(1, old.metadata.num_rows)
        count = min(GROUP_MEMBERS, 1 + GROUP_BYTES * rows // source.stat().st_size)
        rates: dict[str, set[int]] = {name: set() for name in columns}
        with parquet.ParquetWriter(target or "/dev/null", schema, store_schema=False) as new:
            for number, batch in enumerate(old.iter_batches(count, use_threads=False)):
                changed = _changed_columns(batch, columns, number * count, rows, replace, rates)
                for name, values in changed.items():
                    index = schema.get_field_index(name)
                    field = schema.field(index)
                    batch = batch.set_column(index, field, pyarrow.array(values, field.type))
                new.write_batch(batch)
            for name in rates.keys() & features:
                if len(rates[name]) == 1 and features[name].get("sampling_rate"):
                    (features[name]["sampling_rate"],) = rates[name]
            new.add_key_value_metadata(_metadata(schema, described))


def _metadata(schema: Any, described: dict[str, Any]) -> dict[str, str]:
    """With the schema, as the writer would store it, since rates are known only at the end."""
    own = {key.decode(): value.decode() for key, value in (schema.metadata or {}).items()}
    own |= {"huggingface": json.dumps(described)} if described else {}
    stored = schema.with_metadata(own).serialize().to_pybytes()
    return own | {"ARROW:schema": base64.b64encode(stored).decode()}


def _holds_audio(field: Any, features: dict[str, Any]) -> bool:
    """Images are stored in the same way, so the description decides, if there is one."""
    parts = {field.type.field(k).name for k in range(field.type.num_fields)}
    feature = features.get(field.name, {"_type": "Audio"})
    return "bytes" in parts and isinstance(feature, dict) and feature.get("_type") == "Audio"


def _changed_columns(
    batch: Any,
    columns: list[str],
    first: int,
    rows: int,
    replace: Replace,
    rates: dict[str, set[int]],
) -> dict[str, list[Any]]:
    changed = {}
    for name in columns:
        cells = batch[name].to_pylist()
        filled = [index for index, cell in enumerate(cells) if cell]
        names = (cells[k].get("path") or f"{name}-{first + k}" for k in filled)
        members = [
            Member(own, cells[k]["bytes"] or b"") for k, own in zip(filled, names, strict=True)
        ]
        shapes = {}
        for index, result in zip(
            filled, replace(members, (first + len(cells)) / rows), strict=True
        ):
            if result.shape:
                path = {"path": result.name} if cells[index].get("path") else {}
                cells[index] |= {"bytes": result.content, **path}
                shapes[index] = result.shape
                rates[name].add(result.shape.rate)
        changed[name] = cells
    plain = batch.drop_columns(columns).to_pylist() if len(columns) == 1 else []
    updates = [changed_fields(row, lambda k=k: shapes.get(k)) for k, row in enumerate(plain)]  # type: ignore[misc]
    for name in {name for update in updates for name in update}:
        changed[name] = [(row | update)[name] for row, update in zip(plain, updates, strict=True)]
    return changed

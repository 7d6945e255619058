"""Parquet tables with embedded audio, as Hugging Face's `datasets` writes them."""

import base64
import json
from pathlib import Path
from typing import Any

from torchse.audio.archives import GROUP_BYTES, GROUP_MEMBERS, Member, Replace
from torchse.audio.facts import changed_fields
from torchse.errors import AudioError, require_extra


def rewrite(source: Path, target: Path | None, replace: Replace) -> None:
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

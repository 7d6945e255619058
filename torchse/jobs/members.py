"""Treating the recordings inside an archive, each in a file that exists only in memory."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from torchse.audio import parquet, tar
from torchse.audio.archives import Member
from torchse.audio.facts import Shape
from torchse.audio.reading import Reader
from torchse.audio.suffixes import split_suffix
from torchse.errors import AudioError
from torchse.jobs.flow import Flow, Passage
from torchse.jobs.measuring import Measures
from torchse.jobs.passage import Source, Treater


def treat_archive(
    flow: Flow,
    treater: Treater,
    archive: Path,
    target: Path,
    extension: str | None,
    advance: Callable[[float, float], None],
) -> tuple[float, str | None, dict[str, Measures]]:
    """Returns the seconds, any damage, and the measures by member. A bad member stays as it is."""
    is_written = treater.treatment.is_written
    seconds = [0.0]
    shares = [0.0]
    failures: list[str] = []
    measures: dict[str, Measures] = {}

    def passage(members: list[Member], index: int) -> Passage:
        name, content, _ = members[index]
        converted = f"{split_suffix(name)[0]}.{extension or 'flac'}"
        try:
            with _in_memory() as old, _in_memory() as new:
                old.write_bytes(content)
                source = Source(
                    functools.partial(Reader, old), None if extension else name, converted
                )
                made = yield from treater.treat(source, new)
                if is_written:
                    members[index] = Member(made.name, new.read_bytes(), Shape.of(new))
        except AudioError as error:
            failures.append(f"{name}: {error}")
            return
        seconds.append(made.seconds)
        failures.extend([f"{name}: {made.damage}"] if made.damage else [])
        if made.measures:
            measures[f"{name} ({len(measures)})" if name in measures else name] = made.measures

    def replace(members: list[Member], share: float) -> list[Member]:
        done = len(seconds)
        flow.run(passage(members, index) for index in range(len(members)))
        advance(sum(seconds[done:]), share - shares[-1])
        shares.append(share)
        return members

    kind = tar if archive.suffix.lower() == ".tar" else parquet
    kind.rewrite(archive, target if is_written else None, replace)
    if len(seconds) == 1 and not failures:
        raise AudioError("it holds no audio")
    damage = f"members that failed: {len(failures)}, such as {failures[0]}" if failures else None
    return sum(seconds), damage, measures


@contextlib.contextmanager
def _in_memory() -> Iterator[Path]:
    if not hasattr(os, "memfd_create"):  # as on macOS
        with tempfile.NamedTemporaryFile() as file:
            yield Path(file.name)
        return
    with open(os.memfd_create("member"), "rb", buffering=0) as memory:
        yield Path(f"/proc/self/fd/{memory.fileno()}")

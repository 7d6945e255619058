"""Where the headers of uncompressed containers say that the audio is.

Decoders hide a header that is wrong. They read a cut file as a shorter one, and stop early in the
file of a recorder that died before it wrote the length.
"""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

MOST_CHUNKS = 10_000
MOST_PADDING = 4096  # bytes after the last chunk that are not taken for audio
TRAILING_TAGS = (b"ID3", b"TAG", b"APETAGEX")
# The sizes that programs write to a pipe, where they can't go back to put in the true one.
OPEN_ENDED = (range(0x7EFF_FF00, 0x7F00_0100), range(0x7FFE_0000, 0x8000_0100))
OPEN_ENDED_32 = range(0xFFFF_0000, 2**32)
OPEN_ENDED_64 = 2**62


class Style(NamedTuple):
    """How a container lays out its chunks."""

    order: Literal["little", "big"]
    audio: bytes  # the name of the chunk that holds the samples
    first: int = 12  # the first chunk's position
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted: int = 0  # bytes of a chunk's header that its size includes


STYLES = {
    b"RIFF": Style("little", b"data"),
    b"RF64": Style("little", b"data"),
    b"RIFX": Style("big", b"data"),
    b"FORM": Style("big", b"SSND"),
    b"caff": Style("big", b"data", first=8, size_bytes=8, alignment=1),
    b"riff": Style("little", b"data", 40, name_bytes=16, size_bytes=8, alignment=8, counted=24),
}
RF64_SIZES = {"file": 20, "audio": 28}  # their positions, in the ds64 chunk


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its header
    content: int  # where that ends
    size: int
    end: int  # after any padding


class Extent(NamedTuple):
    """The audio's bytes, by the header and in fact."""

    promised: int
    present: int
    correction: tuple[int, bytes] | None = None  # a position, and the size that belongs there

    @property
    def missing(self) -> float:
        """As a multiple of what is there."""
        return max(0, self.promised - self.present) / max(1, self.present)


def style_of(file: BinaryIO) -> Style | None:
    return STYLES.get(read_at(file, 0, 4))


def read_at(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


def walk(file: BinaryIO, style: Style) -> Iterator[Chunk]:
    """The chunks, up to the first that has no sensible name. The last may pass the file's end."""
    start = style.first
    end = file.seek(0, io.SEEK_END)
    for _ in range(MOST_CHUNKS):
        content = start + style.name_bytes + style.size_bytes
        header = read_at(file, start, content - start) if content <= end else b""
        if not re.match(rb"[ -~]{4}", header):
            return
        size = int.from_bytes(header[style.name_bytes :], style.order)
        size = max(0, size - style.counted)
        if header[:4] == style.audio and read_at(file, 0, 4) == b"RF64":
            size = int.from_bytes(read_at(file, RF64_SIZES["audio"], 8), "little")
        chunk = Chunk(header[:4], start, content, size, content + size + -size % style.alignment)
        yield chunk
        start = chunk.end


def extent(file: BinaryIO) -> Extent | None:
    """None if the container is another one, or doesn't say how long it is."""
    end = file.seek(0, io.SEEK_END)
    head = read_at(file, 0, 1024)
    if head[8:12] == b"AVI ":
        return _cut_or_whole(int.from_bytes(head[4:8], "little"), end)
    if head.startswith(b".snd"):
        start, size = (int.from_bytes(head[k : k + 4], "big") for k in (4, 8))
        is_longer = end - start > size + MOST_PADDING
        return (
            _corrected(end - start, 8, 4, "big") if is_longer else _cut_or_whole(size, end - start)
        )
    if head.startswith(b"NIST_1A") and b"embedded" not in head:
        fields = re.findall(rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d+)", head)
        return _cut_or_whole(math.prod(map(int, fields)), end - len(head))
    style = style_of(file)
    return _chunked_extent(file, style, end) if style else None


def _chunked_extent(file: BinaryIO, style: Style, end: int) -> Extent | None:
    chunks = walk(file, style)
    if not (audio := next((chunk for chunk in chunks if chunk.name == style.audio), None)):
        return None
    present = end - audio.content
    if audio.size >= present:
        return _cut_or_whole(audio.size, present)
    following = next(chunks, None)
    if following and following.name in STYLES:  # a second file, joined on
        return Extent(audio.size + end - following.start, audio.size)
    unpadded = read_at(file, audio.content + audio.size, 9)
    is_tagged = any(tag in unpadded for tag in (*TRAILING_TAGS, b"LIST", b"id3 "))
    is_followed = is_tagged or (following and following.content + following.size <= end)
    if is_followed or (present - audio.size <= MOST_PADDING and audio.size > 8):
        return Extent(audio.size, audio.size)
    if read_at(file, 0, 4) == b"RF64":
        return _corrected(present, RF64_SIZES["audio"], 8, "little")
    position = audio.start + style.name_bytes
    return _corrected(present + style.counted, position, style.size_bytes, style.order)


def _cut_or_whole(promised: int, present: int) -> Extent | None:
    is_open = promised >= OPEN_ENDED_64 or any(promised in r for r in (*OPEN_ENDED, OPEN_ENDED_32))
    return None if is_open else Extent(promised, present)


def _corrected(size: int, position: int, width: int, order: Literal["little", "big"]) -> Extent:
    return Extent(size, size, (position, min(size, 256**width - 1).to_bytes(width, order)))


class Corrected(io.FileIO):
    """A file that reads as if some of its bytes were others."""

    def __init__(self, path: Path, position: int, replacement: bytes) -> None:
        super().__init__(path)
        self._replacements = dict(enumerate(replacement, position))

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        for position, value in self._replacements.items():
            if 0 <= position - start < count:
                memoryview(buffer)[position - start] = value
        return count

    def read(self, size: int | None = -1) -> bytes:
        return io.RawIOBase.read(self, size or 0) or b""

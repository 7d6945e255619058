"""Carrying a recording's tags, timecode and markers over to its output.

Between files of one kind they are copied as bytes. Otherwise, the tags that are text are.
"""

import io
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from torchse.audio import chunks
from torchse.audio.chunks import read_at
from torchse.audio.facts import Shape
from torchse.audio.reading import Reader
from torchse.errors import AudioError

FAMILIES = {"WAV": "WAV", "WAVEX": "WAV", "RF64": "WAV", "AIFF": "AIFF", "CAF": "CAF", "W64": "W64"}
# Chunks that describe the old samples or their coding, or are only filling.
NOT_COPIED = {b"fmt ", b"fact", b"ds64", b"data", b"PEAK", b"levl", b"MD5 ", b"JUNK", b"junk"}
NOT_COPIED |= {b"PAD ", b"FLLR", b"COMM", b"FVER", b"SSND", b"desc", b"kuki", b"pakt", b"peak"}
NOT_COPIED |= {b"free", *chunks.STYLES}
MOST_BYTES = 2**26
EXTENSIBLE = b"\xfe\xff"  # how a WAV format that names its loudspeakers starts
CHANNEL_MASK = 20  # their position in it
USUAL_MASKS = {3: 0x7, 5: 0x37, 7: 0x70F, 8: 0x63F}  # by channels, where libsndfile has others

FLAC_HEAD = 42  # the signature and the stream's description
PADDING = 1
COMMENT = 4
LAST = 0x80
CUE_SHEET = 5
FLAC_COPIED = {COMMENT, 6}  # and pictures

# libsndfile's name for each of FFmpeg's tags that it can write.
PLAIN_NAMES = {name: name for name in ("title", "artist", "album", "date", "genre", "comment")}
PLAIN_NAMES |= {"copyright": "copyright", "license": "license", "track": "tracknumber"}
FLAC_NAMES = {"track": "tracknumber", "album_artist": "albumartist", "disc": "discnumber"}
TECHNICAL = re.compile(r"encoder|major_brand|minor_version|compatible_brands|itunsmpb|id3v2_priv.*")


class Tags(NamedTuple):
    before: bytes = b""  # to go before the audio
    after: bytes = b""
    channel_mask: bytes = b""
    text: Mapping[str, str] = {}  # for the encoder to write


NO_TAGS = Tags()


def read_tags(source: Reader, container: str, shape: Shape) -> Tags:
    """What an output gets from its source. Markers count samples, so they need the same rate."""
    channels = shape.channels
    keeps_markers = shape.rate == source.rate
    with source.path.open("rb") as file:
        if source.container == container == "FLAC" and read_at(file, 0, 4) == b"fLaC":
            return Tags(b"".join(_flac_blocks(file, keeps_markers)))
        if style := chunks.style_of(file):
            tags = _chunks(file, style, keeps_mask=channels == source.channels)
            is_alike = FAMILIES.get(source.container) == FAMILIES.get(container, "")
            if is_alike and keeps_markers and read_at(file, 0, 4) != b"RIFX":
                return tags
            if not (tags.before or tags.after):
                return NO_TAGS
    text = _text(source.path)
    if container == "FLAC":
        return Tags(_flac_comment(text) if text else b"")
    plain = {PLAIN_NAMES[name]: text[name] for name in text.keys() & PLAIN_NAMES}
    mask = USUAL_MASKS.get(channels) if container == "WAVEX" else None
    return Tags(channel_mask=struct.pack("<I", mask) if mask else b"", text=plain)


def _chunks(file: BinaryIO, style: chunks.Style, keeps_mask: bool) -> Tags:
    end = file.seek(0, io.SEEK_END)
    before = bytearray()
    after = bytearray()
    mask = b""
    side = before
    for chunk in chunks.walk(file, style):
        if chunk.name == style.audio:
            side = after
        elif chunk.name == b"fmt " and keeps_mask and read_at(file, chunk.content, 2) == EXTENSIBLE:
            mask = read_at(file, chunk.content + CHANNEL_MASK, 4)
        elif chunk.name not in NOT_COPIED and chunk.content + chunk.size <= end:
            size = chunk.end - chunk.start
            if len(side) + size <= MOST_BYTES:
                side += read_at(file, chunk.start, size).ljust(size, b"\0")
    return Tags(bytes(before), bytes(after), mask)


def _flac_blocks(file: BinaryIO, keeps_markers: bool) -> Iterator[bytes]:
    kind = read_at(file, 4, 1)[0]
    file.seek(FLAC_HEAD)
    while not kind & LAST and len(header := file.read(4)) == 4 and file.tell() < MOST_BYTES:
        kind = header[0]
        content = file.read(int.from_bytes(header[1:], "big"))
        if kind & ~LAST in FLAC_COPIED or (keeps_markers and kind & ~LAST == CUE_SHEET):
            yield _flac_block(kind & ~LAST, content)


def _flac_block(kind: int, content: bytes) -> bytes:
    return bytes([kind]) + len(content).to_bytes(3, "big") + content


def _flac_comment(text: Mapping[str, str]) -> bytes:
    def counted(line: str) -> bytes:
        return struct.pack("<I", len(line.encode())) + line.encode()

    names = [name for name in text if re.fullmatch("[ -<>-}]+", name)]
    lines = [counted(f"{FLAC_NAMES.get(name, name).upper()}={text[name]}") for name in names]
    content = counted("torchse") + struct.pack("<I", len(lines)) + b"".join(lines)
    return _flac_block(COMMENT, content) if len(content) < 2**24 else b""


def _text(path: Path) -> dict[str, str]:
    from torchse.audio import ffmpeg  # slow to import

    try:
        tags = {name.lower(): value for name, value in ffmpeg.read_tags(path).items()}
    except AudioError:  # a format that only libsndfile reads
        return {}
    return {name: value for name, value in tags.items() if value and not TECHNICAL.fullmatch(name)}


def embed(tags: Tags, path: Path) -> None:
    """Finish a file that holds `tags.before`, and then all that the encoder wrote."""
    if not (tags.before or tags.after or tags.channel_mask):
        return
    with path.open("r+b") as file:
        head = bytearray(read_at(file, len(tags.before), 2**16))
        if head.startswith(b"fLaC"):
            _embed_in_flac(tags, file, head)
        else:
            _embed_in_chunks(tags, file, head)


def _embed_in_flac(tags: Tags, file: BinaryIO, head: bytearray) -> None:
    size = int.from_bytes(head[FLAC_HEAD + 1 : FLAC_HEAD + 4], "big")
    blank = _flac_block(PADDING | head[FLAC_HEAD] & LAST, bytes(size))  # the encoder's own comment
    file.seek(0)
    file.write(head[:FLAC_HEAD] + tags.before + blank)


def _embed_in_chunks(tags: Tags, file: BinaryIO, head: bytearray) -> None:
    style = chunks.STYLES[bytes(head[:4])]
    for chunk in chunks.walk(io.BytesIO(head), style):
        if chunk.name == style.audio:
            break
        is_extensible = chunk.name == b"fmt " and head.startswith(EXTENSIBLE, chunk.content)
        if is_extensible and tags.channel_mask:
            position = chunk.content + CHANNEL_MASK
            head[position : position + 4] = tags.channel_mask
    file.seek(0)
    file.write(head[: chunk.start] + tags.before)
    if tags.after:
        file.seek(chunk.end + len(tags.before))
        file.write(tags.after)
    size = file.seek(0, io.SEEK_END)
    if head.startswith(b"RF64"):
        file.seek(chunks.RF64_SIZES["file"])
        file.write((size - 8).to_bytes(8, "little"))
    elif not head.startswith(b"caff"):  # which doesn't state its size
        file.seek(style.name_bytes)
        size += style.counted - style.name_bytes - style.size_bytes
        file.write(size.to_bytes(style.size_bytes, style.order))

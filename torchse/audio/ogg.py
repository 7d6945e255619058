"""Checking an Ogg file's pages. libsndfile passes over a bad one, and what follows comes early."""

import struct
import zlib
from typing import BinaryIO, NamedTuple

HEADER = struct.Struct("<4sxBqIIIB")
_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Pages(NamedTuple):
    are_sound: bool  # none is cut, changed or missing
    streams: int  # among the sound ones; joined files and recorded broadcasts have several


ONE_STREAM = Pages(True, 1)  # all that libsndfile reads to the end


def check_pages(file: BinaryIO) -> Pages:
    file.seek(0)
    numbers: dict[int, int] = {}  # of each stream's latest page
    streams = 0
    has_ended = False
    while header := file.read(HEADER.size):
        if len(header) < HEADER.size or not header.startswith(b"OggS"):
            return Pages(has_ended and len(file.read(1024)) < 1024, streams)  # as an added tag is
        _, flags, _, stream, number, checksum, segments = HEADER.unpack(header)
        sizes = file.read(segments)
        page = header[:22] + bytes(4) + header[26:] + sizes + file.read(sum(sizes))
        is_first = bool(flags & 2)
        # A broadcast's recording has the header pages, and then joins in at any number.
        is_in_order = is_first or numbers.get(stream, -9) in (1, number - 1)
        if _checksum(page) != checksum or not is_in_order:
            return Pages(False, streams)
        numbers[stream] = number
        streams += is_first
        has_ended = bool(flags & 4)
    return Pages(True, streams)


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with the bits in the other order, and with nothing inverted."""
    mirrored = zlib.crc32(page.translate(_REVERSED), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED), "big")

"""Decoding through PyAV, with each part of the audio at its own time."""

import contextlib
import itertools
import logging
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import av.logging
import numpy as np

from torchse.audio.suffixes import HEADERLESS
from torchse.errors import AudioError

# Streams of frames with no timestamps: only the size of a bad stretch tells its duration.
BARE = {"mp3", "aac", "loas", "ac3", "eac3", "dts", "truehd", "mlp", "amr", "gsm", "g722"}
NUMBERED = {"flac", "wv", "tta"}  # their frames count samples, so any gap is a loss
TIMED = {"mov", "matroska", "asf", "flv", "mpeg", "mpegts", "nut", "ogg", *NUMBERED}
# Containers that hold their own audio. A playlist could make FFmpeg open other files or hosts.
CONTAINERS = {"wav", "w64", "aiff", "au", "caf", "voc", "nistsphere", "ircam", "sox", "avi", "mxf"}
CONTAINERS |= {"rm", "ape", "shn", "mulaw", "alaw", *BARE, *TIMED}

JITTER_SECONDS = 0.04  # a frame that is later than this follows a gap
RESTART_SECONDS = 0.5  # one that is earlier than this has a new clock, as in joined files
BROADCAST_JUMP_SECONDS = 10  # and in a broadcast, so has one that is later than this
MOST_GAP_HOURS = 6
SHORTFALL_SECONDS = 0.15  # by which a whole file may be shorter than its header says
LEAST_LOSS_SECONDS = 0.001  # stands for a loss of unknown length
TAG = re.compile(rb"\0*(TAG|APETAGEX|LYRICSBEGIN|ID3)")
ID3_SIZE = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})", re.DOTALL)

av.logging.set_level(av.logging.WARNING)  # demuxers tell of damage only in their log
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(logging.NullHandler())


class Piece(NamedTuple):
    frame: av.AudioFrame
    time: float | None  # in seconds
    skipped: float | None  # if something just before it was lost: about how many seconds


class Decoder:
    """The part of `soundfile.SoundFile`'s interface that a `Reader` uses, and what was lost."""

    format = "FFMPEG"
    endian = "FILE"

    def __init__(self, path: Path, file: BinaryIO, rate: int | None = None) -> None:
        self.lost_seconds = 0.0
        self._is_broken = False  # since the last frame
        with contextlib.ExitStack() as stack, av.logging.Capture() as self._log:
            self._container = stack.enter_context(open_container(path, file, self._log))
            if not self._container.streams.audio:
                raise AudioError("it has no audio track")
            self._stream = self._container.streams.audio[0]
            self._kind = self._container.format.name.partition(",")[0]
            self._is_bare = self._kind in BARE
            is_guessed = any("Estimating duration" in line for *_, line in self._log)
            self._knows_length = file.seekable() and not is_guessed
            pieces = stack.enter_context(contextlib.closing(self._pieces()))
            if not (first := next(pieces, None)):
                raise AudioError("none of its audio can be decoded")
            self.close = stack.pop_all().close
        self.samplerate: int = rate or first.frame.rate
        self.channels: int = first.frame.layout.nb_channels
        is_deep = self._stream.codec_context.codec.lossless and first.frame.format.bits > 16
        self.subtype = "CODED_24" if is_deep else "CODED"
        self.frames = round((self._container.duration or 0) / av.time_base * self.samplerate)
        self._blocks = self._placed(first, pieces)
        self._rest = np.empty((0, self.channels), np.float32)

    def read(self, out: np.ndarray) -> np.ndarray:
        filled = 0
        with av.logging.Capture() as self._log:
            while True:
                count = min(len(self._rest), len(out) - filled)
                out[filled : filled + count] = _as(out.dtype, self._rest[:count])
                self._rest = self._rest[count:]
                filled += count
                if filled == len(out) or (block := next(self._blocks, None)) is None:
                    return out[:filled]
                self._rest = block

    def _packets(self) -> Iterator[av.Packet]:
        """As far as the container can be read. An empty one empties the decoder."""
        try:
            for packet in self._container.demux(self._stream):
                self._is_broken |= any(level <= av.logging.ERROR for level, *_ in self._log)
                yield packet
                self._log.clear()  # of the decoder's remarks, which it also makes on good files
        except (av.FFmpegError, IndexError):
            self._is_broken = True
            yield av.Packet()

    def _pieces(self) -> Generator[Piece, None, None]:
        codec = self._stream.codec_context
        if codec is None:
            raise AudioError("its codec is not supported")
        codec.thread_count = 1  # files are decoded side by side, in forked workers
        if codec.name in ("flac", "ac3", "eac3", "wavpack", "tta"):
            codec.options = {"err_detect": "crccheck+explode"}
        good_bytes = good_seconds = bad_bytes = tag_end = 0.0
        self._log.clear()
        for packet in self._packets():
            if self._is_bare and packet.size and (packet.pos or 0) + packet.size <= tag_end:
                continue
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                if self._is_bare and TAG.match(bytes(packet)):
                    tag_end = _tag_end(packet)
                elif not self._is_bare or (good_bytes and (packet.pos or 0) >= tag_end):
                    self._is_broken = True
                    bad_bytes += packet.size
                continue
            good_bytes += packet.size
            for frame in frames:
                good_seconds += frame.samples / frame.rate
                skipped = bad_bytes * good_seconds / max(good_bytes, 1) if self._is_broken else None
                has_time = frame.pts is not None and self._kind in TIMED
                time = float(frame.pts * self._stream.time_base) if has_time else None
                self._is_broken = False
                bad_bytes = 0
                yield Piece(frame, time, skipped)

    def _placed(self, first: Piece, rest: Iterator[Piece]) -> Iterator[np.ndarray]:
        """`(time, channel)` blocks, with silence for the gaps."""
        converter = _Converter(self.samplerate, first.frame.layout)
        clock = self._start(first)  # the container's time at the end of the blocks so far
        seconds = gaps = 0.0
        for piece, following in itertools.pairwise(itertools.chain([first], rest, [None])):
            assert piece
            gap, clock = self._gap(piece, following, clock)
            if (gaps := gaps + gap) > MOST_GAP_HOURS * 3600:
                raise AudioError(f"its timestamps have gaps of over {MOST_GAP_HOURS} hours")
            duration = piece.frame.samples / piece.frame.rate
            if piece.skipped is not None or (gap and self._kind in NUMBERED):
                self.lost_seconds += max(gap, LEAST_LOSS_SECONDS)
            if gap:
                yield np.broadcast_to(np.float32(0), (round(gap * self.samplerate), self.channels))
            yield from converter.convert(piece.frame)
            clock += gap + duration
            seconds += gap + duration
        yield from converter.finish()
        shortfall = self._promised_seconds() - seconds
        if shortfall > SHORTFALL_SECONDS or (self._is_broken and not self._is_bare):
            self.lost_seconds += max(shortfall, LEAST_LOSS_SECONDS)

    def _start(self, first: Piece) -> float:
        """The time of the picture's start, if the sound comes after it, or else of the sound's."""
        videos = self._container.streams.video
        starts = [s.start_time * s.time_base for s in videos if s.start_time is not None]
        if first.skipped is not None:
            starts.append((self._stream.start_time or 0) * self._stream.time_base)
        return 0.0 if first.time is None else float(min([first.time, *starts]))

    def _gap(self, piece: Piece, following: Piece | None, clock: float) -> tuple[float, float]:
        """The seconds of silence before a piece, and the clock, which may have been set anew."""
        duration = piece.frame.samples / piece.frame.rate
        if piece.time is None:
            return duration * round((piece.skipped or 0) / duration), clock
        lateness = piece.time - clock
        if following and following.time is not None:  # one wrong timestamp is no jump
            lateness = min(lateness, following.time - duration - clock, key=abs)
        is_broadcast = self._kind in ("mpeg", "mpegts")
        if lateness < -RESTART_SECONDS or (is_broadcast and lateness > BROADCAST_JUMP_SECONDS):
            return 0, piece.time
        is_exact = piece.skipped is not None or self._kind in NUMBERED
        is_gap = lateness > (LEAST_LOSS_SECONDS if is_exact else JITTER_SECONDS)
        return lateness * is_gap, clock

    def _promised_seconds(self) -> float:
        """A film's duration may be that of its picture, so it counts only if the file is cut."""
        stream = self._stream
        container = self._container
        if not self._knows_length:
            return 0
        is_alone = len(container.streams) == 1 or self._is_broken
        if self._kind in ("matroska", "flv", "nut", "asf"):
            end = (container.duration or 0) / av.time_base * is_alone
            return end - float((stream.start_time or 0) * stream.time_base)
        is_exact = self._kind not in ("mpeg", "mpegts", "avi", "rm", "voc")
        return float((stream.duration or 0) * stream.time_base) * is_exact


def open_container(path: Path, file: BinaryIO, log: list[Any]) -> Any:
    form, options = HEADERLESS.get(path.suffix.lower(), (None, {}))
    options = options | {"format_whitelist": ",".join(CONTAINERS)}
    try:
        if file.seekable():
            file.seek(0)
        return av.open(file, "r", form, options, metadata_errors="replace")
    except (av.FFmpegError, OSError) as error:
        if any("moov atom not found" in line for *_, line in log):
            raise AudioError("it is cut off before the index that says how to decode it") from error
        raise AudioError("not readable as audio") from error


def _as(dtype: np.dtype, floats: np.ndarray) -> np.ndarray:
    return np.rint(floats * 2**15).clip(-(2**15), 2**15 - 1) if dtype == np.int16 else floats


def read_tags(path: Path) -> dict[str, str]:
    with path.open("rb") as file, open_container(path, file, []) as container:
        is_ogg = container.format.name == "ogg"  # which keeps them with the stream
        return dict((container.streams.audio[0] if is_ogg else container).metadata)


def _tag_end(packet: av.Packet) -> int:
    """Where a tag between two frames ends in the file. A picture in it can look like frames."""
    if not (match := ID3_SIZE.search(bytes(packet))):
        return 0
    size = sum(byte << 7 * k for k, byte in enumerate(reversed(match[1])))
    return (packet.pos or 0) + match.end() + size


class _Converter:
    """Frames to `(time, channel)` floats at one rate and layout, which joined files may change."""

    def __init__(self, rate: int, layout: av.AudioLayout) -> None:
        self._rate = rate
        self._layout = layout
        self._form: tuple[int, int, bool] = rate, layout.nb_channels, False
        self._resampler: av.AudioResampler | None = None

    def convert(self, frame: av.AudioFrame) -> Iterator[np.ndarray]:
        is_too_wide = frame.format.name.startswith("s64")  # for PyAV's arrays
        if (form := (frame.rate, frame.layout.nb_channels, is_too_wide)) != self._form:
            yield from self.finish()
            self._form = form
            self._resampler = av.AudioResampler("fltp", self._layout, self._rate)
        if self._resampler:
            frame.pts = None
            yield from map(_samples, self._resampler.resample(frame))
        else:
            yield _samples(frame)

    def finish(self) -> Iterator[np.ndarray]:
        return map(_samples, self._resampler.resample(None) if self._resampler else ())


def _samples(frame: av.AudioFrame) -> np.ndarray:
    samples = frame.to_ndarray()
    if samples.dtype.kind != "f":
        samples = samples / 2 ** (frame.format.bits - 1) - (samples.dtype.kind == "u")
    return samples.T if frame.format.is_planar else samples.reshape(-1, frame.layout.nb_channels)

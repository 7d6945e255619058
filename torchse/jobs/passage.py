"""One recording's way from its decoder to its encoder, as a passage of a `Flow`."""

import math
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from torchse.audio.converting import Converter
from torchse.audio.facts import Shape, View
from torchse.audio.meters import Meter
from torchse.audio.reading import Reader, check_limits
from torchse.audio.spool import IN_MEMORY_BYTES
from torchse.audio.tags import read_tags
from torchse.audio.writing import LOSSLESS, Format, output_format, write_audio
from torchse.engine.batches import Form, Traits
from torchse.engine.pipeline import Block
from torchse.engine.windows import whole_samples
from torchse.errors import AudioError
from torchse.jobs.flow import Take
from torchse.jobs.measuring import Gauge, Measures
from torchse.jobs.treatment import CLEAN_SNR_DB, Treatment

Steps = Generator[Take, Iterator[Block], Iterator[Block]]


class Source(NamedTuple):
    open: Callable[[], Reader]
    kept: str | None  # the output's name if the format can be kept
    converted: str  # and otherwise; its extension says the format
    view: View = View()


class Made(NamedTuple):
    name: str
    seconds: float
    damage: str | None
    measures: Measures | None


class Treater(NamedTuple):
    treatment: Treatment
    traits: Traits

    def treat(
        self, source: Source, target: Path, advance: Callable[[float, float], None] | None = None
    ) -> Generator[Take, Iterator[Block], Made]:
        """Write the output, if any, to `target`. `advance` is told seconds and shares done."""
        treatment = self.treatment
        with source.open() as reader:
            is_gauged = treatment.is_measured or treatment.skips_clean
            gauge = Gauge(reader.rate, treatment.rater) if is_gauged else None
            name = yield from self._pass(reader, source, target, gauge, advance, is_bypassed=False)
        if gauge and treatment.skips_clean and gauge.snr() >= CLEAN_SNR_DB and not reader.damage:
            if source.kept and self._changes_nothing_else(reader, source.view):
                name = source.kept
                shutil.copyfile(reader.path, target)
            else:
                with source.open() as again:
                    yield from self._pass(again, source, target, None, None, is_bypassed=True)
        measures = gauge.measures() if gauge and treatment.is_measured else None
        return Made(name, reader.position / reader.rate, reader.damage, measures)

    def _changes_nothing_else(self, reader: Reader, view: View) -> bool:
        treatment = self.treatment
        is_mixed = treatment.is_mono and reader.channels > 1
        is_same = self._rate(reader, view) == reader.rate and view == View()
        return is_same and not is_mixed and treatment.loudness is None

    def _rate(self, reader: Reader, view: View) -> int:
        if not self.treatment.is_written:
            return min(reader.rate, self.traits.sample_rate)
        return self.treatment.rate or view.rate or reader.rate

    def _pass(
        self,
        reader: Reader,
        source: Source,
        target: Path,
        gauge: Gauge | None,
        advance: Callable[[float, float], None] | None,
        is_bypassed: bool,
    ) -> Generator[Take, Iterator[Block], str]:
        view = source.view
        if (view.channel or 0) >= reader.channels:
            raise AudioError(f"it has no channel {(view.channel or 0) + 1}")
        rate = self._rate(reader, view)
        check_limits(rate, reader.channels)
        audio = Converter(reader, rate, view.channel, gauge.hear if gauge else None)
        is_mono = self.treatment.is_mono or view.is_mono
        form = Form(rate, audio.channels, "", None, is_mono=is_mono, is_bypassed=is_bypassed)
        form = form._replace(is_measured=bool(gauge))

        def ask(form: Form) -> Steps:
            take = self._take(form, audio.read)
            if take.read is None:
                reader.close()  # many short files wait together
            return _watched((yield take), gauge, reader, rate, advance if take.read else None)

        if not self.treatment.is_written:
            for _ in (yield from ask(form)):
                pass
            return ""
        channels = self.traits.output_channels(form)
        shape = Shape(rate, channels, reader.claimed_length * rate // reader.rate)
        is_kept = source.kept and reader.encoding in LOSSLESS
        name = source.kept if source.kept and is_kept else source.converted
        extension = None if is_kept else name.rpartition(".")[2].lower()
        encoding = output_format(reader, extension, shape)
        tags = read_tags(reader, encoding.container, shape)
        with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as spool:
            if self.treatment.loudness is None:
                results = yield from ask(_ending_in(encoding, form))
            else:
                results = yield from ask(form._replace(target="float32"))
                plain = Form(rate, channels, "", None, is_bypassed=True)
                read = _levelled(results, self.treatment.loudness, plain, spool)
                results = yield self._take(_ending_in(encoding, plain), read)
            blocks = (np.asarray(block.audio) for block in results)
            write_audio(target, blocks, rate, channels, encoding, tags)
        return name

    def _take(self, form: Form, read: Callable[[int], np.ndarray]) -> Take:
        whole = whole_samples(self.traits, form.rate)
        audio = read(whole)
        if not audio.size:
            raise AudioError(f"it is shorter than one sample at {form.rate} Hz")
        form = form._replace(source=audio.dtype.name)
        return Take(form, audio, read if audio.shape[1] == whole else None)


def _ending_in(encoding: Format, form: Form) -> Form:
    target, bits, ceiling = encoding.samples
    return form._replace(target=target, bits=bits, ceiling=ceiling)


def _watched(
    results: Iterator[Block],
    gauge: Gauge | None,
    reader: Reader,
    rate: int,
    advance: Callable[[float, float], None] | None,
) -> Iterator[Block]:
    for block in results:
        if gauge:
            gauge.powers.append(np.array(block.powers))
        yield block
        if advance:
            seconds = block.row.kept / rate
            advance(seconds, seconds * reader.rate / max(reader.claimed_length, reader.position))


def _levelled(
    results: Iterable[Block], loudness: float, form: Form, spool: IO[bytes]
) -> Callable[[int], np.ndarray]:
    """Store the results while they are measured, and return a way to read them at that loudness."""
    meter = Meter(form.rate)
    for block in results:
        audio = np.asarray(block.audio)
        meter.hear(audio)
        spool.write(audio.T.tobytes())
    spool.seek(0)
    gain = 1 if math.isnan(own := meter.loudness()) else 10 ** ((loudness - own) / 20)

    def read(samples: int) -> np.ndarray:
        stored = np.frombuffer(spool.read(4 * form.channels * samples), np.float32)
        return (stored * np.float32(gain)).reshape(-1, form.channels).T

    return read

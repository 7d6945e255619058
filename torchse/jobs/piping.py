"""`torchse enhance - -`: any audio from a pipe, and WAV to one, in flat memory."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from torchse.audio.converting import Converter
from torchse.audio.reading import Reader
from torchse.audio.writing import is_deep
from torchse.core.enhancer import Enhancer
from torchse.engine.batches import Form
from torchse.engine.compute import Engine, traits_of
from torchse.engine.devices import choose_device, ready_on
from torchse.engine.local import Local
from torchse.engine.pipeline import blocks, check_peak, pipelined
from torchse.engine.windows import Stream, window_batches
from torchse.errors import require
from torchse.jobs.treatment import Treatment

UNKNOWN_SIZE = 2**32 - 1
PCM = 1  # WAV's codes for its samples
FLOAT = 3


def enhance_pipe(
    source: Path | BinaryIO,
    out: BinaryIO,
    model: Enhancer,
    treatment: Treatment,
    device: str | None,
) -> str | None:
    """Returns any damage. The output has 16 bits, or floats if the input has more."""
    treatment.check(None, model.is_array)
    is_streamed = treatment.loudness is None and not treatment.skips_clean
    require(is_streamed, "--loudness and --skip-clean need all of a recording, so not a pipe")
    chosen = choose_device(device)[0]
    runner = Local(Engine(ready_on(chosen, model), chosen, treatment.strength))
    traits = traits_of(model)  # a CPU's small batches, so that the output starts soon
    with Reader(source) as reader:
        audio = Converter(reader, treatment.rate or reader.rate, None, None)
        beginning = audio.read(audio.rate)
        form = Form(audio.rate, audio.channels, beginning.dtype.name, "int16", 16, 1.0)
        if is_deep(reader.encoding):
            form = form._replace(target="float32", bits=None, ceiling=None)
        form = form._replace(is_mono=treatment.is_mono)
        batches = window_batches(None, Stream(beginning, audio.read), form, traits)
        header = _header(form, traits.output_channels(form))
        for batch, wait in pipelined(runner, batches):
            for block in blocks(batch, check_peak(wait())):
                out.write(header + np.asarray(block.audio).T.tobytes())
                out.flush()
                header = b""
        return reader.damage


def _header(form: Form, channels: int) -> bytes:
    """libsndfile can't write a WAV file whose length it can't go back to fill in."""
    code, width = (PCM, 2) if form.bits else (FLOAT, 4)
    frame = width * channels
    described = struct.pack(
        "<HHIIHH", code, channels, form.rate, form.rate * frame, frame, 8 * width
    )
    unknown = struct.pack("<I", UNKNOWN_SIZE)
    return b"RIFF%bWAVEfmt \x10\0\0\0%bdata%b" % (unknown, described, unknown)

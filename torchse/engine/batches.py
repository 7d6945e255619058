"""What the engine is asked to do, and how clips are sorted into batches. This needs no PyTorch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

MOST_PADDING = 1 / 8  # of a full batch
SHAPE_STEP = 4096  # padded lengths are multiples of this, so that kernels are reused

Array = Any  # of NumPy or of PyTorch


class Traits(NamedTuple):
    """What those who make batches must know of the model and its device."""

    context_seconds: int
    has_state: bool
    outputs: int | None  # the channels of a result, unless they are the input's
    batch_seconds: float  # over all channels
    sample_rate: int

    def output_channels(self, form: "Form") -> int:
        own = None if form.is_bypassed else self.outputs
        return 1 if form.is_mono else own or form.channels

    def result_shape(self, shape: tuple[int, int, int], form: "Form") -> tuple[int, int, int]:
        return shape[0], self.output_channels(form), shape[2] if form.target else 0

    def budget(self, rate: int) -> int:
        """The samples in a batch at this rate. At high rates it holds fewer seconds."""
        return int(self.batch_seconds * min(rate, 2 * self.sample_rate))


class Form(NamedTuple):
    """What the rows of a batch share. Types have the names that NumPy and PyTorch give them."""

    rate: int
    channels: int
    source: str  # the type of the input's samples
    target: str | None  # and of the result's, unless only its powers are wanted
    bits: int | None = None  # to round to, which fill the top of an integer type
    ceiling: Any = None  # that the result's peaks must stay under: a number or a tensor
    is_mono: bool = False  # the channels are mixed first
    is_bypassed: bool = False  # the model is left out
    is_measured: bool = False  # the result has powers


class Row(NamedTuple):
    key: Any  # of its recording
    audio: Array  # (channel, time)
    kept: int  # the samples of its result that no later window changes


class Batch(NamedTuple):
    form: Form
    rows: list[Row]
    first_window: int | None = None  # its number, if the rows are windows of one recording

    @property
    def lengths(self) -> list[int]:
        return [row.audio.shape[1] for row in self.rows]

    @property
    def shape(self) -> tuple[int, int, int]:
        longest = max(self.lengths)
        return len(self.rows), self.form.channels, longest + -longest % SHAPE_STEP

    def fill(self, padded: Array) -> None:
        """Copy the rows to an array of that shape, with silence after each."""
        silence = 128 if self.form.source == "uint8" else 0
        for place, row, length in zip(padded, self.rows, self.lengths, strict=True):
            place[:, :length] = row.audio
            place[:, length:] = silence


def clip_batches(clips: Iterable[tuple[Any, Array, Form]], traits: Traits) -> Iterator[Batch]:
    """From keys, `(channel, time)` clips and their forms: longest first, with little padding."""
    by_form = defaultdict(list)
    for key, audio, form in clips:
        by_form[form].append(Row(key, audio, audio.shape[1]))
    for form, rows in by_form.items():
        budget = traits.budget(form.rate) / form.channels
        first, *others = sorted(rows, key=lambda row: -row.kept)
        chosen = [first]
        padding = 0
        for row in others:
            longest = chosen[0].kept
            padding += longest - row.kept
            if (len(chosen) + 1) * longest > budget or padding > MOST_PADDING * budget:
                yield Batch(form, chosen)
                chosen = []
                padding = 0
            chosen.append(row)
        yield Batch(form, chosen)

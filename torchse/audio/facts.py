"""A recording's rate, channels and length, and the fields in which corpora state them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torchse.audio.reading import Reader

FIELDS = dict.fromkeys(["sr", "sample_rate", "samplerate", "sampling_rate"], "rate")
FIELDS |= dict.fromkeys(["channels", "num_channels", "n_channels"], "channels")
FIELDS |= dict.fromkeys(["samples", "num_samples", "n_samples"], "samples")


class View(NamedTuple):
    """The part of a file that a list's row stands for, if not all of it as it is."""

    channel: int | None = None  # from 0
    rate: int | None = None
    is_mono: bool = False

    @property
    def tag(self) -> str:
        """Tells its output from those of the file's other views."""
        channel = "" if self.channel is None else f"-ch{self.channel + 1}"
        return channel + "-mono" * self.is_mono + f"-{self.rate}" * bool(self.rate)


class Shape(NamedTuple):
    rate: int
    channels: int
    samples: int

    @classmethod
    def of(cls, path: str | Path) -> "Shape":
        """By its header."""
        with Reader(Path(path)) as reader:
            return cls(reader.rate, reader.channels, reader.claimed_length)


def changed_fields(fields: Mapping[str, Any], shape: Callable[[], Shape | None]) -> dict[str, Any]:
    """The new values of the fields that no longer hold, each as a number or a text as it was."""
    stated = {name: str(fields[name]).strip() for name in fields if name.lower() in FIELDS}
    if not (stated and (own := shape())):
        return {}
    values = {name: getattr(own, FIELDS[name.lower()]) for name in stated}
    wrong = (name for name, text in stated.items() if text.isdigit() and int(text) != values[name])
    return {name: type(fields[name])(values[name]) for name in wrong}

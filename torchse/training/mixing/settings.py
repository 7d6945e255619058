"""How examples are mixed."""

from dataclasses import dataclass
from typing import Any

from torchse.errors import require


@dataclass
class MixSettings:
    """`conf/data/mixed.yaml` explains each setting."""

    sample_rate: int | None
    seconds: float
    snr_db: list[float]
    level_db: list[float]
    speech_speeds: list[float]
    noise_speeds: list[float]
    speech_eq_db: float
    noise_eq_db: float
    direct_db: list[float]
    microphones: int
    treble_db: float
    low_cut_hz: float
    favour: list[Any]
    turns: float
    turn_db: float
    turn_levelling: float
    whispered: float
    high: float
    sung: float
    laughing: float
    screaming: float
    babble: float
    coloured: float
    second_noise: float
    fluctuating: float
    hum: float
    clicks: float
    rumble: float
    reverberant: float
    reverberant_noise: float
    telephone: float
    low_passed: float
    faint_noise: float
    speech_alone: float
    noise_alone: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_speeds"):
                fits = bool(value) and all(_is_number(v) and 0.25 <= v <= 4 for v in value)
                require(fits, f"data.{name} must list speeds from 0.25 to 4")
            elif name in ("snr_db", "level_db", "direct_db"):
                fits = len(value) == 2 and all(map(_is_number, value)) and value[0] <= value[1]
                require(fits, f"data.{name} must be [lowest, highest]")
            elif name == "sample_rate":
                require(
                    value is None or 8000 <= value <= 192_000, "data.sample_rate is out of range"
                )
            elif name == "microphones":
                require(2 <= value <= 64, "data.microphones must be from 2 to 64")
            elif name == "favour":
                require(
                    all(map(_is_favour, value)), "data.favour must list [pattern, factor] pairs"
                )
            else:
                most = 600 if name.endswith(("seconds", "_db", "_hz")) else 1
                require(0 <= value <= most, f"data.{name} must be from 0 to {most}")
        require(sum(self.voices.values()) <= 1, "the shares of changed voices add up to over 1")

    @property
    def voices(self) -> dict[str, float]:
        """The share of each kind of voice, by the name of the method that makes it."""
        kinds = "whispered", "high", "sung", "laughing", "screaming"
        return {kind: getattr(self, kind) for kind in kinds}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _is_favour(pair: object) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and _is_number(pair[1]) and pair[1] > 0

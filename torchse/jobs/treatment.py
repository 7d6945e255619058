"""What a job does to each recording."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from torchse.audio.reading import check_limits
from torchse.audio.writing import LOSSY, encoded_rate
from torchse.errors import require

CLEAN_SNR_DB = 30  # from which `--skip-clean` leaves a recording alone
LOUDNESS_RANGE = -60, -5  # LUFS


class Treatment(NamedTuple):
    strength: float = 1.0
    rate: int | None = None
    is_mono: bool = False
    loudness: float | None = None
    skips_clean: bool = False
    is_measured: bool = False
    is_written: bool = True
    rater: Callable[[np.ndarray], dict[str, float]] | None = None  # of 16 kHz audio: more measures

    def check(self, extension: str | None, is_array: bool) -> None:
        require(not (self.skips_clean and is_array), "--skip-clean isn't for array models")
        low, high = LOUDNESS_RANGE
        is_sane = self.loudness is None or low <= self.loudness <= high
        require(is_sane, f"--loudness takes {low} to {high} LUFS, such as -23")
        if self.rate is not None:
            check_limits(self.rate, 1)
            is_held = encoded_rate(LOSSY.get(extension or "", ""), self.rate) == self.rate
            require(is_held, f"{extension} can't hold a rate of {self.rate} Hz")

    def digest(self, model_fingerprint: str, member_extension: str | None) -> str:
        """Of all that changes an output, but not its name."""
        changes = {name: getattr(self, name) for name in ("rate", "is_mono", "loudness")}
        changes["skips_clean"] = self.skips_clean
        given = "".join(f" {name}={float(value)}" for name, value in changes.items() if value)
        text = f"{model_fingerprint}{float(self.strength)}{given}{member_extension or ''}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]

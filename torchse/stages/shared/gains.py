"""The settings that most statistical stages have."""

from typing import Any

from torchse.core.settings import setting


def noise_seconds() -> Any:
    return setting(4.0, "how far the noise tracker looks", 0.1, 600)


def noise_scale(default: float) -> Any:
    return setting(default, "higher removes more noise, and more speech", 0.01, 100)


def floor_db(default: float) -> Any:
    return setting(default, "the least gain; higher leaves more noise", -120, 0)

"""The settings that most statistical stages have."""

from typing import Any

from torchse.core.settings import setting


def noise_seconds() -> Any:
    return setting(4.0, "how far the noise tracker looks", 0.1, 600)


def noise_scale(default: float) -> Any:
    return setting(default, "higher removes more noise, and more speech", 0.01, 100)


def floor_db(default: float) -> Any:
    return setting(default, "the least gain; higher leaves more noise", -120, 0)


def beta() -> Any:
    return setting(1.0, "β₀: 0 is MVDR, and 1 the multichannel Wiener filter", 0, 1000)


def alpha_beta() -> Any:
    return setting(0.75, "α_β: 1 fixes β; less raises it in pauses", 0.01, 1)


def mmse() -> Any:
    return setting(True, "fall back on the floor where speech is absent")


def absence(default: float) -> Any:
    return setting(
        default, "q: in the presence p, the prior probability of no speech", 0.001, 0.999
    )

"""What the files that hold many recordings share: tar shards and Parquet tables.

Each is copied a few members at a time, with the recordings among them replaced.
"""

from collections.abc import Callable
from typing import NamedTuple

from torchse.audio.facts import Shape

GROUP_BYTES = 2**24
GROUP_MEMBERS = 200


class Member(NamedTuple):
    name: str
    content: bytes
    shape: Shape | None = None  # of a new recording


# Takes recordings and the share of the archive that they end, and returns their replacements.
Replace = Callable[[list[Member], float], list[Member]]

"""Keeping the values that a recipe takes from the environment out of what we print and write."""

import os
import re
from typing import Any

REFERENCE = re.compile(r"\$\{\s*oc\.env\s*:\s*['\"]?(\w+)")
SHORTEST = 4
SHORTEST_WITHIN_A_WORD = 8  # shorter values also turn up in text by chance

_references: dict[str, str] = {}  # by their values


def note_references(unresolved: object) -> None:
    for name in REFERENCE.findall(str(unresolved)):
        value = os.environ.get(name, "").rstrip("/")
        if len(value) >= SHORTEST:
            _references[value] = f"${{oc.env:{name}}}"


def concealed(content: Any) -> Any:
    """Text, a path or plain data, with `${oc.env:NAME}` in place of each such value."""
    if not _references:
        return content
    if isinstance(content, dict):
        return {concealed(key): concealed(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(concealed, content))
    if not isinstance(content, str | os.PathLike):
        return content
    pattern = "|".join(map(_pattern, sorted(_references, key=len, reverse=True)))
    return re.sub(pattern, lambda match: _references[match[0]], str(content))


def _pattern(value: str) -> str:
    text = re.escape(value)
    return text if len(value) >= SHORTEST_WITHIN_A_WORD else rf"(?<!\w){text}(?!\w)"

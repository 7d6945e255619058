"""The measures that jobs have taken, in append-only logs beside those of the outputs."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchse.audio.listing import STATE_FOLDER
from torchse.jobs.ledger import FORMAT
from torchse.jobs.measuring import Measures


class Scores(NamedTuple):
    """A row for each recording, or each member of an archive."""

    keys: list[int]  # in the plan
    members: list[str]
    columns: dict[str, np.ndarray]


class Scorebook:
    """It knows a recording by its name and its files' stamp, for one model and these measures."""

    def __init__(self, folder: Path, model_fingerprint: str, measures: Collection[str]) -> None:
        self._folder = folder / STATE_FOLDER
        self._log = self._folder / f"scores-{os.urandom(8).hex()}.jsonl"
        self._model = model_fingerprint[:16]
        self._measures = list(measures)
        self._known: dict[tuple[str, str], dict[str, np.ndarray]] = {}
        for version, model, name, stamp, by_member in self._lines():
            is_whole = all(own.keys() >= set(measures) for own in by_member.values())
            if version == FORMAT and model == self._model and is_whole:
                self._remember(name, stamp, by_member)

    def _lines(self) -> Iterator[tuple[int, str, str, str, dict[str, Measures]]]:
        """Less any that a kill or a full disk spoilt."""
        for log in self._folder.glob("scores-*.jsonl"):
            with log.open("rb") as lines:
                for line in lines:
                    with contextlib.suppress(ValueError, TypeError):
                        version, model, name, stamp, by_member = json.loads(line)
                        yield version, model, name, stamp, dict(by_member)

    def _remember(self, name: str, stamp: str, by_member: Mapping[str, Measures]) -> None:
        self._known[name, stamp] = {
            member: np.array([own[measure] for measure in self._measures], float)
            for member, own in by_member.items()
        }

    def has(self, name: str, stamp: str) -> bool:
        return (name, stamp) in self._known

    def add(self, name: str, stamp: str, by_member: Mapping[str, Measures], is_final: bool) -> None:
        """One that isn't final, as of a damaged file, is taken again by the next run."""
        self._remember(name, stamp, by_member)
        if is_final:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._log.open("a") as log:
                log.write(json.dumps([FORMAT, self._model, name, stamp, by_member]) + "\n")

    def scores(self, wanted: Mapping[int, tuple[str, str]]) -> Scores:
        rows = [
            (key, member, values)
            for key, known_as in wanted.items()
            for member, values in self._known.get(known_as, {}).items()
        ]
        table = np.array([values for *_, values in rows]).reshape(len(rows), len(self._measures))
        columns = dict(zip(self._measures, table.T, strict=True))
        return Scores([key for key, *_ in rows], [member for _, member, _ in rows], columns)

"""The report of `torchse score`: how each measure is spread, and the files at its ends."""

from pathlib import Path

import numpy as np

from torchse.audio.suffixes import is_archive_name
from torchse.errors import require
from torchse.evaluation.reporting.html import SIGNATURE, write_page
from torchse.evaluation.reporting.page import Page, Pick
from torchse.jobs.choosing import names_of
from torchse.jobs.inputs import Shard
from torchse.jobs.measuring import MEANINGS
from torchse.jobs.running import Summary
from torchse.jobs.scorebook import Scores
from torchse.system.machine import starts_with

SYSTEM = "recording"
UNITS = {"duration": "s", "snr_estimate": "dB", "bandwidth": "Hz", "loudness": "LUFS", "rate": "Hz"}
ENDS = [  # a title, a measure, and the sign that makes the worst the highest
    ("Noisiest", "snr_estimate", -1),
    ("Least speech", "speech_share", -1),
    ("Narrowest", "bandwidth", -1),
    ("Most clipped", "clipping", 1),
]


def report_path(out: Path, shard: Shard, overwrite: bool) -> Path:
    path = out / shard.label("report.html")
    is_free = overwrite or not path.exists() or starts_with(path, SIGNATURE)
    require(is_free, f"{path} exists (not ours): add --overwrite to replace it")
    return path


def write_corpus_report(scores: Scores, summary: Summary, path: Path) -> None:
    recordings = summary.plan.recordings
    can_play = np.array([not is_archive_name(recordings[key].name) for key in scores.keys], bool)
    picks = [
        Pick(
            title,
            f"{measure}: {MEANINGS[measure]}",
            np.where(can_play, sign * scores.columns[measure], np.nan),
            lambda survey: np.log(survey.powers[SYSTEM]),
        )
        for title, measure, sign in ENDS
    ]
    page = Page(
        "The corpus",
        names_of(scores, {key: recordings[key].name for key in scores.keys}),
        {SYSTEM: scores.columns},
        versions=lambda index: {SYSTEM: recordings[scores.keys[index]].paths},
        picks=picks if can_play.any() else [],
        notes=[f"{name}: {text}." for name, text in MEANINGS.items()],
        folders={SYSTEM: recordings[0].root},
        units=UNITS,
        failures=summary.failures,
    )
    write_page(page, path)

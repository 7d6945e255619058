"""Recognising the decoding commands that Kaldi and Lhotse keep in place of paths. None is run."""

import os
import re
import shlex

from torchse.audio.facts import View

# For each program, a pattern over its words, in which FILE stands for the input.
NUMBER = r"[1-9]\d{0,5}"
SOX_OUTPUT = (
    rf"(?: -r (?P<rate>{NUMBER}k?)| -c (?P<mono>1)| -b 16| -e signed(?:-integer)?| -t wav)*"
)
SOX_EFFECTS = rf"(?: remix (?P<channel>{NUMBER})| rate(?: -[vhm])? (?P<later_rate>{NUMBER}k?))*"
FFMPEG_QUIET = r"(?: -(?:y|nostdin|hide_banner|nostats|vn)| -(?:v|loglevel|threads) \w+)"
FFMPEG_OUTPUT = rf" -ar (?P<rate>{NUMBER}k?)| -ac (?P<mono>1)| -f wav| -(?:acodec|c:a) pcm_s16le"
FLAC_FLAG = r" (?:-[cds]+|--(?:decode|stdout|silent|totally-silent))"
PATTERNS = {
    "cat": " FILE",
    "flac": rf"(?:{FLAC_FLAG})+ FILE(?:{FLAC_FLAG})*",
    "sph2pipe": r"(?: -f (?:wav|rif)| -p| -c (?P<channel>[12]))* FILE",
    "sox": rf"(?: -[GRDq]| -V\d| -t \w+)* FILE{SOX_OUTPUT} -{SOX_EFFECTS}",
    "ffmpeg": rf"{FFMPEG_QUIET}* -i FILE(?:{FFMPEG_QUIET}|{FFMPEG_OUTPUT}| -ab \w+)* (?:-|pipe:1?)",
}
MOST_WORDS = 40


def recognise(command: str) -> tuple[str, View] | None:
    """The file that a command decodes, and what of it. None if it does anything else."""
    command = command.strip().removesuffix("|").removesuffix(" ").removesuffix(" 2>/dev/null")
    try:
        program, *words = shlex.split(command)
    except ValueError:
        return None
    pattern = PATTERNS.get(os.path.basename(program))
    if not pattern or len(words) > MOST_WORDS or re.search(r"[$`]", command):
        return None
    for index, word in enumerate(words):
        shape = " ".join(["", *words[:index], "FILE", *words[index + 1 :]])
        if not word.startswith("-") and (match := re.fullmatch(pattern, shape)):
            return word, _view(match.groupdict())
    return None


def _view(found: dict[str, str | None]) -> View:
    channel = found.get("channel")
    rate = found.get("rate") or found.get("later_rate")
    return View(
        channel=int(channel) - 1 if channel else None,
        rate=int(rate.replace("k", "000")) if rate else None,
        is_mono=bool(found.get("mono")),
    )

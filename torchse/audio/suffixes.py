"""What a file's name says it is."""

import os

AUDIO_SUFFIXES = {".wav", ".wave", ".rf64", ".bwf", ".w64", ".aif", ".aiff", ".aifc", ".caf"}
AUDIO_SUFFIXES |= {".flac", ".au", ".snd", ".sph", ".nist", ".voc"}
AUDIO_SUFFIXES |= {".mp3", ".mp2", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".aac", ".wma", ".amr"}
AUDIO_SUFFIXES |= {".mka", ".mkv", ".webm", ".mp4", ".m4v", ".mov", ".3gp", ".avi", ".wmv", ".flv"}
AUDIO_SUFFIXES |= {".mpg", ".mpeg", ".mts", ".m2ts"}
TABLE_SUFFIXES, JSON_SUFFIXES = {".csv", ".tsv"}, {".jsonl", ".json", ".ndjson"}
LIST_SUFFIXES = {".txt", ".lst", ".list", ".scp"} | TABLE_SUFFIXES | JSON_SUFFIXES


def split_suffix(name: str) -> tuple[str, str]:
    """Like `os.path.splitext`, at a quarter of its cost, which shows over a million files."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix) if stem and os.sep not in suffix else (name, "")


def is_audio_name(name: str) -> bool:
    return split_suffix(name)[1].lower() in AUDIO_SUFFIXES

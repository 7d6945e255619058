"""What a file's name says it is."""

import os

# Telephone formats that have no header: FFmpeg's name for each, and its options.
_TELEPHONE = {"sample_rate": "8000"}
HEADERLESS: dict[str, tuple[str, dict[str, str]]] = {".gsm": ("gsm", {}), ".g722": ("g722", {})}
HEADERLESS |= dict.fromkeys([".ul", ".ulaw"], ("mulaw", _TELEPHONE))
HEADERLESS |= dict.fromkeys([".al", ".alaw"], ("alaw", _TELEPHONE))

_UNCOMPRESSED = ".wav .wave .rf64 .bwf .w64 .aif .aiff .aifc .caf .au .snd .sph .nist .voc .ircam"
_LOSSLESS = ".flac .wv .tta .ape .shn"
_LOSSY = ".mp3 .mp2 .mpa .mpga .ogg .oga .opus .spx .m4a .m4b .m4r .aac .adts .wma .amr .awb .3ga"
_LOSSY += " .ac3 .eac3 .dts .mka .weba .ra"
_VIDEO = ".mkv .webm .mp4 .m4v .mov .3gp .3g2 .avi .wmv .asf .flv .ogv .mxf .mpg .mpeg .vob .ts"
_VIDEO += " .mts .m2ts"
AUDIO_SUFFIXES = {*f"{_UNCOMPRESSED} {_LOSSLESS} {_LOSSY} {_VIDEO}".split(), *HEADERLESS}
TABLE_SUFFIXES = {".csv", ".tsv"}
JSON_SUFFIXES = {".jsonl", ".json", ".ndjson"}
LIST_SUFFIXES = {".txt", ".lst", ".list", ".scp"} | TABLE_SUFFIXES | JSON_SUFFIXES
ARCHIVE_SUFFIXES = {".tar", ".parquet"}


def split_suffix(name: str) -> tuple[str, str]:
    """Like `os.path.splitext`, at a quarter of its cost, which shows over a million files."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix) if stem and os.sep not in suffix else (name, "")


def is_audio_name(name: str) -> bool:
    return split_suffix(name)[1].lower() in AUDIO_SUFFIXES


def is_archive_name(name: str) -> bool:
    return split_suffix(name)[1].lower() in ARCHIVE_SUFFIXES


def list_suffix(name: str) -> str:
    """In lower case, and before any `.gz`."""
    return split_suffix(name.lower().removesuffix(".gz"))[1]

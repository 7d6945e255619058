"""Decoding a corpus once into a memory-mapped file, so that it can be larger than memory."""

import itertools
import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from torchse.audio.digests import content_digest, digest_of
from torchse.audio.listing import Recording, find_recordings, group_names
from torchse.audio.pairing import References
from torchse.audio.reading import LENGTH_TOLERANCE, read_audio, resample
from torchse.errors import AudioError, require
from torchse.system.machine import usable_cores
from torchse.system.unfinished import atomic, remove_abandoned
from torchse.training.corpus import Corpus, Span

log = logging.getLogger(__name__)

SILENT = 1e-4  # a level, against the peak

Tracks = Sequence[Recording]  # one recording, or a noisy one and its clean reference


def cached_corpus(source: Path, sample_rate: int, cache: Path) -> Corpus:
    return _cached([(one,) for one in find_recordings(source)], sample_rate, cache)


def cached_pairs(noisy: Path, clean: Path, sample_rate: int, cache: Path) -> Corpus:
    references = References(find_recordings(clean))
    pairs = []
    for recording in find_recordings(noisy):
        try:
            pairs.append((recording, references.match(recording.name)))
        except LookupError as error:
            log.warning("skipped %s: %s", recording.path, error)
    require(bool(pairs), f"no file in {noisy} has a namesake in {clean}")
    return _cached(pairs, sample_rate, cache)


def _cached(items: Sequence[Tracks], sample_rate: int, cache: Path) -> Corpus:
    tracks = len(items[0])
    contents = (content_digest([item[k] for item in items], cache) for k in range(tracks))
    key = digest_of(sample_rate, *contents)
    index, samples = (cache / f"{key}.{suffix}" for suffix in ("json", "f16"))
    if not _clips(index, samples, tracks):
        _write(items, sample_rate, index, samples)
    audio = np.memmap(samples, np.float16, "r").view(np.ndarray).reshape(-1, tracks)
    return Corpus(audio, _clips(index, samples, tracks), sample_rate)


def _clips(index: Path, samples: Path, tracks: int) -> list[Span]:
    """None of them, unless both files are there and whole."""
    try:
        clips = [Span(*clip) for clip in json.loads(index.read_text())]
        size = np.float16().itemsize * tracks * sum(clip.length for clip in clips)
        return clips if samples.stat().st_size == size else []
    except (OSError, ValueError, TypeError):
        return []


def _write(items: Sequence[Tracks], sample_rate: int, index: Path, samples: Path) -> None:
    groups = group_names([tracks[-1].name for tracks in items])  # by the clean half of a pair
    clips = []
    start = 0
    cores = usable_cores()
    remove_abandoned(samples.parent)
    with atomic(samples) as part, part.open("wb") as file, ThreadPoolExecutor(cores) as pool:
        # A few files at a time, since `map` would run ahead and hold the corpus in memory.
        decoded = itertools.chain.from_iterable(
            pool.map(_decode, items[k : k + 4 * cores], itertools.repeat(sample_rate))
            for k in range(0, len(items), 4 * cores)
        )
        for group, audio in zip(tqdm(groups, "decoding", disable=None), decoded, strict=True):
            if audio is not None:
                file.write(audio.tobytes())
                clips.append((group, start, len(audio)))
                start += len(audio)
        require(bool(clips), f"no usable audio in {items[0][0].root}")
    with atomic(index) as part:
        part.write_text(json.dumps(clips))


def _decode(tracks: Tracks, sample_rate: int) -> np.ndarray | None:
    """`(time, track)` in float16 with a peak of 1, from each recording's loudest channel."""
    try:
        waves = []
        channel = None
        for recording in tracks:
            audio, rate = read_audio(recording.path)
            channel = int(audio.std(1).argmax()) if channel is None else channel
            waves.append(resample(audio[None, min(channel, len(audio) - 1)], rate, sample_rate)[0])
        shortest = min(map(len, waves))
        if max(map(len, waves)) - shortest > LENGTH_TOLERANCE * sample_rate:
            raise AudioError("it differs in length from its clean reference")
        stacked = np.stack([wave[:shortest] for wave in waves], axis=1)
        if stacked[:, -1].std() <= SILENT * np.abs(stacked).max():
            raise AudioError(
                "it is silent" if len(tracks) == 1 else "its clean reference is silent"
            )
    except AudioError as error:
        log.warning("skipped %s: %s", tracks[0].path, error)
        return None
    return (stacked / np.abs(stacked).max()).astype(np.float16)

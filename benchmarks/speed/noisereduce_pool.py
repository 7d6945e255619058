"""The peer for files in, files out: noisereduce with its defaults, in a process per core."""

import multiprocessing
import sys
from pathlib import Path

import noisereduce
import soundfile


def clean(source: Path, target: Path) -> None:
    audio, rate = soundfile.read(source, dtype="float32")
    soundfile.write(target, noisereduce.reduce_noise(audio, rate), rate)


if __name__ == "__main__":
    source, out, cores = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    out.mkdir()
    with multiprocessing.Pool(cores) as pool:
        pool.starmap(clean, [(path, out / path.name) for path in source.iterdir()], chunksize=8)

"""The codecs alone: each file read and written again, in a process per core."""

import multiprocessing
import sys
from pathlib import Path

import soundfile


def copy(source: Path, target: Path, dtype: str) -> None:
    soundfile.write(target, *soundfile.read(source, dtype=dtype))


if __name__ == "__main__":
    soundfile.SoundFile.flush = lambda _: None  # it would wait for the disk, which torchse doesn't
    source, out, cores = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    out.mkdir()
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        files = [(path, out / path.name, sys.argv[4]) for path in source.iterdir()]
        pool.starmap(copy, files, chunksize=32)

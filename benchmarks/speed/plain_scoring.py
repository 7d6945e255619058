"""The peer for evaluation: a loop over `pesq` and `pystoi`, which prints their means."""

import sys
from pathlib import Path

import numpy as np
import soundfile
from pesq import pesq
from pystoi import stoi

scores = []
for path in Path(sys.argv[1]).iterdir():
    (clean, rate), (estimate, _) = (
        soundfile.read(path),
        soundfile.read(Path(sys.argv[2], path.name)),
    )
    scores.append((pesq(rate, clean, estimate, "wb"), stoi(clean, estimate, rate)))
print(*np.mean(scores, 0))

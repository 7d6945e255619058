"""How far `torchse score`'s SNR is from the true one.

python benchmarks/snr_estimate.py CLEAN NOISY
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import torchse
from torchse.audio.listing import find_recordings
from torchse.audio.pairing import References
from torchse.audio.reading import read_mono
from torchse.jobs.job import score_files

if __name__ == "__main__":
    clean, noisy = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as out:
        estimates = score_files(noisy, Path(out), torchse.load())[0].columns["snr_estimate"]
    references = References(find_recordings(clean))
    errors = []
    for recording, estimate in zip(find_recordings(noisy), estimates, strict=True):
        speech = read_mono(references.match(recording.name).path, 16000)
        noise = read_mono(recording.path, 16000) - speech
        errors.append(estimate - 10 * np.log10(speech.var() / noise.var()))
    print(f"mean error {np.abs(errors).mean():.2f} dB, bias {np.mean(errors):+.2f} dB")

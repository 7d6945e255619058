"""The harmonic model on clean speech: pitch against pyworld's Harvest, and resynthesis.

python benchmarks/harmonics.py SPEECH
"""

import sys
from pathlib import Path

import numpy as np
import pystoi
import pyworld
import torch

from torchse.audio.listing import find_recordings
from torchse.audio.reading import read_mono
from torchse.methods.hnm import Analysis, Synthesis
from torchse.system.tables import markdown

RATE, CLIPS = 16000, 30

if __name__ == "__main__":
    found, frames, scores = find_recordings(Path(sys.argv[1])), [], []
    for recording in found[:: max(1, len(found) // CLIPS)]:
        wave = read_mono(recording.path, RATE)
        parameters = Analysis()(torch.from_numpy(wave[None]))
        scores.append(pystoi.stoi(wave, Synthesis()(parameters, len(wave))[0].numpy(), RATE))
        harvest = pyworld.harvest(wave.astype(float), RATE, 60, 480, frame_period=8)[0]
        ours = (x[0, 1:, 0][: len(harvest)] for x in (parameters.pitch, parameters.voicing))
        frames.append(np.stack([harvest, *ours]))
    reference, pitch, voicing = np.concatenate(frames, 1)
    theirs, both = reference > 0, (reference > 0) & (voicing > 0.5)
    gross = np.abs(pitch - reference) > 0.2 * reference
    print(
        markdown(
            [
                ["measure", "value"],
                ["STOI after analysis and synthesis", float(np.mean(scores))],
                [
                    "gross pitch errors, on frames that both call voiced",
                    f"{gross[both].mean():.1%}",
                ],
                [
                    "the share of Harvest's voiced frames that those are",
                    f"{both.sum() / theirs.sum():.1%}",
                ],
                [
                    "gross pitch errors, on all of Harvest's voiced frames",
                    f"{gross[theirs].mean():.1%}",
                ],
            ]
        )
    )

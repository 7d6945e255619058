"""Draws the README's picture: the bundled sample before and after the default model.

python benchmarks/picture.py docs/before-after.jpg
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import torchse
from torchse.audio.reading import read_mono
from torchse.evaluation.reporting.excerpts import spectrograms
from torchse.system.paths import SAMPLE

noisy = read_mono(SAMPLE, 16000)
levels = spectrograms(np.stack([noisy, torchse.enhance(noisy, 16000)]), 16000)
figure = Figure(figsize=(10, 2.3), layout="constrained")
axes = figure.subplots(1, 2, sharey=True)
for axis, level, title in zip(axes, levels, ("before", "after"), strict=True):
    extent = 0, len(noisy) / 16000, 0, 8
    axis.imshow(level, origin="lower", aspect="auto", cmap="magma", vmin=0, vmax=1, extent=extent)
    axis.set(title=title, xlabel="seconds")
axes[0].set_ylabel("kHz")
figure.savefig(sys.argv[1], dpi=110)

"""The atoms that `scrnmf` learns from recordings, to return, save, plot and compare."""

from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from torchse.audio.listing import find_recordings
from torchse.audio.reading import read_mono
from torchse.core.domains import levelled_spectrum
from torchse.core.enhancer import Enhancer
from torchse.errors import has_modules, require
from torchse.stages.scrnmf import SCRNMF
from torchse.system.unfinished import atomic
from torchse.training.pictures import draw_spectra, save_figure

MOST_SECONDS = 600  # of audio to learn from; more would only cost memory


@torch.no_grad()
def learn_atoms(model: Enhancer, source: Path) -> np.ndarray:
    """`(atom, frame, bin)`, most used first, from the start of a file or of a folder's files."""
    stage = model.stages[0]
    require(isinstance(stage, SCRNMF), "atoms are learnt by a model that starts with scrnmf")
    waves = []
    room = MOST_SECONDS * model.sample_rate
    for recording in find_recordings(source):
        waves.append(read_mono(recording.path, model.sample_rate)[:room])
        if (room := room - len(waves[-1])) == 0:
            break
    wave = torch.from_numpy(np.concatenate(waves))[None]
    require(bool(wave.any()), f"{source} is silent")
    lengths = torch.tensor([wave.shape[1]])
    spectrum, _ = levelled_spectrum(wave, lengths, stage.framing, drops_offset=True)
    parts = stage.decompose(spectrum, torch.ones_like(spectrum.real[..., :1]))
    return parts.atoms[0, parts.activations[0].sum(0).argsort(descending=True)].numpy()


def similarity(atoms: np.ndarray, others: np.ndarray) -> float:
    """The mean cosine between two sets of atoms, paired one to one as well as they can be."""
    a, b = (
        x.reshape(len(x), -1) / np.linalg.norm(x, axis=(1, 2))[:, None] for x in (atoms, others)
    )
    cosines = a @ b.T
    return float(cosines[linear_sum_assignment(cosines, maximize=True)].mean())


def save_atoms(atoms: np.ndarray, sample_rate: int, out: Path) -> list[Path]:
    """Write `atoms.npy` and, with the `plot` extra, `atoms.png`."""
    files = [out / "atoms.npy"]
    with atomic(files[0]) as part, part.open("wb") as file:
        np.save(file, atoms)
    if has_modules("matplotlib"):
        files.append(out / "atoms.png")
        plot_atoms(atoms, sample_rate, files[1])
    return files


def plot_atoms(atoms: np.ndarray, sample_rate: int, path: Path) -> None:
    """Each atom as a small spectrogram, over the 50 dB below its peak."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.5 + 0.55 * len(atoms), 4), layout="constrained")
    axes = figure.subplots(1, len(atoms), sharey=True, squeeze=False)[0]
    for number, (axis, atom) in enumerate(zip(axes, atoms, strict=True), 1):
        image = draw_spectra(axis, 20 * np.log10(atom / atom.max()), sample_rate)
        axis.set(xticks=[], title=number)
    axes[0].set_ylabel("kHz")
    figure.supxlabel(f"atoms of {atoms.shape[1]} frames each, most used first")
    figure.colorbar(image, ax=axes, label="dB")
    save_figure(figure, path)

"""The methods on their own, beside libraries that implement them."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import padasip
import torch
import torchnmf
from sklearn.decomposition import non_negative_factorization
from sklearn.mixture import GaussianMixture
from timing import RATE, Rows, audio, microphones, on_cores, race, timed

import torchse
from torchse.dsp.framing import Framing
from torchse.dsp.stft import analyse
from torchse.methods.nmf import NMF, divergence
from torchse.methods.scrnmf import ConvolutiveNMF
from torchse.speakers.gmm import fit_mixtures, log_likelihood
from torchse.speakers.models import speech_features
from torchse.system.machine import keep_some_freed_memory, usable_cores

with np.errstate():  # importing it makes every underflow an error
    import logmmse


def harmonic(folder: Path) -> Rows:
    clips = (np.stack([audio(6) for _ in range(24)]) * 2**15).astype(np.int16)
    with on_cores(1):
        peer = timed(lambda: [logmmse.logmmse(clip, RATE) for clip in clips], 3)
        for model in ("hnm", "hnm_paper", "enmf_hnm", "scrnmf", "ddae_ldc"):
            ours = timed(lambda model=model: torchse.enhance(clips, RATE, model, device="cpu"), 3)
            yield race(f"`{model}`, 24 6 s clips in memory, 1 core, against logmmse", ours, peer)


def convolutive(folder: Path) -> Rows:
    """torchnmf's default of 200 steps, against the first of our fits that is as good."""
    wave = torch.from_numpy(np.concatenate([audio(5) for _ in range(6)]))
    data = analyse(wave, Framing()).abs()[None] + 1e-6
    torch.manual_seed(0)
    nmfd = torchnmf.nmf.NMFD(data.mT.shape, rank=16, T=8)
    peer = timed(lambda: nmfd.fit(data.mT.contiguous(), beta=1, tol=0))
    goal = divergence(data.double(), nmfd().detach().mT.double(), 1)

    def fit(steps: int) -> torch.Tensor:
        return ConvolutiveNMF(16, 8, noise_rank=0, iterations=steps)(data, sparsity=0).speech

    ours = time_to_reach(goal, fit, data, 1)
    yield race("convolutive NMF, 16 atoms of 8 frames, 30 s, against torchnmf", ours, peer)


def time_to_reach(
    goal: torch.Tensor, fit: Callable[[int], torch.Tensor], data: torch.Tensor, beta: int
) -> float:
    for steps in range(10, 401, 10):
        start = time.perf_counter()
        model = fit(steps)
        seconds = time.perf_counter() - start
        if divergence(data.double(), model.double(), beta) <= goal:
            return seconds
    raise RuntimeError("the peer's divergence wasn't reached")


def nmf(folder: Path) -> Rows:
    """scikit-learn's default of 200 steps, against the first of our fits that is as good."""
    wave = torch.from_numpy(np.concatenate([audio(5) for _ in range(24)]))
    data = analyse(wave, Framing()).abs() + 1e-6
    for beta in (0, 1, 2):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            h, w, _ = non_negative_factorization(
                data.numpy(),
                n_components=64,
                init="random",
                solver="mu",
                beta_loss=beta,
                tol=0,
                random_state=0,
            )
        peer = time.perf_counter() - start
        goal = divergence(data.double(), torch.from_numpy(h @ w).double(), beta)

        def fit(steps: int, beta: int = beta) -> torch.Tensor:
            return torch.matmul(*NMF(64, beta, iterations=steps)(data))

        ours = time_to_reach(goal, fit, data, beta)
        yield race(f"NMF, beta {beta}, 64 atoms, 2 min, against scikit-learn", ours, peer)


def pmwf(folder: Path) -> Rows:
    """The peer is given its spectra and masks; ours finds its own, from wave to wave."""
    try:
        from torchaudio.transforms import MVDR
    except (ImportError, OSError):
        yield "left out: torchaudio doesn't load beside this PyTorch", "", "", ""
        return
    keep_some_freed_memory()
    wave = torch.from_numpy(microphones(20, 4))
    models = {name: torchse.load(name) for name in ("pmwf", "pmwf_paper", "array")}
    frames = analyse(wave, Framing()).mT.split(1, -1)
    masks = torch.rand(len(frames), 257, 1)

    def online() -> None:
        mvdr = MVDR(online=True)
        for frame, mask in zip(frames, masks, strict=True):
            mvdr(frame, mask, 1 - mask)

    peers = []
    for cores in sorted({1, usable_cores()}):
        with on_cores(cores), torch.no_grad():
            peers.append(timed(online, 2))
            ours = {name: timed(lambda m=m: m(wave[None]), 5) for name, m in models.items()}
        for name, seconds in ours.items():
            work = f"`{name}`, 4 channels, 20 s, cores: {cores}, against torchaudio's online MVDR"
            yield race(work, seconds, min(peers))


def dfrls(folder: Path) -> Rows:
    pair = microphones(20, 2)
    ours = timed(lambda: torchse.enhance(pair, RATE, "dfrls", device="cpu", taps=10), 5)
    pasts = np.lib.stride_tricks.sliding_window_view(
        np.pad(pair.astype(float), ((0, 0), (9, 0))), 10, 1
    )
    peer = timed(
        lambda: [
            padasip.filters.FilterRLS(10, mu=0.9999, w="zeros").run(pair[k], pasts[1 - k])
            for k in (0, 1)
        ]
    )
    yield race("`dfrls`, 10 taps, 20 s, against two padasip RLS filters", ours, peer)


def gmm(folder: Path) -> Rows:
    """scikit-learn's defaults, against the first of our fits that is as likely."""
    waves = [np.concatenate([audio(10, 8000) for _ in range(12)]) for _ in range(20)]
    speakers = [speech_features(torch.from_numpy(wave))[:, :12] for wave in waves]
    start = time.perf_counter()
    fits = [
        GaussianMixture(16, covariance_type="diag", random_state=0).fit(x.numpy()) for x in speakers
    ]
    peer = time.perf_counter() - start
    goal = np.mean([fit.score(x.numpy()) for fit, x in zip(fits, speakers, strict=True)])
    for steps in range(10, 401, 10):
        start = time.perf_counter()
        mixtures = [fit_mixtures(x[None], torch.tensor([len(x)]), 16, steps) for x in speakers]
        ours = time.perf_counter() - start
        if (
            np.mean([log_likelihood(m, x).mean() for m, x in zip(mixtures, speakers, strict=True)])
            >= goal
        ):
            yield race(
                f"20 speakers' GMMs of 16 components, {steps} steps, against scikit-learn",
                ours,
                peer,
            )
            return
    raise RuntimeError("the peer's likelihood wasn't reached")


BENCHMARKS = [harmonic, nmf, convolutive, pmwf, dfrls, gmm]

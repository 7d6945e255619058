"""Speaker identification as in Gabrea and Tadj: cepstra of 8 kHz speech, and mixtures of them."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from torchse.dsp.bands import Bands
from torchse.dsp.stft import power
from torchse.speakers.gmm import fit_mixtures, log_likelihood

RATE = 8000
WINDOW = 200  # 25 ms
HOP = 80  # 10 ms
N_FFT = 256
FILTERS = 24
CEPSTRA = 12
LIFTER = 22
PRE_EMPHASIS = 0.97
STREAMS = {"static": (CEPSTRA, 16), "dynamic": (CEPSTRA, 16), "energy": (2, 3)}  # sizes, components
FRAMES_TOGETHER = {"cpu": 2**15, "cuda": 2**23}  # a CPU is fastest when they fit its cache


@functools.cache
def _matrices() -> tuple[Tensor, Tensor]:
    """The mel filters, and the cosine transform with its liftering."""
    order = torch.arange(1, CEPSTRA + 1)
    cosines = torch.cos(torch.pi / FILTERS * (torch.arange(FILTERS)[:, None] + 0.5) * order)
    lifter = 1 + LIFTER / 2 * torch.sin(torch.pi * order / LIFTER)
    filters = Bands(FILTERS + 2, N_FFT // 2 + 1, RATE).triangles[:, 1:-1]
    return filters, cosines * lifter * (2 / FILTERS) ** 0.5


def deltas(values: Tensor) -> Tensor:
    """The slope of `(frame, feature)` over five frames."""
    x = pad(values.T, (2, 2), "replicate").T
    return (x[3:-1] - x[1:-3] + 2 * (x[4:] - x[:-4])) / 10


def is_speech(log_power: Tensor) -> Tensor:
    """The silence detector: frames a third of the way up from the quiet ones to the loud ones."""
    ordered = log_power.detach().sort()[0]
    ordered = ordered[ordered > ordered[-1] - 20]  # less digital silence
    quiet = ordered[len(ordered) // 10]
    loud = ordered[-1 - len(ordered) // 20]
    return log_power > torch.lerp(quiet.maximum(loud - 12), loud, 1 / 3)


def speech_features(wave: Tensor) -> Tensor:
    """`(time,)` to `(frame, 26)`, less the silence: cepstra, their deltas, power and its delta."""
    filters, transform = (matrix.to(wave) for matrix in _matrices())
    wave = pad(wave / wave.abs().max().clamp_min(1e-30), (1, max(0, WINDOW - len(wave))))
    frames = (wave[1:] - PRE_EMPHASIS * wave[:-1]).unfold(0, WINDOW, HOP)
    window = torch.hamming_window(WINDOW, False, dtype=wave.dtype, device=wave.device)
    bands = power(torch.fft.rfft(frames * window, N_FFT)) @ filters + 1e-10
    cepstra = bands.log() @ transform
    log_power = bands.sum(1, keepdim=True).log()
    features = torch.cat([cepstra, deltas(cepstra), log_power, deltas(log_power)], 1)
    features = features[is_speech(log_power[:, 0])]
    return features - features.mean(0)


def _streams(features: Tensor) -> dict[str, Tensor]:
    parts = features.split([size for size, _ in STREAMS.values()], -1)
    return dict(zip(STREAMS, parts, strict=True))


class SpeakerModels(nn.Module):
    """For each speaker, a mixture for each stream of the features."""

    def __init__(self, names: Sequence[str], mixtures: dict[str, Tensor]) -> None:
        super().__init__()
        self.names = list(names)
        self.mixtures = nn.ParameterDict(mixtures)

    @classmethod
    def enrol(cls, features: dict[str, Tensor]) -> "SpeakerModels":
        """From each speaker's `(frame, 26)` features."""
        frames = list(features.values())
        size = max(1, FRAMES_TOGETHER[frames[0].device.type] // max(map(len, frames)))
        fitted: dict[str, list[Tensor]] = {stream: [] for stream in STREAMS}
        for group in (frames[start : start + size] for start in range(0, len(frames), size)):
            counts = torch.tensor(list(map(len, group)), device=group[0].device)
            for stream, points in _streams(pad_sequence(group, batch_first=True)).items():
                fitted[stream].append(fit_mixtures(points, counts, STREAMS[stream][1]))
        return cls(list(features), {stream: torch.cat(parts) for stream, parts in fitted.items()})

    def forward(self, features: Tensor) -> Tensor:
        """Each speaker's mean log likelihood for `(frame, 26)` features."""
        size = max(1, 8 * FRAMES_TOGETHER[features.device.type] // len(self.names))
        totals = [
            log_likelihood(self.mixtures[stream], points).sum(-1)
            for block in features.split(size)
            for stream, points in _streams(block).items()
        ]
        return torch.stack(totals).sum(0) / len(features)

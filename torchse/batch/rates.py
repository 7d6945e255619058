"""From a clip's rate to a model's and back, without losing the band above the model's."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from torchse.audio.reading import resample
from torchse.dsp.stft import power
from torchse.enhancer import Enhancer


def at_model_rate(audio: np.ndarray, rate: int, model_rate: int) -> np.ndarray:
    audio = audio.astype(np.float32, copy=False)
    if rate != model_rate:
        audio = np.pad(audio, ((0, 0), (0, rate // 250)))  # room for rounded lengths
    return resample(audio, rate, model_rate)


def at_clip_rate(
    model: Enhancer,
    audio: np.ndarray,
    rate: int,
    model_rate: int,
    before: np.ndarray,
    after: np.ndarray,
) -> np.ndarray:
    """`g x + resample(after - g before)`: the model's result where it has one, and above that the
    clip itself, under the gain `g` that the model gave its own top octave at the time."""
    if rate == model_rate:
        return after
    framing, audio, before = model.framing, audio[: len(after)], before[: len(after)]
    top = round((framing.bins - 1) * min(1, rate / model_rate))
    was, now = (
        power(model.analyse(torch.from_numpy(wave))[..., top // 2 : top]).sum(-1)
        for wave in (before, after)
    )
    first = framing.n_fft // (2 * framing.hop) - 1  # the frame centred on the first sample
    gain = (now / was.clamp_min(1e-30)).sqrt().clamp_max(1)[:, first:]
    rest = after - before * _per_sample(gain, framing.hop, before.shape[1])
    rest = resample(rest, model_rate, rate)[:, : audio.shape[1]]
    return rest + audio * _per_sample(gain, framing.hop * rate / model_rate, audio.shape[1])


def _per_sample(gain: Tensor, hop: float, samples: int) -> np.ndarray:
    size = round((gain.shape[1] - 1) * hop) + 1
    return interpolate(gain[None], size, mode="linear", align_corners=True)[0, :, :samples].numpy()

"""A caller's array or tensor as recordings for the engine, and their results in its form."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchse.audio import reading
from torchse.dsp import rates
from torchse.dsp.limiter import peak_of
from torchse.dsp.pcm import from_pcm
from torchse.engine.batches import Form
from torchse.engine.compute import Engine
from torchse.errors import require

PCM_TYPES = "uint8", "int8", "int16", "int32"
FLOAT_TYPES = "float16", "bfloat16", "float32", "float64"


class Clips:
    """`inputs` is `(recording, channel, time)`. The options are those of `torchse.enhance`."""

    def __init__(
        self,
        audio: Any,
        own_rate: int,
        engine: Engine,
        link: bool | None,
        rate: int | None,
        mono: bool,
    ) -> None:
        self._given = audio
        samples = _as_tensor(audio)
        samples = samples if samples.is_cpu else samples.to(engine.device)
        own_rate = _checked(own_rate)
        rate = own_rate if rate is None else _checked(rate)
        has_rows = samples.ndim > 1
        self._is_turned = has_rows and samples.shape[-2] > samples.shape[-1] <= reading.MAX_CHANNELS
        samples = samples.mT if self._is_turned else samples
        if link is None:
            link = mono or self._is_turned or (has_rows and samples.shape[-2] == 2)
        is_array = engine.model.is_array
        rows = samples.shape[-2:-1] if has_rows and (link or is_array) else ()
        outer = samples.shape[: -1 - len(rows)]
        recordings = samples.reshape(outer.numel(), *rows or [1], samples.shape[-1])

        self.peak = _peak(recordings)
        self.inputs = _at_rate(recordings, own_rate, rate)
        bits = None if samples.is_floating_point() else 8 * samples.itemsize
        # Audio within full scale stays there, so that it can be saved as PCM.
        ceiling = torch.where(self.peak <= 1, 1.0, torch.inf)
        types = _type_name(self.inputs), _type_name(samples)
        self.form = Form(
            rate,
            recordings.shape[1],
            *types,
            bits,
            ceiling.item() if ceiling.is_cpu else ceiling,
            mono,
        )

        channels = engine.traits.output_channels(self.form)
        self._results = samples.new_empty(len(recordings), channels, self.inputs.shape[-1])
        self._ends = [0] * len(recordings)
        keeps_axis = channels > 1 or (rows and not (mono or is_array))
        self._shape = *outer, *[channels] * bool(keeps_axis), self.inputs.shape[-1]

    def append(self, index: int, block: Tensor) -> None:
        start = self._ends[index]
        self._ends[index] += block.shape[1]
        self._results[index, :, start : self._ends[index]] = block

    def result(self) -> Any:
        result = self._results.view(self._shape)
        result = result.mT if self._is_turned and result.ndim == self._given.ndim else result
        if isinstance(self._given, Tensor):
            return result.to(self._given.device)
        return result.numpy().astype(self._given.dtype, copy=False)


def _checked(rate: Any) -> int:
    is_whole = isinstance(rate, int | float | np.number) and float(rate).is_integer()
    require(is_whole, f"the sample rate must be a whole number, not {rate!r}")
    reading.check_limits(rate, 1)
    return int(rate)


def _as_tensor(audio: Any) -> Tensor:
    require(isinstance(audio, np.ndarray | Tensor), "the audio must be a NumPy array or a tensor")
    require(audio.ndim > 0, "the audio needs a time axis")
    name = _type_name(audio)
    require(name in PCM_TYPES + FLOAT_TYPES, f"expected float or PCM samples, not {name}")
    if isinstance(audio, Tensor):
        return audio.detach()
    if not audio.dtype.isnative or any(step < 0 or step % audio.itemsize for step in audio.strides):
        audio = np.array(audio, name, order="C")
    if audio.flags.writeable:
        return torch.from_numpy(audio)
    with warnings.catch_warnings(action="ignore"):  # it is only read
        return torch.from_numpy(audio)


def _type_name(audio: Any) -> str:
    return str(audio.dtype).removeprefix("torch.") if torch.is_tensor(audio) else audio.dtype.name


def _peak(samples: Tensor) -> Tensor:
    """On a CPU it is checked at once, since that costs no wait."""
    if not (samples.is_floating_point() and samples.numel()):
        return torch.zeros((), device="cpu")
    peak = peak_of(samples).double()
    if peak.is_cpu:
        reading.check_finite(peak.numpy())
    return peak


def _at_rate(recordings: Tensor, rate: int, new_rate: int) -> Tensor:
    """By soxr, as files are. On a GPU, by a matrix filter, if its ratio is exact."""
    if rate == new_rate or not recordings.numel():
        return recordings
    waves = from_pcm(recordings, torch.float32)
    ratio = rates.Ratio.between(rate, new_rate)
    if not waves.is_cpu and rate * ratio.up == new_rate * ratio.down:
        samples = (2 * waves.shape[-1] * ratio.up + ratio.down) // (2 * ratio.down)
        return rates.resample(waves, ratio, is_final=True)[..., :samples]
    converted = [reading.resample(wave, rate, new_rate) for wave in waves.numpy(force=True)]
    return torch.from_numpy(np.stack(converted)).to(waves.device)

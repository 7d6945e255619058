"""`torchse.enhance`: the engine for audio that is already in memory."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from torchse.audio.reading import MAX_CHANNELS, check_finite, check_limits
from torchse.config.files import options
from torchse.core.enhancer import Enhancer
from torchse.dsp.limiter import peak_of
from torchse.engine.batches import Batch, Form, Traits, clip_batches
from torchse.engine.compute import Engine
from torchse.engine.devices import choose_device, is_automatic, ready_on
from torchse.engine.local import Local
from torchse.engine.pipeline import blocks, check_peak, pipelined
from torchse.engine.shortcuts import Run, Shortcuts
from torchse.engine.windows import whole_samples, window_batches
from torchse.errors import require
from torchse.models.loading import load
from torchse.system.machine import keep_some_freed_memory

PCM_TYPES = "uint8", "int8", "int16", "int32"
FLOAT_TYPES = "float16", "bfloat16", "float32", "float64"
GPU_THREADS = 3  # one copies a batch in, one has a batch computed, and one copies a batch out
HOST_BATCH_SECONDS = 600  # when they come from the host, so that there are several to overlap

Audio = TypeVar("Audio", np.ndarray, Tensor)


def enhance(
    audio: Audio,
    sample_rate: int,
    model: str | Path | nn.Module = "default",
    strength: float = 1.0,
    device: str | torch.device | None = None,
    link: bool | None = None,
    **settings: Any,
) -> Audio:
    """Enhance an array or a tensor, and return the same kind, shape, type and device.

    Time is the last axis, but a `(time, channel)` array, as soundfile returns, is recognised by its
    short last axis. Samples are floats, or 8-, 16- or 32-bit PCM. The result has no gradient; for
    one, call the module from `torchse.load`.

    The channels of `(time, channel)` and `(..., 2, time)` are linked, so that each talker stays in
    place. Any other rows are separate clips. `link` says which they are, where that guess is wrong.

    `model` is anything that `torchse.load` takes, so also any module that maps waves to waves.

    An array model takes `(..., channel, time)`, and its result has no channel axis.
    """
    require(isinstance(audio, np.ndarray | Tensor), "the audio must be a NumPy array or a tensor")
    require(audio.ndim > 0, "the audio needs a time axis")
    is_rate = isinstance(sample_rate, int | float | np.number) and sample_rate % 1 == 0
    require(is_rate, f"the sample rate must be a whole number, not {sample_rate!r}")
    check_limits(sample_rate, 1)
    keep_some_freed_memory()
    samples = _as_tensor(audio)
    chosen, ready, run = _prepared(model, settings, device, samples.device)
    engine = Engine(ready, chosen, strength, run)
    place = samples.device if samples.is_cpu else chosen
    result = _enhance_tensor(engine, samples.to(place), int(sample_rate), link)
    if isinstance(audio, Tensor):
        return result.to(audio.device)
    return result.numpy().astype(audio.dtype, copy=False)


def _as_tensor(audio: np.ndarray | Tensor) -> Tensor:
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


def _type_name(audio: np.ndarray | Tensor) -> str:
    return str(audio.dtype).removeprefix("torch.") if torch.is_tensor(audio) else audio.dtype.name


def _prepared(
    model: str | Path | nn.Module,
    settings: dict[str, Any],
    wanted: str | torch.device | None,
    home: torch.device,
) -> tuple[torch.device, Enhancer, Run | None]:
    """The device, the model there, and any faster way to run it. `home` is the audio's device."""
    is_shipped = isinstance(model, str) and not settings and model in _shipped_names()
    loaded = _shipped(model) if is_shipped else load(model, **settings)
    if is_automatic(wanted) and (home.type != "cpu" or loaded.prefers_cores):
        device = home
    else:
        device = choose_device(wanted)[0]
    return device, *(_kept_on if is_shipped else _on)(device, loaded)


def _on(device: torch.device, model: Enhancer) -> tuple[Enhancer, Run | None]:
    ready = ready_on(device, model)
    return ready, Shortcuts(ready) if device.type == "cuda" else None


_shipped_names = functools.cache(lambda: options("model"))
_shipped = functools.cache(load)
_kept_on = functools.cache(_on)


def _enhance_tensor(engine: Engine, audio: Tensor, rate: int, link: bool | None) -> Tensor:
    if audio.ndim > 1 and audio.shape[-2] > audio.shape[-1] <= MAX_CHANNELS:
        result = _enhance_tensor(engine, audio.mT, rate, link is not False)
        return result.mT if result.ndim == audio.ndim else result
    model = engine.model
    result = audio.new_empty(_result_shape(model, audio.shape))
    if not audio.numel():
        return result
    has_rows = audio.ndim > 1
    is_linked = has_rows and (model.is_array or (audio.shape[-2] == 2 if link is None else link))
    recordings = audio.reshape(-1, audio.shape[-2] if is_linked else 1, audio.shape[-1])
    _enhance_all(engine, recordings, rate, result.view(len(recordings), -1, audio.shape[-1]))
    return result


def _result_shape(model: Enhancer, shape: tuple[int, ...]) -> tuple[int, ...]:
    """An array model's only output has no channel axis."""
    if not model.is_array:
        return shape
    channels = model.output_channels(0)
    channel_axis = [channels] if channels > 1 else []
    return (*shape[:-2], *channel_axis, shape[-1])


def _enhance_all(engine: Engine, recordings: Tensor, rate: int, results: Tensor) -> None:
    """From and to `(recording, channel, time)`. Nothing waits for a GPU until the last lines."""
    name = _type_name(recordings)
    form = Form(rate, recordings.shape[1], name, name, 8 * recordings.itemsize, 1.0)
    peak = peak_of(recordings).double() if name in FLOAT_TYPES else None
    if peak is not None:  # audio within full scale stays there, so that it can be saved as PCM
        ceiling = torch.where(peak <= 1, 1.0, torch.inf)
        form = form._replace(bits=None, ceiling=ceiling.item() if peak.is_cpu else ceiling)
        if peak.is_cpu:
            check_finite(peak.numpy())
    ends = [0] * len(recordings)
    peaks = []
    with _runner(engine, recordings, rate) as (runner, traits):
        for batch, wait in pipelined(runner, _batches(recordings, form, traits)):
            result = wait()
            peaks.append(result.peak)
            for row, block in blocks(batch, result):
                results[row.key, :, ends[row.key] : ends[row.key] + row.kept] = block
                ends[row.key] += row.kept
    if not recordings.is_meta:
        if peak is not None:
            check_finite(peak.numpy(force=True))
        check_peak(torch.stack(peaks).max())


def _batches(recordings: Tensor, form: Form, traits: Traits) -> Iterator[Batch]:
    if recordings.shape[-1] < whole_samples(traits, form.rate):
        yield from clip_batches(zip(itertools.count(), recordings, itertools.repeat(form)), traits)
        return
    for key, recording in enumerate(recordings):
        yield from window_batches(key, functools.partial(_span, recording), form, traits)


def _span(recording: Tensor, start: int, stop: int) -> Tensor:
    return recording[:, start:stop]


@contextlib.contextmanager
def _runner(engine: Engine, recordings: Tensor, rate: int) -> Iterator[tuple[Local, Traits]]:
    """Threads take whole batches, if there are enough. On a CPU that scales best."""
    traits = engine.traits
    threads = torch.get_num_threads()
    if engine.device.type == "cuda" and recordings.is_cpu:
        traits = traits._replace(batch_seconds=min(traits.batch_seconds, HOST_BATCH_SECONDS))
        threads = GPU_THREADS
    is_small = recordings.numel() < threads * traits.budget(rate)
    if is_small or threads == 1 or traits.has_state or not recordings.is_cpu:
        yield Local(engine, on_device=not recordings.is_cpu), traits
        return
    is_crowded = engine.device.type == "cpu"  # so the caller's thread too does without helpers
    with (
        _libraries().limit(limits=1 if is_crowded else None, user_api="openmp"),
        ThreadPoolExecutor(threads, initializer=_work_alone) as pool,
    ):
        yield Local(engine, pool, ahead=2 * threads), traits


def _work_alone() -> None:
    """Unlike `torch.set_num_threads`, this affects only the thread that calls it."""
    torch.get_num_threads()  # or PyTorch would apply its own setting later
    _libraries().limit(limits=1, user_api="openmp")


_libraries = functools.cache(ThreadpoolController)

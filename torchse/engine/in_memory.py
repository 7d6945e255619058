"""`torchse.enhance`: the engine for audio that is already in memory."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from torchse.audio.reading import check_finite
from torchse.config.files import options
from torchse.core.enhancer import Enhancer
from torchse.engine.arrays import Clips
from torchse.engine.batches import Batch, Traits, clip_batches
from torchse.engine.compute import Engine
from torchse.engine.devices import choose_device, is_automatic, ready_on
from torchse.engine.local import Local
from torchse.engine.pipeline import Result, blocks, check_peak, pipelined
from torchse.engine.shortcuts import Run, Shortcuts
from torchse.engine.windows import whole_samples, window_batches
from torchse.models.loading import load
from torchse.system.machine import keep_some_freed_memory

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
    rate: int | None = None,
    mono: bool = False,
    **settings: Any,
) -> Audio:
    """Enhance an array or a tensor, and return the same kind, shape, type and device.

    Time is the last axis, but a `(time, channel)` array, as soundfile returns, is recognised by its
    short last axis. Samples are floats, or 8-, 16- or 32-bit PCM. The result has no gradient; for
    one, call the module from `torchse.load`.

    The channels of `(time, channel)` and `(..., 2, time)` are linked, so that each talker stays in
    place. Any other rows are separate clips. `link` says which they are, where that guess is wrong.

    `rate` is the result's, if it is to differ. `mono` mixes the channels, and drops their axis.

    `model` is anything that `torchse.load` takes, so also any module that maps waves to waves.

    An array model takes `(..., channel, time)`, and its result has no channel axis.
    """
    if is_automatic(device) and isinstance(audio, Tensor) and not audio.is_cpu:
        device = audio.device
    engine = prepared_engine(model, settings, device, strength)
    return enhance_clips(engine, [audio], [sample_rate], link, rate, mono)[0]


def prepared_engine(
    model: str | Path | nn.Module,
    settings: dict[str, Any],
    wanted: str | torch.device | None,
    strength: float,
) -> Engine:
    is_shipped = isinstance(model, str) and not settings and model in _shipped_names()
    loaded = _shipped(model) if is_shipped else load(model, **settings)
    if wanted == torch.device("meta"):
        device = torch.device("meta")
    elif is_automatic(wanted) and loaded.prefers_cores:
        device = torch.device("cpu")
    else:
        device = choose_device(wanted)[0]
    ready, run = (_kept_on if is_shipped else _on)(device, loaded)
    return Engine(ready, device, strength, run)


def _on(device: torch.device, model: Enhancer) -> tuple[Enhancer, Run | None]:
    ready = ready_on(device, model)
    return ready, Shortcuts(ready) if device.type == "cuda" else None


_shipped_names = functools.cache(lambda: options("model"))
_shipped = functools.cache(load)
_kept_on = functools.cache(_on)


def enhance_clips(
    engine: Engine,
    audios: Sequence[Any],
    sample_rates: Sequence[int],
    link: bool | None,
    rate: int | None,
    mono: bool,
) -> list[Any]:
    """All of them in shared batches. Nothing waits for a GPU until the last lines."""
    keep_some_freed_memory()
    given = zip(audios, sample_rates, strict=True)
    arrays = [Clips(audio, own_rate, engine, link, rate, mono) for audio, own_rate in given]
    filled = [clips for clips in arrays if clips.inputs.numel()]
    peaks = []
    with _runner(engine, filled) as (runner, traits):
        for batch, wait in pipelined(runner, _batches(filled, traits)):
            result = wait()
            peaks.append(result.peak)
            for block in blocks(batch, result):
                clips, index = block.row.key
                clips.append(index, block.audio)
    if peaks and engine.device.type != "meta":
        for clips in filled:
            check_finite(clips.peak.numpy(force=True))
        check_peak(Result(None, torch.stack(peaks).max()))
    return [clips.result() for clips in arrays]


def _batches(arrays: Sequence[Clips], traits: Traits) -> Iterator[Batch]:
    short = []
    for clips in arrays:
        for index, recording in enumerate(clips.inputs):
            if recording.shape[-1] < whole_samples(traits, clips.form.rate):
                short.append(((clips, index), recording, clips.form))
            else:
                span = functools.partial(_span, recording)
                yield from window_batches((clips, index), span, clips.form, traits)
    yield from clip_batches(short, traits)


def _span(recording: Tensor, start: int, stop: int) -> Tensor:
    return recording[:, start:stop]


@contextlib.contextmanager
def _runner(engine: Engine, arrays: Sequence[Clips]) -> Iterator[tuple[Local, Traits]]:
    """Threads take whole batches, if there are enough. On a CPU that scales best."""
    traits = engine.traits
    threads = torch.get_num_threads()
    on_device = not all(clips.inputs.is_cpu for clips in arrays)
    if engine.device.type == "cuda" and not on_device:
        traits = traits._replace(batch_seconds=min(traits.batch_seconds, HOST_BATCH_SECONDS))
        threads = GPU_THREADS
    batches = sum(clips.inputs.numel() / traits.budget(clips.form.rate) for clips in arrays)
    if batches < threads or threads == 1 or traits.has_state or on_device:
        yield Local(engine, on_device=on_device), traits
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

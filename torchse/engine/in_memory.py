"""`torchse.enhance`: the batch engine for audio that is already in memory."""

import contextlib
import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from torchse.audio.reading import MAX_CHANNELS, check_finite, check_limits
from torchse.audio.writing import quantise
from torchse.config.files import options
from torchse.core.enhancer import Enhancer
from torchse.engine.batches import Clip, Engine
from torchse.engine.devices import choose_device, ready_on
from torchse.engine.windows import enhance_stream, whole_seconds
from torchse.errors import require
from torchse.models.loading import load
from torchse.system.machine import keep_some_freed_memory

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
    if device is None and isinstance(audio, Tensor) and audio.is_cuda:
        device = audio.device
    keep_some_freed_memory()
    chosen = choose_device(device)[0]
    engine = Engine(_model_on(chosen, model, settings), chosen, strength)
    with _spread(engine, math.prod(audio.shape) / sample_rate):
        if isinstance(audio, np.ndarray):
            return _enhance_array(engine, audio, int(sample_rate), link)
        plain = (audio.float() if audio.dtype == torch.bfloat16 else audio).numpy(force=True)
        return torch.from_numpy(_enhance_array(engine, plain, int(sample_rate), link)).to(audio)


@contextlib.contextmanager
def _spread(engine: Engine, seconds: float) -> Iterator[None]:
    """Give each of PyTorch's threads whole batches, which scales better, if there are enough."""
    threads = torch.get_num_threads()
    is_serial = engine.device.type != "cpu" or engine.model.has_state
    if is_serial or threads == 1 or seconds < 2 * threads * engine.batch_seconds:
        yield
        return
    with ThreadPoolExecutor(threads, initializer=_work_alone) as pool:
        engine.map = pool.map
        engine.threads = threads
        yield


def _work_alone() -> None:
    """Unlike `torch.set_num_threads`, this affects only the thread that calls it."""
    torch.get_num_threads()  # or PyTorch would apply its own setting later
    threadpool_limits(1, "openmp")


def _model_on(device: torch.device, model: str | Path | nn.Module, settings: Any) -> Enhancer:
    if isinstance(model, nn.Module):
        return ready_on(device, load(model, **settings))
    if not settings and model in options("model"):
        return _shipped(model, device)
    return load(model, **settings).to(device)


@functools.cache
def _shipped(name: str, device: torch.device) -> Enhancer:
    return load(name).to(device)


def _enhance_array(engine: Engine, audio: np.ndarray, rate: int, link: bool | None) -> np.ndarray:
    if audio.ndim > 1 and audio.shape[-2] > audio.shape[-1] <= MAX_CHANNELS:
        result = _enhance_array(engine, audio.swapaxes(-1, -2), rate, link is not False)
        return result.swapaxes(-1, -2) if result.ndim == audio.ndim else result
    is_pcm = audio.dtype.str[1:] in ("u1", "i1", "i2", "i4")
    require(is_pcm or audio.dtype.kind == "f", f"expected float or PCM samples, not {audio.dtype}")
    model = engine.model
    result = np.empty(_result_shape(model, audio.shape), audio.dtype)
    if not audio.size:
        return result
    samples = audio.shape[-1]
    has_rows = audio.ndim > 1
    is_linked = has_rows and (audio.shape[-2] == 2 if link is None else link)
    rows_each = audio.shape[-2] if has_rows and (is_linked or model.is_array) else -1
    recordings = audio.reshape(-1 if rows_each > 0 else 1, rows_each, samples)
    for rows, out in zip(recordings, result.reshape(len(recordings), -1, samples), strict=True):
        _enhance_rows(engine, rows, rate, is_linked, out)
    return result


def _result_shape(model: Enhancer, shape: tuple[int, ...]) -> tuple[int, ...]:
    """An array model's only output has no channel axis."""
    if not model.is_array:
        return shape
    channels = model.output_channels(0)
    channel_axis = [channels] if channels > 1 else []
    return (*shape[:-2], *channel_axis, shape[-1])


def _enhance_rows(
    engine: Engine, rows: np.ndarray, rate: int, is_linked: bool, result: np.ndarray
) -> None:
    is_pcm = rows.dtype.kind != "f"
    bits = 8 * rows.itemsize
    middle = 128 if rows.dtype.kind == "u" else 0
    precise = np.float64 if bits >= (32 if is_pcm else 64) else np.float32
    position = 0

    def read(samples: int) -> np.ndarray:
        nonlocal position
        block = np.array(rows[:, position : position + samples], precise, order="C")
        position += samples
        check_finite(block)
        return (block - middle) / 2 ** (bits - 1) if is_pcm else block

    # Audio within full scale stays there, so that the caller can save it as PCM.
    is_bounded = is_pcm or max(rows.max(), -rows.min()) <= 1
    end = 0
    start = Clip(read(whole_seconds(engine) * rate), rate, is_bounded, is_linked)
    for block in enhance_stream(engine, start, read):
        if is_pcm:
            block = quantise(block, bits, f"i{rows.itemsize}").astype(np.int32) + middle
        result[:, end : end + block.shape[1]] = block
        end += block.shape[1]

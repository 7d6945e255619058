"""Waveform in, waveform out: a cascade, which puts the transforms between its stages."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.core.domains import Step, Waves
from torchse.core.foreign import Foreign
from torchse.core.stage import Stage, State
from torchse.core.treble import StatisticalTreble
from torchse.dsp.framing import Framing
from torchse.dsp.masked import masked
from torchse.dsp.microphones import microphone_order
from torchse.dsp.rates import Ratio, resample
from torchse.dsp.stereo import MAX_LINKED, link_channels
from torchse.errors import AudioError, require

HALF_TYPES = torch.float16, torch.bfloat16
EXPORT_FRAMES = 128


@dataclass
class Handover:
    """What each window of a long recording leaves for the next, which starts `seconds` later."""

    seconds: int
    order: Tensor | None = None  # of the microphones
    states: dict[Stage, State] = field(default_factory=dict)

    def follow(self, order: Tensor) -> None:
        """States that are of other microphones become 0."""
        if self.order is not None:
            is_same = (order == self.order).all()
            for state in self.states.values():
                state.update({name: value * is_same for name, value in state.items()})
        self.order = order


class Enhancer(nn.Module):
    """Runs its stages in order. With an array stage among them, it takes several microphones.

    Input at another rate than a stage's is converted for it. `treble` then cleans the band that the
    stage can't hear; by default it is a statistical gain.
    """

    def __init__(self, stages: Iterable[nn.Module], treble: Stage | None = None) -> None:
        super().__init__()
        members = [stage if isinstance(stage, Stage) else Foreign(stage) for stage in stages]
        require(bool(members), "a model needs at least one stage")
        self.stages: Any = nn.ModuleList(members)
        self.treble = treble
        self.treble_choice: str | None = None  # as the user named it

        needs = [stage.needs for stage in members]
        self.is_array = any(need.microphones > 1 for need in needs)
        self.has_state = any(need.has_state for need in needs)
        self.takes_half = all(need.takes_half for need in needs)
        self.prefers_cores = all(need.prefers_cores for need in needs)
        self.context_seconds = max(need.context_seconds for need in needs)
        self.bytes_per_second = max(need.bytes_per_second for need in needs)
        fixed = (stage for stage in members if not stage.needs.any_rate)
        self.framing: Framing = next(fixed, members[0]).framing

        references = {stage.reference for stage in members if stage.needs.microphones > 1}
        require(len(references) < 2, "the stages differ in `reference`")
        self.reference: Any = max(references, default=0)  # type: ignore[type-var]
        are_single = all(stage.output_channels == 1 for stage in members[:-1])
        require(are_single, "only the last stage can return two signals")

    @property
    def sample_rate(self) -> int:
        return self.framing.sample_rate

    def output_channels(self, channels: int) -> int:
        return self.stages[-1].output_channels if self.is_array else channels

    def channels_together(self, channels: int) -> int:
        """How many of a recording's channels `run` must be given at once."""
        return channels if self.is_array or channels <= MAX_LINKED else 1

    def untouched(self, wave: Tensor) -> Tensor:
        """The channels of `(batch, channel, time)` that the outputs stand for."""
        if not self.is_array:
            return wave
        order = self._order(wave)[:, : self.output_channels(wave.shape[1])]
        return wave.take_along_dim(order[..., None], 1)

    def forward(
        self, wave: Tensor, lengths: Tensor | None = None, sample_rate: int | None = None
    ) -> Tensor:
        """`(batch, time)`, or `(batch, channel, time)` for an array model, to `(batch, time)`.

        Samples past `lengths` are ignored and come out 0. The rate is by default the model's own.
        """
        shape = "(batch, channel, time)" if self.is_array else "(batch, time)"
        require(wave.ndim == 2 + self.is_array, f"expected {shape}, not {tuple(wave.shape)}")
        require(wave.is_floating_point(), f"expected floating-point samples, not {wave.dtype}")
        if self.dtype in HALF_TYPES:
            return torch.func.functional_call(self, self._widened(), (wave, lengths, sample_rate))
        channels = wave if self.is_array else wave[:, None]
        if wave.numel() == 0:
            return channels.sum(1)
        lengths = _checked_lengths(lengths, wave)
        precise = self.dtype or torch.promote_types(wave.dtype, torch.float32)
        if torch.compiler.is_exporting():
            channels = _in_whole_blocks(channels, self.framing.hop)
        result = self.run(masked(channels.to(precise), lengths), lengths, sample_rate)
        return result.narrow(-1, 0, wave.shape[-1]).squeeze(1).to(wave.dtype)

    @property
    def dtype(self) -> torch.dtype | None:
        return next((p.dtype for p in self.parameters() if p.is_floating_point()), None)

    def _widened(self) -> dict[str, Tensor]:
        """The weights in float32, since spectra need that."""
        tensors = itertools.chain(self.named_parameters(), self.named_buffers())
        return {name: tensor.float() for name, tensor in tensors if tensor.is_floating_point()}

    def run(
        self,
        wave: Tensor,
        lengths: Tensor,
        sample_rate: int | None = None,
        handover: Handover | None = None,
    ) -> Tensor:
        """`(batch, channel, time)`, which is 0 past `lengths`, to the same for the outputs.

        A model that takes one channel links them, so that each talker stays in place.
        """
        batch, channels, samples = wave.shape
        linked = 1 if self.is_array else channels
        if self.is_array:
            wave = self._in_order(wave, handover)
        microphones = wave.reshape(batch * linked, -1, samples)
        noisy = microphones[:, 0]
        lengths = lengths[:, None].expand(batch, linked).flatten()
        waves = Waves(
            microphones, noisy, noisy, lengths, Framing.at(sample_rate or self.sample_rate)
        )
        bands = _grouped(list(self.stages), _rate_of)
        for band, following in zip(bands, [*bands[1:], None], strict=True):
            brings_treble = following is not None and following[0].needs.is_treble
            waves = self._at_own_rate(band, waves, linked, handover, not brings_treble)
        return waves.estimate.reshape(batch, -1, samples)

    def _order(self, microphones: Tensor) -> Tensor:
        """`(batch, channel)`: the reference first, unless it is dead."""
        channels = microphones.shape[1]
        if channels < 2:
            raise AudioError(
                "this model needs two or more microphones, but the audio is mono: give it one "
                "multichannel file, or files named like x.CH1.wav, x.CH2.wav"
            )
        if self.reference >= channels:
            raise AudioError(
                f"reference={self.reference}, but the channels are 0 to {channels - 1}"
            )
        return microphone_order(microphones, self.reference)

    def _in_order(self, microphones: Tensor, handover: Handover | None) -> Tensor:
        order = self._order(microphones)
        if handover:
            handover.follow(order)
        return microphones.take_along_dim(order[..., None], 1)

    def _at_own_rate(
        self,
        stages: Sequence[Stage],
        waves: Waves,
        linked: int,
        handover: Handover | None,
        cleans_treble: bool,
    ) -> Waves:
        """Only what the stages change is converted back, so the band above theirs is kept."""
        rate = waves.framing.sample_rate
        own_rate = _rate_of(stages[0]) or rate
        ratio = Ratio.between(rate, own_rate)
        before = _converted(waves, ratio, own_rate)
        after = _through(stages, before, handover)
        estimate = after.estimate
        if linked > 1 and not stages[0].needs.is_treble:
            estimate = _linked(before.noisy, estimate, linked, own_rate)
        if ratio.up != ratio.down:
            change = resample(estimate - _source(before, estimate), ratio.inverse)
            estimate = _source(waves, estimate) + change[..., : waves.noisy.shape[-1]]
        result = waves._replace(estimate=masked(estimate, waves.lengths))
        if cleans_treble and ratio.up < ratio.down and estimate.ndim == 2:
            result = _through([self._treble_above(own_rate)], result, None)
        has_merged = after.noisy is not before.noisy
        return result._replace(noisy=result.estimate) if has_merged else result

    def _treble_above(self, rate: int) -> Stage:
        if self.treble is not None and self.treble.framing.sample_rate == rate:
            return self.treble
        return _statistical_treble(rate)


@functools.cache
def _statistical_treble(rate: int) -> Stage:
    return StatisticalTreble(Framing.at(rate))


def _rate_of(stage: Stage) -> int | None:
    return None if stage.needs.any_rate else stage.framing.sample_rate


def _checked_lengths(lengths: Tensor | None, wave: Tensor) -> Tensor:
    if lengths is None:
        return torch.full(wave.shape[:1], wave.shape[-1], device=wave.device)
    lengths = torch.as_tensor(lengths, device=wave.device)
    require(lengths.shape == wave.shape[:1], f"expected {len(wave)} lengths, one for each clip")
    if lengths.is_floating_point():
        are_counts = bool(lengths.max() > 1) and not lengths.frac().any()
        require(are_counts, "lengths count samples: multiply relative ones by the batch's length")
    return lengths.long()


def _in_whole_blocks(wave: Tensor, hop: int) -> Tensor:
    """Padded so that `torch.export` can prove every later division exact, at any length."""
    block = EXPORT_FRAMES * hop
    blocks = (wave.shape[-1] + hop) // block + 2
    return pad(wave, (0, blocks * block - hop - wave.shape[-1]))


def _converted(waves: Waves, ratio: Ratio, rate: int) -> Waves:
    if ratio.up == ratio.down:
        return waves
    lengths = ratio.scaled(waves.lengths)
    microphones = masked(resample(waves.microphones, ratio), lengths)
    is_reference = waves.microphones.shape[1] == 1
    noisy = microphones[:, 0] if is_reference else masked(resample(waves.noisy, ratio), lengths)
    estimate = noisy
    if waves.estimate is not waves.noisy:
        estimate = masked(resample(waves.estimate, ratio), lengths)
    return Waves(microphones, noisy, estimate, lengths, Framing.at(rate))


def _source(waves: Waves, result: Tensor) -> Tensor:
    """What a result was made from: for one of several channels, as many microphones."""
    return waves.estimate if result.ndim == 2 else waves.microphones[:, : result.shape[1]]


def _through(stages: Sequence[Stage], waves: Waves, handover: Handover | None) -> Waves:
    """Neighbours that take the same form share one transform."""
    general = waves.framing

    def form(stage: Stage) -> tuple[Any, Framing]:
        return stage.needs.domain, general if stage.needs.any_rate else stage.framing

    for alike in _grouped(stages, form):
        domain, framing = form(alike[0])
        drops_offset = any(stage.needs.drops_offset for stage in alike)
        steps = [_step(stage, handover, framing.sample_rate) for stage in alike]
        estimate = domain(steps, waves._replace(framing=framing, drops_offset=drops_offset))
        estimate = masked(estimate, waves.lengths)
        noisy = estimate if alike[0].needs.microphones > 1 else waves.noisy
        waves = waves._replace(noisy=noisy, estimate=estimate)
    return waves


def _grouped(stages: Sequence[Stage], key: Callable[[Stage], Any]) -> list[list[Stage]]:
    """As `itertools.groupby`, which `torch.compile` can't follow with such keys."""
    groups = [[stages[0]]]
    for stage in stages[1:]:
        if key(stage) != key(groups[-1][0]):
            groups.append([])
        groups[-1].append(stage)
    return groups


def _step(stage: Stage, handover: Handover | None, rate: int) -> Step:
    if handover is None or not stage.needs.has_state:
        return stage

    def resumed(noisy: Tensor, estimate: Tensor, extent: Tensor) -> Tensor:
        state = handover.states.get(stage, {})
        step = handover.seconds * rate
        result, handover.states[stage] = stage.resume(noisy, estimate, extent, state, step)
        return result

    return resumed


def _linked(noisy: Tensor, estimate: Tensor, channels: int, rate: int) -> Tensor:
    before, after = (waves.unflatten(0, (-1, channels)) for waves in (noisy, estimate))
    return link_channels(before, after, rate).flatten(0, 1)

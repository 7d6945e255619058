"""The contract that every method meets: what it takes, what it needs, and its settings."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from torchse.core import domains
from torchse.core.settings import Setting, argument_settings, field_settings, setting
from torchse.dsp.framing import Framing
from torchse.errors import unknown

BUILT_IN = "torchse.stages."  # a stage in this package is named after its module
LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.RNNBase  # whose matrices Muon trains
STEP_AT_ZERO = 0.1  # stands for the size of a tunable setting that is 0

State = dict[str, Tensor]


@dataclasses.dataclass(frozen=True)
class Needs:
    """All that a cascade and the engine know of a stage."""

    domain: domains.Domain = domains.spectra  # the form of its input
    microphones: int = 1  # the fewest. With 1, each channel of a recording is a clip of its own
    any_rate: bool = False  # it takes the input's rate, whatever its framing says
    context_seconds: int = 2  # by which the windows of a long recording overlap
    bytes_per_second: float = 40e6  # of a GPU's memory to allow for each second in a batch
    has_state: bool = False  # it defines `resume`, and gets a recording's windows in order
    takes_half: bool = False  # under autocast, its error stays 40 dB down
    prefers_cores: bool = False  # a GPU doesn't make it faster
    drops_offset: bool = False  # its spectra come without DC and inaudible rumble
    is_network: bool = False  # so the treble behind it may be cleaned by one too
    is_treble: bool = False  # it cleans the band above that of the stages before it


class ParameterGroups(NamedTuple):
    """What `torchse train` treats specially. All other parameters get Adam at the plain rate."""

    matrices: list[Tensor]  # of layers, for Muon
    relative: dict[Tensor, float]  # those with units of their own, and a size to step by a share of


class Stage(nn.Module):
    """Takes the noisy input and the estimate so far, and returns a better estimate.

    A subclass defines `forward`, and keeps nothing on itself between calls. Its settings are either
    annotated fields with defaults, with any layers made in `build`, or the arguments of an ordinary
    `__init__`.
    """

    needs: ClassVar[Needs] = Needs()
    fields: ClassVar[dict[str, Setting]] = {}
    defined: ClassVar[dict[str, Any]] = {}  # by name: all that a checkpoint can refer to
    arguments: dict[str, Any]  # that `__init__` was given

    def __init_subclass__(cls) -> None:
        own = field_settings(cls, cls.fields)
        for name, declaration in own.items():
            setattr(cls, name, declaration)
        cls.fields = cls.fields | own
        Stage.defined[cls.class_name()] = cls

    def __new__(cls, *given: Any, **named: Any) -> Self:
        """Notes the arguments of a subclass's own `__init__`, for checkpoints."""
        stage = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(stage, *given, **named)
        bound.apply_defaults()
        names = argument_settings(cls).keys() & bound.arguments
        stage.arguments = {name: bound.arguments[name] for name in sorted(names)}
        return stage

    def __init__(self, framing: Framing | None = None, **settings: Any) -> None:
        super().__init__()
        self.framing = framing or Framing()
        self.configure({name: field.default for name, field in self.fields.items()} | settings)
        self.build()

    @classmethod
    def create(cls, framing: Framing, settings: Mapping[str, Any]) -> Self:
        """From saved settings, whichever of them its constructor takes."""
        parameters = inspect.signature(cls.__init__).parameters
        takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        given = {"framing": framing, **settings}
        stage = cls(
            **{key: value for key, value in given.items() if takes_all or key in parameters}
        )
        stage.framing = framing
        if not takes_all:
            stage.configure({key: settings[key] for key in settings.keys() - parameters})
        return stage

    def configure(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            if name not in self.fields:
                raise unknown(f"{self.name()} setting", name, self.declared())
            self.fields[name].check(value)
            is_tunable = self.fields[name].is_tunable
            setattr(self, name, nn.Parameter(torch.tensor(float(value))) if is_tunable else value)

    def build(self) -> None:
        """Make the layers."""

    def forward(self, noisy: Tensor, estimate: Tensor, extent: Tensor, /) -> Tensor:
        """`extent` says where each clip of the batch ends. `needs.domain` gives all three forms."""
        raise NotImplementedError

    def resume(
        self, noisy: Tensor, estimate: Tensor, extent: Tensor, /, state: State, step: int
    ) -> tuple[Tensor, State]:
        """`forward` for one window of a long recording, from the state that the last one left.

        It also returns the state at sample `step`, where the next window starts. The first window's
        `state` is empty. If the microphones change, as when one dies, its tensors are 0.
        """
        raise NotImplementedError

    @property
    def output_channels(self) -> int:
        """With more than one, `forward` returns `(batch, channel, time)`."""
        return 1

    @classmethod
    def class_name(cls) -> str:
        short = cls.__module__.removeprefix(BUILT_IN)
        is_built_in = cls.__module__.startswith(BUILT_IN) and "." not in short
        return short if is_built_in else f"{cls.__module__}.{cls.__qualname__}"

    def name(self) -> str:
        """What YAML files and checkpoints call this stage."""
        return self.class_name()

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return argument_settings(cls) | cls.fields

    def tunables(self) -> list[str]:
        return [name for name, field in self.fields.items() if field.is_tunable]

    def tuned(self, name: str) -> Tensor:
        """A tunable setting, held within its limits wherever training has taken it."""
        value = getattr(self, name)
        held = value.clamp(self.fields[name].lowest, self.fields[name].highest)
        return torch.where(held == value, value, held)  # on a limit, `clamp` may give no gradient

    @torch.no_grad()
    def keep_within_limits(self) -> None:
        """After a gradient step. Past a limit, a setting would get no gradient to bring it back."""
        for name in self.tunables():
            getattr(self, name).copy_(self.tuned(name))

    def settings(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.fields}
        tuned = {name: float(f"{self.tuned(name).item():.7g}") for name in self.tunables()}
        return self.arguments | values | tuned

    def weights(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint holds: all but the tunable settings."""
        return {name: t for name, t in self.state_dict().items() if name not in self.tunables()}

    def stored(self, weight: Tensor) -> Tensor:
        """A weight in the precision that a checkpoint keeps."""
        return weight

    def parameter_groups(self) -> ParameterGroups:
        layers = (module for module in self.modules() if isinstance(module, LAYERS))
        weights = (weight for layer in layers for weight in layer.parameters(recurse=False))
        tunables = (getattr(self, name) for name in self.tunables())
        return ParameterGroups(
            matrices=[weight for weight in weights if weight.ndim > 1],
            relative={value: abs(value.item()) or STEP_AT_ZERO for value in tunables},
        )


class ArrayStage(Stage):
    """A stage on the waves of several microphones: `forward(microphones, estimate, lengths)`.

    Its context is longer, since spatial filters gain from hearing further ahead.
    """

    needs = Needs(domains.microphones, microphones=2, context_seconds=6)

    reference: int = setting(
        0, "the microphone, from 0, whose view of the speech is wanted", 0, 255
    )

    def forward(self, microphones: Tensor, estimate: Tensor, lengths: Tensor, /) -> Tensor:
        """One with a state defines only `resume`."""
        return self.resume(microphones, estimate, lengths, {}, microphones.shape[-1])[0]

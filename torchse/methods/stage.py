"""The shape that every method has: on one channel's spectrum, or on several microphones."""

import dataclasses
from typing import Annotated, Any, ClassVar, dataclass_transform

import torch
from torch import Tensor, nn

from torchse.errors import check_kind, require

Tunable = Annotated[Any, "a number that becomes a parameter"]
"""Marks a setting that is given and saved as a plain number, but that gradients can tune."""

BUILT_IN = {
    "wiener": "torchse.methods.wiener.Wiener",
    "nmf": "torchse.methods.separation.NMFStage",
    "enmf": "torchse.methods.separation.ENMFStage",
    "scrnmf": "torchse.methods.scrnmf.SCRNMF",
    "hnm": "torchse.methods.hnm.stage.HNM",
    "dl": "torchse.methods.lle.DL",
    "ldc": "torchse.methods.lle.LDC",
    "ddae": "torchse.methods.ddae.DDAE",
    "rdae": "torchse.methods.rdae.RDAE",
    "pmwf": "torchse.methods.pmwf.PMWF",
    "dfrls": "torchse.methods.dfrls.stage.DFRLS",
}


@dataclasses.dataclass(frozen=True)
class Framing:
    """The sample rate and STFT that all stages of a cascade share."""

    sample_rate: int = 16000
    n_fft: int = 512
    hop: int = 256

    def __post_init__(self) -> None:
        whole = all(type(value) is int and value > 0 for value in dataclasses.astuple(self))
        require(whole, "sample_rate, n_fft and hop must be positive whole numbers")
        require(
            self.n_fft % (2 * self.hop) == 0 and self.n_fft <= 2**16,
            "n_fft must be an even multiple of hop, and at most 65536",
        )

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    def frames(self, seconds: float) -> int:
        return max(1, round(seconds * self.sample_rate / self.hop))

    def __str__(self) -> str:
        return f"{self.sample_rate} Hz, n_fft {self.n_fft}, hop {self.hop}"


@dataclass_transform(eq_default=False, kw_only_default=True)
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Stage(nn.Module):
    """Takes the noisy spectrum and the estimate so far, and returns a better estimate.

    A subclass declares its settings as annotated fields with defaults, makes any layers in `build`,
    and defines `forward`. It keeps no state between calls.
    """

    defined: ClassVar[dict[str, type["Stage"]]] = {}
    limits: ClassVar[dict[str, tuple[float, float]]] = {}  # of numeric settings, ends included
    drops_offset: ClassVar[bool] = False  # whether the cascade takes out DC and rumble for it
    framing: Framing = Framing()

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, eq=False, repr=False, kw_only=True)
        for name in cls.tunables():
            if name in vars(cls):
                delattr(cls, name)  # the default would hide the parameter
        Stage.defined[cls.name()] = cls

    def __post_init__(self) -> None:
        given = {name: vars(self).pop(name) for name in self.defaults()}
        nn.Module.__init__(self)
        for name, default in self.defaults().items():
            value = given[name]
            check_kind(name, value, default)
            if name in self.limits:
                low, high = self.limits[name]
                require(low <= value <= high, f"{name} must be from {low} to {high}, not {value}")
            tunable = name in self.tunables()
            setattr(self, name, nn.Parameter(torch.tensor(float(value))) if tunable else value)
        self.build()

    def build(self) -> None:
        """Make the layers."""

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        """Spectra are complex `(batch, frame, bin)`, of waves scaled to an RMS of 1.

        `valid` is `(batch, frame, 1)`: 1 on a clip's own frames and 0 on padding, where both
        spectra are 0. The first stage's `estimate` is `noisy`.
        """
        raise NotImplementedError

    @classmethod
    def name(cls) -> str:
        """What YAML files and checkpoints call this stage."""
        path = f"{cls.__module__}.{cls.__qualname__}"
        return next((name for name, target in BUILT_IN.items() if target == path), path)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {f.name: f.default for f in dataclasses.fields(cls) if f.name != "framing"}

    @classmethod
    def tunables(cls) -> list[str]:
        return [f.name for f in dataclasses.fields(cls) if f.type in (Tunable, "Tunable")]

    def tuned(self, name: str) -> Tensor:
        """A tunable setting, held within its limits wherever training has taken it."""
        value = getattr(self, name)
        held = value.clamp(*self.limits.get(name, (-torch.inf, torch.inf)))
        return torch.where(held == value, value, held)  # on a limit, `clamp` may give no gradient

    @torch.no_grad()
    def keep_within_limits(self) -> None:
        """After a gradient step. Past a limit, a setting would get no gradient to bring it back."""
        for name in self.tunables():
            getattr(self, name).copy_(self.tuned(name))

    def settings(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.defaults()}
        return values | {name: float(f"{self.tuned(name).item():.7g}") for name in self.tunables()}

    def weights(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint holds: all but the tunable settings."""
        return {name: t for name, t in self.state_dict().items() if name not in self.tunables()}


@dataclasses.dataclass
class Carry:
    """What one window of a long recording hands to the next, which starts `step` samples later.

    A stage reads its own entries of `states`, and leaves there its state at sample `step`.
    """

    step: int
    states: dict[Any, Any] = dataclasses.field(default_factory=dict)


class ArrayStage(Stage):
    """Takes the waves of several microphones, since it needs other frames than the cascade's."""

    works_at_any_rate: ClassVar[bool] = False
    reference: int = 0  # the microphone, counted from 0, whose view of the speech is wanted

    limits = {"reference": (0, 255)}

    @property
    def output_channels(self) -> int:
        """With more than one, `forward` returns `(batch, channel, time)`."""
        return 1

    def forward(
        self, microphones: Tensor, estimate: Tensor, lengths: Tensor, carry: Carry | None = None
    ) -> Tensor:
        """A better `(batch, time)` estimate, from `(batch, channel, time)` at its own level.

        The reference is channel 0 by now, and dead microphones are last. Samples past `lengths`
        are 0. The first stage's `estimate` is the reference microphone.
        """
        raise NotImplementedError

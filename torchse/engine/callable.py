"""`torchse.Enhance`: a model as a step in someone else's data pipeline."""

import os
from collections.abc import Sequence
from typing import Any


class Enhance:
    """A callable that pickles, and loads its model in whichever process first calls it.

    It takes the options of `torchse.enhance`. `sample_rate` is that of the clips, unless a call
    gives another.
    """

    def __init__(
        self,
        model: Any = "default",
        device: Any = None,
        sample_rate: int = 16000,
        strength: float = 1.0,
        link: bool | None = None,
        rate: int | None = None,
        mono: bool = False,
        **settings: Any,
    ) -> None:
        self.model = model
        self.device = device
        self.sample_rate = sample_rate
        self.strength = strength
        self.options: dict[str, Any] = {"link": link, "rate": rate, "mono": mono}
        self.settings = settings
        self._engines: dict[int, Any] = {}  # by process, since a GPU's doesn't survive a fork

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engines": {}}

    def __call__(self, clips: Any, sample_rate: int | Sequence[int] | None = None) -> Any:
        """One clip, or a list of clips of any lengths, with one rate or with a rate for each."""
        import numpy as np

        from torchse.engine.in_memory import enhance_clips, prepared_engine

        is_ragged = isinstance(clips, list | tuple) or getattr(clips, "dtype", None) == np.object_
        if not is_ragged:
            return self([clips], sample_rate)[0]
        clips = [np.array(clip, np.float32) if isinstance(clip, list) else clip for clip in clips]
        rates = np.broadcast_to(
            self.sample_rate if sample_rate is None else sample_rate, len(clips)
        )
        if os.getpid() not in self._engines:
            device = "cpu" if self.device is None and _is_forked_from_cuda() else self.device
            self._engines[os.getpid()] = prepared_engine(
                self.model, self.settings, device, self.strength
            )
        return enhance_clips(self._engines[os.getpid()], clips, rates.tolist(), **self.options)


def _is_forked_from_cuda() -> bool:
    """As a `DataLoader`'s workers are, in which CUDA can't start again."""
    import torch

    return getattr(torch.cuda, "_is_in_bad_fork", bool)()

"""Stages that explain a magnitude spectrogram by dictionaries of speech and of noise."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.core.settings import setting
from torchse.core.stage import ParameterGroups
from torchse.dsp.masked import frame_mean
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power
from torchse.errors import require
from torchse.methods.nmf import FLOOR, NMF, Factors, Slopes, joined, scattered
from torchse.methods.noise import speech_presence, track_noise
from torchse.methods.separation import magnitude_of, noise_magnitude, separate, speech_guess
from torchse.stages.shared.ratio import RatioStage

MOST_ATOMS = 2**14
NOISE_CEILING = 4.0  # times the tracked magnitude: steady noise all but never reaches it
UNTRAINED_ATOMS = 16  # of speech, learnt from the recording when there is no dictionary
PRIOR_MASS = 2000.0  # about the total magnitude of one frame of speech
SPEECH_SNR = 10.0  # at which a bin is expected to hold speech
SPOKEN_SHARE = 0.3  # of a frame's bins, for it to count as speech. Noise alone has about 0.2


class DictionaryStage(RatioStage):
    """Each source has trained atoms, atoms learnt from the recording, or both.

    The dictionaries are stored as logarithms, so that gradient steps keep them positive. Each
    has a readout, by which its atoms are weighted in the gain. It is 1 until end-to-end tuning,
    which can so teach an atom to recognise one spectrum and to pass another.
    """

    speech_atoms: int = setting(0, "trained ones; `torchse train` sets this", 0, MOST_ATOMS)
    noise_atoms: int = setting(0, "trained ones; `torchse train` sets this", 0, MOST_ATOMS)
    free_speech_atoms: int = setting(0, "those learnt from the recording", 0, MOST_ATOMS)
    free_noise_atoms: int = setting(8, "those learnt from the recording", 0, MOST_ATOMS)
    adaptation: float = setting(0.0, "how readily trained atoms adapt to the recording", 0, 1000)
    iterations: int = setting(12, "of the multiplicative updates", 1, 10_000)

    def build(self) -> None:
        require(self.noise_atoms + self.free_noise_atoms > 0, "the noise needs atoms")
        self.log_atoms = nn.ParameterDict()
        self.log_readout = nn.ParameterDict()
        for source, count in (("speech", self.speech_atoms), ("noise", self.noise_atoms)):
            if count:
                self.set_atoms(source, scattered(torch.ones(1, self.framing.bins), count))
        self.slopes = functools.partial(Slopes.of, beta=self.factoriser(1).beta)

    def atoms(self, source: str) -> Tensor | None:
        """The trained dictionary of `speech` or `noise`, `(atom, bin)`."""
        return self.log_atoms[source].softmax(-1) if source in self.log_atoms else None

    def set_atoms(self, source: str, atoms: Tensor) -> None:
        self.log_atoms[source] = nn.Parameter(atoms.clamp_min(FLOOR).log())
        self.log_readout[source] = nn.Parameter(torch.zeros_like(atoms))
        setattr(self, f"{source}_atoms", len(atoms))

    def parameter_groups(self) -> ParameterGroups:
        """Any step in a logarithm is a share of the value."""
        groups = super().parameter_groups()
        groups.relative.update(dict.fromkeys(self.log_atoms.values(), 1.0))
        groups.relative.update(dict.fromkeys(self.log_readout.values(), 1.0))
        return groups

    def factoriser(self, atoms: int) -> NMF:
        """What learns a dictionary of about this size for the stage."""
        raise NotImplementedError

    def penalty(self, magnitude: Tensor, valid: Tensor) -> Callable[[Tensor], Tensor]:
        """The gradient of the sparsity term on the speech activations."""
        raise NotImplementedError

    @full_precision
    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        observed = power(estimate)
        magnitude = magnitude_of(observed)
        noise_power = track_noise(observed, valid, self.framing, self.noise_seconds)
        tracked = noise_magnitude(noise_power)
        presence = _frame_presence(observed / noise_power) if self.adaptation else valid

        free_speech = self.free_speech_atoms or (0 if self.speech_atoms else UNTRAINED_ATOMS)
        excess = speech_guess(magnitude, tracked)
        speech = self._start("speech", excess, free_speech, valid, presence)
        speech.penalty = self.penalty(magnitude, valid)
        noise_guess = torch.minimum(tracked, 3 * magnitude)  # low in digital silence
        noise = self._start("noise", noise_guess, self.free_noise_atoms, valid, 1 - presence)
        tie = self.tuned("tie").to(magnitude.dtype)
        separate(magnitude, tracked, speech, noise, tie, self.slopes, self.iterations)

        speech_part = self._read("speech", speech)
        noise_part = self._read("noise", noise)
        if not self.noise_atoms:
            # No dictionary of speech fits every voice, so what towers over the noise is kept.
            ceiling = NOISE_CEILING * tracked
            speech_part = speech_part.maximum(magnitude - ceiling)
            noise_part = noise_part.minimum(ceiling / 2)
        return estimate * self.gain(speech_part, noise_part, valid)

    def _read(self, source: str, factors: Factors) -> Tensor:
        if source not in self.log_readout:
            return factors.model()
        readout = self.log_readout[source]
        weights = pad(readout, (0, 0, 0, factors.atoms.shape[-2] - len(readout))).exp()
        return factors.activations @ (factors.atoms * weights)

    def _start(
        self, source: str, guess: Tensor, free: int, valid: Tensor, presence: Tensor
    ) -> Factors:
        """`presence` is the probability, by frame, that this source is what one hears."""
        learnt = scattered(frame_mean(guess, valid), free) if free else None
        trained = self.atoms(source)
        atoms = joined(trained, learnt)
        if trained is None or not self.adaptation:
            return Factors(Factors.even(guess, atoms), atoms, free, rows=valid)
        # The trained atoms become a prior, which the frames of this source outweigh in time.
        prior = pad(trained, (0, 0, 0, free)) * (PRIOR_MASS / self.adaptation)
        atoms = atoms.expand(len(guess), -1, -1)
        start = Factors.even(guess, atoms)
        return Factors(start, atoms, len(prior), prior=prior, rows=valid * presence)


def _frame_presence(snr: Tensor) -> Tensor:
    share = speech_presence(snr, SPEECH_SNR).mean(-1, keepdim=True)
    return torch.sigmoid(20 * (share - SPOKEN_SHARE))

"""Enhancement by factorising the magnitude spectrogram into a speech part and a noise part."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from torchse.dsp.masked import frame_mean, smooth_frames
from torchse.dsp.stft import power
from torchse.errors import require
from torchse.methods.enmf import ENMF, block_penalty
from torchse.methods.nmf import FLOOR, NMF, Factors, Slopes, joined, scattered
from torchse.methods.noise import speech_presence, track_noise
from torchse.methods.stage import Stage, Tunable
from torchse.methods.wiener import with_floor

RAYLEIGH_MEAN = 0.886  # the mean magnitude of complex Gaussian noise of unit power
NOISE_CEILING = 4.0  # times the tracked magnitude: steady noise all but never reaches it
UNTRAINED_ATOMS = 16  # of speech, learnt from the recording when there is no dictionary
PRIOR_MASS = 2000.0  # about the total magnitude of one frame of speech


def separate(
    magnitude: Tensor,
    tracked: Tensor,
    speech: Factors,
    noise: Factors,
    tie: Tensor | float,
    slopes: Callable[[Tensor, Tensor], Slopes],
    iterations: int,
) -> None:
    """Fit the parts `S` and `N` to minimise `(1 - tie) D(V | S + N) + tie D(tracked | N)`.

    `slopes` gives those of `D`, from data and a model. Without the second term, speech leaks into
    the noise atoms, which no penalty holds back.
    """
    for _ in range(iterations):
        speech.look_ahead()
        noise.look_ahead()
        noise_part = noise.model()
        for_speech = slopes(magnitude, speech.model() + noise_part)
        for_noise = for_speech.plus(slopes(tracked, noise_part), tie)
        speech.update_together(for_speech)
        noise.update_together(for_noise)


class RatioStage(Stage):
    """A stage that models the magnitudes of speech and noise, and filters by their ratio."""

    drops_offset = True

    noise_seconds: float = 4.0  # how far the noise tracker looks
    tie: Tunable = 0.75  # how closely the noise part follows the tracker
    sparsity: Tunable = 0.0  # of the speech activations
    noise_scale: Tunable = 1.4  # higher removes more noise, and more speech
    exponent: Tunable = 1.4  # of the gain S^p / (S^p + N^p)
    smoothing: Tunable = 0.34  # the weight of each neighbouring frame in S
    floor_db: Tunable = -23.0

    limits = {
        "noise_seconds": (0.1, 600),
        "tie": (0, 1),
        "sparsity": (0, 100),
        "noise_scale": (0.01, 100),
        "exponent": (0.1, 10),
        "smoothing": (0, 0.5),
        "floor_db": (-120, 0),
    }

    def gain(self, speech: Tensor, noise: Tensor, valid: Tensor) -> Tensor:
        speech = smooth_frames(speech * valid, self.tuned("smoothing"))
        log_ratio = (speech / (noise * self.tuned("noise_scale") + FLOOR) + FLOOR).log()
        return with_floor(torch.sigmoid(log_ratio * self.tuned("exponent")), self.tuned("floor_db"))


class SeparationStage(RatioStage):
    """Each source has trained atoms, atoms learnt from the recording, or both.

    The dictionaries are stored as logarithms, so that gradient steps keep them positive. Each
    has a readout, by which its atoms are weighted in the gain. It is 1 until end-to-end tuning,
    which can so teach an atom to recognise one spectrum and to pass another.
    """

    speech_atoms: int = 0  # trained; `torchse train` sets these two
    noise_atoms: int = 0
    free_speech_atoms: int = 0  # learnt from the recording
    free_noise_atoms: int = 8
    adaptation: float = 0.0  # how readily trained atoms adapt to the recording; 0 keeps them
    iterations: int = 12

    limits = RatioStage.limits | {
        **dict.fromkeys(["speech_atoms", "noise_atoms"], (0, 2**14)),
        **dict.fromkeys(["free_speech_atoms", "free_noise_atoms"], (0, 2**14)),
        "adaptation": (0, 1000),
        "iterations": (1, 10_000),
    }

    def build(self) -> None:
        require(self.noise_atoms + self.free_noise_atoms > 0, "the noise needs atoms")
        self.log_atoms, self.log_readout = nn.ParameterDict(), nn.ParameterDict()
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

    def factoriser(self, atoms: int) -> NMF:
        """What learns a dictionary of about this size for the stage."""
        raise NotImplementedError

    def penalty(self, magnitude: Tensor, valid: Tensor) -> Callable[[Tensor], Tensor]:
        """The gradient of the sparsity term on the speech activations."""
        raise NotImplementedError

    def forward(self, noisy: Tensor, estimate: Tensor, valid: Tensor) -> Tensor:
        observed = power(estimate)
        magnitude = (observed + 1e-8).sqrt()
        noise_power = track_noise(observed, valid, self.framing, self.noise_seconds)
        tracked = RAYLEIGH_MEAN * noise_power.sqrt()
        excess = (magnitude - tracked).relu() + 0.1 * magnitude
        free_speech = self.free_speech_atoms or (0 if self.speech_atoms else UNTRAINED_ATOMS)
        presence = valid
        if self.adaptation:
            presence = speech_presence(observed / noise_power, 10.0).mean(-1, keepdim=True)
            presence = torch.sigmoid(20 * (presence - 0.3))  # noise alone scores about 0.2
        speech = self._start("speech", excess, free_speech, valid, presence)
        speech.penalty = self.penalty(magnitude, valid)
        noise_guess = torch.minimum(tracked, 3 * magnitude)  # low in digital silence
        noise = self._start("noise", noise_guess, self.free_noise_atoms, valid, 1 - presence)
        tie = self.tuned("tie").to(magnitude.dtype)
        separate(magnitude, tracked, speech, noise, tie, self.slopes, self.iterations)
        speech_part, noise_part = self._read("speech", speech), self._read("noise", noise)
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
        return Factors(
            Factors.even(guess, atoms), atoms, len(prior), prior=prior, rows=valid * presence
        )


class NMFStage(SeparationStage):
    """Plain dictionaries, with an L1 penalty on the speech activations."""

    beta: int = 1
    exponent: Tunable = 1.2
    training_sparsity: float = 0.0

    def factoriser(self, atoms: int) -> NMF:
        return NMF(atoms, self.beta, self.training_sparsity)

    def penalty(self, magnitude: Tensor, valid: Tensor) -> Callable[[Tensor], Tensor]:
        level = frame_mean(magnitude.mean(-1, keepdim=True), valid)
        weight = self.tuned("sparsity") * (level + FLOOR) ** (self.beta - 1)
        return lambda _: weight


class ENMFStage(SeparationStage):
    """Local dictionaries, of which each frame of speech may use only a few."""

    block_size: int = 4
    training_sparsity: float = 0.02
    concentration: float = 0.3  # in training: the pull of a block's atoms towards its centre
    sparsity: Tunable = 0.006
    softness: Tunable = 0.05  # a block below this share of the frame counts as switched off

    limits = SeparationStage.limits | {"block_size": (1, 1024), "softness": (0.0001, 100)}

    def factoriser(self, atoms: int) -> NMF:
        blocks = -(-atoms // self.block_size)
        return ENMF(
            blocks, self.block_size, self.training_sparsity, concentration=self.concentration
        )

    def penalty(self, magnitude: Tensor, valid: Tensor) -> Callable[[Tensor], Tensor]:
        totals = magnitude.sum(-1, keepdim=True)
        return block_penalty(
            totals, self.block_size, self.tuned("sparsity"), self.tuned("softness")
        )

"""Mains hum, measured over seconds and subtracted, so that it goes from under the words too.

In frame `t`, harmonic `h` of the mains has the complex amplitude `a[t, h] exp(i h θ[t])`. The phase
`θ` is tracked for all harmonics together. `a` changes slowly, so it is averaged over the moments
when little else is heard near that harmonic.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchse.dsp.framing import Framing
from torchse.dsp.masked import block_means, frame_mean, local_mean, smooth_bins, sounding
from torchse.dsp.precision import full_precision
from torchse.dsp.stft import power, root_hann
from torchse.methods.noise import LONGEST_NOTE_SECONDS

MAINS_HZ = (50, 60)
TOLERANCE = 0.012  # how far the mains may be from those, as a share
DRIFT = 0.005  # and how far it may wander within a clip
CANDIDATES = 41  # frequencies tried around each
HARMONICS = 40
TELLING_HARMONICS = 14  # those in which the hum is looked for
SEARCH_SECONDS = 2.0  # over which a harmonic must keep its phase
LEAST_EVIDENCE = 4.0  # the mean coherent power of those harmonics, where noise gives 1
BLOCK = 4  # frames that are weighed together
AMPLITUDE_SECONDS = (0.25, 0.3, 0.5, 0.8)  # how far each pass averages, to either side
MISFIT = 0.01  # the least share of the hum's power that a frame is taken to be disturbed by
HEADROOM = 3.0  # the most that a harmonic's power may be over that of its quietest moments
NOTE_SHARE = 0.9  # steady tones are a note if this much of their power has one higher pitch
NEWTON_STEPS = 12
FLOOR = 1e-6  # of powers, for a wave whose level is 1


@full_precision
def remove_hum(spectrum: Tensor, valid: Tensor, framing: Framing) -> Tensor:
    """`(batch, frame, bin)` less its 50 or 60 Hz hum. A clip that has none is unchanged."""
    mains, is_humming = find_mains(spectrum.detach(), valid, framing)
    if not spectrum.is_cpu or torch.compiler.is_compiling():
        return spectrum - _hum(spectrum, valid, mains, framing) * is_humming[:, None, None]
    rows = is_humming.nonzero()[:, 0]  # a CPU can skip the others without a host sync
    if not len(rows):
        return spectrum
    hum = _hum(spectrum[rows], valid[rows], mains[rows], framing)
    return spectrum.index_add(0, rows, hum, alpha=-1)


def find_mains(spectrum: Tensor, valid: Tensor, framing: Framing) -> tuple[Tensor, Tensor]:
    """The mains frequency in Hz, `(batch, frame, 1)`, and whether it is there at all, `(batch,)`.

    A steady tone turns its bin's phase by the same angle from each frame to the next, so a second
    FFT, along time, gathers it into one peak. Loud frames count no more than quiet ones.
    """
    spread = 1 + TOLERANCE * torch.linspace(-1, 1, CANDIDATES, device=valid.device).to(valid)
    candidates = torch.cat([nominal * spread for nominal in MAINS_HZ])
    count = _harmonics(TELLING_HARMONICS, framing)
    cycles = candidates[:, None] * torch.arange(1, count + 1, device=valid.device)
    cycles = cycles / framing.sample_rate

    low = spectrum[..., : _bins(count, framing)].mT.contiguous()
    span = 2 ** round(math.log2(framing.frames(SEARCH_SECONDS)))
    phasors = pad(low * (power(low) + FLOOR).rsqrt(), (0, -low.shape[-1] % span))
    coherent = power(torch.fft.fft(phasors.unflatten(-1, (-1, span))))

    bins = (cycles * framing.n_fft).round().long()
    turns = (cycles * framing.hop * span).round().long() % span
    evidence = coherent.transpose(1, 2)[:, :, bins, turns].mean(-1)  # (batch, span, candidate)
    overall = evidence.sum(1, keepdim=True) / valid.sum(1, keepdim=True).clamp_min(1)
    best, likeliest = overall.max(-1, keepdim=True)
    is_near = (candidates / candidates[likeliest] - 1).abs() < DRIFT
    local = ((evidence / span + 0.3 * overall) * is_near).argmax(-1, keepdim=True)
    mains = candidates[local].repeat_interleave(span, 1)[:, : valid.shape[1]]
    return mains, best.flatten() > LEAST_EVIDENCE


def _harmonics(wanted: int, framing: Framing) -> int:
    return max(1, min(wanted, int(0.48 * framing.sample_rate / max(MAINS_HZ))))


def _bins(harmonics: int, framing: Framing) -> int:
    """How many bins hold these harmonics."""
    top = harmonics * max(MAINS_HZ) * (1 + TOLERANCE) * framing.n_fft / framing.sample_rate
    return min(framing.bins, math.ceil(top) + 2)


def _hum(spectrum: Tensor, valid: Tensor, mains: Tensor, framing: Framing) -> Tensor:
    order = torch.arange(1, _harmonics(HARMONICS, framing) + 1, device=mains.device).to(mains)
    shapes = _shapes(frame_mean(mains, valid)[:, 0] * order, framing)
    gram = shapes @ shapes.mT
    ridge = 1e-4 * gram[:, :1, :1] * torch.eye(gram.shape[1], device=gram.device)
    unmix = _inverse(gram + ridge) @ shapes
    observed = torch.view_as_real(spectrum).flatten(2)[..., : shapes.shape[-1]]
    fitted = torch.view_as_complex((observed @ unmix.mT).unflatten(-1, (-1, 2)))

    steady = _steady(fitted, valid, mains, order, framing) * valid
    seconds = valid.sum(1, keepdim=True) * (framing.hop / framing.sample_rate)
    is_note = _is_note(frame_mean(power(steady), valid), order) & (seconds < LONGEST_NOTE_SECONDS)
    hum = torch.view_as_real(steady * ~is_note).flatten(2) @ shapes
    hum = pad(hum, (0, 2 * framing.bins - hum.shape[-1]))
    return torch.view_as_complex(hum.unflatten(-1, (-1, 2)))


def _inverse(matrices: Tensor) -> Tensor:
    """Of positive definite ones, by Newton's iteration, which suits CUDA graphs and ONNX."""
    identity = torch.eye(matrices.shape[-1], device=matrices.device).to(matrices)
    inverse = identity / matrices.abs().sum(-1, keepdim=True).amax(-2, keepdim=True)
    for _ in range(NEWTON_STEPS):
        inverse = inverse @ (2 * identity - matrices @ inverse)
    return inverse


def _shapes(hertz: Tensor, framing: Framing) -> Tensor:
    """`(batch, 2 harmonic, 2 bin)`: the spectra, as real numbers, of the amplitudes 1 and i."""
    n_fft = framing.n_fft
    time = (torch.arange(n_fft, device=hertz.device) - n_fft // 2).to(hertz) / framing.sample_rate
    angle = 2 * math.pi * hertz[..., None] * time
    tones = torch.stack([angle.cos(), -angle.sin()], 2).flatten(1, 2)
    spectra = torch.fft.rfft(tones * root_hann(n_fft, hertz), norm="forward")
    return torch.view_as_real(spectra[..., : _bins(hertz.shape[1], framing)]).flatten(2)


def _steady(
    fitted: Tensor, valid: Tensor, mains: Tensor, order: Tensor, framing: Framing
) -> Tensor:
    """The part of the amplitudes `(batch, frame, harmonic)` that keeps step with the mains."""
    frames = fitted.shape[1]
    inside = block_means(valid, BLOCK)

    def per_frame(blocks: Tensor) -> Tensor:
        return blocks.repeat_interleave(BLOCK, 1)[:, :frames]

    step = mains * (framing.hop / framing.sample_rate)  # cycles a frame
    steady = torch.zeros_like(fitted)
    # Hum lasts, so it can't be much louder than a harmonic's quietest moments.
    powers = local_mean(block_means(power(fitted), BLOCK), 1, inside > 0)
    most = HEADROOM / (frame_mean(1 / (powers + FLOOR), sounding(powers, inside)) + 1e-12)
    for seconds in AMPLITUDE_SECONDS:
        angle = step.cumsum(1, dtype=torch.float64).frac().to(step) * (2 * math.pi * order)
        carrier = torch.complex(angle.cos(), angle.sin())
        disturbance = block_means(power(fitted - steady) + MISFIT * power(steady), BLOCK)
        weight = inside.square() / (smooth_bins(disturbance, 0.25) + 10 * FLOOR)
        reach = max(1, framing.frames(seconds) // BLOCK)
        blocks = block_means(fitted * carrier.conj(), BLOCK)
        amplitude, precision = _weighted_mean(blocks, weight, reach, inside > 0)
        amplitude = amplitude * (most / (power(amplitude) + 1e-12)).clamp_max(1).sqrt()
        steady = per_frame(amplitude) * carrier
        step = step + per_frame(_slip(amplitude, precision, order, reach, inside > 0)) / BLOCK
    return steady


def _weighted_mean(
    values: Tensor, weight: Tensor, reach: int, inside: Tensor
) -> tuple[Tensor, Tensor]:
    """A moving mean of complex values, and its weight. The whole clip counts a little too, and so
    takes over under a long note."""
    sums = torch.stack([values.real * weight, values.imag * weight, weight], -1).flatten(2)
    sums = local_mean(sums, reach, inside) + 0.01 * frame_mean(sums, inside.to(sums))
    real, imaginary, total = sums.unflatten(-1, (-1, 3)).unbind(-1)
    return torch.complex(real, imaginary) / (total + 1e-12), total


def _slip(
    amplitude: Tensor, precision: Tensor, order: Tensor, reach: int, inside: Tensor
) -> Tensor:
    """By how many cycles the mains gains on its carrier in each block."""
    turn = amplitude * pad(amplitude, (0, 0, 1, 0))[:, :-1].conj() * precision
    sums = torch.cat([turn.imag @ order[:, None], turn.real @ order[:, None].square()], -1)
    gained, total = local_mean(sums, 2 * reach, inside).split(1, -1)
    return gained / (2 * math.pi * (total.abs() + 1))


def _is_note(powers: Tensor, order: Tensor) -> Tensor:
    """Which harmonics belong to a note whose pitch happens to be a multiple of the mains."""
    is_multiple = (order % order[1:, None] == 0).to(powers)  # (pitch, harmonic)
    is_pitch = powers @ is_multiple.T > NOTE_SHARE * powers.sum(-1, keepdim=True)
    return is_pitch.to(powers) @ is_multiple > 0

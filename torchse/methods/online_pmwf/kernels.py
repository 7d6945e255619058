"""The loop over frames, and its gradient. Matrices are as in `matrices`, and `y` is a column.

For each frame, with `A = Φvv⁻¹ Φxx` and `ξ = tr A` as the frame before left them:

    γ   = yᴴ A Φvv⁻¹ y
    p   = 1 / (1 + q / (1 - q) (1 + ξ) exp(-γ / (1 + ξ)))
    p̄   ← α_p p̄ + (1 - α_p) p, held within its limits
    Φyy ← Φyy + (1 - α_y) (y yᴴ - Φyy)
    Φvv ← Φvv + (1 - α_v) (1 - p̄) (y yᴴ - Φvv)

`Φxx` is that of `pmwf.speech_covariance`, which makes `A = (Φvv⁻¹ - 4 (Φyy + Φvv)⁻¹) Φyy + I`. The
first frames are taken as noise, and digital silence changes nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from torchse.methods.compiled import ARITHMETIC, kernel
from torchse.methods.online_pmwf.matrices import (
    add_to,
    add_to_diagonal,
    adjoint,
    compiled,
    inner,
    inverse,
    product,
    scaled,
    trace,
)

LEAST_PRESENCE = 0.01
MOST_PRESENCE = 0.99
MOST_ODDS = 100.0  # keeps an exponential finite
LEAST_SNR = 0.01  # under ξ
LOADING = 1e-9  # of their traces, on both covariances alike, for dead and repeated microphones
LEAST_LOADING = 1e-60


class Rates(NamedTuple):
    mixture: float  # α_y
    noise: float  # α_v
    presence: float  # α_p
    absence_odds: float  # log(q / (1 - q))
    lead_in: float  # the frames that are taken as noise


class State(NamedTuple):
    mixture: Any  # Φyy
    noise: Any  # Φvv
    presence: Any  # p̄
    heard: float  # frames so far
    loaded: Any  # Φyy with its loading, which the rest have too
    whitener: Any  # Φvv⁻¹
    joint: Any  # (Φyy + Φvv)⁻¹
    factor: Any  # Φvv⁻¹ - 4 (Φyy + Φvv)⁻¹
    ratio: Any  # A
    snr: Any  # ξ


@compiled
def _state(mixture: Any, noise: Any, presence: Any, heard: float) -> State:
    one = np.ones(len(presence))
    loading = LOADING * (trace(mixture) + trace(noise)) + LEAST_LOADING
    loaded = add_to_diagonal(mixture.copy(), loading)
    loaded_noise = add_to_diagonal(noise.copy(), loading)
    whitener = inverse(loaded_noise)
    joint = inverse(add_to(loaded_noise, loaded, one))
    factor = add_to(whitener.copy(), joint, -4 * one)
    ratio = add_to_diagonal(product(factor, loaded), one)
    snr = np.maximum(trace(ratio), LEAST_SNR)
    return State(mixture, noise, presence, heard, loaded, whitener, joint, factor, ratio, snr)


@compiled
def _presence(state: State, y: Any, rates: Rates) -> tuple[Any, Any]:
    """`p`, and the `γ` behind it."""
    gamma = inner(y, product(state.ratio, product(state.whitener, y)))
    against = rates.absence_odds - gamma / (1 + state.snr)
    return 1 / (1 + (1 + state.snr) * np.exp(np.minimum(against, MOST_ODDS))), gamma


@compiled
def _steps(state: State, presence: Any, rates: Rates) -> tuple[Any, Any]:
    """How far `Φyy` and `Φvv` move towards `y yᴴ`. Over the lead-in, they are its plain mean."""
    even = 1 / (state.heard + 1)
    mixture = np.full(len(presence), max(even, 1 - rates.mixture))
    if state.heard < rates.lead_in:
        return mixture, mixture
    return mixture, (1 - rates.noise) * (1 - presence)


@compiled
def _advance(state: State, y: Any, rates: Rates) -> State:
    presence = np.full(y.shape[2], LEAST_PRESENCE)
    if state.heard >= rates.lead_in:
        instant, _ = _presence(state, y, rates)
        smoothed = rates.presence * state.presence + (1 - rates.presence) * instant
        presence = np.minimum(np.maximum(smoothed, LEAST_PRESENCE), MOST_PRESENCE)
    outer = product(y, adjoint(y))
    mixture_step, noise_step = _steps(state, presence, rates)
    mixture = add_to(scaled(state.mixture, 1 - mixture_step), outer, mixture_step)
    noise = add_to(scaled(state.noise, 1 - noise_step), outer, noise_step)
    return _state(mixture, noise, presence, state.heard + 1)


@compiled
def _opened(stored: Any) -> State:
    """From `(3, channel, channel, bin)`: `Φyy`, `Φvv`, and one with `p̄` and the count."""
    presence = stored[2, 0, 0].real.copy()
    heard = stored[2, 0, 1, 0].real
    return _state(stored[0].copy(), stored[1].copy(), presence, heard)


@compiled
def _store(state: State, stored: Any) -> None:
    stored[:] = 0
    one = np.ones(len(state.presence))
    add_to(stored[0], state.mixture, one)
    add_to(stored[1], state.noise, one)
    add_to_diagonal(stored[2], state.presence)
    stored[2, 0, 1, 0] = state.heard


@kernel(ARITHMETIC)
def track(
    row: int,
    spectra: Any,
    stored: Any,
    column: Any,
    snr: Any,
    presence: Any,
    keep: int,
    rates: Rates,
) -> None:
    """Fill in each frame's `A e`, `ξ` and `p̄`. `stored` becomes the state after `keep` frames."""
    state = _opened(stored[row])
    for frame in range(spectra.shape[1]):
        y = spectra[row, frame]
        if y.any():
            state = _advance(state, y, rates)
            for f in range(y.shape[2]):
                snr[row, frame, f] = state.snr[f]
                presence[row, frame, f] = state.presence[f]
                for channel in range(len(y)):
                    column[row, frame, channel, f] = state.ratio[channel, 0, f]
        if frame + 1 == keep:
            _store(state, stored[row])


@kernel(ARITHMETIC)
def pull_back(
    row: int,
    spectra: Any,
    stored: Any,
    column: Any,
    snr: Any,
    presence: Any,
    result: Any,
    rates: Rates,
) -> None:
    """From the gradients of what `track` fills in to that of the spectra. `d_x` is that of `x`."""
    frames = [frame for frame in range(spectra.shape[1]) if spectra[row, frame].any()]
    states = [_opened(stored[row])]
    for frame in frames:
        states.append(_advance(states[-1], spectra[row, frame], rates))
    one = np.ones(spectra.shape[-1])
    zero = np.zeros_like(stored[row, 0])
    d_mixture, d_noise, d_ratio, d_whitener = zero.copy(), zero.copy(), zero.copy(), zero.copy()
    d_snr, d_presence = 0 * one, 0 * one
    for index in range(len(frames) - 1, -1, -1):
        frame, before, after = frames[index], states[index], states[index + 1]
        y = spectra[row, frame]

        # Through `_state`
        add_to_diagonal(d_ratio, (d_snr + snr[row, frame]) * (after.snr > LEAST_SNR))
        for channel in range(len(y)):
            for f in range(len(one)):
                d_ratio[channel, 0, f] += column[row, frame, channel, f]
        d_factor = product(d_ratio, after.loaded)
        add_to(d_whitener, d_factor, one)
        d_sum = scaled(product(after.joint, product(d_factor, after.joint)), 4 * one)
        d_loaded = add_to(product(after.factor, d_ratio), d_sum, one)
        d_loaded_noise = add_to(
            d_sum, product(after.whitener, product(d_whitener, after.whitener)), -one
        )
        d_traces = LOADING * (trace(d_loaded) + trace(d_loaded_noise))
        add_to_diagonal(add_to(d_mixture, d_loaded, one), d_traces)
        add_to_diagonal(add_to(d_noise, d_loaded_noise, one), d_traces)

        # Through the two averages
        mixture_step, noise_step = _steps(before, after.presence, rates)
        d_outer = add_to(scaled(d_mixture, mixture_step), d_noise, noise_step)
        d_y = result[row, frame]
        add_to(d_y, product(add_to(adjoint(d_outer), d_outer, one), y), one)
        d_step = inner(d_noise, product(y, adjoint(y))) - inner(d_noise, before.noise)
        d_mixture = scaled(d_mixture, 1 - mixture_step)
        d_noise = scaled(d_noise, 1 - noise_step)
        if before.heard < rates.lead_in:
            d_ratio, d_whitener, d_snr = zero.copy(), zero.copy(), 0 * one
            continue

        # Through `_presence`
        is_free = (after.presence > LEAST_PRESENCE) & (after.presence < MOST_PRESENCE)
        d_smoothed = (d_presence + presence[row, frame] - (1 - rates.noise) * d_step) * is_free
        d_presence = rates.presence * d_smoothed
        p, gamma = _presence(before, y, rates)
        d_gamma = (1 - rates.presence) * d_smoothed * p * (1 - p) / (1 + before.snr)
        d_snr = -d_gamma * (gamma / (1 + before.snr) + 1)
        whitened = product(before.whitener, y)
        d_ratio = scaled(product(y, adjoint(whitened)), d_gamma)
        d_whitener = scaled(product(product(adjoint(before.ratio), y), adjoint(y)), d_gamma)
        add_to(d_y, product(before.ratio, whitened), 2 * d_gamma)

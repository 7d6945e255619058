"""The canceller's loops over samples, which Numba compiles for the CPU.

Each function takes whole batches and works on one row. Taps run from the oldest sample to the
newest. `outputs` starts with `taps` samples of history, so it is also the filters' delay line.
"""

from typing import Any

from numba.extending import register_jitable

from torchse.methods.compiled import ARITHMETIC, kernel

# The rows of one filter's state, and the entries of its last row.
FILTER, FORWARD, BACKWARD, GAIN, SCALARS = range(5)
FORWARD_ENERGY, BACKWARD_ENERGY, LIKELIHOOD, AGE, POWER, USUAL_POWER = range(6)

# Without reference counts (`_nrt`), taking a view of an array is free.
OPTIONS = ARITHMETIC | {"_nrt": False}
CAUTION = 30.0  # a start counts as this many samples for each tap
POWER_RATE = 0.02  # of the outputs' short-term powers, per sample
JUMP = 100.0  # over the usual power: what was heard before is then no guide to the step size


@register_jitable
def _is_sound(likelihood: float) -> bool:
    return 0.5 < likelihood <= 1 + 1e-9


@register_jitable(inline="always", **OPTIONS)
def _fast_rls(
    state: Any, signal: Any, now: int, taps: int, forgetting: float, level: float
) -> float:
    """Bring the gain vector up to `signal[now]`, in O(taps), and return the likelihood variable.

    This is the fast transversal filter. The backward error is computed in two ways, and their
    difference is fed back (Slock and Kailath 1991). It starts again if it diverges even so,
    or if one sample outweighs all that it remembers, as after a silence.
    """
    forward = state[FORWARD]
    backward = state[BACKWARD]
    gain = state[GAIN]
    scalars = state[SCALARS]
    has_energy = scalars[FORWARD_ENERGY] > 1e-12 * level < scalars[BACKWARD_ENERGY]
    if not (_is_sound(scalars[LIKELIHOOD]) and has_energy):
        for tap in range(taps + 1):
            forward[tap] = backward[tap] = gain[tap] = 0.0
        caution = CAUTION * (10 if scalars[AGE] else 1)  # by now the filter is worth keeping
        scalars[BACKWARD_ENERGY] = caution * taps * (level + signal[now] ** 2)
        scalars[FORWARD_ENERGY] = scalars[BACKWARD_ENERGY] * forgetting**taps
        scalars[LIKELIHOOD] = 1.0
        scalars[AGE] = 0.0

    past = signal[now - taps : now + 1]
    ahead = past[taps]
    behind = past[0] if scalars[AGE] >= taps else 0.0
    for tap in range(taps):
        ahead -= forward[tap] * past[tap]
        behind -= backward[tap] * past[tap + 1]
    newest = ahead / (forgetting * scalars[FORWARD_ENERGY])
    oldest = gain[0] - newest * forward[0]
    ahead_step = scalars[LIKELIHOOD] * ahead
    likelihood = 1 / (1 / scalars[LIKELIHOOD] + newest * ahead - oldest * behind)
    implied = forgetting * scalars[BACKWARD_ENERGY] * oldest
    behind_step = likelihood * (implied + 1.5 * (behind - implied))

    gain[taps] = newest
    for tap in range(taps):
        fresh = gain[tap + 1] - newest * forward[tap + 1] + oldest * backward[tap]
        forward[tap] += ahead_step * gain[tap]
        backward[tap] += behind_step * fresh
        gain[tap] = fresh
    scalars[FORWARD_ENERGY] = forgetting * scalars[FORWARD_ENERGY] + ahead_step * ahead
    scalars[BACKWARD_ENERGY] *= forgetting
    scalars[BACKWARD_ENERGY] += likelihood * (implied + 2.5 * (behind - implied)) ** 2
    scalars[LIKELIHOOD] = likelihood
    scalars[AGE] += 1
    return likelihood if _is_sound(likelihood) else 0.0


@register_jitable(inline="always", **OPTIONS)
def _nlms(state: Any, signal: Any, now: int, taps: int, level: float) -> float:
    """The gain vector is the input itself; returns the inverse of its energy."""
    energy = taps * level  # or it would learn fastest when it hears least
    for tap in range(taps):
        state[GAIN, tap] = signal[now - taps + 1 + tap]
        energy += state[GAIN, tap] ** 2
    return 1 / energy


@kernel(OPTIONS)
def adapt(
    row: int,
    microphones: Any,
    lengths: Any,
    levels: Any,
    states: Any,
    outputs: Any,
    trajectory: Any,
    forgetting: float,
    step: float,
    is_nlms: bool,
) -> None:
    """`s₁ = p₁ - w₁ ∗ s₂` and `s₂ = p₂ - w₂ ∗ s₁`, each filter minimising its own output.

    `levels` holds each microphone's power and its largest sane output. A `trajectory` with any
    samples receives the filters that were used.
    """
    inputs = microphones[row]
    state = states[row]
    out = outputs[row]
    level = levels[row]
    taps = out.shape[1] - inputs.shape[1]
    w1 = state[0, FILTER]
    w2 = state[1, FILTER]
    s1 = out[0]
    s2 = out[1]
    for sample in range(lengths[row]):
        now = sample + taps
        rest1 = inputs[0, sample]
        rest2 = inputs[1, sample]
        past1 = s1[sample + 1 : now + 1]
        past2 = s2[sample + 1 : now + 1]
        for tap in range(taps - 1):
            rest1 -= w1[tap] * past2[tap]
            rest2 -= w2[tap] * past1[tap]
        # Either path may have no delay, so the present samples solve two equations.
        loop = 1 - w1[taps - 1] * w2[taps - 1]
        s1[now] = (rest1 - w1[taps - 1] * rest2) / loop
        s2[now] = (rest2 - w2[taps - 1] * rest1) / loop
        if not (loop > 0.01 and abs(s1[now]) <= level[0, 1] and abs(s2[now]) <= level[1, 1]):
            for tap in range(taps):  # the feedback loop is unstable
                w1[tap] = w2[tap] = 0.0
            s1[now] = inputs[0, sample]
            s2[now] = inputs[1, sample]

        power = usual = 0.0  # of both outputs, each against its microphone's
        for own in range(2):
            scalars = state[own, SCALARS]
            squared = out[own, now] ** 2 + 1e-30 * level[own, 0]
            if not scalars[AGE]:
                scalars[USUAL_POWER] = level[own, 0]
            scalars[POWER] += POWER_RATE * (squared - scalars[POWER])
            scalars[USUAL_POWER] += (1 - forgetting) * (squared - scalars[USUAL_POWER])
            power += scalars[POWER] / level[own, 0]
            usual += scalars[USUAL_POWER] / level[own, 0]
            if trajectory.shape[1]:
                for tap in range(taps):
                    trajectory[row, sample, own, tap] = state[own, FILTER, tap]
        for own in range(2):
            other = 1 - own
            mine = state[own]
            if power > JUMP * usual:
                mine[SCALARS, LIKELIHOOD] = 0.0
                mine[SCALARS, USUAL_POWER] = level[own, 0]
            if is_nlms:
                scale = _nlms(mine, out[other], now, taps, level[other, 0])
            else:
                scale = _fast_rls(mine, out[other], now, taps, forgetting, level[other, 0])
            # A filter's own source only disturbs it, so it learns while the other one dominates.
            trust = state[other, SCALARS, POWER] / (level[other, 0] * power)
            change = step * trust * scale * out[own, now]
            for tap in range(taps):
                mine[FILTER, tap] += change * mine[GAIN, tap]


@kernel(OPTIONS)
def pull_back(row: int, trajectory: Any, gradients: Any) -> None:
    """Turn gradients of the outputs into those of the inputs, for filters held as they were."""
    filters = trajectory[row]
    grad = gradients[row]
    samples, _, taps = filters.shape
    for now in range(samples - 1, -1, -1):
        a = filters[now, 0, taps - 1]
        b = filters[now, 1, taps - 1]
        first = grad[0, now]
        second = grad[1, now]
        grad[0, now] = (first - b * second) / (1 - a * b)
        grad[1, now] = (second - a * first) / (1 - a * b)
        for lag in range(1, taps if now >= taps else now + 1):
            grad[1, now - lag] -= filters[now, 0, taps - 1 - lag] * grad[0, now]
            grad[0, now - lag] -= filters[now, 1, taps - 1 - lag] * grad[1, now]

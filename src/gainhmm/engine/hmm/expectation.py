"""The E step of training (eq. 20), and the sums of eq. 21 to 23, for one clip."""

import numpy as np

from gainhmm.engine.hmm.forward_backward import run_forward_backward
from gainhmm.engine.runtime.compiler import kernel, step
from gainhmm.engine.runtime.linalg import fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, Float64Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import exp, load, log, maximum, minimum, reduce_max, splat, store, where_less

_NEWTON_STEP_COUNT = 4
_MIN_RESPONSIBILITY = 1e-9  # smaller ones become 0, and so never slow denormal numbers


@step
def solve_gain_posteriors(
    count: int,
    weight: float,
    means: Float32Array,
    variances: Float32Array,
    power_ratios: Float32Array,
    gains: Float32Array,
    posterior_variances: Float32Array,
    log_integrals: Float32Array,
) -> None:
    """Fit a Gaussian around the peak of `exp(−weight × g − power_ratio × e⁻ᵍ) × N(g; mean, variance)` (eq. 3).

    The peak is at `g = log(power_ratio × variance / y)`, where y is the Wright omega function of `z`. Newton's method
    finds `log y`. Every array has `count` values, a multiple of 16, and the last three are outputs.
    """
    offsets, targets, logs = allocate_scratch(count), allocate_scratch(count), allocate_scratch(count)
    for i in range(0, count, LANES):
        offset = log(load(power_ratios, i) * load(variances, i))
        z = offset - load(means, i) + weight * load(variances, i)
        store(offsets, i, offset)
        store(targets, i, z)
        store(logs, i, minimum(z, log(maximum(z, 1))))
    for _ in range(_NEWTON_STEP_COUNT):  # the outer loop, so that the processor overlaps independent vectors
        for i in range(0, count, LANES):
            log_y = load(logs, i)
            y = exp(log_y)
            store(logs, i, log_y - (y + log_y - load(targets, i)) / (y + 1))
    for i in range(0, count, LANES):
        y, gain, variance = exp(load(logs, i)), load(offsets, i) - load(logs, i), load(variances, i)
        error = gain - load(means, i)
        store(gains, i, gain)
        store(posterior_variances, i, variance / (1 + y))
        store(log_integrals, i, 0 - weight * gain - (y + 0.5 * error * error) / variance - 0.5 * log(1 + y))


@kernel
def accumulate_statistics(
    frame_count: int,
    state_count: int,
    mixture_count: int,
    padded_count: int,
    weight: float,
    components: Float32Array,
    initial: Float64Array,
    transitions: Float64Array,
    power_ratios: Float32Array,
    workspace: Float32Array,
    state_workspace: Float64Array,
    frame_log_likelihoods: Float64Array,
    transition_counts: Float64Array,
    sums: Float64Array,
) -> int:
    """Add one clip to the sufficient statistics.

    Args:
        padded_count: The number of components, rounded up to a multiple of 16.
        weight: The sum of the bands' weights.
        components: (3, padded_count): the mean and the variance of the log gain, and the log mixture weight less the
            log determinant.
        power_ratios: (frame_count, padded_count), `Σ w P / S`. Replaced by each frame's weight in the sum of eq. 23.
        workspace: (2, frame_count, padded_count).
        state_workspace: (2, frame_count, state_count).
        frame_log_likelihoods: Output, (frame_count,). Only their sum is meaningful.
        transition_counts: (state_count, state_count). The expected counts are added to it.
        sums: (3, padded_count). The responsibilities are added to it, and their products with the log gain's posterior
            mean and mean square.
    """
    count, scores = padded_count, power_ratios
    gains, variances = workspace, workspace + frame_count * count
    likelihoods, posteriors = state_workspace, state_workspace + frame_count * state_count
    best_score_sum = 0.0
    for n in range(frame_count):
        row, best = scores + n * count, splat(-np.inf)
        solve_gain_posteriors(
            count, weight, components, components + count, row, gains + n * count, variances + n * count, row
        )
        for i in range(0, count, LANES):
            store(row, i, load(row, i) + load(components, 2 * count + i))
            best = maximum(best, load(row, i))
        best_score = reduce_max(best)
        best_score_sum += best_score
        for i in range(0, count, LANES):
            store(row, i, exp(load(row, i) - best_score))
        for state in range(state_count):
            total = np.float32(0)
            for mixture in range(mixture_count):
                total += row[state * mixture_count + mixture]
            likelihoods[n * state_count + state] = total
            for mixture in range(mixture_count):
                row[state * mixture_count + mixture] *= np.float32(1) / total
    run_forward_backward(
        frame_count,
        state_count,
        initial,
        transitions,
        likelihoods,
        posteriors,
        transition_counts,
        frame_log_likelihoods,
    )
    frame_log_likelihoods[0] += best_score_sum

    state_weights, clip_sums = allocate_scratch(count), allocate_scratch(3 * count)
    fill(state_weights, count, 0.0)
    fill(clip_sums, 3 * count, 0.0)
    for n in range(frame_count):
        for state in range(state_count):
            posterior = np.float32(max(posteriors[n * state_count + state], 0.1 * _MIN_RESPONSIBILITY))
            for mixture in range(mixture_count):
                state_weights[state * mixture_count + mixture] = posterior
        for i in range(0, count, LANES):
            gain, variance = load(gains, n * count + i), load(variances, n * count + i)
            responsibility = load(scores, n * count + i) * load(state_weights, i)
            responsibility = where_less(_MIN_RESPONSIBILITY, responsibility, responsibility, 0)
            store(clip_sums, i, load(clip_sums, i) + responsibility)
            store(clip_sums, count + i, load(clip_sums, count + i) + responsibility * gain)
            store(clip_sums, 2 * count + i, load(clip_sums, 2 * count + i) + responsibility * (gain * gain + variance))
            store(scores, n * count + i, responsibility * exp(0.5 * variance - gain))
    for i in range(3 * count):
        sums[i] += clip_sums[i]
    return 0

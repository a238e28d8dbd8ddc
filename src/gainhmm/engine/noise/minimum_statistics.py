"""The noise estimator of Ref. A and B: Martin (2001), IEEE Trans. Speech and Audio Processing 9(5).

The noise in a bin is the minimum of its optimally smoothed power in the last 1.5 s, times a factor for the bias of
a minimum. The window moves in eight steps.
"""

import math
from dataclasses import dataclass
from typing import Any

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import Float32Array, allocate_zeros

_SUBWINDOW_COUNT, _SUBWINDOW_FRAME_COUNT = 8, 12  # U and V: 96 frames of 16 ms
_SUBWINDOW_MEAN, _WINDOW_MEAN = 0.633, 0.875  # M(V) and M(UV), from Martin's table of the mean of a minimum
_MAX_SMOOTHING_FACTOR, _MIN_SMOOTHING_FACTOR = 0.96, 0.3
_EPSILON = 1e-30


@dataclass
class MinimumStatistics:
    bin_count: int
    frame_count: int
    correction: float  # α_c
    smoothed: Float32Array
    mean: Float32Array  # of `smoothed`
    variance: Float32Array  # of `smoothed`, over the square of the noise
    minimum: Float32Array  # in this subwindow, with the bias of the full window removed
    subwindow_minimum: Float32Array  # the same, with the bias of one subwindow removed
    has_new_minimum: Float32Array  # 1 where this subwindow has had a new minimum
    window_minimum: Float32Array  # P_min_u: the minimum of `past_minima` and of this subwindow
    past_minima: Float32Array  # (subwindow_count, bin_count)


def create_minimum_statistics(bin_count: int) -> MinimumStatistics:
    spectra: Any = allocate_zeros(7, bin_count)
    return MinimumStatistics(bin_count, 0, 1.0, *(*spectra, allocate_zeros(_SUBWINDOW_COUNT * bin_count)))


@step
def _smooth_power(state: MinimumStatistics, power: Float32Array, noise_psd: Float32Array) -> float:
    """Smooth the power with the optimal, time-varying smoothing factor. Returns the mean of 1 / Q_eq."""
    power_sum, smoothed_sum, noise_sum, inverse_dof = _EPSILON, _EPSILON, _EPSILON, 0.0
    for k in range(state.bin_count):
        power_sum, smoothed_sum, noise_sum = (
            power_sum + power[k],
            smoothed_sum + state.smoothed[k],
            noise_sum + noise_psd[k],
        )
    state.correction = 0.7 * state.correction + 0.3 * max(1 / (1 + (smoothed_sum / power_sum - 1) ** 2), 0.7)
    min_smoothing_factor = min(
        _MIN_SMOOTHING_FACTOR, (smoothed_sum / noise_sum) ** -0.25
    )  # lets the power fall to the noise within 64 ms
    for k in range(state.bin_count):
        level = noise_psd[k] + _EPSILON
        smoothing_factor = max(
            _MAX_SMOOTHING_FACTOR * state.correction / (1 + (state.smoothed[k] / level - 1) ** 2), min_smoothing_factor
        )
        state.smoothed[k] = smoothing_factor * state.smoothed[k] + (1 - smoothing_factor) * power[k]
        beta, change = min(smoothing_factor * smoothing_factor, 0.8), state.smoothed[k] - state.mean[k]
        state.mean[k] += (1 - beta) * change
        state.variance[k] = min(beta * (state.variance[k] + (1 - beta) * (change / level) ** 2), 1e30)
        inverse_dof += min(0.5 * state.variance[k], 0.5)
    return inverse_dof / state.bin_count


@step
def _compute_bias(variance: float, frame_count: int, mean: float) -> float:
    """B_min: the mean of a smoothed power over the mean of its minimum in this many frames."""
    inverse = min(0.5 * variance, 0.5)
    return 1 + 2 * (frame_count - 1) * (1 - mean) * inverse / (1 - 2 * mean * inverse)


@step
def _close_subwindow(state: MinimumStatistics, k: int, slope: float) -> None:
    """The estimate is not updated until the next subwindow, because `window_minimum` alone can be far too high."""
    state.past_minima[state.frame_count // _SUBWINDOW_FRAME_COUNT % _SUBWINDOW_COUNT * state.bin_count + k] = (
        minimum
    ) = state.minimum[k]
    for window in range(_SUBWINDOW_COUNT):
        minimum = min(minimum, state.past_minima[window * state.bin_count + k])
    if (
        state.has_new_minimum[k] and minimum < state.subwindow_minimum[k] < slope * minimum
    ):  # a local minimum a little higher: rising noise
        minimum = state.subwindow_minimum[k]
        for window in range(_SUBWINDOW_COUNT):
            state.past_minima[window * state.bin_count + k] = minimum
    state.window_minimum[k], state.has_new_minimum[k], state.minimum[k], state.subwindow_minimum[k] = (
        minimum,
        0,
        math.inf,
        math.inf,
    )


@step
def update_minimum_statistics(state: MinimumStatistics, power: Float32Array, noise_psd: Float32Array) -> None:
    """Update `noise_psd` with a frame's `power`, both (bin_count,). The caller initializes `noise_psd`."""
    if state.frame_count == 0:
        for k in range(state.bin_count):
            state.smoothed[k] = state.mean[k] = state.window_minimum[k] = noise_psd[k]
            state.minimum[k] = state.subwindow_minimum[k] = math.inf
        for i in range(_SUBWINDOW_COUNT * state.bin_count):
            state.past_minima[i] = math.inf
    inverse_dof = _smooth_power(state, power, noise_psd)
    slope = 8.0 if inverse_dof < 0.03 else 4.0 if inverse_dof < 0.05 else 2.0 if inverse_dof < 0.06 else 1.2
    frame_index, margin = state.frame_count % _SUBWINDOW_FRAME_COUNT, 1 + 2.12 * math.sqrt(inverse_dof)
    for k in range(state.bin_count):
        candidate = (
            margin
            * state.smoothed[k]
            * _compute_bias(state.variance[k], _SUBWINDOW_COUNT * _SUBWINDOW_FRAME_COUNT, _WINDOW_MEAN)
        )
        is_lower = candidate < state.minimum[k]
        if is_lower:
            state.minimum[k] = candidate
            state.subwindow_minimum[k] = (
                margin * state.smoothed[k] * _compute_bias(state.variance[k], _SUBWINDOW_FRAME_COUNT, _SUBWINDOW_MEAN)
            )
            state.has_new_minimum[k] = 0 < frame_index < _SUBWINDOW_FRAME_COUNT - 1
        if frame_index == _SUBWINDOW_FRAME_COUNT - 1:
            _close_subwindow(state, k, slope)
        elif frame_index > 0:
            noise_psd[k] = state.window_minimum[k] = min(state.window_minimum[k], state.subwindow_minimum[k])
    state.frame_count += 1

"""Matching pursuit of tones in one bin's values over a window of frames.

There, a tone is a complex exponential, so an FFT over time resolves it to a quarter of a hertz. Each frame is weighted
by the inverse of its power: the estimate comes from the pauses, and holds during the speech between them.

A series is SERIES_SIZE values: the real parts, and the imaginary parts from index IMAGINARY on.
"""

import math
from dataclasses import dataclass

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.fft import FftPlan, compute_complex_fft, create_fft_plan
from gainhmm.engine.runtime.linalg import fill
from gainhmm.engine.runtime.memory import LANES, Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import Vector, load, maximum, reduce_max, reduce_sum, splat, store, where_less

WINDOW_LENGTH = LANES * LANES  # frames, 4.1 s: a segment of frames is one vector, and so are the segments' sums
IMAGINARY = WINDOW_LENGTH + LANES
SERIES_SIZE = 2 * IMAGINARY
_MAX_TONE_COUNT = 4  # a bin's main lobe spans two mains harmonics
# For a peak of the periodogram over its mean. Noise rarely exceeds the first; the second is for an expected tone.
_THRESHOLD, _EXPECTED_THRESHOLD = 24.0, 12.0
_WEIGHT_FLOOR = 3.0  # times the lowest power is added to every power, so that no single frame dominates
_AMPLITUDE_TIME_CONSTANT = 2.5  # in segments, to each side
_ROUNDING_OFFSET = 1.5 * 2**23  # adding it rounds a float32 to an integer


@dataclass(frozen=True)
class PursuitTables:
    fft: FftPlan
    lane_offsets: Float32Array  # (LANES,): each lane's index, relative to the vector's center
    smoothing: Float32Array  # (LANES, LANES): the weight of each segment in the amplitude of each other


def create_pursuit_tables() -> PursuitTables:
    offsets = np.arange(LANES, dtype=np.float32) - (LANES - 1) / 2
    smoothing = np.exp(-np.abs(offsets - offsets[:, None]) / _AMPLITUDE_TIME_CONSTANT)
    return PursuitTables(create_fft_plan(2 * WINDOW_LENGTH), offsets, smoothing)


@step
def _compute_phasor(cycles: Vector) -> tuple[Vector, Vector]:
    """Return the cosine and the sine of 2π × `cycles`, within 4e-4, from Taylor series at half the angle."""
    x = math.pi * (cycles - ((cycles + _ROUNDING_OFFSET) - _ROUNDING_OFFSET))
    square = x * x
    sin = x * (1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    cos = 1 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720 - square * (1 / 40320))))
    return cos * cos - sin * sin, 2 * sin * cos


@step
def _find_maximum(values: Float32Array, count: int) -> int:
    best_index = 0
    for i in range(count):
        best_index = i if values[i] > values[best_index] else best_index
    return best_index


@step
def _compute_weights(series: Float32Array, validity: Float32Array, weights: Float32Array) -> None:
    """Write the inverse of each frame's smoothed power to `weights`, or 0 where `validity` is 0."""
    powers = allocate_scratch(WINDOW_LENGTH + 2 * LANES) + LANES
    for t in range(0, WINDOW_LENGTH, LANES):
        real, imaginary = load(series, t), load(series, IMAGINARY + t)
        store(powers, t, real * real + imaginary * imaginary)
    powers[-1], powers[WINDOW_LENGTH] = powers[0], powers[WINDOW_LENGTH - 1]
    negative_minimum = splat(-1e9)
    for t in range(0, WINDOW_LENGTH, LANES):
        power = load(powers, t - 1) + load(powers, t) + load(powers, t + 1)
        negative_minimum = maximum(negative_minimum, where_less(0, load(validity, t), 0 - power, -1e9))
        store(weights, t, power)
    floor = 1e-9 - _WEIGHT_FLOOR * reduce_max(negative_minimum)
    for t in range(0, WINDOW_LENGTH, LANES):
        store(weights, t, load(validity, t) / (load(weights, t) + floor))


@step
def _detect_tone(tables: PursuitTables, series: Float32Array, weights: Float32Array, threshold: float) -> int:
    """Return the strongest tone's frequency in cycles per window, or −1 if it does not exceed `threshold`."""
    weighted, periodogram = allocate_scratch(SERIES_SIZE), allocate_scratch(WINDOW_LENGTH)
    for t in range(0, WINDOW_LENGTH, LANES):
        store(weighted, t, load(weights, t) * load(series, t))
        store(weighted, IMAGINARY + t, load(weights, t) * load(series, IMAGINARY + t))
    transform, sums, peaks = (
        compute_complex_fft(tables.fft, weighted, allocate_scratch(SERIES_SIZE)),
        splat(0),
        splat(0),
    )
    for k in range(0, WINDOW_LENGTH, LANES):
        real, imaginary = load(transform, k), load(transform, IMAGINARY + k)
        power = real * real + imaginary * imaginary
        sums, peaks = sums + power, maximum(peaks, power)
        store(periodogram, k, power)
    if not reduce_max(peaks) * WINDOW_LENGTH > threshold * reduce_sum(sums):
        return -1
    return _find_maximum(periodogram, WINDOW_LENGTH)


@step
def _demodulate(
    tables: PursuitTables,
    series: Float32Array,
    weights: Float32Array,
    frequency: float,
    drift: float,
    carrier: Float32Array,
    sums: Float32Array,
) -> None:
    """Correlate each segment with a carrier of `frequency` at the window's center, which rises by `drift` across it.

    Args:
        carrier: Output, a series.
        sums: Output, (3, LANES): the real and imaginary parts of the correlations, and the sums of the weights.
    """
    for segment in range(LANES):
        t = segment * LANES
        time = (tables.lane_offsets[segment] + load(tables.lane_offsets, 0) * (1 / LANES)) * (1 / LANES)
        cos, sin = _compute_phasor(time * (frequency + 0.5 * drift * time))
        real, imaginary, weight = load(series, t), load(series, IMAGINARY + t), load(weights, t)
        store(carrier, t, cos)
        store(carrier, IMAGINARY + t, sin)
        sums[segment] = reduce_sum(weight * (real * cos + imaginary * sin))
        sums[LANES + segment] = reduce_sum(weight * (imaginary * cos - real * sin))
        sums[2 * LANES + segment] = reduce_sum(weight)


@step
def _search_carrier(
    tables: PursuitTables, sums: Float32Array, frequency_step: float, drift_step: float, drift_radius: int
) -> tuple[float, float]:
    """Return the changes of frequency and drift, on a grid of these steps, under which `sums` is most coherent."""
    frequencies, drift_count = frequency_step * load(tables.lane_offsets, 0), 2 * drift_radius + 1
    powers = allocate_scratch(drift_count * LANES)
    for row in range(drift_count):
        real = imaginary = splat(0)
        for segment in range(LANES):
            time = tables.lane_offsets[segment] * (1 / LANES)
            cos, sin = _compute_phasor(time * (frequencies + 0.5 * (row - drift_radius) * drift_step * time))
            real += sums[segment] * cos + sums[LANES + segment] * sin
            imaginary += sums[LANES + segment] * cos - sums[segment] * sin
        store(powers, row * LANES, real * real + imaginary * imaginary)
    row, lane = divmod(_find_maximum(powers, drift_count * LANES), LANES)
    return frequency_step * tables.lane_offsets[lane], (row - drift_radius) * drift_step


@step
def _interpolate_segment(tables: PursuitTables, values: Float32Array, segment: int) -> Vector:
    """Return a value for each frame of `segment`, from `values` (LANES,) at the segments' centers."""
    position, value = load(tables.lane_offsets, 0) * (1 / LANES), values[segment]
    earlier, later = values[max(segment - 1, 0)], values[min(segment + 1, LANES - 1)]
    return value + position * where_less(position, 0, value - earlier, later - value)


@step
def find_tones(
    tables: PursuitTables,
    series: Float32Array,
    validity: Float32Array,
    max_power: float,
    is_expected: bool,
    tones: Float32Array,
) -> bool:
    """Move the tones from `series`, whose mean power is about 1, to the series `tones`.

    Args:
        validity: (WINDOW_LENGTH,): 0 for a frame that is wholly or partly digitally silent, and 1 for the others.
        max_power: A louder tone ends the search.
        is_expected: Whether other evidence suggests a tone. A bin that has one tone often has more.

    Returns:
        False, with `tones` unspecified, if there is no tone.
    """
    weights, carrier = allocate_scratch(WINDOW_LENGTH), allocate_scratch(SERIES_SIZE)
    sums, amplitudes = allocate_scratch(3 * LANES), allocate_scratch(2 * LANES)
    for tone_count in range(_MAX_TONE_COUNT):
        _compute_weights(series, validity, weights)
        threshold = _EXPECTED_THRESHOLD if is_expected or tone_count else _THRESHOLD
        peak_index = _detect_tone(tables, series, weights, threshold)
        if peak_index < 0:
            return tone_count > 0
        frequency, drift = float(peak_index), 0.0
        for frequency_step, drift_step, drift_radius in ((0.4, 2.0, 4), (0.03, 0.7, 1)):
            _demodulate(tables, series, weights, frequency, drift, carrier, sums)
            frequency_change, drift_change = _search_carrier(tables, sums, frequency_step, drift_step, drift_radius)
            frequency, drift = frequency + frequency_change, drift + drift_change
        _demodulate(tables, series, weights, frequency, drift, carrier, sums)

        real = imaginary = total_weight = splat(0)
        for segment in range(LANES):
            weight = load(tables.smoothing, segment * LANES)
            real, imaginary = real + weight * sums[segment], imaginary + weight * sums[LANES + segment]
            total_weight += weight * sums[2 * LANES + segment]
        real, imaginary = real / total_weight, imaginary / total_weight
        if not reduce_max(real * real + imaginary * imaginary) <= max_power:
            return tone_count > 0
        store(amplitudes, 0, real)
        store(amplitudes, LANES, imaginary)
        if tone_count == 0:
            fill(tones, SERIES_SIZE, 0.0)
        for segment in range(LANES):
            t = segment * LANES
            real = _interpolate_segment(tables, amplitudes, segment)
            imaginary = _interpolate_segment(tables, amplitudes + LANES, segment)
            cos, sin = load(carrier, t), load(carrier, IMAGINARY + t)
            for i, part in ((t, real * cos - imaginary * sin), (IMAGINARY + t, real * sin + imaginary * cos)):
                store(tones, i, load(tones, i) + part)
                store(series, i, load(series, i) - part * load(validity, t))
    return True

"""The MAP speech and noise gains of each composite state (eq. 11), and its likelihood at those gains (eq. 10).

With circulant covariances the log-likelihood is `−Σ w (log V + P / V)`, where P is the noisy power and V the sum of the
scaled speech and noise spectra (eq. 9). Gains are logarithms, relative to the means of their priors (eq. 4 and 6). In
the formulas, `gs` and `gn` are the speech and noise log gains, and `ps` and `pn` the precisions of their priors.

A preset without preselection has over a thousand composite states, and few of them have any weight in a frame. They are
first solved on 16 wide bands, and only the vectors of states that score near the best are refined on all bands.
"""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.hmm.preselection import NoiseCandidates, SpeechCandidates
from gainhmm.engine.hmm.tables import LOG_ZERO, NOISE_PRETRAINED, HmmTables
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import (
    Vector,
    absolute,
    clip,
    coarse_log,
    exp,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    sqrt,
    store,
    where_less,
)
from gainhmm.engine.stft.filterbank import BandSpectrum

_MAX_STEP = 1.5  # a Newton step from a log gain that is far too low would overshoot without this limit
_MAX_CURVATURE = 1e18  # keeps the determinant within float32
_MAX_LOG_GAIN = 30.0  # keeps the scaled spectra within float32
_SCREENING_MARGIN = 16.0  # in log ω; it covers the error of the wide bands, and leaves out weights under about 1e-4
# Newton's method stops after a step that is shorter than this in every log gain. Its error is then about the square.
_SCREENING_TOLERANCE, _REFINING_TOLERANCE = 1.5, 0.15


@dataclass(frozen=True)
class GainEstimates:
    """Every array has the shape (composite_count,)."""

    speech_log_gains: Float32Array
    noise_log_gains: Float32Array
    speech_power_ratios: Float32Array  # the weighted mean, over the bands, of speech / (speech + noise)
    log_likelihoods: Float32Array  # eq. 10, without the peak densities of the gain priors


def create_gain_estimates(hmm: HmmTables) -> GainEstimates:
    return GainEstimates(*allocate_zeros(4, hmm.noise.candidate_count, hmm.speech.vector_count, LANES))


@step
def _compute_derivatives(
    band_count: int,
    weights: Float32Array,
    weight_sum: float,
    weighted_power: Float32Array,
    speech_psds: Float32Array,
    noise_psd: Float32Array,
    gs: Vector,
    gn: Vector,
) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    """With s and n the fractions of V that are speech and noise, return the sums of `w (P / V − 1)` times s and n, and
    of `w (2 P / V − 1)` times s², s n and n². Since n = 1 − s, five sums over powers of s determine them all."""
    gain_ratio = exp(gs - gn)
    r0 = r1 = r2 = w1 = w2 = splat(0)
    for b in range(band_count):
        s = gain_ratio * load(speech_psds, b * LANES)
        inverse = 1 / (s + noise_psd[b])
        s, r = s * inverse, weighted_power[b] * inverse
        square = s * s
        r0, r1, r2 = r0 + r, r1 + r * s, r2 + r * square
        w1, w2 = w1 + weights[b] * s, w2 + weights[b] * square
    scale = exp(0 - gn)
    r0, r1, r2 = scale * r0, scale * r1, scale * r2
    c0, c1, c2 = 2 * r0 - weight_sum, 2 * r1 - w1, 2 * r2 - w2
    return r1 - w1, r0 - r1 - weight_sum + w1, c2, c1 - c2, c0 - 2 * c1 + c2


@step
def _take_newton_step(
    derivatives: tuple[Vector, Vector, Vector, Vector, Vector], gs: Vector, gn: Vector, ps: Vector, pn: Vector
) -> tuple[Vector, Vector, Vector]:
    """Return `gs` and `gn` after one damped step of Newton's method, and the length of the undamped step."""
    gradient_s, gradient_n, ss, sn, nn = derivatives
    # The negative Hessian of the likelihood is made positive semi-definite, so every step is an ascent direction.
    ss, nn = clip(ss - gradient_s, 0, _MAX_CURVATURE), clip(nn - gradient_n, 0, _MAX_CURVATURE)
    bound = sqrt(ss * nn)
    ss, sn, nn = ss + ps, clip(sn, 0 - bound, bound), nn + pn
    gradient_s, gradient_n = gradient_s - ps * gs, gradient_n - pn * gn
    inverse = 1 / maximum(ss * nn - sn * sn, 1e-6 * ss * nn)
    step_s, step_n = (nn * gradient_s - sn * gradient_n) * inverse, (ss * gradient_n - sn * gradient_s) * inverse
    length = maximum(absolute(step_s), absolute(step_n))
    damping = 1 / maximum(length * (1 / _MAX_STEP), 1)
    gs, gn = gs + damping * step_s, gn + damping * step_n
    return clip(gs, -_MAX_LOG_GAIN, _MAX_LOG_GAIN), clip(gn, -_MAX_LOG_GAIN, _MAX_LOG_GAIN), length


@step
def _compute_log_likelihood(
    band_count: int,
    weights: Float32Array,
    weight_sum: float,
    weighted_power: Float32Array,
    speech_psds: Float32Array,
    noise_psd: Float32Array,
    gs: Vector,
    gn: Vector,
) -> tuple[Vector, Vector]:
    """Return the log-likelihood at `gs` and `gn`, and the weighted sum of speech / (speech + noise)."""
    gain_ratio = exp(gs - gn)
    log_determinant = weighted_power_ratio = speech_ratio_sum = splat(0)
    for b in range(band_count):
        s = gain_ratio * load(speech_psds, b * LANES)
        inverse = 1 / (s + noise_psd[b])
        log_determinant += weights[b] * coarse_log(s + noise_psd[b])
        weighted_power_ratio += weighted_power[b] * inverse
        speech_ratio_sum += weights[b] * (s * inverse)
    return 0 - log_determinant - weight_sum * gn - exp(0 - gn) * weighted_power_ratio, speech_ratio_sum


@step
def _solve_vectors(
    hmm: HmmTables,
    band_count: int,
    band_stride: int,
    weights: Float32Array,
    weighted_power: Float32Array,
    speech_psds: Float32Array,
    speech_precisions: Float32Array,
    noise_psds: Float32Array,
    log_priors: Float32Array,
    min_log_joint: float,
    max_iteration_count: int,
    tolerance: float,
    gains: GainEstimates,
) -> float:
    """Improve `gains` in each vector of composite states whose best log ω exceeds `min_log_joint`, and drop the others.

    Args:
        weights: (band_stride,), like `weighted_power`. Zero after `band_count` values.
        speech_psds: (vector_count, band_stride, 16).
        noise_psds: (candidate_count, band_stride).

    Returns:
        The highest log ω.
    """
    vector_count, weight_sums, best = hmm.speech.vector_count, splat(0), splat(LOG_ZERO)
    for b in range(0, band_count, LANES):
        weight_sums += load(weights, b)
    weight_sum = reduce_sum(weight_sums)
    for noise_index in range(hmm.noise.candidate_count):
        noise = noise_psds + noise_index * band_stride
        source = noise_index if noise_index < hmm.noise.online_component_count else NOISE_PRETRAINED
        pn = splat(hmm.noise.precisions[source])
        for first in range(0, vector_count * LANES, LANES):
            i, speech = noise_index * vector_count * LANES + first, speech_psds + first * band_stride
            log_joints = load(log_priors, i) + load(gains.log_likelihoods, i)
            if tolerance > 0 and reduce_max(log_joints) <= min_log_joint:
                store(gains.log_likelihoods, i, splat(LOG_ZERO))
                continue
            gs, gn, ps = load(gains.speech_log_gains, i), load(gains.noise_log_gains, i), load(speech_precisions, first)
            for _ in range(max_iteration_count):
                derivatives = _compute_derivatives(
                    band_count, weights, weight_sum, weighted_power, speech, noise, gs, gn
                )
                gs, gn, length = _take_newton_step(derivatives, gs, gn, ps, pn)
                if tolerance > 0 and reduce_max(where_less(min_log_joint, log_joints, length, 0)) < tolerance:
                    break
            likelihood, ratio = _compute_log_likelihood(
                band_count, weights, weight_sum, weighted_power, speech, noise, gs, gn
            )
            likelihood -= 0.5 * (ps * gs * gs + pn * gn * gn)
            store(gains.speech_log_gains, i, gs)
            store(gains.noise_log_gains, i, gn)
            store(gains.speech_power_ratios, i, ratio / (weight_sum + 1e-9))
            store(gains.log_likelihoods, i, likelihood)
            best = maximum(best, load(log_priors, i) + likelihood)
    return reduce_max(best)


@step
def _pool_bands(band_count: int, values: Float32Array, is_mean: bool, pooled: Float32Array) -> None:
    """Write the sum or the mean of `values` (band_count,) in each wide band to `pooled` (16,)."""
    for band in range(LANES):
        start, stop, total = _get_band_edge(band_count, band), _get_band_edge(band_count, band + 1), np.float32(0)
        for b in range(start, stop):
            total += values[b]
        pooled[band] = total / (stop - start) if is_mean else total


@step
def _get_band_edge(band_count: int, band: int) -> int:
    """Return the first band of wide band `band`. They widen with frequency, where spectra have less detail."""
    return band + (band_count - LANES) * band * (band + 3) // (LANES * (LANES + 3))


@step
def solve_gains(
    hmm: HmmTables,
    iteration_count: int,
    bands: BandSpectrum,
    speech_candidates: SpeechCandidates,
    noise_candidates: NoiseCandidates,
    log_priors: Float32Array,
    gains: GainEstimates,
) -> None:
    """Set `gains` for every pair of a speech and a noise candidate, with up to `iteration_count` Newton steps.

    Args:
        log_priors: (composite_count,), from `compute_log_priors`.
    """
    band_count, stride, lane_count = hmm.band_count, hmm.padded_band_count, hmm.speech.vector_count * LANES
    weights, power, precisions = bands.weights, allocate_scratch(stride), speech_candidates.precisions
    speech, noise = speech_candidates.psds, noise_candidates.psds
    for b in range(0, band_count, LANES):
        store(power, b, load(weights, b) * load(bands.power, b))
    for start in range(0, hmm.noise.candidate_count * lane_count, lane_count):
        for i in range(0, lane_count, LANES):
            initial_log_gains = clip(load(speech_candidates.initial_log_gains, i), -_MAX_LOG_GAIN, _MAX_LOG_GAIN)
            store(gains.speech_log_gains, start + i, initial_log_gains)
            store(gains.noise_log_gains, start + i, splat(0))
            store(gains.log_likelihoods, start + i, splat(0))

    min_log_joint, tolerance = 0.5 * LOG_ZERO, 0.0
    if lane_count > LANES and band_count > 2 * LANES:
        wide_weights, wide_power = allocate_scratch(LANES), allocate_scratch(LANES)
        wide_speech, wide_noise = (
            allocate_scratch(lane_count * LANES),
            allocate_scratch(hmm.noise.candidate_count * LANES),
        )
        _pool_bands(band_count, weights, False, wide_weights)
        _pool_bands(band_count, power, False, wide_power)
        for index in range(hmm.noise.candidate_count):
            _pool_bands(band_count, noise + index * stride, True, wide_noise + index * LANES)
        for first in range(0, lane_count, LANES):
            for band in range(LANES):
                start, stop, total = _get_band_edge(band_count, band), _get_band_edge(band_count, band + 1), splat(0)
                for b in range(start, stop):
                    total += load(speech, first * stride + b * LANES)
                store(wide_speech, (first + band) * LANES, total * (1 / (stop - start)))
        best = _solve_vectors(
            hmm,
            LANES,
            LANES,
            wide_weights,
            wide_power,
            wide_speech,
            precisions,
            wide_noise,
            log_priors,
            min_log_joint,
            iteration_count,
            _SCREENING_TOLERANCE,
            gains,
        )
        # The relative term keeps the margin above the rounding error of a likelihood that is huge.
        min_log_joint, tolerance = best - _SCREENING_MARGIN - 1e-5 * abs(best), _REFINING_TOLERANCE
    _solve_vectors(
        hmm,
        band_count,
        stride,
        weights,
        power,
        speech,
        precisions,
        noise,
        log_priors,
        min_log_joint,
        iteration_count,
        tolerance,
        gains,
    )

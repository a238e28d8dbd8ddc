"""The confidence in a pretrained noise model. A mismatched one has components that fit speech better than the noise."""

import math
from dataclasses import dataclass

from gainhmm.engine.hmm.tables import HmmTables
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import dot
from gainhmm.engine.runtime.memory import LANES, Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, log, maximum, reduce_max, splat, store, where_less

_DISTANCE_EXPONENT = 4  # the confidence falls with this power of the distance


@dataclass(frozen=True)
class ConfidenceTuning:
    model_log_odds: float = 3.58  # prior odds of the model; higher favors a matched model, lower rejects a wrong one
    half_confidence_distance: float = 0.75  # log-spectral distance at a confidence of 0.5; higher admits wrong models
    confidence_s: float = 0.5  # time constant of the distance; longer is steadier, and slower after a scene change
    confidence_exponent: float = 2.0  # the model's prior odds are proportional to this power of the confidence


@dataclass
class ModelConfidence:
    log_spectral_distance: float  # smoothed mean square of the log ratio
    confidence: float  # from 0 to 1


@step
def update_model_confidence(
    hmm: HmmTables,
    tuning: ConfidenceTuning,
    hop_s: float,
    frame_count: int,
    band_weights: Float32Array,
    tracked_psd: Float32Array,
    state: ModelConfidence,
) -> None:
    """Update `state` with the distance from the tracker's estimate to the nearest component, at its best gain.

    Args:
        band_weights: (padded_band_count,), the weights in the log-likelihood.
        tracked_psd: (padded_band_count,), the SPP tracker's estimate.
    """
    noise, band_count = hmm.noise, hmm.band_count
    target, weights = allocate_scratch(hmm.padded_band_count), allocate_scratch(hmm.padded_band_count)
    inverse = 1 / (dot(band_weights, noise.model_band_mask, band_count) + 1e-9)
    for b in range(0, band_count, LANES):
        store(target, b, log(load(tracked_psd, b)))
        store(weights, b, inverse * load(band_weights, b) * load(noise.model_band_mask, b))
    negative_distance = splat(-100)
    for c in range(0, noise.padded_component_count, LANES):
        log_psds, mean, mean_square = noise.log_psds + c * band_count, splat(0), splat(0)
        for b in range(band_count):
            error = target[b] - load(log_psds, b * LANES)
            mean += weights[b] * error
            mean_square += weights[b] * error * error
        score = where_less(load(noise.log_weights, c), -100, -100, mean * mean - mean_square)
        negative_distance = maximum(score, negative_distance)
    step_size = min(max(hop_s / tuning.confidence_s, 2 / (frame_count + 2)), 1.0)
    distance = min(-reduce_max(negative_distance), 4 * tuning.half_confidence_distance)
    state.log_spectral_distance += step_size * (distance - state.log_spectral_distance)
    state.confidence = 1 / (1 + (state.log_spectral_distance / tuning.half_confidence_distance) ** _DISTANCE_EXPONENT)


@step
def get_model_log_odds(tuning: ConfidenceTuning, state: ModelConfidence) -> float:
    """Return the prior log odds of the pretrained model against the tracker."""
    return tuning.model_log_odds + tuning.confidence_exponent * math.log(state.confidence)

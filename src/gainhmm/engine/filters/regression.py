"""The mask of `fast`: a bin's gain is the sigmoid of a weighted sum of its features.

The bias and the weights, called the coefficients, are a linear regression on the frame's features, for each band.
"""

from dataclasses import dataclass

from gainhmm.engine.filters.bin_features import BIN_FEATURE_COUNT
from gainhmm.engine.noise.spp_tracker import TrackerState
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import LANES, Float32Array, FloatArray, pad_to_vectors
from gainhmm.engine.runtime.vectors import (
    Vector,
    coarse_log,
    load,
    log,
    maximum,
    minimum,
    sigmoid,
    splat,
    store,
    where_less,
)
from gainhmm.engine.stft.filterbank import Filterbank
from gainhmm.engine.stft.grid import MEL_BAND_COUNT, MEL_TOP_HZ

COEFFICIENT_COUNT = (1 + BIN_FEATURE_COUNT) * MEL_BAND_COUNT
_HIGH_BAND_SLOPE = 3.0  # logit added per unit of log(noise_threshold / noise)
_WHINE_RADIUS, _MIN_WHINE_RATIO = 8, 20.0  # a whine is this far above the noise on both sides, that many bins away
_WHINE_SLOPE, _WHINE_LOGIT = 3.0, -4.5  # the highest logit in its bins, as a linear function of the log SNR


@dataclass(frozen=True)
class MaskTuning:
    high_band_noise_ratio: float = 1e-4  # noise above 8 kHz that is this far below the speech power is not attenuated


@dataclass(frozen=True)
class MaskTables:
    tuning: MaskTuning
    high_band_mask: Float32Array  # (padded_bin_count,): 1 above 8 kHz


def create_mask_tables(frequencies: FloatArray, tuning: MaskTuning) -> MaskTables:
    return MaskTables(tuning, pad_to_vectors(frequencies > MEL_TOP_HZ + 200))


@step
def _limit_whine(tracker: TrackerState, k: int, logit: Vector) -> Vector:
    """Return the `logit` of the bins from `k` on, limited by their SNR where the tracked noise has a narrow peak.

    The coefficients come from the bands under 8 kHz, so they cannot respond to a whine above it.
    """
    noise = load(tracker.psd, k)
    surroundings = maximum(load(tracker.psd, k - _WHINE_RADIUS), load(tracker.psd, k + _WHINE_RADIUS))
    limited = minimum(logit, _WHINE_SLOPE * coarse_log(load(tracker.smoothed_power, k) / noise) + _WHINE_LOGIT)
    return where_less(_MIN_WHINE_RATIO * surroundings, noise, limited, logit)


@step
def add_mask_logits(
    filterbank: Filterbank,
    tables: MaskTables,
    coefficients: Float32Array,
    bin_features: Float32Array,
    tracker: TrackerState,
    speech_power: float,
    logits: Float32Array,
) -> None:
    """Add the weighted sum of each bin's features to `logits`.

    Args:
        coefficients: (1 + BIN_FEATURE_COUNT, MEL_BAND_COUNT), the bias and then the weights.
        bin_features: (BIN_FEATURE_COUNT, padded_bin_count).
        speech_power: The mean square of active speech.
        logits: (padded_bin_count,).
    """
    bin_count, noise_threshold = filterbank.padded_bin_count, splat(tables.tuning.high_band_noise_ratio * speech_power)
    band_weights, band_ranges = filterbank.bands_to_bins.weights, filterbank.bands_to_bins.ranges
    for k in range(0, bin_count, LANES):
        logit = load(logits, k)
        if tables.high_band_mask[k + LANES - 1]:  # no training data reaches here, so preserve low-level signal
            noise = maximum(load(tracker.psd, k), load(tracker.smoothed_power, k))
            logit += load(tables.high_band_mask, k) * _HIGH_BAND_SLOPE * maximum(log(noise_threshold / noise), 0)
        for b in range(band_ranges[0], band_ranges[1]):
            band_logit = splat(coefficients[b])
            for j in range(BIN_FEATURE_COUNT):
                band_logit += coefficients[(j + 1) * MEL_BAND_COUNT + b] * load(bin_features, j * bin_count + k)
            logit += load(band_weights, 0) * band_logit
            band_weights = band_weights + LANES
        if tables.high_band_mask[k] and k + LANES < bin_count:
            logit = _limit_whine(tracker, k, logit)
        store(logits, k, logit)
        band_ranges = band_ranges + 2


@step
def convert_logits_to_gains(logits: Float32Array, scale: float, gains: Float32Array, bin_count: int) -> None:
    """`gains = scale × sigmoid(logits)`, for `bin_count` values. The two arrays may be the same."""
    for k in range(0, bin_count, LANES):
        store(gains, k, scale * sigmoid(load(logits, k)))

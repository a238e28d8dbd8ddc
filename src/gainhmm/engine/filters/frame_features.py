"""The feature vector of a frame. Its values are log ratios or probabilities, so none depends on the input level.

The constants below are offsets into the vector. Trained weights depend on their order.
"""

from dataclasses import dataclass

from gainhmm.engine.filters.bin_features import (
    HARMONICITY,
    MAX_SNR,
    MIN_SNR,
    POSTERIOR_SNR,
    BinFeatures,
    convert_gain_to_log_snr,
    get_bin_feature,
)
from gainhmm.engine.hmm.estimator import Estimate, SignalLevels
from gainhmm.engine.hmm.tables import NoiseTable
from gainhmm.engine.noise.spp_tracker import TrackerState
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import dot
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import Vector, clip, exp, load, log, maximum, splat, store
from gainhmm.engine.stft.filterbank import BandSpectrum, Filterbank, average_into_bands
from gainhmm.engine.stft.grid import MEL_BAND_COUNT

# One value for each band. The first four are relative to the tracker's noise estimate.
GLOBAL_FEATURE_OFFSET = 6 * MEL_BAND_COUNT
(
    BAND_POSTERIOR_SNR,
    BAND_NOISE_RATIO,
    BAND_PRIOR_SNR,
    BAND_SPEECH_SNR,
    BAND_RELATIVE_POWER,  # relative to the long-term midband power
    BAND_HARMONIC_SNR,
) = range(0, GLOBAL_FEATURE_OFFSET, MEL_BAND_COUNT)
# One value for the frame
(
    LONG_TERM_SNR,
    INSTANTANEOUS_SNR,
    RELATIVE_SPEECH_POWER,
    NOISE_RATIO,
    SPEECH_PRESENCE,
    SHORT_TERM_PRESENCE,
    LONG_TERM_PRESENCE,
    VOICING,
    STARTUP_WEIGHT,
    VOICED_STARTUP_WEIGHT,
    PRETRAINED_PROBABILITY,
    NOISE_MODEL_CONFIDENCE,
    INACTIVE_BAND_FRACTION,
    VOICED_DURATION,
    NOISE_FLUCTUATION,
    SATURATED_VOICING,
) = range(GLOBAL_FEATURE_OFFSET, GLOBAL_FEATURE_OFFSET + LANES)
SQUARED_HINGES = GLOBAL_FEATURE_OFFSET + LANES  # max(x − 0.5, 0)² of each of those, because the regression is linear
BASE_FEATURE_COUNT = SQUARED_HINGES + LANES
# One value for each band; zero without a pretrained noise model
BAND_PRETRAINED_NOISE_RATIO, BAND_PRETRAINED_MEAN_RATIO = BASE_FEATURE_COUNT, BASE_FEATURE_COUNT + MEL_BAND_COUNT
FRAME_FEATURE_COUNT = BASE_FEATURE_COUNT + 2 * MEL_BAND_COUNT

_LOG_SCALE = 0.25  # scales log ratios to about ±1
_SHORT_TERM_S, _LONG_TERM_S = 0.08, 0.6  # time constants


@dataclass
class FrameFeatures:
    values: Float32Array  # (FRAME_FEATURE_COUNT,)
    noise_fluctuation: float  # the smoothed magnitude of the mean BAND_NOISE_RATIO


def create_frame_features() -> FrameFeatures:
    return FrameFeatures(allocate_zeros(FRAME_FEATURE_COUNT), 0)


@step
def _compress_ratio(ratio: Vector) -> Vector:
    return _LOG_SCALE * log(clip(ratio, MIN_SNR, MAX_SNR))


@step
def compute_band_features(
    filterbank: Filterbank,
    bands: BandSpectrum,
    tracker: TrackerState,
    estimate: Estimate,
    bin_features: BinFeatures,
    features: FrameFeatures,
) -> None:
    """Set the six features that have a value for each band."""
    values, products = features.values, allocate_scratch(filterbank.padded_bin_count)
    harmonic_snr, speech_psd = allocate_scratch(MEL_BAND_COUNT), allocate_scratch(MEL_BAND_COUNT)
    harmonicity = get_bin_feature(filterbank, bin_features, HARMONICITY)
    log_snr = get_bin_feature(filterbank, bin_features, POSTERIOR_SNR)
    for k in range(0, filterbank.padded_bin_count, LANES):
        store(products, k, load(harmonicity, k) * load(log_snr, k))
    average_into_bands(filterbank, products, harmonic_snr)
    average_into_bands(filterbank, bin_features.previous_speech_psd, speech_psd)
    midband_power = dot(bands.long_term_power, filterbank.midband_weights, MEL_BAND_COUNT) / bands.scale + 1e-9
    for b in range(0, MEL_BAND_COUNT, LANES):
        power, noise, mask = load(bands.power, b), load(tracker.band_psd, b), load(bands.active_band_mask, b)
        store(values, BAND_POSTERIOR_SNR + b, mask * _compress_ratio(power / noise))
        store(values, BAND_NOISE_RATIO + b, mask * _compress_ratio(load(estimate.noise_psd, b) / noise))
        store(values, BAND_PRIOR_SNR + b, mask * _LOG_SCALE * convert_gain_to_log_snr(load(estimate.wiener_gain, b)))
        store(values, BAND_SPEECH_SNR + b, mask * _compress_ratio(load(speech_psd, b) / (bands.scale * noise)))
        store(values, BAND_RELATIVE_POWER + b, mask * (_LOG_SCALE * log(clip(power / midband_power, 1e-5, 1e4)) + 0.5))
        store(values, BAND_HARMONIC_SNR + b, mask * load(harmonic_snr, b))


@step
def compute_global_features(
    filterbank: Filterbank,
    bands: BandSpectrum,
    tracker: TrackerState,
    estimate: Estimate,
    levels: SignalLevels,
    voicing: float,
    startup_weight: float,
    model_confidence: float,
    features: FrameFeatures,
) -> None:
    """Set the features from LONG_TERM_SNR to SQUARED_HINGES. `compute_band_features` must have run."""
    values, hop_s, presence = features.values, filterbank.hop_s, estimate.speech_presence_probability
    short_term_presence, long_term_presence = values[SHORT_TERM_PRESENCE], values[LONG_TERM_PRESENCE]
    tracked_power = bands.scale * dot(tracker.band_psd, filterbank.widths, MEL_BAND_COUNT)
    values[LONG_TERM_SNR] = levels.speech_power / tracked_power
    values[INSTANTANEOUS_SNR] = levels.instantaneous_speech_power / tracked_power
    values[RELATIVE_SPEECH_POWER] = levels.instantaneous_speech_power / (levels.speech_power + 1e-3 * tracked_power)
    values[NOISE_RATIO] = levels.noise_power / tracked_power
    store(
        values, GLOBAL_FEATURE_OFFSET, _compress_ratio(load(values, GLOBAL_FEATURE_OFFSET))
    )  # the other 12 are overwritten below

    fluctuation = abs(dot(values + BAND_NOISE_RATIO, filterbank.mean_weights, MEL_BAND_COUNT))
    features.noise_fluctuation += hop_s / _LONG_TERM_S * (fluctuation - features.noise_fluctuation)
    values[SPEECH_PRESENCE] = presence
    values[SHORT_TERM_PRESENCE] = short_term_presence + hop_s / _SHORT_TERM_S * (presence - short_term_presence)
    values[LONG_TERM_PRESENCE] = long_term_presence + hop_s / _LONG_TERM_S * (presence - long_term_presence)
    values[VOICING] = 3 * min(voicing, 1.0)
    values[STARTUP_WEIGHT] = startup_weight
    values[VOICED_STARTUP_WEIGHT] = startup_weight * min(tracker.voiced_s / hop_s, 2.0)
    values[PRETRAINED_PROBABILITY] = estimate.pretrained_probability
    values[NOISE_MODEL_CONFIDENCE] = model_confidence
    values[INACTIVE_BAND_FRACTION] = 4 * (1 - dot(bands.active_band_mask, filterbank.mean_weights, MEL_BAND_COUNT))
    values[VOICED_DURATION] = min(tracker.voiced_s, 1.0)
    values[NOISE_FLUCTUATION] = 8 * features.noise_fluctuation
    values[SATURATED_VOICING] = min(8 * voicing, 1.0)
    hinges = maximum(load(values, GLOBAL_FEATURE_OFFSET) - 0.5, 0)
    store(values, SQUARED_HINGES, hinges * hinges)


@step
def compute_noise_model_features(
    noise: NoiseTable,
    bands: BandSpectrum,
    tracker: TrackerState,
    estimate: Estimate,
    noise_gain_mean: float,
    model_confidence: float,
    features: FrameFeatures,
) -> None:
    """Set the ratios of the pretrained model's posterior and mean spectra to the tracker's estimate."""
    values, gain = features.values, exp(splat(noise_gain_mean) - log(splat(bands.scale)))
    for b in range(0, MEL_BAND_COUNT, LANES):
        weight = model_confidence * load(bands.active_band_mask, b) * load(noise.model_band_mask, b)
        inverse = 1 / load(tracker.band_psd, b)
        posterior_ratio = load(estimate.pretrained_noise_psd, b) * inverse
        mean_ratio = gain * load(noise.mean_psd, b) * inverse
        store(values, BAND_PRETRAINED_NOISE_RATIO + b, weight * _compress_ratio(posterior_ratio))
        store(values, BAND_PRETRAINED_MEAN_RATIO + b, weight * _compress_ratio(mean_ratio))

"""The features of each bin: four log SNRs, and the harmonicity that `stft.pitch` computes."""

from dataclasses import dataclass

from gainhmm.engine.hmm.estimator import Estimate
from gainhmm.engine.noise.spp_tracker import TrackerState
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import multiply_banded
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import Vector, clip, coarse_log, exp, load, log, maximum, splat, store
from gainhmm.engine.stft.filterbank import Filterbank
from gainhmm.engine.stft.grid import MEL_BAND_COUNT

BIN_FEATURE_COUNT = 5
POSTERIOR_SNR, PRIOR_SNR, FREQUENCY_SMOOTHED_SNR, TIME_SMOOTHED_SNR, HARMONICITY = range(BIN_FEATURE_COUNT)
MIN_SNR, MAX_SNR = 0.01, 1e4  # power ratios are clamped to this range


@dataclass(frozen=True)
class BinFeatureTuning:
    decision_directed_factor: float = 0.927  # higher gives less musical noise, and slower onsets
    posterior_variance_weight: float = 0.444  # weight of the posterior variance in `previous_speech_psd`
    hmm_snr_weight: float = 0.561  # weight of the HMM's log prior SNR against the decision-directed one
    snr_smoothing_s: float = 0.06  # time constant of TIME_SMOOTHED_SNR


@dataclass(frozen=True)
class BinFeatures:
    values: Float32Array  # (BIN_FEATURE_COUNT, padded_bin_count)
    previous_speech_psd: Float32Array  # (padded_bin_count,): for the next frame's decision-directed SNR


def create_bin_features(padded_bin_count: int) -> BinFeatures:
    return BinFeatures(allocate_zeros(BIN_FEATURE_COUNT, padded_bin_count), allocate_zeros(padded_bin_count))


@step
def get_bin_feature(filterbank: Filterbank, features: BinFeatures, feature_index: int) -> Float32Array:
    """Return one row of `features.values`, of shape (padded_bin_count,)."""
    return features.values + feature_index * filterbank.padded_bin_count


@step
def convert_gain_to_log_snr(wiener_gain: Vector) -> Vector:
    """Return the log of the SNR whose Wiener filter is `wiener_gain`."""
    gain = clip(wiener_gain, 1e-3, 1 - 1e-3)
    return log(gain / (1 - gain))


@step
def compute_bin_features(
    filterbank: Filterbank,
    tuning: BinFeatureTuning,
    power: Float32Array,
    tracker: TrackerState,
    estimate: Estimate,
    features: BinFeatures,
) -> None:
    """Set every feature but HARMONICITY, from `power` (padded_bin_count,).

    The noise PSD in the SNRs is the tracker's, scaled in each band to the HMM's estimate.
    """
    bin_count, values = filterbank.padded_bin_count, features.values
    band_noise_ratios, band_log_snrs = allocate_scratch(MEL_BAND_COUNT), allocate_scratch(MEL_BAND_COUNT)
    noise_ratios, hmm_log_snrs = allocate_scratch(bin_count), allocate_scratch(bin_count)
    snrs = allocate_scratch(bin_count + 2 * LANES) + LANES
    for b in range(0, MEL_BAND_COUNT, LANES):
        store(band_noise_ratios, b, clip(load(estimate.noise_psd, b) / load(tracker.band_psd, b), MIN_SNR, MAX_SNR))
        store(band_log_snrs, b, convert_gain_to_log_snr(load(estimate.wiener_gain, b)))
    multiply_banded(filterbank.bands_to_bins, band_noise_ratios, noise_ratios)
    multiply_banded(filterbank.bands_to_bins, band_log_snrs, hmm_log_snrs)
    step_size = min(filterbank.hop_s / tuning.snr_smoothing_s, 1.0)
    store(snrs, -LANES, splat(0))
    store(snrs, bin_count, splat(0))
    for k in range(0, bin_count, LANES):
        noisy, noise = load(power, k), load(tracker.psd, k) * load(noise_ratios, k)
        inverse = 1 / noise
        snr = clip(noisy * inverse, MIN_SNR, MAX_SNR)
        instantaneous_snr = maximum(snr - 1, 0)
        snr_difference = load(features.previous_speech_psd, k) * inverse - instantaneous_snr
        decision_directed_snr = instantaneous_snr + tuning.decision_directed_factor * snr_difference
        log_prior_snr = coarse_log(clip(decision_directed_snr, MIN_SNR, MAX_SNR))
        log_prior_snr += tuning.hmm_snr_weight * (load(hmm_log_snrs, k) - log_prior_snr)
        gain = 1 / (1 + exp(0 - log_prior_snr))
        log_snr, smoothed = coarse_log(snr), load(values, TIME_SMOOTHED_SNR * bin_count + k)
        store(features.previous_speech_psd, k, gain * (gain * noisy + tuning.posterior_variance_weight * noise))
        store(snrs, k, snr)
        store(values, POSTERIOR_SNR * bin_count + k, log_snr)
        store(values, PRIOR_SNR * bin_count + k, log_prior_snr)
        store(values, TIME_SMOOTHED_SNR * bin_count + k, smoothed + step_size * (log_snr - smoothed))
    for k in range(0, bin_count, LANES):
        snr_sum = load(snrs, k - 2) + load(snrs, k - 1) + load(snrs, k) + load(snrs, k + 1) + load(snrs, k + 2)
        store(values, FREQUENCY_SMOOTHED_SNR * bin_count + k, coarse_log(0.2 * snr_sum))

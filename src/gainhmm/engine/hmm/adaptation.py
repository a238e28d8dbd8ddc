"""Recursive EM for the time-varying parameters (eq. 25 and 26), and its extension from gains to spectra."""

import math
from dataclasses import dataclass

from gainhmm.engine.hmm.estimator import Estimate
from gainhmm.engine.hmm.forward import compute_softmax
from gainhmm.engine.hmm.gains import GainEstimates
from gainhmm.engine.hmm.parameters import AdaptiveParameters
from gainhmm.engine.hmm.tables import NOISE_ONLINE_EM, NOISE_PRETRAINED, NOISE_SPP_TRACKER, HmmTables
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import dot
from gainhmm.engine.runtime.memory import LANES, Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import clip, load, log, maximum, reduce_sum, splat, store
from gainhmm.engine.stft.filterbank import DYNAMIC_RANGE, BandSpectrum, Filterbank

INITIAL_LOG_SNR = math.log(10)  # the initial speech level, relative to the first frame
_MIN_PAUSE_S = 0.1  # Sameti et al. adapt only in pauses longer than this
_LOG_PERIODOGRAM_BIAS = 0.5772  # log E[P] − E[log P] for the power P of one bin: the Euler-Mascheroni constant
_FLOOR_WINDOW_S = 1.5  # longer than the intervals between pauses in speech
_MIN_FLOOR_CORRECTION, _CORRECTED_INFORMATION_FRACTION = 1.0, 0.25  # a log gain; of eq. 26's normalizer
_MAX_TILT = 4.0


@dataclass(frozen=True)
class AdaptationTuning:
    min_speech_log_snr: float = 0.5  # lower bound on the speech bias above the noise, so it cannot converge to it
    tracker_gain_decay_s: float = 0.571  # time constant with which a correction of the tracker's gain decays
    online_noise_s: float = 0.834  # time constant of the online EM noise; shorter follows changes, and absorbs speech
    tilt_s: float = 0.102  # time constant with which the speech spectra adapt to the speaker and the microphone
    tilt_decay_s: float = 9.94  # time constant with which that adaptation decays


@step
def _fit_noise_log_gain(hmm: HmmTables, bands: BandSpectrum) -> float:
    """Return the log gain at which the pretrained model's mean spectrum fits the frame."""
    log_ratios = splat(0)
    for b in range(0, hmm.padded_band_count, LANES):
        log_ratios += load(bands.weights, b) * log(load(bands.power, b) / load(hmm.noise.mean_psd, b))
    weight_sum = dot(bands.weights, bands.active_band_mask, hmm.band_count)
    return reduce_sum(log_ratios) / (weight_sum + 1e-9) + math.log(bands.scale)


@step
def initialize_noise_parameters(
    hmm: HmmTables, has_band_per_bin: bool, bands: BandSpectrum, tracked_psd: Float32Array, state: AdaptiveParameters
) -> None:
    """Initialize `state` on the assumption that the first frame is noise. `tracked_psd` is (padded_band_count,)."""
    bias = _LOG_PERIODOGRAM_BIAS if has_band_per_bin else 0.0
    state.noise_gain_means[NOISE_PRETRAINED] = _fit_noise_log_gain(hmm, bands) + bias
    for b in range(0, hmm.padded_band_count, LANES):
        store(state.online_noise_psd, b, bands.scale * load(tracked_psd, b))


@step
def initialize_speech_bias(filterbank: Filterbank, bands: BandSpectrum, state: AdaptiveParameters) -> None:
    """Set `state.speech_bias` to INITIAL_LOG_SNR above the first frame."""
    mean_square = bands.scale * dot(bands.power, filterbank.widths, filterbank.band_count)
    state.speech_bias = math.log(mean_square) + INITIAL_LOG_SNR


@step
def _update_noise_gain_mean(hmm: HmmTables, source: int, error: float, state: AdaptiveParameters) -> None:
    state.noise_frame_counts[source] = hmm.noise.forgetting_factors[source] * state.noise_frame_counts[source] + 1
    state.noise_gain_means[source] += error / state.noise_frame_counts[source]


@step
def update_noise_gain_means(
    hmm: HmmTables, log_joints: Float32Array, noise_log_gains: Float32Array, state: AdaptiveParameters
) -> None:
    """Eq. 25, for each noise source with the posteriors conditional on it, so that an unused source stays current.

    Args:
        log_joints: (composite_count,), log ω of eq. 17.
        noise_log_gains: (composite_count,), the MAP estimates of eq. 11.
    """
    noise, lane_count = hmm.noise, hmm.speech.vector_count * LANES
    posteriors = allocate_scratch(noise.candidate_count * lane_count)
    for index in range(min(noise.online_component_count + 1, noise.candidate_count)):
        is_online, first = index < noise.online_component_count, index * lane_count
        count = lane_count if is_online else noise.candidate_count * lane_count - first
        compute_softmax(log_joints + first, posteriors, count)
        error = dot(posteriors, noise_log_gains + first, count)
        _update_noise_gain_mean(hmm, index if is_online else NOISE_PRETRAINED, error, state)


@step
def apply_noise_level_floor(hmm: HmmTables, hop_s: float, bands: BandSpectrum, state: AdaptiveParameters) -> None:
    """Bound the pretrained model's gain mean from below, by the minimum fitted log gain of the recent frames.

    Eq. 25 never raises a mean that is so low that noise is classified as speech, as it is after a fade-in. Eq. 26
    has then been fitted to that noise, so a large correction also discounts its past.
    """
    minima = state.min_frame_levels
    minima[0] = min(minima[0], _fit_noise_log_gain(hmm, bands))
    state.window_elapsed_s += hop_s
    if state.window_elapsed_s >= _FLOOR_WINDOW_S:
        state.window_elapsed_s, minima[0], minima[1] = 0, math.inf, minima[0]
    floor = min(minima[0], minima[1])
    if floor > state.noise_gain_means[NOISE_PRETRAINED] + _MIN_FLOOR_CORRECTION:
        state.speech_fisher_information *= _CORRECTED_INFORMATION_FRACTION
    state.noise_gain_means[NOISE_PRETRAINED] = max(state.noise_gain_means[NOISE_PRETRAINED], floor)


@step
def update_speech_bias(
    hmm: HmmTables,
    forgetting_factor: float,
    weight_by_speech: bool,
    posteriors: Float32Array,
    precisions: Float32Array,
    gains: GainEstimates,
    state: AdaptiveParameters,
) -> None:
    """Eq. 26.

    Args:
        weight_by_speech: Weight each composite state by its speech power ratio, so that a pause has no effect. This
            is not in the paper.
        posteriors: (composite_count,), summing to 1.
        precisions: (vector_count, 16), of the speech candidates' gain priors.
    """
    lane_count = hmm.speech.vector_count * LANES
    information = gradient = speech_weight = splat(0)
    for noise_index in range(hmm.noise.candidate_count):
        for lane in range(0, lane_count, LANES):
            i = noise_index * lane_count + lane
            weight = load(posteriors, i) * (load(gains.speech_power_ratios, i) if weight_by_speech else splat(1))
            speech_weight += weight
            information += weight * load(precisions, lane)
            gradient += weight * load(precisions, lane) * load(gains.speech_log_gains, i)
    decay = 1 - (1 - forgetting_factor) * reduce_sum(speech_weight)
    state.speech_fisher_information = decay * state.speech_fisher_information + reduce_sum(information)
    state.speech_bias += reduce_sum(gradient) / (state.speech_fisher_information + (0.1 if weight_by_speech else 0.0))


@step
def apply_speech_bias_floor(tuning: AdaptationTuning, noise_power: float, state: AdaptiveParameters) -> None:
    """Keep `state.speech_bias` above `noise_power`, a mean square."""
    state.speech_bias = max(state.speech_bias, math.log(noise_power) + tuning.min_speech_log_snr)


@step
def update_spectra(
    filterbank: Filterbank,
    tuning: AdaptationTuning,
    frame_count: int,
    bands: BandSpectrum,
    estimate: Estimate,
    state: AdaptiveParameters,
) -> None:
    """Move `online_noise_psd` towards the expected noise power, and `speech_tilt` along the likelihood's gradient."""
    hop_s, gain_means, scale = filterbank.hop_s, state.noise_gain_means, bands.scale
    step_size = min(max(hop_s / tuning.online_noise_s, 1 / (frame_count + 2)), 1.0)
    decay = (1 - step_size) * math.exp(gain_means[NOISE_ONLINE_EM])
    gain_means[NOISE_ONLINE_EM] = 0
    gain_means[NOISE_SPP_TRACKER] *= max(1 - hop_s / tuning.tracker_gain_decay_s, 0.0)
    for b in range(0, filterbank.padded_band_count, LANES):
        gain, power, noise = load(estimate.wiener_gain, b), load(bands.power, b), load(estimate.noise_psd, b)
        noise_gain = maximum(1 - gain, 1e-6)
        expected_noise = noise_gain * noise_gain * power + gain * noise
        psd = decay * load(state.online_noise_psd, b) + step_size * scale * expected_noise
        store(state.online_noise_psd, b, clip(psd, scale / DYNAMIC_RANGE, scale * DYNAMIC_RANGE))
        gradient = load(bands.active_band_mask, b) * gain * clip(power * noise_gain / noise - 1, -1, 2)
        tilt = (1 - hop_s / tuning.tilt_decay_s) * load(state.speech_tilt, b) + hop_s / tuning.tilt_s * gradient
        store(state.speech_tilt, b, clip(tilt, -_MAX_TILT, _MAX_TILT))


@step
def shift_noise_gain_means(log_gain: float, state: AdaptiveParameters) -> None:
    """Add `log_gain` to the gain means of the sources that do not follow the SPP tracker."""
    state.noise_gain_means[NOISE_ONLINE_EM] += log_gain
    state.noise_gain_means[NOISE_PRETRAINED] += log_gain


@step
def update_noise_gain_in_pause(
    hmm: HmmTables, filterbank: Filterbank, bands: BandSpectrum, is_pause: bool, state: AdaptiveParameters
) -> None:
    """Ref. C: move the pretrained model's gain mean towards the input level, once a pause has lasted 100 ms."""
    widths, band_count = filterbank.widths, filterbank.band_count
    state.pause_s = state.pause_s + filterbank.hop_s if is_pause else 0.0
    if state.pause_s > _MIN_PAUSE_S:
        ratio = dot(bands.power, widths, band_count) / dot(hmm.noise.mean_psd, widths, band_count)
        error = math.log(bands.scale * ratio) - state.noise_gain_means[NOISE_PRETRAINED]
        _update_noise_gain_mean(hmm, NOISE_PRETRAINED, error, state)

"""Preselection of the components for which eq. 11 is solved. In `paper` the candidates include every component."""

import math
from dataclasses import dataclass

import numpy as np

from gainhmm.engine.hmm.parameters import AdaptiveParameters
from gainhmm.engine.hmm.tables import LOG_ZERO, NOISE_ONLINE_EM, NOISE_PRETRAINED, NOISE_SPP_TRACKER, HmmTables
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import fill, multiply_banded, transpose
from gainhmm.engine.runtime.memory import LANES, Float32Array, Int32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import (
    Vector,
    clip,
    even_lanes,
    exp,
    load,
    log,
    maximum,
    minimum,
    odd_lanes,
    reduce_sum,
    splat,
    store,
    where_less,
)
from gainhmm.engine.stft.filterbank import DYNAMIC_RANGE, BandSpectrum

_MAX_LOG_GAIN = 85.0  # within the range of float32


@dataclass(frozen=True)
class PreselectionTuning:
    subtraction_floor: float = 0.0486  # floor of the spectral subtraction estimate, as a fraction of the noise
    fit_weight: float = 0.126  # weight of a component's squared log error against its log prior
    overshoot_weight: float = 4.52  # relative weight of the error where a component exceeds the noisy spectrum
    max_noise_log_error: float = 1.21  # limit on the error of a band above a noise component, which may contain speech


@dataclass(frozen=True)
class NoiseCandidates:
    psds: Float32Array  # (candidate_count, padded_band_count): at the mean of the gain prior
    states: Int32Array  # (candidate_count,)
    log_weights: Float32Array  # (candidate_count,)


@dataclass(frozen=True)
class SpeechCandidates:
    psds: Float32Array  # (vector_count, padded_band_count, 16): at the mean of the gain prior, with the bias
    components: Int32Array  # (vector_count, 16): indices into `SpeechTable`
    precisions: Float32Array  # (vector_count, 16): of the gain prior
    initial_log_gains: Float32Array  # (vector_count, 16): the starting point for eq. 11


def create_noise_candidates(hmm: HmmTables) -> NoiseCandidates:
    count = hmm.noise.candidate_count
    return NoiseCandidates(allocate_zeros(count, hmm.band_count), np.zeros(count, np.int32), allocate_zeros(count))


def create_speech_candidates(hmm: HmmTables) -> SpeechCandidates:
    shape = (hmm.speech.vector_count, LANES)
    psds = allocate_zeros(hmm.speech.vector_count, hmm.padded_band_count, LANES)
    return SpeechCandidates(psds, np.zeros(shape, np.int32), allocate_zeros(*shape), allocate_zeros(*shape))


@step
def _set_noise_candidate(
    hmm: HmmTables,
    index: int,
    psd: Float32Array,
    log_gain: float,
    state: int,
    log_weight: float,
    candidates: NoiseCandidates,
) -> None:
    target = candidates.psds + index * hmm.padded_band_count
    gain = math.exp(min(max(log_gain, -_MAX_LOG_GAIN), _MAX_LOG_GAIN))
    for b in range(0, hmm.padded_band_count, LANES):
        store(target, b, clip(gain * load(psd, b), 1 / DYNAMIC_RANGE, DYNAMIC_RANGE))
    candidates.states[index], candidates.log_weights[index] = state, log_weight


@step
def _score_noise_components(
    hmm: HmmTables, tuning: PreselectionTuning, bands: BandSpectrum, log_gain: float, scores: Float32Array
) -> None:
    """Write each pretrained component's score to `scores`: its log weight less its log-spectral error."""
    noise, band_count, target = hmm.noise, hmm.band_count, allocate_scratch(hmm.padded_band_count)
    for b in range(0, band_count, LANES):
        store(target, b, log(load(bands.power, b)) - log_gain)
    for c in range(0, noise.padded_component_count, LANES):
        log_psds, cost = noise.log_psds + c * band_count, splat(0)
        for b in range(band_count):
            error = minimum(target[b] - load(log_psds, b * LANES), tuning.max_noise_log_error)
            cost += bands.weights[b] * error * error
        store(scores, c, load(noise.log_weights, c) - tuning.fit_weight * cost)


@step
def select_noise_components(
    hmm: HmmTables,
    tuning: PreselectionTuning,
    bands: BandSpectrum,
    parameters: AdaptiveParameters,
    tracked_psd: Float32Array,
    model_log_odds: float,
    candidates: NoiseCandidates,
) -> None:
    """Set `candidates` to the online components, followed by the best pretrained ones.

    Args:
        tracked_psd: (padded_band_count,), the SPP tracker's estimate.
        model_log_odds: The prior log odds of the pretrained components against the online ones.
    """
    noise, gain_means, log_scale = hmm.noise, parameters.noise_gain_means, math.log(bands.scale)
    online_count, padded_band_count = noise.online_component_count, hmm.padded_band_count
    if online_count > NOISE_SPP_TRACKER:
        source = NOISE_SPP_TRACKER
        _set_noise_candidate(hmm, source, tracked_psd, gain_means[source], source, noise.log_priors[source], candidates)
    if online_count > NOISE_ONLINE_EM:
        source, psd = NOISE_ONLINE_EM, parameters.online_noise_psd
        log_prior = noise.log_priors[source]
        _set_noise_candidate(hmm, source, psd, gain_means[source] - log_scale, source, log_prior, candidates)
    if noise.candidate_count == online_count:
        return
    log_gain, scores = gain_means[NOISE_PRETRAINED] - log_scale, allocate_scratch(noise.padded_component_count)
    _score_noise_components(hmm, tuning, bands, log_gain, scores)
    model_log_prior = noise.log_priors[NOISE_PRETRAINED] + model_log_odds
    for index in range(online_count, noise.candidate_count):
        best = 0
        for c in range(noise.padded_component_count):
            if scores[c] > scores[best]:
                best = c
        scores[best] = 2 * LOG_ZERO
        psd, log_weight = noise.psds + best * padded_band_count, noise.log_weights[best] + model_log_prior
        _set_noise_candidate(hmm, index, psd, log_gain, noise.states[best], log_weight, candidates)
        if online_count:  # above the model's bandwidth, use the tracker's estimate
            psd = candidates.psds + index * padded_band_count
            for b in range(0, hmm.band_count, LANES):
                store(psd, b, where_less(0, load(noise.model_band_mask, b), load(psd, b), load(tracked_psd, b)))


@step
def _compute_expected_noise(
    hmm: HmmTables, predicted: Float32Array, candidates: NoiseCandidates, noise_psd: Float32Array
) -> None:
    """Write the mean of the candidates' spectra, weighted by their `predicted` probabilities, to `noise_psd`."""
    band_count, state_count, normalizer = hmm.padded_band_count, hmm.speech.padded_state_count, np.float32(0)
    fill(noise_psd, band_count, 0.0)
    for index in range(hmm.noise.candidate_count):
        probabilities = splat(0)
        for s in range(0, state_count, LANES):
            probabilities += load(predicted, candidates.states[index] * state_count + s)
        weight = reduce_sum(probabilities)
        normalizer += weight
        for b in range(0, band_count, LANES):
            store(noise_psd, b, load(noise_psd, b) + weight * load(candidates.psds, index * band_count + b))
    for b in range(0, band_count, LANES):
        store(noise_psd, b, load(noise_psd, b) / normalizer)


@step
def _compute_fit_targets(
    hmm: HmmTables,
    tuning: PreselectionTuning,
    bands: BandSpectrum,
    noise_psd: Float32Array,
    speech_tilt: Float32Array,
    log_level: float,
    targets: Float32Array,
) -> float:
    """Compute what the speech components are fitted to, on pairs of bands, and return the sum of the fit weights.

    Args:
        targets: Output, with space for 4 × padded_band_count values. It receives four rows of padded_band_count / 2:
            the log spectral subtraction estimate, its fit weights, the log noisy spectrum, and its overshoot weights.
    """
    band_count, weight_sum = hmm.padded_band_count, splat(0)
    for b in range(0, band_count, LANES):
        power, noise, weight = load(bands.power, b), load(noise_psd, b), load(bands.weights, b)
        speech = maximum(power - noise, tuning.subtraction_floor * noise)
        wiener_gain = speech / (speech + noise)
        offset, fit_weights = load(speech_tilt, b) + log_level, tuning.fit_weight * weight * wiener_gain * wiener_gain
        weight_sum += fit_weights
        store(targets, b, 0.5 * (log(speech) - offset))
        store(targets, band_count + b, fit_weights)
        store(targets, 2 * band_count + b, 0.5 * (log(speech + noise) - offset))
        store(targets, 3 * band_count + b, tuning.overshoot_weight * (tuning.fit_weight * weight - fit_weights))
    for i in range(0, 2 * band_count, LANES):
        low, high = load(targets, 2 * i), load(targets, 2 * i + LANES)
        store(targets, i, even_lanes(low, high) + odd_lanes(low, high))
    return reduce_sum(weight_sum)


@step
def _score_speech_group(
    hmm: HmmTables, group: int, targets: Float32Array, weight_sum: float, log_state_priors: Float32Array
) -> tuple[Vector, Vector]:
    """Return the score and the log gain of each component of `group`, from a least-squares fit to `targets`."""
    speech, pair_count, first = hmm.speech, hmm.padded_band_count >> 1, group * LANES
    log_estimate, fit_weights = targets, targets + pair_count
    log_noisy, overshoot_weights = targets + 2 * pair_count, targets + 3 * pair_count
    log_psds = speech.coarse_log_psds + first * pair_count
    error_sum = squared_error = overshoot = splat(0)
    for b in range(pair_count):
        error = log_estimate[b] - load(log_psds, b * LANES)
        error_sum += fit_weights[b] * error
        squared_error += fit_weights[b] * error * error
    log_gain = error_sum / (weight_sum + 0.5 * load(speech.precisions, first))
    for b in range(pair_count):
        excess = maximum(load(log_psds, b * LANES) + log_gain - log_noisy[b], 0)
        overshoot += overshoot_weights[b] * excess * excess
    log_prior = load(log_state_priors, first) + load(speech.log_weights, first)
    return log_prior - squared_error + log_gain * error_sum - overshoot, log_gain


@step
def _gather_speech_psds(
    hmm: HmmTables, vector_index: int, speech_tilt: Float32Array, log_level: float, candidates: SpeechCandidates
) -> None:
    band_count, first = hmm.padded_band_count, vector_index * LANES
    psds, components = candidates.psds + first * band_count, candidates.components + first
    for b in range(0, band_count, LANES):
        gain = exp(load(speech_tilt, b) + log_level)
        for lane in range(LANES):
            store(psds, lane * band_count + b, gain * load(hmm.speech.psds, components[lane] * band_count + b))
    for lane in range(LANES):
        candidates.precisions[first + lane] = hmm.speech.precisions[components[lane]]
    transpose(psds, band_count)


@step
def select_speech_components(
    hmm: HmmTables,
    tuning: PreselectionTuning,
    bands: BandSpectrum,
    parameters: AdaptiveParameters,
    predicted: Float32Array,
    noise_candidates: NoiseCandidates,
    candidates: SpeechCandidates,
) -> None:
    """Set `candidates`. Each lane keeps the best component of its subset of the groups, which needs no sorting.

    Args:
        predicted: (noise state_count, padded_state_count), γ of eq. 15.
    """
    speech, log_level = hmm.speech, parameters.speech_bias - math.log(bands.scale)
    noise_psd, targets = allocate_scratch(hmm.padded_band_count), allocate_scratch(4 * hmm.padded_band_count)
    state_priors, log_priors = allocate_scratch(speech.padded_state_count), allocate_scratch(speech.group_count * LANES)
    group_indices = allocate_scratch(LANES)
    _compute_expected_noise(hmm, predicted, noise_candidates, noise_psd)
    weight_sum = _compute_fit_targets(hmm, tuning, bands, noise_psd, parameters.speech_tilt, log_level, targets)
    for s in range(0, speech.padded_state_count, LANES):
        probability = splat(0)
        for noise_state in range(hmm.noise.state_count):
            probability += load(predicted, noise_state * speech.padded_state_count + s)
        store(state_priors, s, log(probability))
    multiply_banded(speech.states_to_components, state_priors, log_priors)

    for index in range(speech.vector_count):
        best_score, best_group, best_log_gain = splat(2 * LOG_ZERO), splat(index), splat(0)
        for group in range(index, speech.group_count, speech.vector_count):
            score, log_gain = _score_speech_group(hmm, group, targets, weight_sum, log_priors)
            best_group = where_less(best_score, score, group, best_group)
            best_log_gain = where_less(best_score, score, log_gain, best_log_gain)
            best_score = maximum(score, best_score)
        store(candidates.initial_log_gains, index * LANES, best_log_gain)
        store(group_indices, 0, best_group)
        for lane in range(LANES):
            candidates.components[index * LANES + lane] = int(group_indices[lane]) * LANES + lane
        _gather_speech_psds(hmm, index, parameters.speech_tilt, log_level, candidates)

"""Projection of the speech and noise models onto the bands of one sample rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gainhmm.engine.hmm.tables import LOG_ZERO, NoiseTable, SpeechTable
from gainhmm.engine.runtime.linalg import create_banded_matrix
from gainhmm.engine.runtime.memory import LANES, FloatArray, pad_to_vectors, round_up
from gainhmm.engine.stft.grid import Bands
from gainhmm.models import GRID_HZ, Model, NoiseModel, SpeechModel
from gainhmm.presets import FIXED_GAIN_VARIANCES, GainPrior, RuntimeSettings

_MAX_LOG_PSD = 30.0  # keeps a spectrum within float32 at any gain
_PRETRAINED_CANDIDATE_COUNT = 3  # pretrained noise components that are preselected, with online noise estimation
_MIN_TRANSITION_PROBABILITY = 1e-12  # keeps every state reachable
_ONLINE_COMPONENT_COUNTS = {"model": 0, "minimum statistics": 1, "blind": 2}


@dataclass(frozen=True)
class PriorTuning:
    extra_speech_variance: float = 2.0  # added to each speech log gain's; higher follows levels, lower rejects noise
    extra_model_variance: float = 0.3  # added to the variance of the pretrained noise model's log gain
    tracker_variance: float = 0.167  # of the tracked noise's log gain; higher follows bursts, and absorbs weak speech
    online_noise_variance: float = 0.633  # the same, for the online EM noise
    online_noise_log_odds: float = 2.72  # prior log odds of the online EM noise against the tracked noise
    noise_switch_probability: float = 0.128  # of a transition to each other noise source, per frame
    model_forgetting_factor: float = 0.55  # of eq. 25, for the pretrained noise model


def _get_gain_variance(prior: GainPrior, trained_variance: Any) -> Any:
    if prior in FIXED_GAIN_VARIANCES:
        return np.full_like(trained_variance, FIXED_GAIN_VARIANCES[prior], float)
    return np.asarray(trained_variance)


def _interpolate_to_bins(model: Model, frequencies: FloatArray) -> FloatArray:
    """Return (component_count, bin_count). Above the model's bandwidth, a spectrum keeps its last value."""
    spectra = model.spectra.reshape(model.weights.size, -1)
    model_frequencies = GRID_HZ * np.arange(spectra.shape[1])
    return np.array([np.interp(frequencies, model_frequencies, spectrum) for spectrum in spectra])


def _average_into_bands(spectra: FloatArray, bands: Bands) -> FloatArray:
    """The part of a band above Nyquist takes the value of the last bin."""
    coverage = bands.means.sum(axis=0)
    return spectra @ bands.means + (1 - coverage).clip(0) * spectra[..., -1:]


def _arrange_in_groups(psds: FloatArray) -> FloatArray:
    """From (component_count, band_count) to (group_count, band_count, 16)."""
    return pad_to_vectors(psds.T).reshape(psds.shape[1], -1, LANES).swapaxes(0, 1).astype(float)


def create_speech_table(
    frequencies: FloatArray, bands: Bands, settings: RuntimeSettings, tuning: PriorTuning, model: SpeechModel
) -> SpeechTable:
    """`frequencies` (bin_count,) is in Hz."""
    is_online, weights = settings.online_noise_estimation, model.weights.ravel()
    log_psds = np.log(_average_into_bands(_interpolate_to_bins(model, frequencies), bands))
    log_psds += model.gain_mean.reshape(-1, 1)
    trained_variances = model.gain_variance.ravel() + is_online * tuning.extra_speech_variance
    variances = _get_gain_variance(settings.speech_gain, trained_variances)

    # The last lane has only the component with the lowest power, so that silence is always preselected.
    used = np.flatnonzero(weights)
    silence = used[np.argmin(np.exp(log_psds[used]) @ bands.widths)]
    others = used[used != silence]
    group_count = max(-(-len(others) // (LANES - 1)), 1)
    indices = np.full((group_count, LANES), -1)
    indices[:, :-1].flat[: len(others)], indices[0, -1] = others, silence
    is_occupied = indices.ravel() >= 0
    order = np.where(is_occupied, indices.ravel(), silence)

    states, log_psds, variances = order // model.mixtures, log_psds[order], variances[order]
    transitions = model.transitions + _MIN_TRANSITION_PROBABILITY
    reversed_transitions = transitions.T * model.stationary_distribution
    coarse_log_psds = pad_to_vectors(log_psds).reshape(len(order), -1, 2).mean(axis=2)
    return SpeechTable(
        group_count=group_count,
        vector_count=1 if is_online else group_count,
        padded_state_count=round_up(model.states),
        psds=pad_to_vectors(np.exp(log_psds.clip(-_MAX_LOG_PSD, _MAX_LOG_PSD))),
        coarse_log_psds=pad_to_vectors(_arrange_in_groups(coarse_log_psds)),
        precisions=pad_to_vectors(1 / variances),
        log_weights=pad_to_vectors(np.where(is_occupied, np.log(weights[order] / np.sqrt(variances)), LOG_ZERO)),
        states=states.astype(np.int32),
        states_to_components=create_banded_matrix(np.eye(model.states)[:, states]),
        transitions=create_banded_matrix(transitions),
        reversed_transitions=create_banded_matrix(
            reversed_transitions / reversed_transitions.sum(axis=1, keepdims=True)
        ),
    )


def _make_noise_transitions(online_count: int, model: NoiseModel | None, switch_probability: float) -> FloatArray:
    """The online states come first. `switch_probability` is that of a transition to each other source."""
    entry_distributions = [np.ones(1)] * online_count + ([model.stationary_distribution] if model else [])
    sources = np.repeat(np.arange(len(entry_distributions)), [len(each) for each in entry_distributions])
    within_source = np.eye(len(sources))
    if model:
        within_source[online_count:, online_count:] = model.transitions + _MIN_TRANSITION_PROBABILITY
    between_sources = (sources[:, None] != sources) * np.concatenate(entry_distributions)
    stay_probability = 1 - switch_probability * (len(entry_distributions) - 1)
    return stay_probability * within_source + switch_probability * between_sources


def create_noise_table(
    frequencies: FloatArray, bands: Bands, settings: RuntimeSettings, tuning: PriorTuning, model: NoiseModel | None
) -> NoiseTable:
    """`frequencies` (bin_count,) is in Hz."""
    is_online, online_count = settings.online_noise_estimation, _ONLINE_COMPONENT_COUNTS[settings.noise_source]
    transitions = _make_noise_transitions(online_count, model, tuning.noise_switch_probability)
    model_variance = float(model.gain_variance) + is_online * tuning.extra_model_variance if model else 1.0
    trained_variances = [tuning.tracker_variance, tuning.online_noise_variance, model_variance]
    variances = _get_gain_variance(settings.noise_gain, trained_variances)
    log_odds = is_online * np.array([0, tuning.online_noise_log_odds, 0])
    model_forgetting_factor = tuning.model_forgetting_factor if is_online else settings.noise_memory

    spectra = _interpolate_to_bins(model, frequencies) if model else np.zeros((0, len(frequencies)))
    weights = model.weights.ravel() if model else np.zeros(0)
    used = np.flatnonzero(weights)
    weights, spectra, states = weights[used], spectra[used], used // (model.mixtures if model else 1)
    mean_spectrum = (weights * model.stationary_distribution[states]) @ spectra if model else np.ones(len(frequencies))
    psds = _average_into_bands(spectra, bands)
    return NoiseTable(
        online_component_count=online_count,
        candidate_count=online_count + (min(len(used), _PRETRAINED_CANDIDATE_COUNT) if is_online else len(used)),
        state_count=len(transitions),
        transitions=transitions.astype(np.float32),
        precisions=pad_to_vectors(1 / variances),
        log_priors=pad_to_vectors(log_odds - 0.5 * np.log(variances)),
        forgetting_factors=pad_to_vectors([settings.noise_memory, settings.noise_memory, model_forgetting_factor]),
        padded_component_count=round_up(len(used)),
        psds=pad_to_vectors(psds, 1),
        log_psds=pad_to_vectors(_arrange_in_groups(np.log(psds))),
        log_weights=pad_to_vectors(np.log(weights), LOG_ZERO),
        states=(online_count + states).astype(np.int32),
        model_band_mask=pad_to_vectors(bands.centers < (model.bandwidth if model else 0)),
        mean_psd=pad_to_vectors(_average_into_bands(mean_spectrum, bands), 1),
    )

"""The analysis stage: from a frame's samples to the HMM's estimates and the features, in the order of the steps."""

from dataclasses import dataclass

from gainhmm.engine.filters import bin_features, frame_features, speaker_level
from gainhmm.engine.filters.bin_features import HARMONICITY, POSTERIOR_SNR, get_bin_feature
from gainhmm.engine.hmm import adaptation, confidence, estimator, forward, gains, preselection
from gainhmm.engine.hmm.parameters import AdaptiveParameters, create_adaptive_parameters
from gainhmm.engine.hmm.tables import NOISE_PRETRAINED, HmmTables
from gainhmm.engine.noise import minimum_statistics, spp_tracker
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, dot, fill
from gainhmm.engine.runtime.memory import Float32Array, FloatArray
from gainhmm.engine.stft import pitch
from gainhmm.engine.stft.filterbank import (
    BandSpectrum,
    BandwidthTuning,
    Filterbank,
    compute_band_power,
    create_band_spectrum,
    update_active_bands,
)
from gainhmm.engine.stft.framing import HOPS_PER_FRAME, Framing, InputBuffer, Spectrum, compute_spectrum, get_power

VAD_SPEECH, VAD_PAUSE, VAD_UNKNOWN = 0, 1, -1  # the decision of an external voice activity detector


@dataclass(frozen=True)
class AnalysisConfig:
    iteration_count: int  # Newton steps for eq. 11
    speech_forgetting_factor: float  # of eq. 26
    is_speech_level_known: bool
    use_speech_hmm: bool
    adapt_continuously: bool  # eq. 25 and 26
    adapt_in_pauses: bool
    has_noise_level_floor: bool
    online_noise_estimation: bool  # enables every step that is not in the paper
    use_minimum_statistics: bool
    suppress_background_speech: bool


@dataclass(frozen=True)
class AnalysisTables:
    config: AnalysisConfig
    framing: Framing
    filterbank: Filterbank
    pitch: pitch.PitchTables
    hmm: HmmTables
    bandwidth_tuning: BandwidthTuning
    tracker_tuning: spp_tracker.TrackerTuning
    confidence_tuning: confidence.ConfidenceTuning
    preselection_tuning: preselection.PreselectionTuning
    estimator_tuning: estimator.EstimatorTuning
    adaptation_tuning: adaptation.AdaptationTuning
    bin_feature_tuning: bin_features.BinFeatureTuning
    speaker_tuning: speaker_level.SpeakerTuning


@dataclass
class AnalysisState:
    """The state and the latest output of each step, for one channel."""

    frame_count: int  # frames that have updated the parameters
    is_time_reversed: bool
    bands: BandSpectrum
    tracker: spp_tracker.TrackerState
    minimum_statistics: minimum_statistics.MinimumStatistics
    model_confidence: confidence.ModelConfidence
    parameters: AdaptiveParameters
    noise_candidates: preselection.NoiseCandidates
    speech_candidates: preselection.SpeechCandidates
    gains: gains.GainEstimates
    forward: forward.ForwardState
    estimate: estimator.Estimate
    levels: estimator.SignalLevels
    pitch: pitch.PitchState
    bin_features: bin_features.BinFeatures
    frame_features: frame_features.FrameFeatures
    speaker: speaker_level.SpeakerLevel


def create_analysis_state(tables: AnalysisTables, speech_distribution: FloatArray, speech_bias: float) -> AnalysisState:
    """`speech_distribution` (state_count,) and `speech_bias`, a log power, initialize the speech HMM."""
    config, filterbank, hmm = tables.config, tables.filterbank, tables.hmm
    bin_count = tables.framing.fft.half_size + 1
    return AnalysisState(
        frame_count=0,
        is_time_reversed=False,
        bands=create_band_spectrum(filterbank),
        tracker=spp_tracker.create_tracker_state(filterbank),
        minimum_statistics=minimum_statistics.create_minimum_statistics(bin_count * config.use_minimum_statistics),
        model_confidence=confidence.ModelConfidence(0, 0),
        parameters=create_adaptive_parameters(hmm, speech_bias),
        noise_candidates=preselection.create_noise_candidates(hmm),
        speech_candidates=preselection.create_speech_candidates(hmm),
        gains=gains.create_gain_estimates(hmm),
        forward=forward.create_forward_state(hmm, speech_distribution),
        estimate=estimator.create_estimate(hmm),
        levels=estimator.SignalLevels(),
        pitch=pitch.create_pitch_state(),
        bin_features=bin_features.create_bin_features(bin_count * config.online_noise_estimation),
        frame_features=frame_features.create_frame_features(),
        speaker=speaker_level.create_speaker_level(),
    )


@step
def _measure_frame(tables: AnalysisTables, power: Float32Array, is_complete: bool, state: AnalysisState) -> None:
    """Compute the band spectra of the input and of the tracked noise. The first frame initializes the estimates."""
    config, filterbank, bands, tracker = tables.config, tables.filterbank, state.bands, state.tracker
    compute_band_power(filterbank, power, bands)
    if config.online_noise_estimation:
        update_active_bands(filterbank, tables.bandwidth_tuning, state.frame_count, bands)
    if tables.hmm.noise.online_component_count:
        if state.frame_count == 0:
            spp_tracker.initialize_tracker(filterbank, power, tracker)
        if config.use_minimum_statistics and is_complete:
            minimum_statistics.update_minimum_statistics(state.minimum_statistics, power, tracker.psd)
        spp_tracker.compute_band_noise_psd(filterbank, bands.scale, tracker)
    if state.frame_count == 0:
        has_band_per_bin = not config.online_noise_estimation
        adaptation.initialize_noise_parameters(tables.hmm, has_band_per_bin, bands, tracker.band_psd, state.parameters)
        if not config.is_speech_level_known:
            adaptation.initialize_speech_bias(filterbank, bands, state.parameters)


@step
def _run_hmm(tables: AnalysisTables, state: AnalysisState) -> None:
    """Eq. 10 to 19."""
    hmm, bands, tracked_psd, parameters = tables.hmm, state.bands, state.tracker.band_psd, state.parameters
    speech, noise, posteriors = state.speech_candidates, state.noise_candidates, state.forward.posteriors
    forward.predict_states(hmm, state.is_time_reversed, state.forward)
    model_log_odds = 0.0
    if 0 < hmm.noise.online_component_count < hmm.noise.candidate_count:
        hop_s, model_confidence = tables.filterbank.hop_s, state.model_confidence
        confidence.update_model_confidence(
            hmm, tables.confidence_tuning, hop_s, state.frame_count, bands.weights, tracked_psd, model_confidence
        )
        model_log_odds = confidence.get_model_log_odds(tables.confidence_tuning, model_confidence)
    tuning = tables.preselection_tuning
    preselection.select_noise_components(hmm, tuning, bands, parameters, tracked_psd, model_log_odds, noise)
    preselection.select_speech_components(hmm, tuning, bands, parameters, state.forward.predicted, noise, speech)
    forward.compute_log_priors(hmm, speech, noise, state.forward)
    gains.solve_gains(hmm, tables.config.iteration_count, bands, speech, noise, state.forward.log_joints, state.gains)
    forward.compute_state_posteriors(hmm, speech, noise, state.gains.log_likelihoods, state.forward)
    estimator.compute_noise_psd(hmm, noise, state.gains, state.forward, state.estimate)
    estimator.compute_probabilities(hmm, tables.estimator_tuning, state.gains, posteriors, state.estimate)
    estimator.compute_wiener_gain(hmm, speech, noise, state.gains, posteriors, state.estimate.wiener_gain)


@step
def _compute_features(tables: AnalysisTables, power: Float32Array, state: AnalysisState) -> None:
    filterbank, bands, tracker, estimate = tables.filterbank, state.bands, state.tracker, state.estimate
    per_bin, per_frame, model_confidence = state.bin_features, state.frame_features, state.model_confidence.confidence
    startup_weight = spp_tracker.get_startup_weight(filterbank, tables.tracker_tuning, state.frame_count)
    bin_features.compute_bin_features(filterbank, tables.bin_feature_tuning, power, tracker, estimate, per_bin)
    log_snr = get_bin_feature(filterbank, per_bin, POSTERIOR_SNR)
    harmonicity = get_bin_feature(filterbank, per_bin, HARMONICITY)
    pitch.estimate_harmonicity(tables.pitch, log_snr, state.frame_count, startup_weight, state.pitch, harmonicity)
    frame_features.compute_band_features(filterbank, bands, tracker, estimate, per_bin, per_frame)
    frame_features.compute_global_features(
        filterbank,
        bands,
        tracker,
        estimate,
        state.levels,
        state.pitch.voicing,
        startup_weight,
        model_confidence,
        per_frame,
    )
    if tables.config.suppress_background_speech:
        frame_power = bands.scale * dot(bands.power, filterbank.widths, filterbank.band_count)
        speaker_level.update_speaker_level(
            tables.speaker_tuning, filterbank.hop_s, state.levels.instantaneous_speech_power, frame_power, state.speaker
        )
    noise = tables.hmm.noise
    if tables.config.use_speech_hmm and noise.candidate_count > noise.online_component_count:
        gain_mean = state.parameters.noise_gain_means[NOISE_PRETRAINED]
        frame_features.compute_noise_model_features(
            noise, bands, tracker, estimate, gain_mean, model_confidence, per_frame
        )


@step
def _update_parameters(tables: AnalysisTables, vad_decision: int, state: AnalysisState) -> None:
    """Eq. 25 and 26, or the rule of Ref. C."""
    config, hmm, filterbank, tuning = tables.config, tables.hmm, tables.filterbank, tables.adaptation_tuning
    bands, parameters, is_online = state.bands, state.parameters, config.online_noise_estimation
    if config.adapt_continuously and config.use_speech_hmm:
        posteriors, precisions = state.forward.posteriors, state.speech_candidates.precisions
        adaptation.update_noise_gain_means(hmm, state.forward.log_joints, state.gains.noise_log_gains, parameters)
        adaptation.update_speech_bias(
            hmm, config.speech_forgetting_factor, is_online, posteriors, precisions, state.gains, parameters
        )
        if is_online:
            adaptation.apply_speech_bias_floor(tuning, state.levels.noise_power, parameters)
            adaptation.update_spectra(filterbank, tuning, state.frame_count, bands, state.estimate, parameters)
        elif config.has_noise_level_floor and not hmm.noise.online_component_count:
            adaptation.apply_noise_level_floor(hmm, filterbank.hop_s, bands, parameters)
    if config.adapt_in_pauses:
        presence = state.estimate.speech_presence_probability
        is_pause = presence < 0.5 if vad_decision == VAD_UNKNOWN else vad_decision == VAD_PAUSE
        adaptation.update_noise_gain_in_pause(hmm, filterbank, bands, is_pause, parameters)


@step
def _update_noise_tracker(tables: AnalysisTables, power: Float32Array, state: AnalysisState) -> None:
    filterbank, tuning, frame_count = tables.filterbank, tables.tracker_tuning, state.frame_count
    bands, tracker, estimate = state.bands, state.tracker, state.estimate
    spp_tracker.advance_minimum_window(filterbank, tuning, frame_count, state.pitch.voicing, tracker)
    presence = estimate.speech_presence_probability
    spp_tracker.update_noise_psd(
        filterbank, tuning, frame_count, power, bands.scale, presence, estimate.wiener_gain, tracker
    )
    log_gain = spp_tracker.correct_startup_noise(
        filterbank, tuning, frame_count, bands.power, estimate.noise_psd, tracker
    )
    adaptation.shift_noise_gain_means(log_gain, state.parameters)


@step
def analyze_frame(
    tables: AnalysisTables,
    input_buffer: InputBuffer,
    frame_index: int,
    vad_decision: int,
    spectrum: Spectrum,
    state: AnalysisState,
) -> bool:
    """Write the spectrum of frame `frame_index` to `spectrum`, and update `state` with it.

    Args:
        vad_decision: VAD_SPEECH, VAD_PAUSE or VAD_UNKNOWN. Only `adapt_in_pauses` uses it.

    Returns:
        False, with `spectrum` and `state` unchanged, if the frame is digitally silent.
    """
    nonsilent_hop_count = compute_spectrum(tables.framing, input_buffer, frame_index, spectrum)
    if nonsilent_hop_count == 0:
        return False
    # A frame with one silent hop is filtered, but its level would bias the parameters.
    config, power, is_complete = tables.config, get_power(spectrum), nonsilent_hop_count == HOPS_PER_FRAME
    _measure_frame(tables, power, is_complete, state)
    if config.use_speech_hmm:
        _run_hmm(tables, state)
    else:
        copy(state.tracker.band_psd, state.estimate.noise_psd, tables.filterbank.band_count)
        fill(state.estimate.wiener_gain, tables.filterbank.band_count, 0.5)
    estimator.update_signal_levels(tables.filterbank, state.bands, state.estimate, state.levels)
    if config.online_noise_estimation:
        _compute_features(tables, power, state)
    if is_complete:
        _update_parameters(tables, vad_decision, state)
        if config.online_noise_estimation:
            _update_noise_tracker(tables, power, state)
        state.frame_count += 1
    return True

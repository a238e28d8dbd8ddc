"""The filter stage: from an analyzed frame to the spectrum that is synthesized, and to the frame's statistics."""

import math
from dataclasses import dataclass

from gainhmm.engine.analysis import AnalysisState, AnalysisTables
from gainhmm.engine.backward_pass import BackwardState, get_pending_logits, run_backward_pass, save_forward_frame
from gainhmm.engine.filters.lstm import LstmState
from gainhmm.engine.filters.network.inference import run_network
from gainhmm.engine.filters.network.records import (
    FrameRecord,
    PeakFollower,
    RecordTables,
    clear_record,
    compute_frame_power,
    get_record,
    write_hmm_features,
    write_spectrum_and_levels,
)
from gainhmm.engine.filters.network.weights import (
    LEVEL_SCALE_DB,
    NOISE_LEVEL,
    SPEECH_LEVEL,
    SPEECH_LOGIT,
    NetworkWeights,
)
from gainhmm.engine.filters.regression import convert_logits_to_gains
from gainhmm.engine.filters.speech_gate import GateState, GateTuning, update_gate
from gainhmm.engine.filters.statistics import StatisticsState, run_statistics_network, write_statistics_inputs
from gainhmm.engine.filters.weights import FilterWeights
from gainhmm.engine.hmm.estimator import SignalLevels, update_speech_power
from gainhmm.engine.masking import MaskingTables, compute_mask_logits
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, fill, multiply_banded
from gainhmm.engine.runtime.memory import LANES, Float32Array, UInt8Array
from gainhmm.engine.runtime.pointers import allocate_scratch, make_cast
from gainhmm.engine.stft.filterbank import Filterbank
from gainhmm.engine.stft.framing import InputBuffer, Spectrum, compute_spectrum, get_power
from gainhmm.engine.stft.synthesis import apply_gain

MASK, CAUSAL_NETWORK, BIDIRECTIONAL_NETWORK = range(3)  # the last two are the dual-path network
STATISTIC_COUNT = 5
# SPEECH_POWER is a running average over speech, and the next two and NOISE_POWER are of one frame. INPUT_WEIGHT belongs
# to the output hop that the frame completes: see `music.detector`.
NOISE_POWER, SPEECH_POWER, SPEECH_PROBABILITY, FRAME_SPEECH_POWER, INPUT_WEIGHT = range(STATISTIC_COUNT)
_LOG_PER_LEVEL = LEVEL_SCALE_DB * math.log(10) / 10


@dataclass(frozen=True)
class FilterTables:
    kind: int  # MASK, CAUSAL_NETWORK or BIDIRECTIONAL_NETWORK
    delay_frame_count: int  # from the newest frame to the one that is synthesized
    workspace_size: int  # of the network, for each frame
    masking: MaskingTables
    gate_tuning: GateTuning
    records: RecordTables


@dataclass
class FilterState:
    statistics: Float32Array  # (STATISTIC_COUNT,): of the newest frame for a mask, and of the delayed one otherwise
    lstm: LstmState
    statistics_network: StatisticsState
    backward: BackwardState
    gate: GateState
    peak_follower: PeakFollower
    network_levels: SignalLevels
    network_states: Float32Array  # of a causal network's GRUs


_as_mask_weights, _as_network = make_cast(FilterWeights), make_cast(NetworkWeights)


@step
def write_record(
    tables: RecordTables,
    filterbank: Filterbank,
    has_signal: bool,
    analysis: AnalysisState,
    spectrum: Spectrum,
    peak_follower: PeakFollower,
    record: FrameRecord,
) -> None:
    """Write the network's inputs for the frame in `analysis` and `spectrum` to `record`."""
    if has_signal:
        write_hmm_features(tables, filterbank, analysis.bin_features, analysis.frame_features, analysis.speaker, record)
        write_spectrum_and_levels(tables, filterbank.hop_s, spectrum, peak_follower, record)
    else:
        clear_record(tables, record)


@step
def _set_statistics(has_signal: bool, levels: SignalLevels, speech_probability: float, state: FilterState) -> None:
    state.statistics[NOISE_POWER] = has_signal * levels.noise_power
    state.statistics[SPEECH_POWER] = levels.speech_power
    state.statistics[SPEECH_PROBABILITY] = has_signal * speech_probability
    state.statistics[FRAME_SPEECH_POWER] = has_signal * levels.instantaneous_speech_power


@step
def _set_network_statistics(hop_s: float, power: float, outputs: Float32Array, state: FilterState) -> None:
    """`power` is the frame's mean square, or 0 if it is digitally silent. `outputs` is (OUTPUT_STATISTIC_COUNT,)."""
    levels, has_signal = state.network_levels, power > 0
    speech_probability = has_signal / (1 + math.exp(-outputs[SPEECH_LOGIT]))
    levels.noise_power = power * math.exp(_LOG_PER_LEVEL * min(outputs[NOISE_LEVEL], 0.0))
    levels.instantaneous_speech_power = power * math.exp(_LOG_PER_LEVEL * min(outputs[SPEECH_LEVEL], 0.0))
    update_speech_power(hop_s, speech_probability, levels)
    _set_statistics(has_signal, levels, speech_probability, state)


@step
def apply_mask(
    tables: FilterTables,
    analysis_tables: AnalysisTables,
    weights: UInt8Array,
    input_buffer: InputBuffer,
    frame_index: int,
    has_signal: bool,
    analysis: AnalysisState,
    records: UInt8Array,
    spectrum: Spectrum,
    state: FilterState,
) -> bool:
    """Replace `spectrum` by the filtered spectrum of the frame that is `delay_frame_count` behind `frame_index`.

    Args:
        weights: Packed `FilterWeights`.
        has_signal: False if frame `frame_index` is digitally silent.
        records: Not used by a mask.

    Returns:
        False, with `spectrum` unspecified, if the delayed frame is digitally silent.
    """
    filterbank, mask_weights = analysis_tables.filterbank, _as_mask_weights(weights)
    bin_count = filterbank.padded_bin_count
    logits = gain = allocate_scratch(bin_count)
    if has_signal and tables.masking.is_enabled:
        compute_mask_logits(filterbank, tables.masking, mask_weights, analysis, state.lstm, logits)
    if has_signal and mask_weights.forward.output_layer.output_count > 0:
        power, embedding = compute_frame_power(tables.records, spectrum), state.lstm.embedding
        write_statistics_inputs(
            filterbank.hop_s, embedding, logits, get_power(spectrum), bin_count, power, state.statistics_network
        )
    if mask_weights.statistics.output_layer.output_count > 0:
        outputs = allocate_scratch(mask_weights.statistics.output_layer.output_count)
        if has_signal:
            run_statistics_network(mask_weights.statistics, state.statistics_network, outputs)
        else:
            fill(outputs, LANES, 0.0)
        _set_network_statistics(filterbank.hop_s, has_signal * state.statistics_network.power, outputs, state)
    else:
        _set_statistics(has_signal, analysis.levels, analysis.estimate.speech_presence_probability, state)
    if tables.delay_frame_count:
        if mask_weights.statistics.output_layer.output_count > 0:
            probability = state.statistics[SPEECH_PROBABILITY]
            update_gate(tables.gate_tuning, frame_index, tables.delay_frame_count, probability, state.gate)
        if has_signal:
            save_forward_frame(bin_count, frame_index, logits, state.lstm, state.backward)
        index = frame_index - tables.delay_frame_count
        if index < 0:
            return False
        run_backward_pass(
            analysis_tables, tables.masking, mask_weights, input_buffer, index, analysis, spectrum, state.backward
        )
        has_signal = compute_spectrum(analysis_tables.framing, input_buffer, index, spectrum) > 0
        logits = get_pending_logits(bin_count, state.backward, index)
    if not has_signal:
        return False
    if tables.masking.is_enabled:
        convert_logits_to_gains(logits, state.gate.gain, gain, bin_count)
    else:
        multiply_banded(filterbank.bands_to_bins, analysis.estimate.wiener_gain, gain)
    apply_gain(gain, bin_count, spectrum.values)
    return True


@step
def apply_network(
    tables: FilterTables,
    analysis_tables: AnalysisTables,
    weights: UInt8Array,
    input_buffer: InputBuffer,
    frame_index: int,
    has_signal: bool,
    analysis: AnalysisState,
    records: UInt8Array,
    spectrum: Spectrum,
    state: FilterState,
) -> bool:
    """Like `apply_mask`, for the dual-path network.

    Args:
        weights: Packed `NetworkWeights`.
        records: The ring buffer that `tables.records` describes. `engine.windows` runs a bidirectional network on it.
    """
    filterbank = analysis_tables.filterbank
    newest = get_record(tables.records, records, frame_index)
    write_record(tables.records, filterbank, has_signal, analysis, spectrum, state.peak_follower, newest)
    if tables.kind == CAUSAL_NETWORK and has_signal:
        frames, workspace = (frame_index, frame_index + 1), allocate_scratch(tables.workspace_size)
        network = _as_network(weights)
        run_network(
            tables.records, network, records, frames, frames, newest.peak_power, state.network_states, workspace
        )
    delayed = get_record(tables.records, records, frame_index - tables.delay_frame_count)
    _set_network_statistics(filterbank.hop_s, delayed.power, delayed.statistics, state)
    copy(delayed.filtered_spectrum, spectrum.values, 2 * filterbank.padded_bin_count)
    return delayed.power > 0

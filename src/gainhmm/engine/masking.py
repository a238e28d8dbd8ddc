"""The learned part of the filter stage: from an analyzed frame to the logit of each bin's gain."""

from dataclasses import dataclass

from gainhmm.engine.analysis import AnalysisState
from gainhmm.engine.filters.bin_features import POSTERIOR_SNR, get_bin_feature
from gainhmm.engine.filters.lstm import LstmState, LstmTables, apply_lstm_correction
from gainhmm.engine.filters.regression import COEFFICIENT_COUNT, MaskTables, add_mask_logits
from gainhmm.engine.filters.weights import FilterWeights
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import apply_dense_layer, fill
from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.stft.filterbank import Filterbank


@dataclass(frozen=True)
class MaskingTables:
    is_enabled: bool  # if false, the filter is the HMM's Wiener gain
    feature_count: int  # the frame features from this index on are always zero
    mask: MaskTables
    lstm: LstmTables


@step
def compute_mask_logits(
    filterbank: Filterbank,
    tables: MaskingTables,
    weights: FilterWeights,
    analysis: AnalysisState,
    lstm_state: LstmState,
    logits: Float32Array,
) -> None:
    """Write the logits for the frame in `analysis` to `logits` (padded_bin_count,)."""
    features, bin_features = analysis.frame_features.values, analysis.bin_features
    coefficients = allocate_scratch(COEFFICIENT_COUNT)
    apply_dense_layer(weights.regression, features, tables.feature_count, coefficients)
    network = weights.backward if analysis.is_time_reversed else weights.forward
    if network.output_layer.output_count:
        log_snr = get_bin_feature(filterbank, bin_features, POSTERIOR_SNR)
        speaker_features = analysis.speaker.features
        apply_lstm_correction(
            tables.lstm, network, features, log_snr, speaker_features, lstm_state, coefficients, logits
        )
    else:
        fill(logits, filterbank.padded_bin_count, 0.0)
    speech_power = analysis.levels.speech_power
    add_mask_logits(filterbank, tables.mask, coefficients, bin_features.values, analysis.tracker, speech_power, logits)

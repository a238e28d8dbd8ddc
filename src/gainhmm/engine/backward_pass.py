"""The look-ahead of `best`.

Every `_BLOCK_FRAME_COUNT` frames, the analysis and a second network run backwards in time from the newest frame,
starting from the forward state. The newest frames are only a warm-up. For the oldest block, the logits of the two
passes are averaged.
"""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.analysis import VAD_UNKNOWN, AnalysisState, AnalysisTables, analyze_frame
from gainhmm.engine.filters.lstm import UNIT_COUNT, LstmState, create_lstm_state
from gainhmm.engine.filters.weights import FilterWeights
from gainhmm.engine.masking import MaskingTables, compute_mask_logits
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros, pack_struct
from gainhmm.engine.runtime.pointers import allocate_scratch, make_cast
from gainhmm.engine.runtime.vectors import load, store
from gainhmm.engine.stft.framing import InputBuffer, Spectrum

_BLOCK_FRAME_COUNT, _WARMUP_FRAME_COUNT = 112, 40  # with the tone canceller, the delay is 4 s
BACKWARD_DELAY_FRAMES = _BLOCK_FRAME_COUNT + _WARMUP_FRAME_COUNT - 1

_as_float32, _as_analysis_state = make_cast(Float32Array), make_cast(AnalysisState)


@dataclass(frozen=True)
class BackwardState:
    analysis_size: int  # in float32 values
    analysis: Float32Array  # space for a copy of the packed forward `AnalysisState`
    lstm: LstmState
    pending_frames: Float32Array  # (BACKWARD_DELAY_FRAMES + 1, padded_bin_count + UNIT_COUNT): logits and embeddings


def create_backward_state(tables: AnalysisTables, analysis: AnalysisState, *, is_enabled: bool) -> BackwardState:
    size = len(pack_struct(analysis)) // 4 * is_enabled
    frames = allocate_zeros((BACKWARD_DELAY_FRAMES + 1) * is_enabled, tables.filterbank.padded_bin_count + UNIT_COUNT)
    empty = np.zeros(0, np.float32)
    return BackwardState(
        size, allocate_zeros(size), create_lstm_state() if is_enabled else LstmState(empty, empty), frames
    )


@step
def get_pending_logits(bin_count: int, state: BackwardState, frame_index: int) -> Float32Array:
    """Return the (bin_count,) logits of frame `frame_index`. The forward network's embedding follows them."""
    return state.pending_frames + frame_index % (BACKWARD_DELAY_FRAMES + 1) * (bin_count + UNIT_COUNT)


@step
def save_forward_frame(
    bin_count: int, frame_index: int, logits: Float32Array, lstm_state: LstmState, state: BackwardState
) -> None:
    """Store the forward pass's `logits` (bin_count,) and embedding for frame `frame_index`."""
    pending = get_pending_logits(bin_count, state, frame_index)
    copy(logits, pending, bin_count)
    copy(lstm_state.embedding, pending + bin_count, UNIT_COUNT)


@step
def run_backward_pass(
    tables: AnalysisTables,
    masking: MaskingTables,
    weights: FilterWeights,
    input_buffer: InputBuffer,
    oldest_index: int,
    forward_analysis: AnalysisState,
    spectrum: Spectrum,
    state: BackwardState,
) -> None:
    """If frame `oldest_index` starts a block, finalize the pending logits of that block. `spectrum` is overwritten."""
    if oldest_index % _BLOCK_FRAME_COUNT:
        return
    analysis, bin_count = _as_analysis_state(state.analysis), tables.filterbank.padded_bin_count
    logits = allocate_scratch(bin_count)
    copy(_as_float32(forward_analysis), state.analysis, state.analysis_size)
    analysis.is_time_reversed = True
    fill(state.lstm.hidden, 4 * UNIT_COUNT, 0.0)
    for frame_index in range(oldest_index + BACKWARD_DELAY_FRAMES, oldest_index - 1, -1):
        if analyze_frame(tables, input_buffer, frame_index, VAD_UNKNOWN, spectrum, analysis):
            pending = get_pending_logits(bin_count, state, frame_index)
            copy(pending + bin_count, state.lstm.embedding, UNIT_COUNT)
            compute_mask_logits(tables.filterbank, masking, weights, analysis, state.lstm, logits)
            if frame_index < oldest_index + _BLOCK_FRAME_COUNT:
                for k in range(0, bin_count, LANES):
                    store(pending, k, 0.5 * (load(pending, k) + load(logits, k)))

"""The analysis stage alone, over an array: the inputs of the trained filters, as the training recipes need them."""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.analysis import VAD_UNKNOWN, analyze_frame
from gainhmm.engine.filtering import write_record
from gainhmm.engine.filters.bin_features import BIN_FEATURE_COUNT
from gainhmm.engine.filters.network.records import BAND_FEATURE_COUNT, NETWORK_FRAME_FEATURE_COUNT, FrameRecord
from gainhmm.engine.packed import Engine
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.linalg import copy
from gainhmm.engine.runtime.memory import Float32Array, allocate_zeros, get_field
from gainhmm.engine.stft.framing import get_input_hop
from gainhmm.engine.stft.grid import MEL_BAND_COUNT
from gainhmm.engine.stream import ChannelState, EngineTables
from gainhmm.errors import GainHmmError
from gainhmm.samples import check_values

_BAND_VALUE_COUNT = BAND_FEATURE_COUNT * MEL_BAND_COUNT


@dataclass(frozen=True)
class Features:
    """Frame n consists of hops n − 1 and n. Every value of a digitally silent frame is zero."""

    bin_features: Float32Array  # (frame_count, BIN_FEATURE_COUNT, bin_count): see `filters.bin_features`
    band_features: Float32Array  # (frame_count, BAND_FEATURE_COUNT, MEL_BAND_COUNT): see `FrameRecord`
    frame_features: Float32Array  # (frame_count, NETWORK_FRAME_FEATURE_COUNT)
    levels: Float32Array  # (frame_count, 2): the power and the peak power


@kernel
def _analyze_samples(
    tables: EngineTables,
    channel: ChannelState,
    record: FrameRecord,
    samples: Float32Array,
    frame_count: int,
    backward_frame_count: int,
    bin_features: Float32Array,
    band_features: Float32Array,
    frame_features: Float32Array,
    levels: Float32Array,
) -> int:
    framing, filterbank, state = tables.analysis.framing, tables.analysis.filterbank, channel.analysis
    bin_value_count = BIN_FEATURE_COUNT * framing.fft.padded_bin_count
    for n in range(frame_count + backward_frame_count):
        state.is_time_reversed = n >= frame_count
        index = 2 * frame_count - 1 - n if state.is_time_reversed else n
        for hop_index in range(index - 1 if state.is_time_reversed else index, index + 1):
            hop = get_input_hop(framing, channel.input_buffer, hop_index)
            for i in range(framing.hop_length):
                hop[i] = samples[hop_index * framing.hop_length + i] if hop_index >= 0 else 0
        if analyze_frame(tables.analysis, channel.input_buffer, index, VAD_UNKNOWN, channel.spectrum, state):
            write_record(
                tables.filter.records, filterbank, True, state, channel.spectrum, channel.filter.peak_follower, record
            )
            copy(state.bin_features.values, bin_features + n * bin_value_count, bin_value_count)
            copy(record.band_features, band_features + n * _BAND_VALUE_COUNT, _BAND_VALUE_COUNT)
            copy(record.frame_features, frame_features + n * NETWORK_FRAME_FEATURE_COUNT, NETWORK_FRAME_FEATURE_COUNT)
            levels[2 * n], levels[2 * n + 1] = record.power, record.peak_power
    return 0


def extract_features(engine: Engine, samples: Float32Array, backward_frame_count: int = 0) -> Features:
    """Analyze each complete hop of `samples` (sample_count,), from the initial state. The GIL is released.

    The analysis then runs backwards over the last `backward_frame_count` frames, as in `backward_pass`. Their features
    follow the others, newest first.
    """
    if samples.ndim != 1 or samples.dtype != np.float32:
        raise GainHmmError(f"samples must be a 1-D float32 array, got {samples.dtype} of shape {samples.shape}.")
    if not get_field(engine.tables, EngineTables, "analysis.config.online_noise_estimation")[0]:
        raise GainHmmError('Features exist only for a preset with noise_source="blind".')
    check_values(samples, engine.rate)
    frame_count = len(samples) // engine.hop_length
    backward_frame_count = min(backward_frame_count, frame_count)
    row_count = frame_count + backward_frame_count
    bin_features = allocate_zeros(row_count, BIN_FEATURE_COUNT, engine.bin_count)
    other_features = (
        allocate_zeros(row_count, BAND_FEATURE_COUNT, MEL_BAND_COUNT),
        allocate_zeros(row_count, NETWORK_FRAME_FEATURE_COUNT),
        np.zeros((row_count, 2), np.float32),
    )
    state, record = engine.initial_state.copy(), engine.empty_record.copy()
    _analyze_samples.load()(
        engine.tables,
        state,
        record,
        np.ascontiguousarray(samples),
        frame_count,
        backward_frame_count,
        bin_features,
        *other_features,
    )
    return Features(bin_features[..., : engine.bin_count], *other_features)

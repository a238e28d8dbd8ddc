"""The order of the network's layers, for one frame of a causal network or a window of a bidirectional one."""

from gainhmm.engine.filters.network.decoder import decode_frame
from gainhmm.engine.filters.network.encoder import encode_frame
from gainhmm.engine.filters.network.layers import (
    add_full_band_output,
    advance_full_band_gru,
    advance_time_gru,
    apply_frequency_layer,
    compress_sub_bands,
)
from gainhmm.engine.filters.network.records import RecordTables, get_record
from gainhmm.engine.filters.network.weights import SUB_BAND_COUNT, NetworkWeights
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import apply_dense_layer, copy
from gainhmm.engine.runtime.matmul import apply_linear_layer
from gainhmm.engine.runtime.memory import LANES, Float32Array, UInt8Array
from gainhmm.engine.runtime.pointers import allocate_scratch


def get_state_size(weights: NetworkWeights) -> int:
    """Return the number of values in the states of all GRUs."""
    return weights.direction_count * (weights.block_count * SUB_BAND_COUNT * weights.time_size + weights.full_band_size)


def get_workspace_size(weights: NetworkWeights) -> int:
    """Return the number of values that `run_network` needs for each frame."""
    return SUB_BAND_COUNT * (weights.channel_count + weights.direction_count * weights.time_size)


@step
def _apply_time_layer(
    weights: NetworkWeights,
    index: int,
    frame_count: int,
    output_range: tuple[int, int],
    x: Float32Array,
    states: Float32Array,
    hidden: Float32Array,
) -> None:
    """Apply time layer `index` and the frequency layer after it. Only the frames in `output_range` are completed."""
    size, frame_size = weights.time_size, SUB_BAND_COUNT * weights.channel_count
    row_stride = weights.direction_count * size
    for direction in range(weights.direction_count):
        state = states + direction * SUB_BAND_COUNT * size
        for i in range(frame_count - output_range[0] if direction else output_range[1]):
            t = frame_count - 1 - i if direction else i
            advance_time_gru(weights, index, direction, x + t * frame_size, state)
            for row in range(SUB_BAND_COUNT):
                copy(state + row * size, hidden + ((t * SUB_BAND_COUNT + row) * row_stride + direction * size), size)
    for t in range(output_range[0], output_range[1]):
        frame = x + t * frame_size
        apply_linear_layer(
            weights.time_outputs, index, hidden + t * SUB_BAND_COUNT * row_stride, SUB_BAND_COUNT, True, frame
        )
        apply_frequency_layer(weights, index + 1, frame)


@step
def _apply_full_band_layer(
    weights: NetworkWeights, frame_count: int, x: Float32Array, states: Float32Array, hidden: Float32Array
) -> None:
    """Leaves the GRU's states in `hidden`, as (frame_count, direction_count, full_band_size)."""
    size, frame_size = weights.full_band_size, SUB_BAND_COUNT * weights.channel_count
    stride, pooled_size = weights.direction_count * size, weights.full_band_forward.inputs.input_count
    pooled = hidden + frame_count * stride
    for t in range(frame_count):
        compress_sub_bands(weights, x + t * frame_size, pooled + t * pooled_size)
    for direction in range(weights.direction_count):
        for i in range(frame_count):
            t = frame_count - 1 - i if direction else i
            advance_full_band_gru(weights, direction, pooled + t * pooled_size, states + direction * size)
            copy(states + direction * size, hidden + (t * stride + direction * size), size)
    for t in range(frame_count):
        add_full_band_output(weights, hidden + t * stride, x + t * frame_size)


@step
def run_network(
    tables: RecordTables,
    weights: NetworkWeights,
    records: UInt8Array,
    frame_range: tuple[int, int],
    output_range: tuple[int, int],
    reference_power: float,
    states: Float32Array,
    workspace: Float32Array,
) -> None:
    """Run over the frames in `frame_range`, and set the outputs in the records of those in `output_range`.

    Args:
        reference_power: The mean square that the level features are relative to.
        states: `get_state_size` values: the GRUs' states, which are updated.
        workspace: `get_workspace_size` values for each frame.
    """
    first, frame_count = frame_range[0], frame_range[1] - frame_range[0]
    frame_size, outputs = SUB_BAND_COUNT * weights.channel_count, (output_range[0] - first, output_range[1] - first)
    x, hidden = workspace, workspace + frame_count * frame_size
    for t in range(frame_count):
        previous, record = get_record(tables, records, first + t - 1), get_record(tables, records, first + t)
        encode_frame(tables, weights, previous, record, reference_power, x + t * frame_size)
        apply_frequency_layer(weights, 0, x + t * frame_size)

    layer_state_size = weights.direction_count * SUB_BAND_COUNT * weights.time_size
    statistics = allocate_scratch(weights.statistics.output_count)
    for index in range(weights.block_count):
        if index == weights.block_count // 2:
            _apply_full_band_layer(weights, frame_count, x, states + weights.block_count * layer_state_size, hidden)
            for t in range(outputs[0], outputs[1]):
                input_count = weights.statistics.input_count
                apply_dense_layer(weights.statistics, hidden + t * input_count, input_count, statistics)
                copy(statistics, get_record(tables, records, first + t).statistics, LANES)
        completed = outputs if index == weights.block_count - 1 else (0, frame_count)
        _apply_time_layer(weights, index, frame_count, completed, x, states + index * layer_state_size, hidden)

    for t in range(outputs[0], outputs[1]):
        decode_frame(tables, weights, x + t * frame_size, reference_power, records, first + t)

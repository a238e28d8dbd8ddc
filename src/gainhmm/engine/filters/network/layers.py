"""The residual layers. `x` is one frame's activations, of shape (SUB_BAND_COUNT, channel_count)."""

from gainhmm.engine.filters.network.weights import POOLED_SUB_BAND_COUNT, SUB_BAND_COUNT, NetworkWeights
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import apply_dense_layer, sum_each_vector
from gainhmm.engine.runtime.matmul import apply_linear_layer, get_output_count, multiply_rows
from gainhmm.engine.runtime.memory import LANES, Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, sigmoid, splat, sqrt, store

RMS_EPSILON = 1e-4
_POOLED_ROW_COUNT = SUB_BAND_COUNT // POOLED_SUB_BAND_COUNT


@step
def normalize_rms(x: Float32Array, channel_count: int, result: Float32Array) -> None:
    """Divide each sub-band by its root mean square."""
    squares, scales = allocate_scratch(SUB_BAND_COUNT * LANES), allocate_scratch(SUB_BAND_COUNT)
    for row in range(SUB_BAND_COUNT):
        sums = splat(0)
        for i in range(row * channel_count, (row + 1) * channel_count, LANES):
            sums += load(x, i) * load(x, i)
        store(squares, row * LANES, sums)
    sum_each_vector(squares, SUB_BAND_COUNT, scales)
    for row in range(0, SUB_BAND_COUNT, LANES):
        store(scales, row, 1 / sqrt(load(scales, row) / channel_count + RMS_EPSILON))
    for row in range(SUB_BAND_COUNT):
        for i in range(row * channel_count, (row + 1) * channel_count, LANES):
            store(result, i, load(x, i) * scales[row])


@step
def _apply_silu(values: Float32Array, count: int) -> None:
    for i in range(0, count, LANES):
        store(values, i, load(values, i) * sigmoid(load(values, i)))


@step
def _update_gru_states(
    inputs: Float32Array, recurrent: Float32Array, row_count: int, size: int, states: Float32Array
) -> None:
    """Advance `states` (row_count, size). `inputs`, which is overwritten, and `recurrent` are (row_count, 3 × size).

    Two loops, since the processor overlaps short independent iterations better than one long dependency chain.
    """
    for row in range(0, 3 * size * row_count, 3 * size):
        for i in range(row, row + 2 * size, LANES):
            store(inputs, i, sigmoid(load(inputs, i) + load(recurrent, i)))
    for row in range(row_count):
        gates, new_term, state = inputs + 3 * size * row, recurrent + (3 * row + 2) * size, states + size * row
        for i in range(0, size, LANES):
            new = 2 * sigmoid(2 * (load(gates, 2 * size + i) + load(gates, i) * load(new_term, i))) - 1
            store(state, i, new + load(gates, size + i) * (load(state, i) - new))


@step
def apply_frequency_layer(weights: NetworkWeights, index: int, x: Float32Array) -> None:
    """Add a gated MLP whose values are mixed across the sub-bands, by one matrix for each 16 channels."""
    count, stride = SUB_BAND_COUNT, get_output_count(weights.frequency_inputs, index)
    size, normalized = stride >> 1, allocate_scratch(count * weights.channel_count)
    hidden, mixed = allocate_scratch(count * stride), allocate_scratch(count * size)
    normalize_rms(x, weights.channel_count, normalized)
    apply_linear_layer(weights.frequency_inputs, index, normalized, count, False, hidden)
    _apply_silu(hidden, count * stride)
    for j in range(0, size, LANES):
        mixing = weights.frequency_mixing + (index * size + j) // LANES * count * count
        multiply_rows(mixing, count, count, hidden + (size + j), stride, count, splat(0), False, mixed + j, size)
        for row in range(count):
            store(mixed, row * size + j, load(mixed, row * size + j) * load(hidden, row * stride + j))
    apply_linear_layer(weights.frequency_outputs, index, mixed, count, True, x)


@step
def advance_time_gru(
    weights: NetworkWeights, index: int, direction: int, x: Float32Array, states: Float32Array
) -> None:
    """Advance `states` (SUB_BAND_COUNT, time_size), the GRU of time layer `index` in one `direction`, by a frame."""
    count, size, layer = SUB_BAND_COUNT, weights.time_size, index * weights.direction_count + direction
    normalized = allocate_scratch(count * weights.channel_count)
    inputs, recurrent = allocate_scratch(count * 3 * size), allocate_scratch(count * 3 * size)
    normalize_rms(x, weights.channel_count, normalized)
    apply_linear_layer(weights.time_inputs, layer, normalized, count, False, inputs)
    apply_linear_layer(weights.time_recurrent, layer, states, count, False, recurrent)
    _update_gru_states(inputs, recurrent, count, size, states)


@step
def compress_sub_bands(weights: NetworkWeights, x: Float32Array, pooled: Float32Array) -> None:
    """Write the input of the full-band GRU to `pooled`."""
    normalized = allocate_scratch(SUB_BAND_COUNT * weights.channel_count)
    normalize_rms(x, weights.channel_count, normalized)
    apply_linear_layer(weights.pooling, 0, normalized, _POOLED_ROW_COUNT, False, pooled)
    _apply_silu(pooled, weights.full_band_forward.inputs.input_count)


@step
def advance_full_band_gru(weights: NetworkWeights, direction: int, pooled: Float32Array, state: Float32Array) -> None:
    """Advance `state` (full_band_size,) by a frame."""
    gru, size = weights.full_band_backward if direction else weights.full_band_forward, weights.full_band_size
    inputs, recurrent = allocate_scratch(gru.inputs.output_count), allocate_scratch(gru.inputs.output_count)
    apply_dense_layer(gru.inputs, pooled, gru.inputs.input_count, inputs)
    apply_dense_layer(gru.recurrent, state, size, recurrent)
    _update_gru_states(inputs, recurrent, 1, size, state)


@step
def add_full_band_output(weights: NetworkWeights, states: Float32Array, x: Float32Array) -> None:
    """`states` is (direction_count, full_band_size)."""
    layer = weights.full_band_output
    pooled = allocate_scratch(layer.output_count)
    apply_dense_layer(layer, states, layer.input_count, pooled)
    _apply_silu(pooled, layer.output_count)
    apply_linear_layer(weights.pooling, 1, pooled, _POOLED_ROW_COUNT, True, x)

"""The network of `live` and `best`. It corrects the regression's coefficients, and the logits below 2 kHz."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from gainhmm.engine.filters.frame_features import FRAME_FEATURE_COUNT
from gainhmm.engine.filters.regression import COEFFICIENT_COUNT
from gainhmm.engine.filters.speaker_level import SPEAKER_FEATURE_COUNT
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import (
    BandedMatrix,
    DenseLayer,
    apply_dense_layer,
    copy,
    create_banded_matrix,
    multiply_banded,
    read_dense_layer,
)
from gainhmm.engine.runtime.memory import LANES, Float32Array, FloatArray, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import Vector, load, maximum, sigmoid, store, where_less
from gainhmm.engine.stft.grid import get_bin_frequencies, make_triangular_filters
from gainhmm.models import GRID_HZ

UNIT_COUNT = 128  # in each layer
LOW_BIN_COUNT = 64  # the lowest points of the 31.25 Hz grid, which have individual inputs and outputs
INPUT_COUNT = FRAME_FEATURE_COUNT + LOW_BIN_COUNT + SPEAKER_FEATURE_COUNT
OUTPUT_COUNT = COEFFICIENT_COUNT + LOW_BIN_COUNT
_LOW_BIN_HZ = GRID_HZ * np.arange(1, LOW_BIN_COUNT + 2)  # with one more point, at which the correction is zero


@dataclass(frozen=True)
class LstmNetwork:
    input_layer: DenseLayer
    lstm1: DenseLayer  # the gates in PyTorch's order, from the layer's input and its previous output
    lstm2: DenseLayer
    output_layer: DenseLayer  # has no outputs if the preset has no network


@dataclass(frozen=True)
class LstmTables:
    bins_to_low_bins: BandedMatrix
    low_bins_to_bins: BandedMatrix


@dataclass(frozen=True)
class LstmState:
    hidden: Float32Array  # (2, 2, UNIT_COUNT): each layer's output and cell state
    embedding: Float32Array  # (UNIT_COUNT,): the output layer's input. The backward network reads the forward one's.


def create_lstm_network(arrays: Mapping[str, Any], name: str) -> LstmNetwork:
    """From the arrays whose keys start with `name`, such as `NAME.lstm1.weight`."""
    return LstmNetwork(*(read_dense_layer(arrays, f"{name}.{field.name}") for field in fields(LstmNetwork)))


def make_low_bin_matrices(rate: int) -> tuple[FloatArray, FloatArray]:
    """Return the interpolation from the first bins to the low bins of the grid, and from those to all bins."""
    frequencies = get_bin_frequencies(rate)
    return (
        make_triangular_filters(_LOW_BIN_HZ[:-1], frequencies[: 2 * LOW_BIN_COUNT]).T,
        make_triangular_filters(frequencies, _LOW_BIN_HZ)[:, :-1].T,
    )


@lru_cache(64)
def create_lstm_tables(rate: int) -> LstmTables:
    return LstmTables(*map(create_banded_matrix, make_low_bin_matrices(rate)))


def create_lstm_state() -> LstmState:
    return LstmState(allocate_zeros(2, 2, UNIT_COUNT), allocate_zeros(UNIT_COUNT))


@step
def _tanh(x: Vector) -> Vector:
    return 2 * sigmoid(2 * x) - 1


@step
def _apply_residual_lstm(layer: DenseLayer, x: Float32Array, hidden: Float32Array) -> None:
    """Add the LSTM's next output to its input, the first half of `x` (layer.input_count,)."""
    gates, unit_count = allocate_scratch(4 * UNIT_COUNT), layer.input_count >> 1
    copy(hidden, x + unit_count, unit_count)
    apply_dense_layer(layer, x, layer.input_count, gates)
    for i in range(0, unit_count, LANES):
        cell = sigmoid(load(gates, unit_count + i)) * load(hidden, unit_count + i)
        cell += sigmoid(load(gates, i)) * _tanh(load(gates, 2 * unit_count + i))
        cell = where_less(cell * cell, 1e-20, 0, cell)  # a decaying cell would become a slow denormal number
        output = sigmoid(load(gates, 3 * unit_count + i)) * _tanh(cell)
        store(hidden, i, output)
        store(hidden, unit_count + i, cell)
        store(x, i, load(x, i) + output)


@step
def run_lstm_network(
    network: LstmNetwork, inputs: Float32Array, hidden: Float32Array, embedding: Float32Array, outputs: Float32Array
) -> None:
    """Run a network of up to UNIT_COUNT units on one frame.

    Args:
        hidden: (2, 2, unit_count), each layer's output and cell state. Updated.
        embedding: Output, (unit_count,): the output layer's input.
    """
    x, unit_count = allocate_scratch(2 * UNIT_COUNT), network.output_layer.input_count
    apply_dense_layer(network.input_layer, inputs, network.input_layer.input_count, x)
    for i in range(0, unit_count, LANES):
        store(x, i, maximum(load(x, i), 0))
    _apply_residual_lstm(network.lstm1, x, hidden)
    _apply_residual_lstm(network.lstm2, x, hidden + 2 * unit_count)
    copy(x, embedding, unit_count)
    apply_dense_layer(network.output_layer, x, unit_count, outputs)


@step
def apply_lstm_correction(
    tables: LstmTables,
    network: LstmNetwork,
    frame_features: Float32Array,
    log_snr: Float32Array,
    speaker_features: Float32Array,
    state: LstmState,
    coefficients: Float32Array,
    logits: Float32Array,
) -> None:
    """Run the network on one frame.

    Args:
        frame_features: (FRAME_FEATURE_COUNT,).
        log_snr: (padded_bin_count,), the log posterior SNR.
        speaker_features: (SPEAKER_FEATURE_COUNT,).
        coefficients: (COEFFICIENT_COUNT,). The correction is added to it.
        logits: Output, (padded_bin_count,).
    """
    inputs, outputs = allocate_scratch(INPUT_COUNT + UNIT_COUNT), allocate_scratch(OUTPUT_COUNT)
    copy(frame_features, inputs, FRAME_FEATURE_COUNT)
    multiply_banded(tables.bins_to_low_bins, log_snr, inputs + FRAME_FEATURE_COUNT)
    copy(speaker_features, inputs + (FRAME_FEATURE_COUNT + LOW_BIN_COUNT), SPEAKER_FEATURE_COUNT)
    copy(state.embedding, inputs + INPUT_COUNT, UNIT_COUNT)
    run_lstm_network(network, inputs, state.hidden, state.embedding, outputs)
    for i in range(0, COEFFICIENT_COUNT, LANES):
        store(coefficients, i, load(coefficients, i) + load(outputs, i))
    multiply_banded(tables.low_bins_to_bins, outputs + COEFFICIENT_COUNT, logits)

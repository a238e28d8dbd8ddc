"""The trained weights of the regression and the networks, from the arrays of a weight file."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from gainhmm.engine.filters.frame_features import FRAME_FEATURE_COUNT
from gainhmm.engine.filters.lstm import INPUT_COUNT, OUTPUT_COUNT, UNIT_COUNT, LstmNetwork, create_lstm_network
from gainhmm.engine.filters.network.weights import OUTPUT_STATISTIC_COUNT
from gainhmm.engine.filters.regression import COEFFICIENT_COUNT
from gainhmm.engine.filters.statistics import STATISTICS_INPUT_COUNT, STATISTICS_UNIT_COUNT
from gainhmm.engine.runtime.linalg import DenseLayer, read_dense_layer
from gainhmm.errors import GainHmmError


@dataclass(frozen=True)
class FilterWeights:
    regression: DenseLayer
    forward: LstmNetwork
    backward: LstmNetwork
    statistics: LstmNetwork  # if it has no outputs, the frame statistics are the HMM's


# For each network: the numbers of inputs, of units and of outputs
_NETWORK_SIZES = {
    "forward_network": (INPUT_COUNT, UNIT_COUNT, OUTPUT_COUNT),
    "backward_network": (INPUT_COUNT + UNIT_COUNT, UNIT_COUNT, OUTPUT_COUNT),
    "statistics_network": (STATISTICS_INPUT_COUNT, STATISTICS_UNIT_COUNT, OUTPUT_STATISTIC_COUNT),
}
_TRAINING_ONLY_PREFIX = "statistics."  # a layer that makes the forward network encode the statistics


def _get_expected_shapes(network_count: int) -> dict[str, tuple[int, ...]]:
    layers = {"regression": (COEFFICIENT_COUNT, FRAME_FEATURE_COUNT)}
    for name, (input_count, unit_count, output_count) in islice(_NETWORK_SIZES.items(), network_count):
        layers[f"{name}.input_layer"] = (unit_count, input_count)
        layers[f"{name}.lstm1"] = layers[f"{name}.lstm2"] = (4 * unit_count, 2 * unit_count)
        layers[f"{name}.output_layer"] = (output_count, unit_count)
    weight_shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    return weight_shapes | {f"{name}.bias": shape[:1] for name, shape in layers.items()}


def create_filter_weights(arrays: Mapping[str, Any]) -> FilterWeights:
    """`arrays` has keys such as `"forward_network.lstm1.weight"`. An absent layer has no inputs and no outputs."""
    shapes = {name: np.shape(array) for name, array in arrays.items() if not name.startswith(_TRAINING_ONLY_PREFIX)}
    if shapes and shapes not in map(_get_expected_shapes, range(len(_NETWORK_SIZES) + 1)):
        raise GainHmmError("These are not weights of the filter stage: the array names or shapes do not match.")
    networks = (create_lstm_network(arrays, name) for name in _NETWORK_SIZES)
    return FilterWeights(read_dense_layer(arrays, "regression"), *networks)

"""The network's fixed structure, and its trained weights from the arrays of a weight file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gainhmm.engine.runtime.linalg import DenseLayer, create_dense_layer
from gainhmm.engine.runtime.matmul import LinearLayers, create_linear_layers
from gainhmm.engine.runtime.memory import Float32Array, Int32Array


class Region(NamedTuple):
    """Adjacent sub-bands of equal width, which share the weights of their input and output layers."""

    first_bin: int
    width: int  # in bins
    sub_band_count: int
    feature_count: int  # how many of the per-bin features it reads
    margin: int  # bins on each side that a sub-band also reads
    tap_count: int  # of the complex filter


TAP_COUNT = 3
REGIONS = (
    Region(0, 4, 16, 8, 2, TAP_COUNT),  # to 2 kHz
    Region(64, 8, 8, 8, 2, TAP_COUNT),  # to 4 kHz
    Region(128, 32, 4, 3, 0, 0),  # to 8 kHz
    Region(256, 128, 4, 3, 0, 0),  # to 24 kHz
)
REGION_COUNT, REGION_FIELD_COUNT = len(REGIONS), len(Region._fields)
SUB_BAND_COUNT, BIN_COUNT, LOW_BIN_COUNT = 32, 768, 128
GAIN_FEATURE_COUNT = 3  # the first per-bin features, whose weights in a gain's logit are outputs of the network
POOLED_SUB_BAND_COUNT = 4  # adjacent sub-bands that the full-band layer compresses together
OUTPUT_STATISTIC_COUNT = 4
SPEECH_LOGIT, MUSIC_LOGIT, SPEECH_LEVEL, NOISE_LEVEL = range(OUTPUT_STATISTIC_COUNT)
LEVEL_SCALE_DB = 20.0  # the unit of those two levels, which are relative to the frame's level


@dataclass(frozen=True)
class FullBandGru:
    """One direction. The gates are in the order reset, update, new."""

    inputs: DenseLayer
    recurrent: DenseLayer


@dataclass(frozen=True)
class NetworkWeights:
    channel_count: int
    block_count: int  # of a time layer and a frequency layer; one more frequency layer comes first
    direction_count: int  # 1 for a causal network
    time_size: int  # of a time layer's GRU, for each sub-band and direction
    full_band_size: int  # of the full-band GRU, for each direction
    regions: Int32Array  # `REGIONS`
    positions: Float32Array  # (SUB_BAND_COUNT, channel_count)
    encoders: LinearLayers  # one for each region, and then one for the band features
    band_mixing: Float32Array  # (SUB_BAND_COUNT, mel band count)
    frame_encoder: DenseLayer
    frequency_inputs: LinearLayers  # the outputs are the gate and then the values
    frequency_mixing: Float32Array  # (layers, heads, SUB_BAND_COUNT, SUB_BAND_COUNT)
    frequency_outputs: LinearLayers
    time_inputs: LinearLayers  # for each block and direction
    time_recurrent: LinearLayers
    time_outputs: LinearLayers
    pooling: LinearLayers  # the compression and the expansion of the full-band layer
    full_band_forward: FullBandGru
    full_band_backward: FullBandGru
    full_band_output: DenseLayer
    statistics: DenseLayer
    decoders: LinearLayers  # one for each region


def create_network_weights(arrays: Mapping[str, Any]) -> NetworkWeights:
    """`arrays` is the state dictionary of `recipes.networks.dual_path.DualPathNetwork`."""

    def get_layer(name: str) -> tuple[Any, Any]:
        return arrays[f"{name}.weight"], arrays.get(f"{name}.bias", np.zeros(len(arrays[f"{name}.weight"])))

    def split_input_layers(name: str) -> list[tuple[Any, Any]]:
        return list(zip(*(np.split(array, direction_count) for array in get_layer(f"{name}.gates")), strict=True))

    def split_recurrent_layers(name: str) -> list[tuple[Any, Any]]:
        """Only the new gate has a recurrent bias."""
        weights, bias = get_layer(f"{name}.recurrence")
        return list(zip(weights, np.pad(bias, ((0, 0), (2 * bias.shape[1], 0))), strict=True))

    def join_layers(*names: str) -> tuple[Any, Any]:
        weights, biases = zip(*map(get_layer, names), strict=True)
        return np.concatenate(weights), np.concatenate(biases)

    direction_count, full_band_size = arrays["full_band_layer.recurrence.bias"].shape
    block_count = sum(name.endswith(".mixing") for name in arrays) - 1
    frequency_names = [f"frequency_layers.{i}" for i in range(block_count + 1)]
    time_names = [f"time_layers.{i}" for i in range(block_count)]
    full_band = [
        FullBandGru(create_dense_layer(*inputs), create_dense_layer(*recurrent))
        for inputs, recurrent in zip(
            split_input_layers("full_band_layer"), split_recurrent_layers("full_band_layer"), strict=True
        )
    ]
    band_weights = arrays["band_encoder.weight"]
    band_encoder = np.pad(band_weights, ((0, 0), (0, 16 - band_weights.shape[1]))), None
    return NetworkWeights(
        channel_count=arrays["positions"].shape[1],
        block_count=block_count,
        direction_count=direction_count,
        time_size=arrays["time_layers.0.recurrence.bias"].shape[1],
        full_band_size=full_band_size,
        regions=np.array(REGIONS, np.int32),
        positions=arrays["positions"],
        encoders=create_linear_layers([*(get_layer(f"encoders.{i}") for i in range(REGION_COUNT)), band_encoder]),
        band_mixing=arrays["band_mixing"],
        frame_encoder=create_dense_layer(*get_layer("frame_encoder")),
        frequency_inputs=create_linear_layers(join_layers(f"{name}.gate", f"{name}.value") for name in frequency_names),
        frequency_mixing=np.stack([arrays[f"{name}.mixing"] for name in frequency_names]),
        frequency_outputs=create_linear_layers(get_layer(f"{name}.output") for name in frequency_names),
        time_inputs=create_linear_layers(layer for name in time_names for layer in split_input_layers(name)),
        time_recurrent=create_linear_layers(layer for name in time_names for layer in split_recurrent_layers(name)),
        time_outputs=create_linear_layers(get_layer(f"{name}.output") for name in time_names),
        pooling=create_linear_layers(map(get_layer, ("full_band_layer.compression", "full_band_layer.expansion"))),
        full_band_forward=full_band[0],
        full_band_backward=full_band[-1],
        full_band_output=create_dense_layer(*get_layer("full_band_layer.output")),
        statistics=create_dense_layer(*get_layer("statistics")),
        decoders=create_linear_layers(get_layer(f"decoders.{i}") for i in range(REGION_COUNT)),
    )

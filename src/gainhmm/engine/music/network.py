"""The music network: two convolutions that share their weights across frequency, and an LSTM.

It reads the bins of the telephone band, so it sees the same at every sample rate, and runs once for each step of
FRAMES_PER_STEP frames.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gainhmm.engine.filters.lstm import LstmNetwork, create_lstm_network, run_lstm_network
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.matmul import LinearLayers, apply_linear_layer, create_linear_layers
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros, round_up
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, log, maximum, store

FRAMES_PER_STEP = 4
OUTPUT_DELAY_STEPS = 10  # the output describes the step that is this far behind the input
# The first convolution: patches of PATCH_SIZE frames by PATCH_SIZE bins
PATCH_SIZE, PATCH_STRIDE, PATCH_COUNT, PATCH_CHANNEL_COUNT = 8, 3, 32, 32
BIN_COUNT = PATCH_SIZE + PATCH_STRIDE * (PATCH_COUNT - 1)
# The second: pairs of adjacent patches, at TAP_COUNT steps. Its outputs are averaged over each region of frequency.
TAP_COUNT, TAP_SPACING, PAIR_CHANNEL_COUNT, REGION_COUNT = 3, 2, 48, 4
LSTM_INPUT_COUNT = REGION_COUNT * PAIR_CHANNEL_COUNT + 2  # then the change of the level, and a zero
LSTM_UNIT_COUNT = 64
LOG_RANGE = 14.0  # 60 dB: a bin that is further under the loudest frame of its patch reads as 0
MIN_POWER, MIN_REFERENCE_POWER, MAX_LOG_CHANGE = 1e-32, 1e-24, 3.0

_ROW_SIZE = round_up(BIN_COUNT)
_HISTORY_LENGTH = TAP_SPACING * (TAP_COUNT - 1) + 1
_PAIR_COUNT, _PAIR_SIZE = PATCH_COUNT // 2, 2 * PATCH_CHANNEL_COUNT


@dataclass(frozen=True)
class MusicWeights:
    convolutions: LinearLayers
    lstm: LstmNetwork


@dataclass
class MusicNetworkState:
    log_reference: float  # of the previous step
    frame_powers: Float32Array  # (PATCH_SIZE,), a ring buffer: the sum over the bins
    log_powers: Float32Array  # (PATCH_SIZE, _ROW_SIZE), a ring buffer
    patches: Float32Array  # (_HISTORY_LENGTH, PATCH_COUNT, PATCH_CHANNEL_COUNT), a ring buffer
    hidden: Float32Array  # (2, 2, LSTM_UNIT_COUNT)


def create_music_weights(arrays: Mapping[str, Any]) -> MusicWeights:
    """`arrays` is the state dictionary of `recipes.networks.music.MusicNetwork`, or empty."""
    names = ("patch_layer", "pair_layer") if arrays else ()
    convolutions = create_linear_layers((arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in names)
    return MusicWeights(convolutions, create_lstm_network(arrays, "lstm"))


def create_music_network_state(*, is_enabled: bool) -> MusicNetworkState:
    return MusicNetworkState(
        math.log(MIN_REFERENCE_POWER),
        allocate_zeros(PATCH_SIZE * is_enabled),
        np.full((PATCH_SIZE * is_enabled, _ROW_SIZE), math.log(MIN_POWER), np.float32),
        allocate_zeros(_HISTORY_LENGTH * is_enabled, PATCH_COUNT, PATCH_CHANNEL_COUNT),
        allocate_zeros(2 * is_enabled, 2, LSTM_UNIT_COUNT),
    )


@step
def add_frame(power: Float32Array, has_signal: bool, frame_index: int, state: MusicNetworkState) -> float:
    """Store the frame's power density `power`, which is not read unless `has_signal`. Return its sum over the bins."""
    row, total = frame_index % PATCH_SIZE, 0.0
    log_power = state.log_powers + row * _ROW_SIZE
    fill(log_power, _ROW_SIZE, math.log(MIN_POWER))
    for k in range(0, _ROW_SIZE * has_signal, LANES):
        store(log_power, k, log(load(power, k) + MIN_POWER))
    for k in range(BIN_COUNT * has_signal):
        total += power[k]
    state.frame_powers[row] = total
    return total


@step
def _apply_convolution(
    weights: MusicWeights, index: int, inputs: Float32Array, row_count: int, value_count: int, outputs: Float32Array
) -> None:
    apply_linear_layer(weights.convolutions, index, inputs, row_count, False, outputs)
    for i in range(0, value_count, LANES):
        store(outputs, i, maximum(load(outputs, i), 0))


@step
def run_music_network(weights: MusicWeights, step_index: int, state: MusicNetworkState) -> float:
    """Return the logit of music alone in step `step_index − OUTPUT_DELAY_STEPS`, after the step's frames were added."""
    reference = 0.0
    for row in range(PATCH_SIZE):
        reference = max(reference, state.frame_powers[row])
    log_reference, inputs = math.log(reference + MIN_REFERENCE_POWER), allocate_scratch(PATCH_COUNT * _PAIR_SIZE * 2)
    levels, history_size = allocate_scratch(_ROW_SIZE), PATCH_COUNT * PATCH_CHANNEL_COUNT
    for t in range(PATCH_SIZE):  # oldest first
        log_power = state.log_powers + (FRAMES_PER_STEP * (step_index + 1) + t) % PATCH_SIZE * _ROW_SIZE
        for k in range(0, _ROW_SIZE, LANES):
            store(levels, k, maximum(2 + (load(log_power, k) - log_reference) * (2 / LOG_RANGE), 0))
        for patch in range(PATCH_COUNT):
            for k in range(PATCH_SIZE):
                inputs[(patch * PATCH_SIZE + t) * PATCH_SIZE + k] = levels[patch * PATCH_STRIDE + k]
    newest = state.patches + step_index % _HISTORY_LENGTH * history_size
    _apply_convolution(weights, 0, inputs, PATCH_COUNT, history_size, newest)

    for tap in range(TAP_COUNT):  # newest first
        patches = state.patches + (step_index - tap * TAP_SPACING) % _HISTORY_LENGTH * history_size
        for pair in range(_PAIR_COUNT):
            copy(patches + pair * _PAIR_SIZE, inputs + (pair * TAP_COUNT + tap) * _PAIR_SIZE, _PAIR_SIZE)
    pairs = allocate_scratch(_PAIR_COUNT * PAIR_CHANNEL_COUNT)
    _apply_convolution(weights, 1, inputs, _PAIR_COUNT, _PAIR_COUNT * PAIR_CHANNEL_COUNT, pairs)

    fill(inputs, LSTM_INPUT_COUNT, 0.0)
    for pair in range(_PAIR_COUNT):
        region = inputs + pair * REGION_COUNT // _PAIR_COUNT * PAIR_CHANNEL_COUNT
        for i in range(0, PAIR_CHANNEL_COUNT, LANES):
            store(
                region, i, load(region, i) + load(pairs, pair * PAIR_CHANNEL_COUNT + i) * (REGION_COUNT / _PAIR_COUNT)
            )
    inputs[LSTM_INPUT_COUNT - 2] = min(max(log_reference - state.log_reference, -MAX_LOG_CHANGE), MAX_LOG_CHANGE)
    state.log_reference = log_reference
    run_lstm_network(weights.lstm, inputs, state.hidden, levels, pairs)
    return pairs[0]

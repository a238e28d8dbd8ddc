"""The statistics network of `live` and `best`: a small LSTM that reads the forward network's embedding and mask."""

import math
from dataclasses import dataclass

from gainhmm.engine.filters.lstm import UNIT_COUNT, LstmNetwork, run_lstm_network
from gainhmm.engine.filters.network.weights import LEVEL_SCALE_DB, NOISE_LEVEL, SPEECH_LEVEL
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, reduce_sum, sigmoid, splat

STATISTICS_UNIT_COUNT = 32
# After the embedding: the fractions of the frame's power that the mask assigns to speech and to noise, the fraction in
# the removed signal, and the frame's power over its running mean. Each is a level, in units of LEVEL_SCALE_DB.
SPEECH_FRACTION, NOISE_FRACTION, REMOVED_FRACTION, RELATIVE_POWER = range(UNIT_COUNT, UNIT_COUNT + 4)
STATISTICS_INPUT_COUNT = UNIT_COUNT + 4
_MEAN_POWER_TIME_CONSTANT_S = 1.0


@dataclass
class StatisticsState:
    power: float  # the latest frame's mean square
    mean_power: float
    inputs: Float32Array  # (STATISTICS_INPUT_COUNT,), of the latest frame
    hidden: Float32Array  # (2, 2, STATISTICS_UNIT_COUNT)


def create_statistics_state() -> StatisticsState:
    return StatisticsState(0, 0, allocate_zeros(STATISTICS_INPUT_COUNT), allocate_zeros(2, 2, STATISTICS_UNIT_COUNT))


@step
def _convert_to_level(ratio: float) -> float:
    return 10 / LEVEL_SCALE_DB * math.log10(ratio + 1e-7)


@step
def write_statistics_inputs(
    hop_s: float,
    embedding: Float32Array,
    logits: Float32Array,
    bin_powers: Float32Array,
    bin_count: int,
    power: float,
    state: StatisticsState,
) -> None:
    """Write the inputs for one frame to `state.inputs`.

    Args:
        embedding: (UNIT_COUNT,), of the forward network.
        logits: (bin_count,), of its mask.
        bin_powers: (bin_count,), the frame's power density.
        power: The frame's mean square, which is positive.
    """
    speech_sums = noise_sums = removed_sums = splat(0)
    for k in range(0, bin_count, LANES):
        loss, bin_power = sigmoid(0 - load(logits, k)), load(bin_powers, k)
        speech_sums += (1 - loss) * bin_power
        noise_sums += loss * bin_power
        removed_sums += loss * loss * bin_power
    total = reduce_sum(speech_sums + noise_sums) + 1e-30
    state.power = power
    state.mean_power += (power - state.mean_power) * (hop_s / _MEAN_POWER_TIME_CONSTANT_S)
    copy(embedding, state.inputs, UNIT_COUNT)
    state.inputs[SPEECH_FRACTION] = _convert_to_level(reduce_sum(speech_sums) / total)
    state.inputs[NOISE_FRACTION] = _convert_to_level(reduce_sum(noise_sums) / total)
    state.inputs[REMOVED_FRACTION] = _convert_to_level(reduce_sum(removed_sums) / total)
    state.inputs[RELATIVE_POWER] = _convert_to_level(power / (state.mean_power + 1e-32))


@step
def run_statistics_network(network: LstmNetwork, state: StatisticsState, outputs: Float32Array) -> None:
    """`outputs` has the size of the output layer, and starts with the OUTPUT_STATISTIC_COUNT values."""
    run_lstm_network(network, state.inputs, state.hidden, allocate_scratch(STATISTICS_UNIT_COUNT), outputs)
    outputs[SPEECH_LEVEL] += state.inputs[SPEECH_FRACTION]  # the network only corrects the mask's estimates
    outputs[NOISE_LEVEL] += state.inputs[NOISE_FRACTION]

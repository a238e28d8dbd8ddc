"""The gate of `best`: more attenuation far from any speech, where the mask keeps a chirp or a horn for a syllable."""

from dataclasses import dataclass

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.vectors import load, maximum, reduce_max, splat

_RADIUS = 5  # in blocks of 16 frames: 1.3 s, which covers the weak ends of a phrase and the network's reaction time
_RING_LENGTH = 32 * LANES  # more than the delay and the radius together
_MAX_STEP = 0.1  # of the gain in one frame


@dataclass(frozen=True)
class GateTuning:
    gate_open_probability: float = 0.5  # of speech in any frame nearby; higher closes the gate on faint words too
    gate_closed_probability: float = 0.3
    gate_min_gain: float = 0.15  # higher keeps more of a word that the network has missed


@dataclass
class GateState:
    gain: float
    probabilities: Float32Array  # (_RING_LENGTH,), a ring buffer by frame


def create_gate_state(*, is_enabled: bool) -> GateState:
    return GateState(1, allocate_zeros(_RING_LENGTH * is_enabled))


@step
def update_gate(
    tuning: GateTuning, frame_index: int, delay_frame_count: int, probability: float, state: GateState
) -> None:
    """Store the speech `probability` of frame `frame_index`, and set the gain of an earlier one.

    Args:
        delay_frame_count: How much earlier. More than `(_RADIUS + 1) × 16`.
    """
    state.probabilities[frame_index % _RING_LENGTH] = probability
    center, highest = (frame_index - delay_frame_count) // LANES, splat(0)
    for block in range(center - _RADIUS, center + _RADIUS + 1):
        highest = maximum(highest, load(state.probabilities, block * LANES % _RING_LENGTH))
    low, high = tuning.gate_closed_probability, tuning.gate_open_probability
    target = min(max((reduce_max(highest) - low) / (high - low), tuning.gate_min_gain), 1.0)
    if frame_index <= delay_frame_count:
        state.gain = target
    else:
        state.gain += min(max(target - state.gain, -_MAX_STEP), _MAX_STEP)

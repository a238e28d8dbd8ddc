"""From the music network's logits to the weight of the input in each output hop.

The network reads the newest input, and the output is almost 4 s behind it. So a decision can wait for the 3 s that
follow, which tells a jingle from a pause in speech over music, and still holds from the first note.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gainhmm.engine.music.network import (
    FRAMES_PER_STEP,
    OUTPUT_DELAY_STEPS,
    MusicNetworkState,
    MusicWeights,
    add_frame,
    create_music_network_state,
    create_music_weights,
    run_music_network,
)
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import Float32Array, allocate_zeros

CROSSFADE_S = 0.05  # long enough not to click, short enough to fit in a pause; it lies outside the passed range

_WINDOW_LENGTH = 48  # in steps: the future that a decision reads
_SETTLING_LENGTH = 20  # the first logits of a piece are uncertain, so they do not count against its start
_ONSET_LENGTH = 5
_RING_LENGTH = 80
# From the newest hop to the one whose weight is decided. A decision comes one step early, for the crossfade.
DELAY_RANGE_HOPS = range(
    FRAMES_PER_STEP * (OUTPUT_DELAY_STEPS + _WINDOW_LENGTH + 2), FRAMES_PER_STEP * (_RING_LENGTH - 2)
)
_MAX_LOGIT = 5.0  # so that a few confident steps do not decide a window
_PEAK_ATTACK_STEPS, _PEAK_RELEASE_STEPS = 16, 470  # 1 s and 30 s


@dataclass(frozen=True)
class MusicTuning:
    music_start_logit: float = 2.5  # the window's mean must exceed it; lower finds more music, and takes noise for it
    music_onset_logit: float = -3.5  # the mean of the window's first steps must exceed it
    music_end_logit: float = -1.0  # a logit's distance under it is evidence of the end
    music_end_evidence: float = 1.0  # ends a segment, unless the music resumes; higher passes more noise
    music_min_relative_power: float = 0.003  # over the recent peak; fainter music is background, even in a long pause


@dataclass(frozen=True)
class MusicTables:
    is_enabled: bool
    crossfade_slope: float  # for each hop
    tuning: MusicTuning
    weights: MusicWeights


@dataclass
class MusicState:
    is_music: bool
    input_weight: float  # of the input in the next output hop: 1 in music
    end_evidence: float  # a cumulative sum
    smoothed_power: float
    peak_power: float
    powers: Float32Array  # (_RING_LENGTH,), a ring buffer by step
    logits: Float32Array  # the same; 0 for a digitally silent step
    network: MusicNetworkState


def create_music_tables(arrays: Mapping[str, Any], hop_s: float, tuning: MusicTuning) -> MusicTables:
    """`arrays` is as for `create_music_weights`. If it is empty, the detector is disabled."""
    return MusicTables(bool(arrays), 1 / round(CROSSFADE_S / hop_s), tuning, create_music_weights(arrays))


def create_music_state(tables: MusicTables) -> MusicState:
    powers, logits = allocate_zeros(2, _RING_LENGTH * tables.is_enabled)
    return MusicState(False, 0, 0, 0, 0, powers, logits, create_music_network_state(is_enabled=tables.is_enabled))


@step
def _average_steps(ring: Float32Array, first_index: int, count: int) -> float:
    total = 0.0
    for index in range(first_index, first_index + count):
        total += ring[index % _RING_LENGTH]
    return total / count


@step
def _is_music_resuming(logits: Float32Array, first_index: int) -> bool:
    """Return whether the sum of the logits from `first_index` on is positive anywhere in the window."""
    total = highest = 0.0
    for index in range(first_index, first_index + _WINDOW_LENGTH):
        total += logits[index % _RING_LENGTH]
        highest = max(highest, total)
    return highest > 0


@step
def _update_decision(tuning: MusicTuning, index: int, state: MusicState) -> None:
    """Decide whether step `index` is music."""
    state.smoothed_power += (state.powers[index % _RING_LENGTH] - state.smoothed_power) / _PEAK_ATTACK_STEPS
    state.peak_power = max(state.smoothed_power, state.peak_power * (1 - 1 / _PEAK_RELEASE_STEPS))
    previous_row = (index - 1) % _RING_LENGTH  # the step in which a crossfade would start
    evidence = state.end_evidence + tuning.music_end_logit - state.logits[previous_row]
    state.end_evidence = min(max(evidence, 0.0), 2 * tuning.music_end_evidence)
    if state.is_music:
        is_ending = state.end_evidence >= tuning.music_end_evidence or state.powers[previous_row] == 0
        state.is_music = not is_ending or _is_music_resuming(state.logits, index)
    else:
        first, count = index + _SETTLING_LENGTH, _WINDOW_LENGTH - _SETTLING_LENGTH
        state.is_music = (
            _average_steps(state.logits, first, count) > tuning.music_start_logit
            and _average_steps(state.powers, first, count) > tuning.music_min_relative_power * state.peak_power
            and _average_steps(state.logits, index, _ONSET_LENGTH) > tuning.music_onset_logit
            and state.powers[index % _RING_LENGTH] > 0
        )


@step
def detect_music(
    tables: MusicTables, power: Float32Array, has_signal: bool, hop_index: int, delay_hop_count: int, state: MusicState
) -> None:
    """Take the frame that ends with hop `hop_index`, and set the weight for hop `hop_index − delay_hop_count`.

    Args:
        power: (padded_bin_count,), the frame's power density. Not read unless `has_signal`.
        delay_hop_count: In DELAY_RANGE_HOPS.
    """
    step_index, phase = hop_index // FRAMES_PER_STEP, hop_index % FRAMES_PER_STEP
    row = step_index % _RING_LENGTH
    state.powers[row] = (state.powers[row] if phase else 0) + add_frame(power, has_signal, hop_index, state.network)
    if phase == FRAMES_PER_STEP - 1:
        logit, row = run_music_network(tables.weights, step_index, state.network), step_index - OUTPUT_DELAY_STEPS
        row %= _RING_LENGTH
        state.logits[row] = min(max(logit, -_MAX_LOGIT), _MAX_LOGIT) if state.powers[row] > 0 else 0
    next_hop_index = hop_index - delay_hop_count + FRAMES_PER_STEP
    if next_hop_index >= 0 and next_hop_index % FRAMES_PER_STEP == 0:
        _update_decision(tables.tuning, next_hop_index // FRAMES_PER_STEP, state)
    slope = tables.crossfade_slope if state.is_music else -tables.crossfade_slope
    state.input_weight = min(max(state.input_weight + 1.001 * slope, 0.0), 1.0)  # reaches both ends exactly

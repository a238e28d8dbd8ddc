"""From the input hops to the same hops, CANCELLER_DELAY_HOPS later, less their tones.

For each block of frames, the tones are estimated in the window that ends `_LOOK_AHEAD` frames after it. They are
synthesized and subtracted from the samples, so audio without tones passes through unchanged.
"""

import math
from dataclasses import dataclass

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, Int32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, reduce_sum, splat, store, where_less
from gainhmm.engine.stft.framing import (
    Framing,
    InputBuffer,
    Spectrum,
    create_input_buffer,
    get_input_hop,
    get_power,
)
from gainhmm.engine.stft.grid import get_bin_frequencies
from gainhmm.engine.stft.synthesis import SynthesisState, create_synthesis_state, synthesize_hop
from gainhmm.engine.tones.pursuit import (
    IMAGINARY,
    SERIES_SIZE,
    WINDOW_LENGTH,
    PursuitTables,
    create_pursuit_tables,
    find_tones,
)

_BLOCK_LENGTH, _LOOK_AHEAD = 4 * LANES, 2 * LANES  # in frames
CANCELLER_DELAY_HOPS = _BLOCK_LENGTH + _LOOK_AHEAD
_MAX_FREQUENCY_HZ = 12000  # above it, speech is too weak to expose a tone through the mask
_MIN_VALID_FRAME_COUNT = 90
# A tone is hum only if its bin has not been much quieter in this many windows, which span 11 s. A held note is not.
_FLOOR_HISTORY_LENGTH = 8
_MAX_POWER_OVER_FLOOR = 5.0
_MIN_RELATIVE_FLOOR = 1e-6  # a bin's floor over the power of all bins: under it, a tone is inaudible during speech


@dataclass(frozen=True)
class CancellerTables:
    bin_count: int  # the bins that are searched; 0 if the preset has no canceller
    pursuit: PursuitTables

    @property
    def delay_hop_count(self) -> int:
        return CANCELLER_DELAY_HOPS * (self.bin_count > 0)


@dataclass
class CancellerState:
    tone_power: float  # the mean square of what was subtracted from the latest hop
    has_tones: bool  # in the current block
    bin_has_tones: Int32Array  # (bin_count,)
    frame_powers: Float32Array  # (WINDOW_LENGTH,), a ring buffer; 0 for a frame with a digitally silent hop
    series: Float32Array  # (bin_count, SERIES_SIZE), a ring buffer of each bin's values
    floors: Float32Array  # (_FLOOR_HISTORY_LENGTH, bin_count), a ring buffer of each bin's lowest power in a window
    tones: Float32Array  # (_BLOCK_LENGTH, 2, padded_bin_count): the spectra of the current block's tones
    synthesis: SynthesisState
    output: InputBuffer


def create_canceller_tables(rate: int, *, is_enabled: bool) -> CancellerTables:
    bin_count = int(np.count_nonzero(get_bin_frequencies(rate) <= _MAX_FREQUENCY_HZ))
    return CancellerTables(bin_count * is_enabled, create_pursuit_tables())


def create_canceller_state(tables: CancellerTables, framing: Framing, output_hop_count: int) -> CancellerState:
    is_enabled = tables.bin_count > 0
    return CancellerState(
        tone_power=0,
        has_tones=False,
        bin_has_tones=np.zeros(tables.bin_count, np.int32),
        frame_powers=allocate_zeros(WINDOW_LENGTH * is_enabled),
        series=allocate_zeros(tables.bin_count, SERIES_SIZE),
        floors=np.full((_FLOOR_HISTORY_LENGTH, tables.bin_count), np.inf, np.float32),
        tones=allocate_zeros(_BLOCK_LENGTH * is_enabled, 2, framing.fft.padded_bin_count),
        synthesis=create_synthesis_state(framing),
        output=create_input_buffer(framing, output_hop_count * is_enabled),
    )


@step
def _record_frame(
    tables: CancellerTables, framing: Framing, is_valid: bool, spectrum: Spectrum, column: int, state: CancellerState
) -> None:
    padded_bin_count, sums = framing.fft.padded_bin_count, splat(0)
    if not is_valid:
        fill(spectrum.values, 2 * padded_bin_count, 0.0)
    for k in range(0, padded_bin_count * is_valid, LANES):
        sums += load(get_power(spectrum), k)
    if is_valid or state.frame_powers[column] > 0:
        for k in range(tables.bin_count):
            state.series[k * SERIES_SIZE + column] = spectrum.values[k]
            state.series[k * SERIES_SIZE + IMAGINARY + column] = spectrum.values[padded_bin_count + k]
    state.frame_powers[column] = reduce_sum(sums)


@step
def _read_series(ring: Float32Array, oldest: int, validity: Float32Array, series: Float32Array) -> tuple[float, float]:
    """Copy `ring` to `series`, oldest frame first. Return its energy, and the lowest mean power of a valid segment."""
    energy, floor = 0.0, math.inf
    for t in range(0, WINDOW_LENGTH, LANES):
        column = (oldest + t) % WINDOW_LENGTH
        real, imaginary = load(ring, column), load(ring, IMAGINARY + column)
        store(series, t, real)
        store(series, IMAGINARY + t, imaginary)
        segment_energy = reduce_sum(real * real + imaginary * imaginary)
        energy += segment_energy
        if reduce_sum(load(validity, t)) >= LANES - 1:
            floor = min(floor, segment_energy / LANES)
    return energy, floor


@step
def _estimate_block(tables: CancellerTables, padded_bin_count: int, frame_count: int, state: CancellerState) -> None:
    """Set `state.tones` from the window that ends after `frame_count` frames."""
    validity, series, tones = (
        allocate_scratch(WINDOW_LENGTH),
        allocate_scratch(SERIES_SIZE),
        allocate_scratch(SERIES_SIZE),
    )
    valid_count = total_energy = 0.0
    for t in range(0, WINDOW_LENGTH, LANES):
        powers = load(state.frame_powers, (frame_count + t) % WINDOW_LENGTH)
        store(validity, t, where_less(0, powers, 1, 0))
        valid_count += reduce_sum(load(validity, t))
        total_energy += reduce_sum(powers)
    state.has_tones = False
    history_row = frame_count // _BLOCK_LENGTH % _FLOOR_HISTORY_LENGTH
    for k in range(tables.bin_count if valid_count >= _MIN_VALID_FRAME_COUNT else 0):
        is_expected = state.bin_has_tones[k] + state.bin_has_tones[max(k - 1, 0)] > 0
        state.bin_has_tones[k] = False
        energy, floor = _read_series(state.series + k * SERIES_SIZE, frame_count, validity, series)
        state.floors[history_row * tables.bin_count + k] = floor
        for row in range(_FLOOR_HISTORY_LENGTH):
            floor = min(floor, state.floors[row * tables.bin_count + k])
        if not _MIN_RELATIVE_FLOOR * total_energy < floor * valid_count < math.inf:
            continue
        mean_power = energy / valid_count
        scale = math.sqrt(mean_power)
        for t in range(0, WINDOW_LENGTH, LANES):
            store(series, t, load(series, t) * (1 / scale))
            store(series, IMAGINARY + t, load(series, IMAGINARY + t) * (1 / scale))
        if find_tones(tables.pursuit, series, validity, _MAX_POWER_OVER_FLOOR * floor / mean_power, is_expected, tones):
            if not state.has_tones:
                fill(state.tones, _BLOCK_LENGTH * 2 * padded_bin_count, 0.0)
            state.has_tones = state.bin_has_tones[k] = True
            for row in range(_BLOCK_LENGTH):
                t, values = WINDOW_LENGTH - CANCELLER_DELAY_HOPS + row, state.tones + row * 2 * padded_bin_count
                values[k], values[padded_bin_count + k] = scale * tones[t], scale * tones[IMAGINARY + t]


@step
def cancel_tones(
    tables: CancellerTables,
    framing: Framing,
    input_buffer: InputBuffer,
    hop_index: int,
    is_valid: bool,
    spectrum: Spectrum,
    state: CancellerState,
) -> None:
    """Write hop `hop_index` of `state.output`: input hop `hop_index − CANCELLER_DELAY_HOPS`, less its tones.

    Args:
        is_valid: Whether neither hop of frame `hop_index` is digitally silent.
        spectrum: Of that frame, if `is_valid`. Overwritten.
    """
    padded_bin_count = framing.fft.padded_bin_count
    _record_frame(tables, framing, is_valid, spectrum, hop_index % WINDOW_LENGTH, state)
    frame_index = hop_index + 1 - CANCELLER_DELAY_HOPS  # the frame that completes the delayed hop
    if frame_index < 0:
        return
    row = frame_index % _BLOCK_LENGTH
    if row == 0:
        _estimate_block(tables, padded_bin_count, hop_index + 1, state)
    if state.has_tones:
        copy(state.tones + row * 2 * padded_bin_count, spectrum.values, 2 * padded_bin_count)
    source, target = (
        get_input_hop(framing, input_buffer, frame_index - 1),
        get_input_hop(framing, state.output, hop_index),
    )
    synthesize_hop(framing, spectrum.values, not state.has_tones, source, 0.0, state.synthesis)

    # Digital silence stays silent. A hop has signal if either of the frames that contain it is valid.
    powers, tone_hop = state.frame_powers, state.synthesis.output_buffer
    has_signal = powers[frame_index % WINDOW_LENGTH] + powers[(frame_index - 1) % WINDOW_LENGTH] > 0
    gain = 1.0 if has_signal and frame_index > 0 else 0.0
    for i in range(framing.hop_length):
        target[i] = source[i] - gain * tone_hop[i]
    sums = splat(0)
    for i in range(0, framing.hop_length - LANES + 1, LANES):
        sums += load(tone_hop, i) * load(tone_hop, i)
    state.tone_power = gain * reduce_sum(sums) / (framing.hop_length // LANES * LANES)

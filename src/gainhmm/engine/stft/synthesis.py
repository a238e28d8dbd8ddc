"""From a filtered spectrum to samples, by overlap-add, with the residual noise ε of eq. 12 and 13."""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.fft import compute_inverse_fft
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, Float64Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, store
from gainhmm.engine.stft.framing import Framing


@dataclass
class SynthesisState:
    dry_gain: float  # ε: the weight of the input in the output
    target_dry_gain: float  # `dry_gain` ramps to this value over the next hop, unless music is passed through
    overlap: Float32Array  # (padded_hop_length,): the second half of the previous frame
    output_buffer: Float64Array  # (hop_length,): the most recently completed hop


def create_synthesis_state(framing: Framing) -> SynthesisState:
    return SynthesisState(0, 0, allocate_zeros(framing.hop_length), np.zeros(framing.hop_length))


@step
def apply_gain(gain: Float32Array, bin_count: int, spectrum: Float32Array) -> None:
    """Multiply `spectrum` (2, bin_count) by `gain` (bin_count,), the amplitude gains for ε = 0."""
    for k in range(0, bin_count, LANES):
        store(spectrum, k, load(spectrum, k) * load(gain, k))
        store(spectrum, bin_count + k, load(spectrum, bin_count + k) * load(gain, k))


@step
def synthesize_hop(
    framing: Framing,
    spectrum: Float32Array,
    is_silent: bool,
    dry_hop: Float64Array,
    input_weight: float,
    state: SynthesisState,
) -> None:
    """Write the hop that a filtered frame completes to `state.output_buffer`.

    Args:
        spectrum: (2, padded_bin_count). Overwritten.
        is_silent: If true, `spectrum` is not read and the frame is all zeros.
        dry_hop: (hop_length,), the input samples of the frame's first hop.
        input_weight: From 0 to 1, by the end of the hop. At 1 the output is `dry_hop`.
    """
    hop_length, padded_length = framing.hop_length, framing.padded_hop_length
    frame, window = allocate_scratch(2 * framing.fft.half_size), framing.synthesis_window
    wet_hop = frame
    if is_silent:
        copy(state.overlap, wet_hop, hop_length)
        fill(state.overlap, hop_length, 0.0)
    else:
        compute_inverse_fft(framing.fft, spectrum, frame)
        wet_hop = spectrum
        for i in range(0, padded_length, LANES):
            store(wet_hop, i, load(state.overlap, i) + load(frame, i) * load(window, i))
            store(state.overlap, i, load(frame, hop_length + i) * load(window, padded_length + i))

    # The filter of eq. 19 is H + ε (1 − H). Mixing in the input is equivalent, and exact for ε = 1.
    output_buffer, initial_gain = state.output_buffer, np.float64(state.dry_gain)
    target_gain = np.float32(input_weight + (1 - input_weight) * state.target_dry_gain)
    slope = (target_gain - initial_gain) / hop_length
    for i in range(hop_length):
        dry_gain = initial_gain + slope * i
        output_buffer[i] = dry_gain * dry_hop[i] + (1 - dry_gain) * wet_hop[i]
    state.dry_gain = float(target_gain)

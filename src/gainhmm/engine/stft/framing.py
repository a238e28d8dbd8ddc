"""From samples to the spectrum of a frame (eq. 1). Frame n consists of hops n − 1 and n."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.fft import FftPlan, compute_real_fft, create_fft_plan, get_fft_size
from gainhmm.engine.runtime.linalg import fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, Float64Array, allocate_zeros, pad_to_vectors, round_up
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import absolute, load, maximum, reduce_max, reduce_sum, splat, store, where_less
from gainhmm.engine.stft.grid import get_hop_length, make_analysis_window

HOPS_PER_FRAME = 2
_SILENCE_THRESHOLD = 1e-11  # peak deviation of a digitally silent hop; its square is still a normal float32


@dataclass(frozen=True)
class Framing:
    hop_length: int
    padded_hop_length: int
    fft: FftPlan
    analysis_window: Float32Array  # (2, padded_hop_length)
    synthesis_window: Float32Array  # (2, padded_hop_length)
    dc_weights: Float32Array  # (2, padded_hop_length): their dot product with a frame is the offset to subtract


@dataclass(frozen=True)
class InputBuffer:
    """A ring buffer of the most recent input hops."""

    hop_count: int
    samples: Float64Array  # (hop_count, padded_hop_length)


@dataclass(frozen=True)
class Spectrum:
    values: Float32Array  # (2, padded_bin_count): the real parts, then the imaginary parts
    padded_power: Float32Array  # (16 + padded_bin_count + 16,): zeros on both sides of the power


@lru_cache(64)
def create_framing(rate: int, *, hann: bool, remove_dc: bool) -> Framing:
    """The analysis window is a Hann window if `hann`, and otherwise its square root."""
    hop_length = get_hop_length(rate)
    fft = create_fft_plan(get_fft_size(HOPS_PER_FRAME * hop_length))
    window, window_product = make_analysis_window(rate, hann=hann), make_analysis_window(rate, hann=True)
    window_product /= window_product[0] + window_product[hop_length]
    return Framing(
        hop_length=hop_length,
        padded_hop_length=round_up(hop_length),
        fft=fft,
        analysis_window=pad_to_vectors(window.reshape(2, hop_length)),
        synthesis_window=pad_to_vectors((window_product / window / fft.half_size).reshape(2, hop_length)),
        dc_weights=pad_to_vectors(remove_dc * (window_product / hop_length).reshape(2, hop_length)),
    )


def create_input_buffer(framing: Framing, hop_count: int) -> InputBuffer:
    return InputBuffer(hop_count, np.zeros((hop_count, framing.padded_hop_length)))


def create_spectrum(framing: Framing) -> Spectrum:
    bin_count = framing.fft.padded_bin_count
    return Spectrum(allocate_zeros(2, bin_count), allocate_zeros(bin_count + 2 * LANES))


@step
def get_input_hop(framing: Framing, input_buffer: InputBuffer, hop_index: int) -> Float64Array:
    """Return the (padded_hop_length,) samples of hop `hop_index`, counted from the start of the stream."""
    row = (hop_index + input_buffer.hop_count) % input_buffer.hop_count
    return input_buffer.samples + row * framing.padded_hop_length


@step
def get_power(spectrum: Spectrum) -> Float32Array:
    """Return the (padded_bin_count,) power density. Indices up to 16 outside that range read as zero."""
    return spectrum.padded_power + LANES


@step
def compute_spectrum(framing: Framing, input_buffer: InputBuffer, frame_index: int, spectrum: Spectrum) -> int:
    """Write the spectrum of frame `frame_index` to `spectrum`, unless the frame is digitally silent.

    Returns:
        The number of the frame's hops that are not digitally silent: 0, 1 or 2.
    """
    hop_length, padded_length, bin_count = framing.hop_length, framing.padded_hop_length, framing.fft.padded_bin_count
    hops, frame = allocate_scratch(HOPS_PER_FRAME * padded_length), allocate_scratch(2 * bin_count)
    nonsilent_hop_count, dc_offset = 0, splat(0)
    for half in range(HOPS_PER_FRAME):
        samples, row = get_input_hop(framing, input_buffer, frame_index - 1 + half), half * padded_length
        first_sample, peak_deviation = splat(samples[0]), splat(0)
        for i in range(0, padded_length, LANES):
            x = load(samples, i)
            x = where_less(absolute(x), _SILENCE_THRESHOLD * 1e-6, 0, x)  # denormal numbers are slow
            deviation = where_less(0, load(framing.analysis_window, row + i), absolute(x - first_sample), 0)
            peak_deviation = maximum(peak_deviation, deviation)
            dc_offset += x * load(framing.dc_weights, row + i)
            store(hops, row + i, x)
        nonsilent_hop_count += reduce_max(peak_deviation) > _SILENCE_THRESHOLD
    if nonsilent_hop_count == 0:
        return 0

    dc_offset = splat(reduce_sum(dc_offset))
    for half in range(HOPS_PER_FRAME):
        row = half * padded_length
        for i in range(0, padded_length, LANES):
            windowed = (load(hops, row + i) - dc_offset) * load(framing.analysis_window, row + i)
            store(frame, half * hop_length + i, windowed)
    fill(frame + 2 * hop_length, 2 * (framing.fft.half_size - hop_length), 0.0)
    compute_real_fft(framing.fft, frame, spectrum.values)
    power = get_power(spectrum)
    for k in range(0, bin_count, LANES):
        real, imaginary = load(spectrum.values, k), load(spectrum.values, bin_count + k)
        store(power, k, real * real + imaginary * imaginary)
    return nonsilent_hop_count

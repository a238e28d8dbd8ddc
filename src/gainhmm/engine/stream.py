"""The denoising kernel: it buffers samples into hops, and runs analysis, filter and synthesis on each frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gainhmm.engine.analysis import VAD_UNKNOWN, AnalysisState, AnalysisTables, analyze_frame
from gainhmm.engine.filtering import (
    INPUT_WEIGHT,
    NOISE_POWER,
    STATISTIC_COUNT,
    FilterState,
    FilterTables,
    apply_mask,
    apply_network,
)
from gainhmm.engine.music.detector import MusicState, MusicTables, detect_music
from gainhmm.engine.runtime.compiler import kernel, step
from gainhmm.engine.runtime.memory import Float32Array, Float64Array, Int16Array, Int32Array, UInt8Array
from gainhmm.engine.runtime.pointers import make_cast
from gainhmm.engine.stft.framing import (
    HOPS_PER_FRAME,
    InputBuffer,
    Spectrum,
    compute_spectrum,
    get_input_hop,
    get_power,
)
from gainhmm.engine.stft.synthesis import SynthesisState, synthesize_hop
from gainhmm.engine.tones.canceller import CancellerState, CancellerTables, cancel_tones

FLOAT32, INT16, FLOAT64, INT32 = range(4)  # indices into `samples.SAMPLE_TYPES`


@dataclass(frozen=True)
class EngineTables:
    """Read-only, and shared by all streams with the same rate, preset and models."""

    max_sample: float
    records_offset: int  # in a channel's row of state: a packed `ChannelState`, and then the network's frame records
    music: MusicTables
    canceller: CancellerTables
    analysis: AnalysisTables
    filter: FilterTables


@dataclass
class ChannelState:
    frame_count: int
    buffered_sample_count: int  # samples of the current hop in `input_buffer`
    input_buffer: InputBuffer
    spectrum: Spectrum
    music: MusicState
    canceller: CancellerState
    analysis: AnalysisState
    filter: FilterState
    synthesis: SynthesisState


_as_float32, _as_int16, _as_float64, _as_int32, _as_channel = map(
    make_cast, (Float32Array, Int16Array, Float64Array, Int32Array, ChannelState)
)


@step
def _process_frame(
    filter_frame: Callable[..., bool], tables: EngineTables, weights: UInt8Array, vad_decision: int, state: UInt8Array
) -> None:
    """Consume the hop that has just been buffered, and produce the next hop of output."""
    channel, records, framing = _as_channel(state), state + tables.records_offset, tables.analysis.framing
    index, analysis, spectrum = channel.frame_count, channel.analysis, channel.spectrum
    input_buffer = channel.input_buffer
    dry_hop = get_input_hop(framing, input_buffer, index + 1)  # the oldest in the ring buffer

    nonsilent_hop_count = 0
    if tables.music.is_enabled or tables.canceller.bin_count:
        nonsilent_hop_count = compute_spectrum(framing, input_buffer, index, spectrum)
    if tables.music.is_enabled:
        delay_hop_count = input_buffer.hop_count - 1
        detect_music(tables.music, get_power(spectrum), nonsilent_hop_count > 0, index, delay_hop_count, channel.music)
    if tables.canceller.bin_count:
        is_valid = nonsilent_hop_count == HOPS_PER_FRAME
        cancel_tones(tables.canceller, framing, input_buffer, index, is_valid, spectrum, channel.canceller)
        input_buffer = channel.canceller.output
    has_signal = analyze_frame(tables.analysis, input_buffer, index, vad_decision, spectrum, analysis)
    has_output = filter_frame(
        tables.filter,
        tables.analysis,
        weights,
        input_buffer,
        index,
        has_signal,
        analysis,
        records,
        spectrum,
        channel.filter,
    )
    channel.filter.statistics[NOISE_POWER] += channel.canceller.tone_power
    channel.filter.statistics[INPUT_WEIGHT] = channel.music.input_weight
    synthesize_hop(framing, spectrum.values, not has_output, dry_hop, channel.music.input_weight, channel.synthesis)
    channel.frame_count += 1


@step
def _has_invalid_sample(samples: Float32Array, count: int, max_sample: float) -> bool:
    is_invalid = False
    for i in range(count):
        is_invalid |= not abs(samples[i]) <= max_sample
    return is_invalid


@step
def _exchange_floats(
    source: Float32Array, target: Float32Array, stride: int, count: int, inputs: Float64Array, outputs: Float64Array
) -> None:
    """Copy `count` samples from `source` to `inputs`, and from `outputs` to `target`."""
    for i in range(count):
        inputs[i] = source[i * stride]
    for i in range(count):
        target[i * stride] = outputs[i]


@step
def _exchange_integers(
    source: Int32Array,
    target: Int32Array,
    stride: int,
    count: int,
    inputs: Float64Array,
    outputs: Float64Array,
    full_scale: float,
) -> None:
    """Like `_exchange_floats`, with scaling by `full_scale`, rounding and saturation."""
    for i in range(count):
        inputs[i] = source[i * stride] * (1 / full_scale)
    for i in range(count):
        value = np.rint(outputs[i] * full_scale)
        value = value if value > -full_scale else -full_scale
        target[i * stride] = np.int32(value if value < full_scale - 1 else full_scale - 1)


@step
def _denoise_chunk(
    filter_frame: Callable[..., bool],
    tables: EngineTables,
    weights: UInt8Array,
    states: UInt8Array,
    state_size: int,
    channel_count: int,
    frame_statistics: Float32Array,
    row_count: int,
    source: UInt8Array,
    target: UInt8Array,
    sample_type: int,
    sample_count: int,
) -> int:
    framing, stride = tables.analysis.framing, channel_count
    if sample_type == FLOAT32 and _has_invalid_sample(_as_float32(source), sample_count * stride, tables.max_sample):
        return 1
    if sample_type == FLOAT64 and _has_invalid_sample(_as_float64(source), sample_count * stride, tables.max_sample):
        return 1
    for channel_index in range(channel_count):
        state = states + channel_index * state_size
        channel, position, row = _as_channel(state), 0, 0
        while position < sample_count:
            buffered_count, i = channel.buffered_sample_count, position * stride + channel_index
            count = min(framing.hop_length - buffered_count, sample_count - position)
            inputs = get_input_hop(framing, channel.input_buffer, channel.frame_count) + buffered_count
            outputs = channel.synthesis.output_buffer + buffered_count
            if sample_type == FLOAT32:
                _exchange_floats(_as_float32(source) + i, _as_float32(target) + i, stride, count, inputs, outputs)
            elif sample_type == FLOAT64:
                _exchange_floats(_as_float64(source) + i, _as_float64(target) + i, stride, count, inputs, outputs)
            elif sample_type == INT16:
                _exchange_integers(
                    _as_int16(source) + i, _as_int16(target) + i, stride, count, inputs, outputs, 2.0**15
                )
            else:
                _exchange_integers(
                    _as_int32(source) + i, _as_int32(target) + i, stride, count, inputs, outputs, 2.0**31
                )
            position += count
            channel.buffered_sample_count = (buffered_count + count) % framing.hop_length
            if buffered_count + count == framing.hop_length:
                statistics = frame_statistics + (row * channel_count + channel_index) * STATISTIC_COUNT
                _process_frame(
                    filter_frame, tables, weights, int(statistics[0]) if row < row_count else VAD_UNKNOWN, state
                )
                for j in range(STATISTIC_COUNT if row < row_count else 0):
                    statistics[j] = channel.filter.statistics[j]
                row += 1
    return 0


@kernel
def denoise_samples(
    tables: EngineTables,
    weights: UInt8Array,
    states: UInt8Array,
    state_size: int,
    channel_count: int,
    frame_statistics: Float32Array,
    row_count: int,
    source: UInt8Array,
    target: UInt8Array,
    sample_type: int,
    sample_count: int,
) -> int:
    """Denoise a chunk of any length.

    Args:
        weights: As for `apply_mask`.
        states: (channel_count, state_size), from `Engine.create_states`.
        frame_statistics: (row_count, channel_count, STATISTIC_COUNT). On entry, the first value of a row is the
            frame's external VAD decision. Each of the first `row_count` completed frames overwrites its row.
        source: (sample_count, channel_count), of the type that `sample_type` names.
        target: Output, with the shape and type of `source`.

    Returns:
        0, or 1 with nothing modified if a sample is NaN or exceeds `tables.max_sample`.
    """
    return _denoise_chunk(
        apply_mask,
        tables,
        weights,
        states,
        state_size,
        channel_count,
        frame_statistics,
        row_count,
        source,
        target,
        sample_type,
        sample_count,
    )


@kernel
def denoise_samples_with_network(
    tables: EngineTables,
    weights: UInt8Array,
    states: UInt8Array,
    state_size: int,
    channel_count: int,
    frame_statistics: Float32Array,
    row_count: int,
    source: UInt8Array,
    target: UInt8Array,
    sample_type: int,
    sample_count: int,
) -> int:
    """Like `denoise_samples`. A kernel of its own, so that a preset compiles only the filter stage that it uses."""
    return _denoise_chunk(
        apply_network,
        tables,
        weights,
        states,
        state_size,
        channel_count,
        frame_statistics,
        row_count,
        source,
        target,
        sample_type,
        sample_count,
    )

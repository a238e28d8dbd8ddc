"""From a frame's activations to its filtered spectrum: a complex filter over three frames under 4 kHz, then a gain."""

from gainhmm.engine.filters.network.encoder import (
    FEATURE_STRIDE,
    compute_gain_features,
    get_phase_advance,
    load_complex,
    multiply_complex,
)
from gainhmm.engine.filters.network.layers import normalize_rms
from gainhmm.engine.filters.network.records import RecordTables, get_record
from gainhmm.engine.filters.network.weights import (
    BIN_COUNT,
    GAIN_FEATURE_COUNT,
    LOW_BIN_COUNT,
    REGION_COUNT,
    REGION_FIELD_COUNT,
    SUB_BAND_COUNT,
    TAP_COUNT,
    NetworkWeights,
)
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.matmul import apply_linear_layer, get_output_count
from gainhmm.engine.runtime.memory import LANES, Float32Array, UInt8Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import load, sigmoid, splat, store

LOGIT_SCALE, TAP_SCALE = 2.0, 0.25  # of the decoders' outputs
_TAP_STRIDE = LOW_BIN_COUNT + LANES
_MAX_OUTPUT_VALUES = 1024  # of one region


@step
def _compute_filter(
    tables: RecordTables,
    weights: NetworkWeights,
    x: Float32Array,
    features: Float32Array,
    logits: Float32Array,
    taps: Float32Array,
) -> None:
    """Write the gains' `logits` (bin_count,), and `taps` (TAP_COUNT, 2, _TAP_STRIDE).

    A sub-band may be narrower than a vector. Then the next sub-band overwrites the excess.
    """
    normalized = allocate_scratch(SUB_BAND_COUNT * weights.channel_count)
    outputs = allocate_scratch(_MAX_OUTPUT_VALUES + LANES)
    normalize_rms(x, weights.channel_count, normalized)
    for index in range(REGION_COUNT):
        region, stride = weights.regions + index * REGION_FIELD_COUNT, get_output_count(weights.decoders, index)
        first_bin, width, sub_band_count, tap_count = region[0], region[1], region[2], region[5]
        if first_bin >= tables.bin_count:
            break
        apply_linear_layer(weights.decoders, index, normalized, sub_band_count, False, outputs)
        normalized = normalized + sub_band_count * weights.channel_count
        for sub_band in range(sub_band_count):
            row, start = outputs + sub_band * stride, first_bin + sub_band * width
            feature_weights = row + width * (1 + 2 * tap_count)
            for k in range(start, min(start + width, tables.bin_count), LANES):
                logit = load(row, k - start)
                for j in range(GAIN_FEATURE_COUNT):
                    logit += feature_weights[j] * load(features, j * FEATURE_STRIDE + LANES + k)
                store(logits, k, LOGIT_SCALE * logit)
            for j in range(2 * tap_count):
                store(taps, j * _TAP_STRIDE + start, TAP_SCALE * load(row, (1 + j) * width))


@step
def _add_taps(
    tables: RecordTables,
    records: UInt8Array,
    frame_index: int,
    first_offset: int,
    taps: Float32Array,
    result: Float32Array,
) -> None:
    """Add the frames from `frame_index + first_offset` on, rotated to this frame's phase and multiplied by `taps`."""
    stride = tables.padded_bin_count
    for tap in range(TAP_COUNT):
        offset = first_offset + tap
        spectrum = get_record(tables, records, frame_index + offset).spectrum
        for k in range(0, LOW_BIN_COUNT, LANES):
            term = multiply_complex(
                load_complex(spectrum, stride, k), load_complex(taps + 2 * tap * _TAP_STRIDE, _TAP_STRIDE, k)
            )
            cosine, sine = get_phase_advance(tables, k)
            for _ in range(abs(offset)):
                term = multiply_complex(term, (cosine, sine * splat(1 if offset < 0 else -1)))
            store(result, k, load(result, k) + term[0])
            store(result, stride + k, load(result, stride + k) + term[1])


@step
def decode_frame(
    tables: RecordTables,
    weights: NetworkWeights,
    x: Float32Array,
    reference_power: float,
    records: UInt8Array,
    frame_index: int,
) -> None:
    """Set the `filtered_spectrum` of frame `frame_index`. Bins above those that the network sees take the top gain."""
    record, stride = get_record(tables, records, frame_index), tables.padded_bin_count
    features, logits = allocate_scratch(GAIN_FEATURE_COUNT * FEATURE_STRIDE), allocate_scratch(max(stride, BIN_COUNT))
    taps, result = allocate_scratch(2 * TAP_COUNT * _TAP_STRIDE), record.filtered_spectrum
    compute_gain_features(tables, record, reference_power, features)
    _compute_filter(tables, weights, x, features, logits, taps)
    fill(logits + tables.bin_count, stride - tables.bin_count, logits[tables.bin_count - 1])
    copy(record.spectrum, result, 2 * stride)
    _add_taps(tables, records, frame_index, weights.direction_count - TAP_COUNT, taps, result)
    for k in range(0, stride, LANES):
        gain = sigmoid(load(logits, k))
        store(result, k, gain * load(result, k))
        store(result, stride + k, gain * load(result, stride + k))

"""From a frame's record to the network's activations, of shape (SUB_BAND_COUNT, channel_count)."""

import math

from gainhmm.engine.filters.network.records import (
    BAND_FEATURE_COUNT,
    NETWORK_FRAME_FEATURE_COUNT,
    FrameRecord,
    RecordTables,
)
from gainhmm.engine.filters.network.weights import (
    BIN_COUNT,
    GAIN_FEATURE_COUNT,
    LOW_BIN_COUNT,
    REGION_COUNT,
    REGION_FIELD_COUNT,
    SUB_BAND_COUNT,
    NetworkWeights,
)
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import apply_dense_layer, copy, fill, transpose
from gainhmm.engine.runtime.matmul import apply_linear_layer, multiply_rows
from gainhmm.engine.runtime.memory import LANES, Float32Array
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import Vector, exp, load, log, maximum, minimum, splat, sqrt, store
from gainhmm.engine.stft.grid import MEL_BAND_COUNT

# The per-bin features. Each is a row of FEATURE_STRIDE values, with bin 0 at index 16.
FEATURE_COUNT, FEATURE_STRIDE = 8, LANES + BIN_COUNT + LANES
LEVEL, GATED_POSTERIOR_SNR, GATED_PRIOR_SNR, MAGNITUDE, TIME_PHASE, _, FREQUENCY_PHASE, _ = range(FEATURE_COUNT)
FLOOR_DB, RANGE_DB = -75.0, 50.0  # of LEVEL, relative to the reference power. All features are 0 under the floor.
_DB_PER_LOG = 10 / math.log(10)
_PHASE_BIN_COUNT = LOW_BIN_COUNT + LANES
_MAX_PATCH_VALUES = GAIN_FEATURE_COUNT * BIN_COUNT


@step
def multiply_complex(a: tuple[Vector, Vector], b: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@step
def load_complex(values: Float32Array, stride: int, index: int) -> tuple[Vector, Vector]:
    """`values` has the shape (2, stride): the real parts, and then the imaginary parts."""
    return load(values, index), load(values, stride + index)


@step
def get_phase_advance(tables: RecordTables, index: int) -> tuple[Vector, Vector]:
    """Return the rotation of a tone at a bin's center in one hop, for the 16 bins from `index` on."""
    return load_complex(tables.phase_advances, _PHASE_BIN_COUNT, index)


@step
def _get_gate(level: Vector) -> Vector:
    return minimum(5 * level, 1)


@step
def compute_gain_features(
    tables: RecordTables, record: FrameRecord, reference_power: float, features: Float32Array
) -> None:
    """Write the first GAIN_FEATURE_COUNT rows of `features`, for `tables.bin_count` bins."""
    log_reference = log(splat(reference_power))
    for k in range(0, tables.bin_count, LANES):
        real, imaginary = load_complex(record.spectrum, tables.padded_bin_count, k)
        relative_db = (log(real * real + imaginary * imaginary) - log_reference) * _DB_PER_LOG
        level = maximum((relative_db - FLOOR_DB) * (1 / RANGE_DB), 0)
        weight, row = 0.25 * _get_gate(level), features + (LANES + k)
        store(row, LEVEL * FEATURE_STRIDE, level)
        store(row, GATED_POSTERIOR_SNR * FEATURE_STRIDE, weight * load(record.log_snrs, k))
        store(row, GATED_PRIOR_SNR * FEATURE_STRIDE, weight * load(record.log_snrs, tables.bin_count + k))


@step
def _compute_phasors(tables: RecordTables, record: FrameRecord, phasors: Float32Array) -> None:
    """Write the low bins, divided by their magnitudes, to `phasors` (2, _PHASE_BIN_COUNT + 16)."""
    stride = _PHASE_BIN_COUNT + LANES
    fill(phasors, 2 * stride, 0.0)
    for k in range(0, min(_PHASE_BIN_COUNT, tables.bin_count), LANES):
        real, imaginary = load_complex(record.spectrum, tables.padded_bin_count, k)
        scale = 1 / sqrt(real * real + imaginary * imaginary + 1e-30)
        store(phasors, k, real * scale)
        store(phasors, stride + k, imaginary * scale)


@step
def _compute_low_features(
    tables: RecordTables, previous: FrameRecord, record: FrameRecord, features: Float32Array
) -> None:
    """Write the compressed magnitude, and the phase differences to the previous frame and to the next bin."""
    stride = _PHASE_BIN_COUNT + LANES
    phasors, previous_phasors = allocate_scratch(2 * stride), allocate_scratch(2 * stride)
    _compute_phasors(tables, record, phasors)
    _compute_phasors(tables, previous, previous_phasors)
    window_rotation = splat(tables.phase_advances[1]), splat(tables.phase_advances[_PHASE_BIN_COUNT + 1])
    for k in range(0, _PHASE_BIN_COUNT, LANES):
        row, phasor = features + (LANES + k), load_complex(phasors, stride, k)
        level = load(row, LEVEL * FEATURE_STRIDE)
        gate, relative_db = _get_gate(level), minimum(level * RANGE_DB + FLOOR_DB, 40)
        predicted = multiply_complex(load_complex(previous_phasors, stride, k), get_phase_advance(tables, k))
        time_step = multiply_complex(phasor, (predicted[0], 0 - predicted[1]))
        bin_step = multiply_complex(load_complex(phasors, stride, k + 1), (phasor[0], 0 - phasor[1]))
        bin_step = multiply_complex(bin_step, window_rotation)
        store(row, MAGNITUDE * FEATURE_STRIDE, gate * exp(relative_db * (0.15 / _DB_PER_LOG)))
        store(row, TIME_PHASE * FEATURE_STRIDE, gate * time_step[0])
        store(row, (TIME_PHASE + 1) * FEATURE_STRIDE, gate * time_step[1])
        store(row, FREQUENCY_PHASE * FEATURE_STRIDE, gate * bin_step[0])
        store(row, (FREQUENCY_PHASE + 1) * FEATURE_STRIDE, gate * bin_step[1])


@step
def _add_hmm_features(weights: NetworkWeights, record: FrameRecord, x: Float32Array) -> None:
    """Add the band features, mixed from mel bands to sub-bands, and the features of the whole frame."""
    channel_count, size = weights.channel_count, BAND_FEATURE_COUNT * MEL_BAND_COUNT
    by_band, by_sub_band = allocate_scratch(LANES * MEL_BAND_COUNT), allocate_scratch(SUB_BAND_COUNT * LANES)
    copy(record.band_features, by_band, size)
    fill(by_band + size, LANES * MEL_BAND_COUNT - size, 0.0)
    transpose(by_band, MEL_BAND_COUNT)
    mixing, band_count = weights.band_mixing, MEL_BAND_COUNT
    multiply_rows(mixing, band_count, SUB_BAND_COUNT, by_band, LANES, band_count, splat(0), False, by_sub_band, LANES)
    apply_linear_layer(weights.encoders, REGION_COUNT, by_sub_band, SUB_BAND_COUNT, False, x)
    encoded = allocate_scratch(weights.frame_encoder.output_count)
    apply_dense_layer(weights.frame_encoder, record.frame_features, NETWORK_FRAME_FEATURE_COUNT, encoded)
    for i in range(0, SUB_BAND_COUNT * channel_count, channel_count):
        for j in range(0, channel_count, LANES):
            store(x, i + j, load(x, i + j) + load(weights.positions, i + j) + load(encoded, j))


@step
def encode_frame(
    tables: RecordTables,
    weights: NetworkWeights,
    previous: FrameRecord,
    record: FrameRecord,
    reference_power: float,
    x: Float32Array,
) -> None:
    """Write the activations of `record` to `x`. `reference_power` is the mean square that levels are relative to."""
    features, patches = allocate_scratch(FEATURE_COUNT * FEATURE_STRIDE), allocate_scratch(_MAX_PATCH_VALUES)
    for feature in range(FEATURE_COUNT):
        row = features + feature * FEATURE_STRIDE
        fill(row, LANES, 0.0)
        fill(
            row + (LANES + tables.bin_count),
            (BIN_COUNT + LANES - tables.bin_count) * (feature < GAIN_FEATURE_COUNT),
            0.0,
        )
    compute_gain_features(tables, record, reference_power, features)
    _compute_low_features(tables, previous, record, features)
    _add_hmm_features(weights, record, x)
    for index in range(REGION_COUNT):
        region = weights.regions + index * REGION_FIELD_COUNT
        first_bin, width, sub_band_count, feature_count, margin = region[0], region[1], region[2], region[3], region[4]
        if first_bin >= tables.bin_count:
            break
        patch, patch_width = patches, width + 2 * margin
        for sub_band in range(sub_band_count):
            source = features + (LANES + first_bin + sub_band * width - margin)
            for feature in range(
                feature_count
            ):  # `copy` rounds up to whole vectors; the next one overwrites the excess
                copy(source + feature * FEATURE_STRIDE, patch, patch_width)
                patch = patch + patch_width
        apply_linear_layer(weights.encoders, index, patches, sub_band_count, True, x)
        x = x + sub_band_count * weights.channel_count

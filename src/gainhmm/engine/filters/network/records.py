"""The record of a frame: what the analysis stage passes to the network, and what the network passes to synthesis."""

import math
from dataclasses import dataclass

import numpy as np

from gainhmm.engine.filters.bin_features import POSTERIOR_SNR, PRIOR_SNR, BinFeatures, get_bin_feature
from gainhmm.engine.filters.frame_features import BASE_FEATURE_COUNT, GLOBAL_FEATURE_OFFSET, FrameFeatures
from gainhmm.engine.filters.network.weights import BIN_COUNT, LOW_BIN_COUNT, OUTPUT_STATISTIC_COUNT
from gainhmm.engine.filters.speaker_level import SPEAKER_FEATURE_COUNT, SpeakerLevel
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, UInt8Array, allocate_zeros, pack_struct, pad_to_vectors
from gainhmm.engine.runtime.pointers import make_cast
from gainhmm.engine.runtime.vectors import load, reduce_sum, splat
from gainhmm.engine.stft.filterbank import Filterbank
from gainhmm.engine.stft.framing import Framing, Spectrum, get_power
from gainhmm.engine.stft.grid import MEL_BAND_COUNT, UNIT_HZ
from gainhmm.models import GRID_HZ

BAND_FEATURE_COUNT = 8
NETWORK_FRAME_FEATURE_COUNT = 2 * LANES  # the HMM's 16 global features, 12 of the speaker's level, and the four below
IS_NONSILENT, BIN_SPACING, POWER_BELOW_PEAK, PEAK_CHANGE = range(2 * LANES - 4, 2 * LANES)
# Time constants of the input's peak power, the reference level of a causal network. Trained weights depend on them.
_PEAK_ATTACK_S, _PEAK_RELEASE_S = 0.064, 2.0


@dataclass
class FrameRecord:
    power: float  # the frame's mean square; 0 if it is digitally silent, and then all inputs are zero
    peak_power: float
    spectrum: Float32Array  # (2, padded_bin_count)
    log_snrs: Float32Array  # (2, bin_count): the posterior and the prior SNR
    band_features: Float32Array  # (BAND_FEATURE_COUNT, MEL_BAND_COUNT)
    frame_features: Float32Array  # (NETWORK_FRAME_FEATURE_COUNT,)
    filtered_spectrum: Float32Array  # output, (2, padded_bin_count)
    statistics: Float32Array  # output, (OUTPUT_STATISTIC_COUNT,)


@dataclass(frozen=True)
class RecordTables:
    """Describes a ring buffer of packed `FrameRecord`s."""

    record_count: int
    record_size: int  # in bytes
    bin_count: int  # that the network sees: those under Nyquist, up to BIN_COUNT
    padded_bin_count: int  # of the spectrum
    bin_spacing_hz: float
    phase_advances: Float32Array  # (2, LOW_BIN_COUNT + 16): cosine and sine of a bin's phase advance in one hop


@dataclass
class PeakFollower:
    smoothed_power: float = 0
    peak_power: float = 0


_as_record = make_cast(FrameRecord)


def create_empty_record(framing: Framing) -> UInt8Array:
    spectrum = allocate_zeros(2, framing.fft.padded_bin_count)
    log_snrs = allocate_zeros(2, min(framing.fft.half_size, BIN_COUNT))
    features = allocate_zeros(BAND_FEATURE_COUNT, MEL_BAND_COUNT), allocate_zeros(NETWORK_FRAME_FEATURE_COUNT)
    return pack_struct(
        FrameRecord(0, 0, spectrum, log_snrs, *features, spectrum, allocate_zeros(OUTPUT_STATISTIC_COUNT))
    )


def create_record_tables(framing: Framing, rate: int, record_count: int) -> RecordTables:
    half_size = framing.fft.half_size
    angles = np.pi * framing.hop_length / half_size * np.arange(LOW_BIN_COUNT + LANES)
    return RecordTables(
        record_count=record_count,
        record_size=len(create_empty_record(framing)),
        bin_count=min(half_size, BIN_COUNT),
        padded_bin_count=framing.fft.padded_bin_count,
        bin_spacing_hz=rate / (2 * half_size),
        phase_advances=pad_to_vectors([np.cos(angles), np.sin(angles)]),
    )


@step
def get_record(tables: RecordTables, records: UInt8Array, frame_index: int) -> FrameRecord:
    """Return the record of frame `frame_index`. Before the stream's first frame, records are empty."""
    return _as_record(records + frame_index % tables.record_count * tables.record_size)


@step
def clear_record(tables: RecordTables, record: FrameRecord) -> None:
    """Make `record` that of a digitally silent frame."""
    record.power = record.peak_power = 0
    fill(record.spectrum, 2 * tables.padded_bin_count, 0.0)
    fill(record.log_snrs, 2 * tables.bin_count, 0.0)
    fill(record.band_features, BAND_FEATURE_COUNT * MEL_BAND_COUNT, 0.0)
    fill(record.frame_features, NETWORK_FRAME_FEATURE_COUNT, 0.0)


@step
def write_hmm_features(
    tables: RecordTables,
    filterbank: Filterbank,
    per_bin: BinFeatures,
    per_frame: FrameFeatures,
    speaker: SpeakerLevel,
    record: FrameRecord,
) -> None:
    bin_count, values = tables.bin_count, per_frame.values
    copy(get_bin_feature(filterbank, per_bin, POSTERIOR_SNR), record.log_snrs, bin_count)
    copy(get_bin_feature(filterbank, per_bin, PRIOR_SNR), record.log_snrs + bin_count, bin_count)
    copy(values, record.band_features, GLOBAL_FEATURE_OFFSET)
    copy(values + BASE_FEATURE_COUNT, record.band_features + GLOBAL_FEATURE_OFFSET, 2 * MEL_BAND_COUNT)
    copy(values + GLOBAL_FEATURE_OFFSET, record.frame_features, LANES)
    copy(speaker.features, record.frame_features + LANES, SPEAKER_FEATURE_COUNT)


@step
def compute_frame_power(tables: RecordTables, spectrum: Spectrum) -> float:
    """Return the frame's mean square, which is positive."""
    sums = splat(0)
    for k in range(0, tables.padded_bin_count - LANES, LANES):
        sums += load(get_power(spectrum), k)
    return reduce_sum(sums) * tables.bin_spacing_hz / UNIT_HZ + 1e-30


@step
def write_spectrum_and_levels(
    tables: RecordTables, hop_s: float, spectrum: Spectrum, levels: PeakFollower, record: FrameRecord
) -> None:
    """`write_hmm_features` must have run."""
    copy(spectrum.values, record.spectrum, 2 * tables.padded_bin_count)
    power = compute_frame_power(tables, spectrum)
    if levels.peak_power == 0:
        levels.smoothed_power = levels.peak_power = power
    previous_peak = levels.peak_power
    levels.smoothed_power += hop_s / _PEAK_ATTACK_S * (power - levels.smoothed_power)
    levels.peak_power = max(levels.smoothed_power, (1 - hop_s / _PEAK_RELEASE_S) * levels.peak_power)
    record.power, record.peak_power = power, levels.peak_power

    features = record.frame_features
    features[IS_NONSILENT] = 1
    features[BIN_SPACING] = 4 * (1 - tables.bin_spacing_hz / GRID_HZ)
    features[POWER_BELOW_PEAK] = 0.25 * max(math.log(power / levels.peak_power), -12.0)
    features[PEAK_CHANGE] = min(math.log(levels.peak_power / previous_peak), 4.0)

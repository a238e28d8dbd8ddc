"""Cepstral pitch estimation on the SNR spectrum. Bands and AR spectra do not resolve the harmonics."""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.fft import FftPlan, compute_inverse_fft, compute_real_fft, create_fft_plan
from gainhmm.engine.runtime.linalg import copy, fill
from gainhmm.engine.runtime.memory import LANES, Float32Array, FloatArray, allocate_zeros, pad_to_vectors
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import exp, load, maximum, reduce_max, reduce_sum, splat, store

_BIN_COUNT = 128  # harmonics are searched up to about 4 kHz
_MIN_PERIOD, _MAX_PERIOD = 16, 112  # in steps of about 1/8 ms: 500 Hz down to 71 Hz
_SPECTRUM_SIZE = 2 * (_BIN_COUNT + LANES)


@dataclass(frozen=True)
class PitchTuning:
    pitch_log_snr_floor: float = 0.323  # bins below this log SNR do not contribute
    pitch_startup_floor_offset: float = 2.5  # lowers that floor at startup, when the noise PSD may contain harmonics
    pitch_smoothing_factor: float = 0.587  # weight of the previous scores; higher is steadier, and lags on glides
    pitch_softmax_scale: float = 49.1  # inverse temperature of the softmax over periods
    unvoiced_score: float = 0.0716  # the score of the hypothesis that there is no pitch


@dataclass(frozen=True)
class PitchTables:
    tuning: PitchTuning
    fft: FftPlan
    taper: Float32Array  # (128,)


@dataclass
class PitchState:
    voicing: float  # the height of the smoothed cepstral peak
    scores: Float32Array  # (128,): the smoothed cepstrum, by period


def create_pitch_tables(frequencies: FloatArray, tuning: PitchTuning) -> PitchTables:
    taper = np.cos(0.5 * np.pi * np.arange(_BIN_COUNT) / _BIN_COUNT) ** 2 * (frequencies[:_BIN_COUNT] > 60)
    return PitchTables(tuning, create_fft_plan(2 * _BIN_COUNT), pad_to_vectors(taper / taper.sum()))


def create_pitch_state() -> PitchState:
    return PitchState(0, allocate_zeros(_BIN_COUNT))


@step
def estimate_harmonicity(
    tables: PitchTables,
    log_snr: Float32Array,
    frame_count: int,
    startup_weight: float,
    state: PitchState,
    harmonicity: Float32Array,
) -> None:
    """Update `state`, and compute each bin's expected value of cos(2π f / pitch).

    Args:
        log_snr: (padded_bin_count,), the log posterior SNR.
        startup_weight: 1 at the first frame, decaying to 0.
        harmonicity: Output, (padded_bin_count,). Only the first 128 bins are written.
    """
    tuning, scores = tables.tuning, state.scores
    signal, cepstrum = allocate_scratch(_SPECTRUM_SIZE), allocate_scratch(_SPECTRUM_SIZE)
    floor = splat(tuning.pitch_log_snr_floor - tuning.pitch_startup_floor_offset * startup_weight)
    smoothing_factor = splat(min(tuning.pitch_smoothing_factor, frame_count / (frame_count + 2)))
    for k in range(0, _BIN_COUNT, LANES):
        store(signal, k, maximum(load(log_snr, k) - floor, 0) * load(tables.taper, k))
        store(signal, _BIN_COUNT + k, splat(0))
    compute_real_fft(tables.fft, signal, cepstrum)

    max_score = splat(0)
    for q in range(_MIN_PERIOD, _MAX_PERIOD, LANES):
        previous_score = maximum(maximum(load(scores, q - 1), load(scores, q + 1)), load(scores, q))
        score = load(cepstrum, q) + smoothing_factor * (previous_score - load(cepstrum, q))
        store(cepstrum, q, score)
        max_score = maximum(score, max_score)
    copy(cepstrum + _MIN_PERIOD, scores + _MIN_PERIOD, _MAX_PERIOD - _MIN_PERIOD)
    state.voicing = reduce_max(max_score)

    fill(cepstrum, _SPECTRUM_SIZE, 0.0)
    normalizer = exp(splat(tuning.pitch_softmax_scale * (tuning.unvoiced_score - state.voicing))) * (1 / LANES)
    for q in range(_MIN_PERIOD, _MAX_PERIOD, LANES):
        probability = exp(tuning.pitch_softmax_scale * (load(scores, q) - state.voicing))
        store(cepstrum, q, probability)
        normalizer += probability
    compute_inverse_fft(tables.fft, cepstrum, signal)
    inverse = 1 / reduce_sum(normalizer)
    for k in range(0, _BIN_COUNT, LANES):
        store(harmonicity, k, inverse * load(signal, k))

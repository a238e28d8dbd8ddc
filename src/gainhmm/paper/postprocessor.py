"""Kleijn's enhancer (the paper's reference 11), as RFC 3951 specifies it in section 4.6.

An AR spectrum does not resolve harmonics, so the system leaves noise between them. This moves each block towards the
mean of the adjacent pitch periods, by at most a fixed fraction of its energy.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.paper.narrowband import RATE, process_each_channel
from gainhmm.samples import Audio

BLOCK_LENGTH = 80
LAGS = np.arange(20, 119)  # pitch periods, in samples
MAX_CHANGE = 0.05  # b: the fraction of a block's energy by which it may change
_WEIGHTS = np.hanning(9)[5:8]  # of the first, second and third period on each side: 0.854, 0.5, 0.146
_MIN_DETERMINANT = 1e-4  # under this d, the block and its neighbors are too nearly collinear to be mixed
_SEARCH_RADIUS = 2  # samples searched on each side of a period's predicted position
_UPSAMPLING = 4  # the search resolution is a quarter of a sample
_SINC_RADIUS = 8  # samples on each side, for interpolation
_MARGIN = (
    len(_WEIGHTS) * (int(LAGS[-1]) + _SEARCH_RADIUS + 1) + BLOCK_LENGTH + _SINC_RADIUS
)  # the extent of a block's search
_BATCH_SIZE = 1024  # blocks that are processed at once


def postprocess(audio: Audio, rate: float = RATE) -> Audio:
    """Make voiced speech at 8 kHz more periodic. The result has the same shape, dtype and timing.

    Args:
        audio: (frames,) or (frames, channels).
        rate: The sample rate in Hz, which must be 8000.
    """
    return process_each_channel(_enhance_channel, audio, rate)


def _enhance_channel(x: Float64Array) -> Float64Array:
    padded, result = np.pad(x, (_MARGIN, _MARGIN + BLOCK_LENGTH)), []
    for start in range(0, len(x), _BATCH_SIZE * BLOCK_LENGTH):
        sample_count = min(_BATCH_SIZE * BLOCK_LENGTH, len(x) - start)
        segment = padded[start : start + sample_count + 2 * _MARGIN + BLOCK_LENGTH]
        starts = _MARGIN + np.arange(0, sample_count, BLOCK_LENGTH)
        blocks, neighbors = sliding_window_view(segment, BLOCK_LENGTH)[starts], _sum_adjacent_periods(segment, starts)
        neighbors.ravel()[sample_count:] = 0  # a last, short block keeps its own energy
        result.append(constrain_change(blocks, neighbors).ravel()[:sample_count])
    return np.concatenate(result)


def estimate_pitch_lags(x: Float64Array, starts: np.ndarray) -> np.ndarray:
    """Return, for each block, the lag that maximizes the sum of its backward and forward correlations."""
    windows = sliding_window_view(x, BLOCK_LENGTH)
    blocks = windows[starts]
    correlations = [
        _correlate_rows(blocks, windows[starts - lag]) + _correlate_rows(blocks, windows[starts + lag]) for lag in LAGS
    ]
    return LAGS[np.argmax(correlations, axis=0)]


def _sum_adjacent_periods(x: Float64Array, starts: np.ndarray) -> Float64Array:
    """Return the weighted sum of the three periods before and the three after each block, aligned with the block."""
    windows = sliding_window_view(_upsample_signal(x), _UPSAMPLING * BLOCK_LENGTH)[:, ::_UPSAMPLING]
    blocks, lags = windows[_UPSAMPLING * starts], _UPSAMPLING * estimate_pitch_lags(x, starts)
    shifts, weighted_sum = (
        np.arange(-_SEARCH_RADIUS * _UPSAMPLING, _SEARCH_RADIUS * _UPSAMPLING + 1),
        np.zeros(blocks.shape),
    )
    for direction in (-1, 1):
        indices = _UPSAMPLING * starts
        for weight in _WEIGHTS:
            expected = indices + direction * lags
            indices = (
                expected + shifts[np.argmax([_correlate_rows(blocks, windows[expected + s]) for s in shifts], axis=0)]
            )
            weighted_sum += weight * windows[indices]
    return weighted_sum


def constrain_change(x: Float64Array, s: Float64Array) -> Float64Array:
    """Return the rows nearest to `s` that have the energy of `x`, and differ from `x` by at most b of that energy."""
    x_norm, s_norm = np.linalg.norm(x, axis=1, keepdims=True), np.linalg.norm(s, axis=1, keepdims=True)
    is_nonzero = (x_norm > 0) & (s_norm > 0)
    x_norm, s_norm = np.where(is_nonzero, x_norm, 1), np.where(is_nonzero, s_norm, 1)
    cosine = np.sum(x / x_norm * (s / s_norm), axis=1, keepdims=True)
    d = (1 - cosine**2) * (s_norm / x_norm) ** 2
    a = np.sqrt((MAX_CHANGE - MAX_CHANGE**2 / 4) / d.clip(_MIN_DETERMINANT))
    b = 1 - MAX_CHANGE / 2 - a * cosine * s_norm / x_norm
    is_feasible = is_nonzero & (2 - 2 * cosine <= MAX_CHANGE)
    return np.select([is_feasible, is_nonzero & (d > _MIN_DETERMINANT)], [s * (x_norm / s_norm), a * s + b * x], x)


def _correlate_rows(blocks: Float64Array, candidates: Float64Array) -> Float64Array:
    """Return the correlation of each row, normalized only by the energy of `candidates`, which are compared."""
    return np.einsum("ij,ij->i", blocks, candidates) / np.sqrt(np.einsum("ij,ij->i", candidates, candidates) + 1e-300)


def _upsample_signal(x: Float64Array) -> Float64Array:
    """Interpolate with a windowed sinc, which preserves the input samples."""
    taps = np.arange(-_SINC_RADIUS * _UPSAMPLING, _SINC_RADIUS * _UPSAMPLING + 1)
    zero_stuffed = np.zeros(_UPSAMPLING * len(x))
    zero_stuffed[::_UPSAMPLING] = x
    is_integer_tap = taps % _UPSAMPLING == 0
    return np.convolve(
        zero_stuffed, np.where(is_integer_tap, taps == 0, np.sinc(taps / _UPSAMPLING) * np.hanning(len(taps))), "same"
    )

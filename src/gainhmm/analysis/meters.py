"""Measurements of the signal itself. Each takes float32 blocks of (frames, channels), in constant memory."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gainhmm.engine.runtime.memory import Float32Array

_BIN_SPACING_HZ = 62.5  # at most
_EDGE_DB = 25.0  # the spectrum falls this far across a band's edge
_MIN_EDGE_BINS, _EDGE_RATIO = 14, 1.3  # an edge spans about 800 Hz, or this ratio of frequencies if that is more
_MEDIAN_BINS = 15  # of a median filter, which removes tones: the window spreads each over 7 bins
_MIN_BANDWIDTH_HZ = 1000.0  # an edge below this is that of a rumble or a hum
_PEAK_TOLERANCE = 1e-3  # the two polarities clip one step apart


class BandwidthMeter:
    """Finds the edge that a resampler, a codec or a telephone line has left in the mean spectrum."""

    def __init__(self, rate: int, channel_count: int) -> None:
        self._rate, self._size = rate, 1 << int(np.ceil(np.log2(rate / _BIN_SPACING_HZ)))
        self._window = np.blackman(self._size)
        self._power = np.zeros(self._size // 2 + 1)
        self._buffered = np.zeros((0, channel_count), np.float32)

    def feed(self, block: Float32Array) -> None:
        samples = np.concatenate([self._buffered, block])
        frame_count = len(samples) // self._size
        frames = samples[: frame_count * self._size].T.reshape(-1, self._size)
        spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * self._window)
        self._power += (spectra.real**2 + spectra.imag**2).sum(axis=0)
        self._buffered = samples[frame_count * self._size :]

    def get_bandwidth_hz(self) -> float | None:
        """Return the highest edge, or half the rate if there is none. None for digital silence."""
        if not self._power.any():
            return None
        padded = np.pad(self._power, _MEDIAN_BINS // 2, "edge") + 1e-12 * self._power.max()
        levels_db = 10 * np.log10(np.median(sliding_window_view(padded, _MEDIAN_BINS), axis=1))
        ceilings_db = np.maximum.accumulate(levels_db[::-1])[::-1]
        starts = np.arange(len(levels_db) - _MIN_EDGE_BINS)
        stops = (_EDGE_RATIO * starts).astype(int).clip(starts + _MIN_EDGE_BINS, len(levels_db) - 1)
        edges = np.flatnonzero(levels_db[starts] - ceilings_db[stops] > _EDGE_DB)
        edge_hz = float(edges[-1]) * self._rate / self._size if len(edges) else 0.0
        return edge_hz if edge_hz >= _MIN_BANDWIDTH_HZ else self._rate / 2


class ClippingMeter:
    """Counts the samples in runs of equal values at their channel's peak, whatever the level of that peak."""

    def __init__(self, channel_count: int) -> None:
        self._peaks, self._clipped_counts = np.zeros(channel_count), np.zeros(channel_count, np.int64)
        self._previous = np.full((2, channel_count), np.nan, np.float32)
        self._sample_count = 0

    def feed(self, block: Float32Array) -> None:
        magnitudes = np.abs(block)
        peaks = np.maximum(self._peaks, magnitudes.max(axis=0, initial=0))
        self._clipped_counts[peaks > (1 + _PEAK_TOLERANCE) * self._peaks] = 0
        samples = np.concatenate([self._previous, block])
        is_repeat = samples[1:] == samples[:-1]
        is_clipped = is_repeat[1:] & (magnitudes > (1 - _PEAK_TOLERANCE) * peaks)
        # A run's second sample also counts its first.
        self._clipped_counts += is_clipped.sum(axis=0) + (is_clipped & ~is_repeat[:-1]).sum(axis=0)
        self._peaks, self._previous, self._sample_count = peaks, samples[-2:], self._sample_count + block.size

    def get_clipping_ratio(self) -> float:
        return int(self._clipped_counts.sum()) / max(self._sample_count, 1)

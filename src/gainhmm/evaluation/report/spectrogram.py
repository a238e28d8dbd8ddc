"""A spectrogram of bounded size, made block by block."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gainhmm.evaluation.report.recording import Samples

WINDOW_S = 0.032
# Columns are this narrow until there would be too many. More let a long recording zoom further, in a larger page.
MIN_COLUMN_S = 0.008
MAX_COLUMNS = 16384  # for each of one or two channel groups; more groups share twice this
ROWS = 192
# Rows are evenly spaced in mels, log(1 + Hz / MEL_KNEE_HZ), up to Nyquist or to the limit of hearing.
MEL_KNEE_HZ = 700.0
MAX_FREQUENCY_HZ = 20000.0
SILENCE_POWER = 1e-20


class Spectrogram:
    """Power by time and mel frequency; a full-scale sine peaks near 1. A column is the mean of the frames in it."""

    def __init__(self, rate: int, frames: int, group_count: int = 1) -> None:
        size = 32 * round(WINDOW_S * rate / 32)  # small factors make the FFT quick
        width = max(MIN_COLUMN_S * rate, frames * max(group_count / 2, 1) / MAX_COLUMNS)
        self._pooled = math.ceil(width / (size // 2))  # frames overlap by half or more, so no click is missed
        self._hop = math.ceil(width / self._pooled)
        self._width = self._pooled * self._hop
        self._window = (4 * np.hanning(size)).astype(np.float32)
        self.top_hz = min(rate / 2, MAX_FREQUENCY_HZ)
        self._rows = _compute_row_weights(np.fft.rfftfreq(size, 1 / rate), self.top_hz)
        self._pending: Samples = np.zeros((size - self._hop) // 2, np.float32)  # centers each frame on its hop
        self._column_count = 0
        self.column_s = self._width / rate
        self.power = np.zeros((math.ceil(frames / self._width), ROWS), np.float32)

    def feed(self, samples: Samples) -> None:
        """Fill the columns that these samples complete."""
        self._pending = np.concatenate([self._pending, samples])
        overhang = len(self._window) - self._hop
        count = min((len(self._pending) - overhang) // self._width, len(self.power) - self._column_count)
        if count <= 0:
            return
        frames = sliding_window_view(self._pending, len(self._window))[:: self._hop][: count * self._pooled]
        power = np.abs(np.fft.rfft(frames * self._window, norm="forward")) ** 2
        columns = power.reshape(count, self._pooled, -1).mean(axis=1)
        # Not `@`: after each small product BLAS's threads spin, at more cost than all the rest of a report.
        self.power[self._column_count : self._column_count + count] = np.einsum("cb,br->cr", columns, self._rows)
        self._column_count += count
        self._pending = self._pending[count * self._width :]

    def finish(self) -> None:
        """Fill the last columns, which extend past the end of the audio."""
        self.feed(np.zeros(self._width + len(self._window), np.float32))


def to_decibels(power: NDArray[np.float32]) -> NDArray[np.float32]:
    return 10 * np.log10(np.maximum(power, SILENCE_POWER))


def _compute_row_weights(bin_hz: NDArray[np.floating], top_hz: float) -> NDArray[np.float32]:
    """(bins, rows) triangles, which interpolate where rows are closer than bins and average where they are not."""
    centers = MEL_KNEE_HZ * np.expm1((np.arange(ROWS) + 0.5) / ROWS * np.log1p(top_hz / MEL_KNEE_HZ))
    half_widths = np.maximum(np.gradient(centers), bin_hz[1])
    weights = np.maximum(0, 1 - np.abs(bin_hz[:, None] - centers) / half_widths)
    return (weights / weights.sum(axis=0)).astype(np.float32)

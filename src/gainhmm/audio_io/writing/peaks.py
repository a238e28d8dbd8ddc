"""Keeping processed audio within full scale."""

import numpy as np

from gainhmm.audio_io.samples import Samples

MAX_PEAK = 1.0001  # a peak that is less far above full scale is rounding error, and may saturate
_RAMP_S = 0.01  # half of the limiter's attack and release: distortion against how much audio is attenuated


def measure_peak(samples: Samples) -> float:
    """Return the largest magnitude in `samples`."""
    return max(float(samples.max()), -float(samples.min())) if len(samples) else 0.0


class Limiter:
    """A look-ahead limiter that attenuates each peak above `MAX_PEAK` to `ceiling`, in all channels alike.

    Samples that are over 20 ms from such a peak are unchanged.
    """

    def __init__(self, rate: int, channel_count: int, dtype: str, ceiling: float) -> None:
        self._ceiling, self._radius = ceiling, max(round(rate * _RAMP_S), 1)
        self._margin = np.zeros((2 * self._radius, channel_count), dtype)
        self._buffer = self._margin  # the input from two radii before the next output sample

    def process(self, block: Samples) -> Samples:
        samples, margin_length = np.concatenate((self._buffer, block)), len(self._margin)
        self._buffer = samples[-2 * margin_length :]
        output = samples[margin_length:-margin_length]
        if not len(output) or measure_peak(samples) <= MAX_PEAK:
            return output
        peaks = np.abs(samples).max(axis=1).astype(np.float64)
        required_gains = np.where(peaks > MAX_PEAK, self._ceiling / np.maximum(peaks, 1), 1)
        # Each minimum in the mean covers the center sample, so the mean is at most that sample's required gain.
        width = 2 * self._radius + 1
        sums = np.cumsum(np.concatenate(([0], 1 - _compute_sliding_minimum(required_gains, width))))
        gains = 1 - (sums[width:] - sums[:-width]) / width
        return (output * gains[:, None]).astype(samples.dtype)

    def flush(self) -> Samples:
        return self.process(self._margin)


def _compute_sliding_minimum(values: Samples, width: int) -> Samples:
    covered = 1
    while covered < width:
        step = min(covered, width - covered)
        values, covered = np.minimum(values[:-step], values[step:]), covered + step
    return values

"""The loudness and the true peak of ITU-R BS.1770, measured with FFmpeg's filters."""

import math
from collections.abc import Iterable

import numpy as np

from gainhmm.audio_io.sample_queue import SampleQueue
from gainhmm.audio_io.samples import Samples
from gainhmm.mastering.filter_graph import FilterGraph

_ABSOLUTE_GATE_LUFS = -70.0
_MIN_OVERSAMPLED_RATE = 192_000  # BS.1770, annex 2
_RESAMPLER_DELAY = 64  # input frames; more than half of the length of FFmpeg's filter
_SEGMENT_S = 0.001  # the time resolution of the peaks, and so of the limiter: its precision against its speed


def measure_loudness(blocks: Iterable[Samples], rate: int, layout: str) -> float | None:
    """Return the integrated loudness in LUFS, or None if no 400 ms of the audio are above the absolute gate.

    Args:
        layout: It decides the channels' weights. Those of an unspecified layout are equal.
    """
    graph, loudness_lufs = FilterGraph("ebur128", "metadata=1:framelog=quiet", rate, layout), _ABSOLUTE_GATE_LUFS
    for block in blocks:
        for frame in graph.process(block)[-1:]:  # each has 100 ms, and the loudness up to its end
            loudness_lufs = float(frame.metadata["lavfi.r128.I"])
    return loudness_lufs if loudness_lufs > _ABSOLUTE_GATE_LUFS else None


def get_segment_length(rate: int) -> int:
    """Return the number of frames for which `TruePeakMeter` returns one peak."""
    return round(rate * _SEGMENT_S)


class TruePeakMeter:
    """Measures the highest magnitude of the oversampled signal in each segment, over all channels."""

    def __init__(self, rate: int, channel_count: int) -> None:
        factor, segment_length = math.ceil(_MIN_OVERSAMPLED_RATE / rate), get_segment_length(rate)
        self._graph = FilterGraph("aresample", str(factor * rate), rate, f"{channel_count} channels")
        self._segment_size = factor * segment_length * channel_count
        self._padding = np.zeros((_RESAMPLER_DELAY + 2 * segment_length, channel_count), np.float32)
        self._magnitudes = SampleQueue()
        self.peak = 0.0  # of all the segments so far

    def process(self, block: Samples) -> Samples:
        """Return the peaks of the segments that are complete."""
        for frame in self._graph.process(block):
            self._magnitudes.append(np.abs(frame.to_ndarray()[0]))
        if not (size := self._magnitudes.frame_count // self._segment_size * self._segment_size):
            return np.zeros(0, np.float32)
        peaks = np.maximum.reduceat(self._magnitudes.pop(size), np.arange(0, size, self._segment_size))
        self.peak = max(self.peak, float(peaks.max()))
        return peaks

    def flush(self) -> Samples:
        """Return the remaining peaks, and those of one or more segments after the end of the audio."""
        return self.process(self._padding)

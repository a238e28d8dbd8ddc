"""Passing time ranges of a track through unchanged."""

from collections.abc import Callable, Iterable

import numpy as np

from gainhmm.audio_io.sample_queue import SampleQueue
from gainhmm.audio_io.samples import Filter, Samples
from gainhmm.engine.music.detector import CROSSFADE_S
from gainhmm.files.time_ranges import TimeRange, merge_time_ranges


class BypassFilter:
    """Wraps a filter, and restores its input over `time_ranges`.

    Args:
        on_past_end: Called by `flush` with the start of the first range that begins after the audio, and the audio's
            duration, both in seconds.
    """

    def __init__(
        self,
        inner: Filter,
        rate: int,
        time_ranges: Iterable[TimeRange],
        on_past_end: Callable[[float, float], None] = lambda start_s, duration_s: None,
    ) -> None:
        self._inner, self._rate, self._on_past_end = inner, rate, on_past_end
        # With these sentinels, every time has a range that starts before it and one that starts after it.
        self._starts, self._ends = np.array([(-np.inf, -np.inf), *merge_time_ranges(time_ranges), (np.inf, np.inf)]).T
        self._input = SampleQueue()  # for which `inner` has not returned output yet
        self._output_frame_count = 0

    def process(self, block: Samples) -> Samples:
        self._input.append(block)
        return self._mix_input(self._inner.process(block))

    def flush(self) -> Samples:
        tail = self._mix_input(self._inner.flush())
        duration_s = self._output_frame_count / self._rate
        if (start_s := self._starts[np.searchsorted(self._starts, duration_s)]) < np.inf:
            self._on_past_end(float(start_s), duration_s)
        return tail

    def _mix_input(self, filtered: Samples) -> Samples:
        if not len(filtered):
            return filtered
        original = self._input.pop(len(filtered))
        start = self._output_frame_count
        self._output_frame_count += len(filtered)
        weights = self._compute_input_weights(start, self._output_frame_count)
        if weights is None:
            return filtered
        mixed = weights * original + (1 - weights) * filtered
        return (mixed if filtered.dtype.kind == "f" else np.rint(mixed)).astype(filtered.dtype)

    def _compute_input_weights(self, start: int, stop: int) -> Samples | None:
        """Return (frames, 1) weights: 1 in a range, and 0 from `CROSSFADE_S` outside it. None if all are 0."""
        first_index = np.searchsorted(self._ends, start / self._rate - CROSSFADE_S)
        if self._starts[first_index] >= stop / self._rate + CROSSFADE_S:
            return None
        times = np.arange(start, stop) / self._rate
        next_indices = np.searchsorted(self._starts, times, side="right")
        distances = np.minimum(times - self._ends[next_indices - 1], self._starts[next_indices] - times)
        return np.clip(1 - distances / CROSSFADE_S, 0, 1)[:, None]

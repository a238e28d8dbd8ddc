"""Finding the gaps in a track's timestamps, as distinct from jitter and clock drift."""

from collections import deque
from statistics import median
from typing import Any

_MIN_GAP_S = 0.015  # less than one packet of a call, and more than the rounding of timestamps
_WINDOW_FRAMES = 25  # a step must persist for this many frames; late packets catch up sooner


class GapDetector:
    """Pairs each decoded frame with the duration that is missing before it.

    A frame's offset is its timestamp minus the duration decoded before it. A gap is a lasting step in the offsets.
    """

    def __init__(self, tick_s: float) -> None:
        self._tick_s = tick_s
        self._decoded_s = 0.0
        self._offset_s: float | None = None
        self._recent_offsets_s: deque[float] = deque(maxlen=_WINDOW_FRAMES)
        self._held: deque[tuple[float, Any]] = deque()

    def set_start(self, pts: int) -> None:
        """Set the timestamp at which the first frame is expected, unless a frame has arrived already."""
        if self._offset_s is None:
            self._offset_s = pts * self._tick_s
            self._recent_offsets_s.append(self._offset_s)

    def add_frame(self, frame: Any) -> list[tuple[float, Any]]:
        """Return the frames whose gap is known once `frame` is added."""
        previous_s = self._offset_s
        if (pts := frame.pts) is not None:
            self._offset_s = pts * self._tick_s - self._decoded_s
        self._decoded_s += frame.samples / frame.sample_rate
        if (offset_s := self._offset_s) is None:
            return [(0.0, frame)]
        if not self._held and (previous_s is None or offset_s - previous_s <= _MIN_GAP_S):
            self._recent_offsets_s.append(offset_s)
            return [(0.0, frame)]
        self._held.append((offset_s, frame))
        released = []
        while self._held and (len(self._held) > _WINDOW_FRAMES or not self._is_step()):
            released.append(self._release_frame())
        return released

    def flush(self) -> list[tuple[float, Any]]:
        return [self._release_frame() for _ in range(len(self._held))]

    def _is_step(self) -> bool:
        return bool(self._recent_offsets_s) and self._held[0][0] - self._recent_offsets_s[-1] > _MIN_GAP_S

    def _release_frame(self) -> tuple[float, Any]:
        recent, gap_s = self._recent_offsets_s, 0.0
        if self._is_step() and (lowest_s := min(offset_s for offset_s, _ in self._held)) - max(recent) > _MIN_GAP_S:
            gap_s = lowest_s - median(recent)
            frame = self._held[0][1]
            frame_s = frame.samples / frame.sample_rate
            whole_frames_s = round(gap_s / frame_s) * frame_s if frame_s else 0
            gap_s = whole_frames_s if abs(whole_frames_s - gap_s) <= 1.5 * self._tick_s else gap_s
            recent.clear()
        offset_s, frame = self._held.popleft()
        recent.append(offset_s)
        return gap_s, frame

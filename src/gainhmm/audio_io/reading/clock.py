"""Removing clock jumps from the timestamps of a file's packets."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from av.container import InputContainer
from av.format import Flags

from gainhmm.audio_io.reading.tag_detection import is_cover

MAX_GAP_S = 3600.0  # a longer gap is a clock jump
_MAX_REORDER_S = 0.1  # a longer step backward is a clock jump, in the formats whose clock can restart
# The most packets that are held at a jump until every stream has reached it: synchronization against memory.
_MAX_HELD_PACKETS = 300


class Clock:
    """Makes the timestamps start near zero and continue across jumps, with the streams still synchronized."""

    def __init__(self, container: InputContainer) -> None:
        self._can_restart = bool(container.format.flags & Flags.ts_discont.value)
        start_s = (container.start_time or 0) / 1e6
        self._offset_s = -start_s if self._can_restart or start_s > MAX_GAP_S else 0.0
        streams = [stream for stream in container.streams if stream.type in ("audio", "video") and not is_cover(stream)]
        self._tick_s = {stream.index: float(stream.time_base or 0) for stream in streams}
        # By stream index. Subtitles and data are sparse, so they follow the latest `_offset_s`.
        self._offsets_s = dict.fromkeys(self._tick_s, self._offset_s)
        self._last_s: dict[int, float] = {}  # before correction
        self._ends_s: dict[int, float] = {}  # after correction
        self.end_s = 0.0  # of the latest packet

    def correct_timestamps(self, packets: Iterator[Any]) -> Iterator[Any]:
        held: deque[Any] = deque()
        while (packet := held.popleft() if held else next(packets, None)) is not None:
            index, dts = packet.stream_index, packet.dts
            if dts is not None and (tick_s := self._tick_s.get(index)):
                time_s = dts * tick_s
                if self._is_jump(index, time_s):
                    self._resynchronize(packet, held, packets)
                self._last_s[index] = time_s
                end_s = self._ends_s[index] = time_s + (packet.duration or 0) * tick_s + self._offsets_s[index]
                if end_s > self.end_s:
                    self.end_s = end_s
            offset_s = self._offsets_s.get(index, self._offset_s)
            if offset_s and packet.time_base:
                shift = round(offset_s / float(packet.time_base))
                packet.dts = None if dts is None else dts + shift
                packet.pts = None if packet.pts is None else packet.pts + shift
            yield packet

    def _is_jump(self, index: int, time_s: float) -> bool:
        if time_s + self._offsets_s[index] > self.end_s + MAX_GAP_S:
            return True
        step_s = time_s - self._last_s.get(index, time_s)
        return step_s < -(_MAX_REORDER_S if self._can_restart else MAX_GAP_S)

    def _resynchronize(self, first: Any, held: deque[Any], packets: Iterator[Any]) -> None:
        """Set the offset of `first`'s stream to the least that lets no stream overlap its own past."""
        index = first.stream_index
        start_s = first.dts * self._tick_s[index]
        if self._offsets_s[index] != self._offset_s and abs(start_s + self._offset_s - self.end_s) < 10:
            self._offsets_s[index] = self._offset_s  # another stream has already passed this jump
            return
        while len(held) < _MAX_HELD_PACKETS * (len(self._tick_s) > 1) and (packet := next(packets, None)) is not None:
            held.append(packet)
        starts_s, ends_s = {index: start_s}, dict(self._ends_s)
        for packet in held:
            other = packet.stream_index
            if other not in starts_s and other in self._tick_s and packet.dts is not None:
                time_s, duration_s = packet.dts * self._tick_s[other], (packet.duration or 0) * self._tick_s[other]
                if self._is_jump(other, time_s):
                    starts_s[other] = time_s
                else:
                    ends_s[other] = time_s + duration_s + self._offsets_s[other]
        offsets_s = (ends_s.get(i, self.end_s) - time_s for i, time_s in starts_s.items() if abs(time_s - start_s) < 10)
        self._offset_s = self._offsets_s[index] = max(offsets_s)

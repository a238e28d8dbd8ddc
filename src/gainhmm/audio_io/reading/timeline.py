"""The presentation times of a track's packets. A new track gets the source's times, so it stays in sync with video."""

import struct
from collections import deque
from typing import Any

from av.packet import PacketSideData, packet_sidedata_type_from_literal

_TOLERANCE_S = 0.025  # a smaller jump in the timestamps is rounding; a viewer notices about twice this


class Timeline:
    """A track's start time and unfilled gaps. A decoder records them, and they are restored on the new packets."""

    def __init__(self) -> None:
        self._jumps: deque[tuple[float, float]] = deque()  # a position, and the time offset from there on
        self._recorded_offset_s: float | None = None
        self._restored_offset_s = 0.0

    def record_timestamp(self, position_s: float, time_s: float) -> None:
        """Record that the sample at `position_s` in the track is presented at `time_s`."""
        if self._recorded_offset_s is None or abs(time_s - position_s - self._recorded_offset_s) > _TOLERANCE_S:
            self._recorded_offset_s = time_s - position_s
            self._jumps.append((position_s, self._recorded_offset_s))

    def restore_timestamp(self, packet: Any) -> Any:
        """Convert the next packet's timestamp from its position in the track to its presentation time."""
        if (self._jumps or self._restored_offset_s) and packet.pts is not None:
            tick_s = float(packet.time_base)
            while self._jumps and self._jumps[0][0] <= max(packet.pts * tick_s, 0):
                self._restored_offset_s = self._jumps.popleft()[1]
            packet.pts = packet.dts = packet.pts + round(self._restored_offset_s / tick_s)
        return packet


def set_skip_samples(packet: Any, start_count: int, end_count: int) -> None:
    """Set how many frames a player discards from the start of `packet` on, and how many from its end."""
    if start_count or end_count or packet.has_sidedata("skip_samples"):
        data = PacketSideData(packet_sidedata_type_from_literal("skip_samples"), 10)  # type: ignore[call-arg]
        data.update(struct.pack("<IIxx", start_count, end_count))
        packet.set_sidedata(data)

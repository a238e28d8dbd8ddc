"""Decoding containers that have a timestamp on each packet, which shows how much audio is missing."""

from collections.abc import Iterator
from typing import Any

from gainhmm.audio_io.reading.decoders.base import Decoder
from gainhmm.audio_io.reading.decoders.gaps import GapDetector
from gainhmm.audio_io.samples import Samples

_CORRUPTION_RANGE_S = 1.0  # a gap this soon after a sign of corruption is caused by it


class TimestampDecoder(Decoder):
    def _initialize(self) -> None:
        self._tick_s = float(self.stream.time_base or 0)
        self._gap_detector = GapDetector(self._tick_s)
        self._corruption_count = 0
        self._corruption_time_s: float | None = None  # the timestamp of the latest sign of corruption
        self._failed_s = 0.0  # the duration of the corrupt packets since the last frame
        self._decodes_zeros = self.codec_name in ("opus", "vorbis")  # as a valid packet, of the wrong duration

    def decode(self, packet: Any) -> Iterator[Samples]:
        is_zeros = self._decodes_zeros and packet.size > 8 and not bytes(packet).strip(b"\0")
        frames = None if is_zeros else self._decode_packet(packet)
        if frames is None or self._corruption_count != self.media.corruption_count:
            self._corruption_count = self.media.corruption_count
            self._corruption_time_s = (packet.pts or 0) * self._tick_s
        if frames is None:
            if packet.pts is not None:
                self._gap_detector.set_start(max(packet.pts, 0))
            self._failed_s += min(max((packet.duration or 0) * self._tick_s, 1e-9), 1.0)
            return
        for frame in frames:
            frame.opaque, self._failed_s = (self._corruption_time_s, self._failed_s), 0.0
            yield from self._add_frames(self._gap_detector.add_frame(frame))

    def _flush(self) -> Iterator[Samples]:
        for frame in self._decode_packet(None) or ():
            frame.opaque = (None, 0.0)
            yield from self._add_frames(self._gap_detector.add_frame(frame))
        yield from self._add_frames(self._gap_detector.flush())
        is_complete = self._assembler.frame_count >= (self._get_declared_length() or float("inf"))
        if self._failed_s and not is_complete and not self.media.is_truncated:
            yield from self._add_silence(self._failed_s, is_corrupt=True)

    def _add_frames(self, frames: list[tuple[float, Any]]) -> Iterator[Samples]:
        assembler = self._assembler
        for gap_s, frame in frames:
            corruption_time_s, failed_s = frame.opaque
            if gap_s or failed_s:
                gap_start_s = (frame.pts or 0) * self._tick_s - gap_s
                is_caused = corruption_time_s is not None and gap_start_s - corruption_time_s < _CORRUPTION_RANGE_S
                yield from self._add_silence(gap_s, is_corrupt=is_caused or failed_s > 0)
            if self._is_interleaved and frame.pts is not None:
                self.timeline.record_timestamp(assembler.duration_s, frame.pts * self._tick_s)
            assembler.add_frame(frame, self._bit_count)
            if assembler.has_block:
                yield assembler.take_block()

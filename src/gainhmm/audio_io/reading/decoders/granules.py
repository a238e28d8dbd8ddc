"""Decoding Ogg, where each page's granule position shows how much audio is missing."""

from collections.abc import Iterator

import av

from gainhmm.audio_io.reading.containers import ogg
from gainhmm.audio_io.reading.decoders.base import Decoder, create_context
from gainhmm.audio_io.samples import Samples
from gainhmm.errors import GainHmmError

_MAX_GRANULE_JITTER_S = 0.05


class OggDecoder(Decoder):
    def _initialize(self) -> None:
        self._header_packets: list[bytes] | None = None  # of the logical stream, until its audio starts
        self._position: int | None = None  # in granule units; None until a page has a granule position
        self._skip_count = 0
        self._held: list[av.AudioFrame] = []  # the frames that are waiting for a granule position
        self._follows_loss = False
        self._rate = self.audio_format.rate

    def decode(self, packet: ogg.PacketGroup) -> Iterator[Samples]:
        page = packet.page
        if page.flags & ogg.FIRST_PAGE:
            yield from self._flush()
            self._header_packets, self._position = [], None
        if packet.follows_loss and (self._position is not None or page.follows_corruption):
            if self._held:
                self._position = (self._position or 0) + sum(frame.samples for frame in self._held)
                yield from self._add_frames(self._held)
            self._held, self._follows_loss = [], True
        for data in packet.packets:
            if self._header_packets is None or not self._add_header_packet(data):
                frames = self._decode_packet(av.Packet(data)) if data else []
                self._follows_loss |= frames is None
                self._held += frames or ()
        if page.granule_position >= 0 and self._header_packets is None and (self._held or page.flags & ogg.LAST_PAGE):
            yield from self._add_page(page)

    def _add_header_packet(self, data: bytes) -> bool:
        """Collect `data` if it is a header packet. Otherwise create the logical stream's codec context."""
        packets = self._header_packets or []
        name = ogg.get_codec_name(packets[0] if packets else data)
        if name is None:
            raise GainHmmError("it has a chained Ogg stream that is not Vorbis, Opus or FLAC")
        if ogg.is_header_packet(name, len(packets), data):
            self._header_packets = [*packets[:2], data]
            return True
        first, self._skip_count, self._header_packets = packets[0], 0, None
        if name == "opus":  # the pre-skip is applied here, since it can span pages
            self._skip_count, extradata = int.from_bytes(first[10:12], "little"), first[:10] + bytes(2) + first[12:]
        elif name == "vorbis":  # Xiph lacing of the three headers, with an empty comment header
            comment = b"\x03vorbis" + bytes(8) + b"\x01"
            extradata = bytes([2, len(first) % 255, len(comment)]) + first + comment + packets[2]
        else:
            extradata, self._bit_count = first[17:], (int.from_bytes(first[29:31], "big") >> 4 & 31) + 1
        self._context = create_context(name, extradata)
        return False

    def _add_page(self, page: ogg.Page) -> Iterator[Samples]:
        frames, self._held = self._held, []
        follows_loss, self._follows_loss = self._follows_loss, False
        is_last = bool(page.flags & ogg.LAST_PAGE)
        self._rate = frames[0].sample_rate if frames else self._rate
        length = sum(frame.samples for frame in frames)
        if self._position is None:
            start = page.granule_position - length
            self._position = 0 if follows_loss or (is_last and start < 0) else start
            self._skip_count += max(-self._position, 0)
        missing_count = page.granule_position - self._position - length
        missing_s = missing_count / self._rate
        is_whole_packets = bool(frames) and missing_count % frames[-1].samples == 0 and self._context.name == "opus"
        if follows_loss or (missing_count > 0 and (missing_s > _MAX_GRANULE_JITTER_S or is_whole_packets)):
            # A muxer ends the page with the packet that follows a gap. Lost pages precede the whole page.
            split_index = 0 if follows_loss else len(frames) - 1
            yield from self._add_frames(frames[:split_index])
            skipped_count = min(self._skip_count, max(missing_count, 0))
            self._skip_count -= skipped_count
            yield from self._add_silence(max(missing_count - skipped_count, 0) / self._rate, is_corrupt=follows_loss)
            frames = frames[split_index:]
            self._position += max(missing_count, 0)
        elif missing_s < -_MAX_GRANULE_JITTER_S and not is_last:
            self._position += missing_count
        self._position += length
        yield from self._add_frames(frames, -missing_count if is_last and missing_count < 0 else 0)

    def _add_frames(self, frames: list[av.AudioFrame], trim_count: int = 0) -> Iterator[Samples]:
        remaining_count = sum(frame.samples for frame in frames) - trim_count
        for frame in frames:
            length = frame.samples
            start, end = min(self._skip_count, length), min(remaining_count, length)
            self._skip_count, remaining_count = self._skip_count - start, remaining_count - length
            if start < end:
                self._assembler.add_frame(_slice_frame(frame, start, end), self._bit_count)
            if self._assembler.has_block:
                yield self._assembler.take_block()

    def _flush(self) -> Iterator[Samples]:
        frames, self._held = self._held, []
        yield from self._add_frames(frames)
        if self._follows_loss:
            self._has_failed, self._follows_loss = True, False
            self._record_corruption(self._assembler.duration_s, self._assembler.duration_s)


def _slice_frame(frame: av.AudioFrame, start: int, end: int) -> av.AudioFrame:
    if end - start == frame.samples:
        return frame
    step = 1 if frame.format.is_planar else frame.layout.nb_channels
    sliced = av.AudioFrame.from_ndarray(
        frame.to_ndarray()[:, start * step : end * step].copy(), frame.format, frame.layout
    )
    sliced.sample_rate = frame.sample_rate
    return sliced

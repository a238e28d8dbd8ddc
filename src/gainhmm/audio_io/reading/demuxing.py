"""An open file as a sequence of packets, and the evidence of corruption between them."""

import errno
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import av
from av.container import InputContainer

from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.clock import Clock
from gainhmm.audio_io.reading.containers import matroska
from gainhmm.audio_io.reading.containers.frame_sync import Loss
from gainhmm.audio_io.reading.containers.ogg import PacketGroup
from gainhmm.audio_io.reading.containers.undeclared_pcm import CHUNK_HEADERS, read_undeclared_pcm
from gainhmm.audio_io.reading.containers.wav import WavReader
from gainhmm.audio_io.reading.pipe import PipeAdapter
from gainhmm.audio_io.reading.tag_detection import is_cover
from gainhmm.audio_io.samples import TrackSelection
from gainhmm.audio_io.sources import get_error_message, make_read_error
from gainhmm.errors import GainHmmError

_DURATION_TOLERANCE_S = 0.25  # how far an intact file's packets may fall short of its declared duration
# How far to read ahead for a bit rate that the file does not declare: accuracy against memory.
_MAX_PREFETCH_PACKETS = 3000
_MAX_PREFETCH_BYTES = 16 << 20
# More bytes than this between two packets are not the container's own overhead. The others interleave freely.
_MAX_OVERHEAD_BYTES = {"matroska": 128, "asf": 1024, "flv": 1024, "mpegts": 1500}
_MAX_SALVAGE_BYTES = 1 << 22


class Media:
    """A container that FFmpeg demuxes, and the warnings that reading it has produced so far."""

    def __init__(
        self,
        container: InputContainer,
        reader: ByteReader,
        *,
        header: bytes = b"",
        pipe: PipeAdapter | None = None,
        wav: WavReader | None = None,
    ) -> None:
        self.container, self.reader, self.wav = container, reader, wav
        self.header = header  # the ID3v2 tag, FLAC metadata blocks or Ogg header pages that the file starts with
        self.format_name = container.format.name.partition(",")[0]
        self.clock = Clock(container)
        self.warnings: list[str] = wav.warnings if wav else []
        # Written to a pipe, the other formats have a placeholder for their length.
        is_reliable = reader.size is not None or self.format_name in ("flac", "matroska", "mov", "wv")
        self.declared_duration_s = get_declared_duration(container) if is_reliable else 0.0
        self.is_truncated = False
        self.corruption_count = 0  # rises with each sign of corruption that no decoder would see
        self.position = 0  # bytes read
        self._pipe = pipe
        self._unread_packets = self._demux()
        self._prefetched_packets: deque[tuple[Any, int]] = deque()

    @property
    def has_timestamps(self) -> bool:
        """Whether the timestamps are read from the file. FFmpeg computes the others by counting packets."""
        return self.format_name not in ("mp3", "ac3", "eac3")

    @property
    def has_video(self) -> bool:
        return any(not is_cover(stream) for stream in self.container.streams.video)

    @property
    def has_one_stream(self) -> bool:
        return sum(not is_cover(stream) for stream in self.container.streams) == 1

    def select_audio_streams(self, tracks: TrackSelection) -> dict[int, av.AudioStream]:
        """Return the selected audio streams by track number. Unless it is named, a track must be decodable."""
        streams = dict(enumerate(self.container.streams.audio, start=1))
        if not streams:
            raise GainHmmError("it has no audio track")
        decodable = [number for number, stream in streams.items() if stream.codec_context] or [1]
        numbers = decodable if tracks == "all" else sorted(tracks or decodable[:1])
        if numbers[-1] > len(streams):
            raise GainHmmError(f"it has no audio track {numbers[-1]}, only {len(streams)}")
        return {number: streams[number] for number in numbers}

    def read_covers(self) -> dict[int, Any]:
        """Return each attached picture's packet, by stream index."""
        count = sum(map(is_cover, self.container.streams))
        self._prefetched_packets.extend(islice(self._unread_packets, count))  # FFmpeg returns them first
        return {packet.stream_index: packet for packet, _ in self._prefetched_packets if is_cover(packet.stream)}

    def read_packets(self) -> Iterator[tuple[int, Any]]:
        """Yield each packet with its stream's index, in file order, as far as the file can be read."""
        prefetched = (self._prefetched_packets.popleft() for _ in range(len(self._prefetched_packets)))
        for packet, corruption_count in chain(prefetched, self._unread_packets):
            self.corruption_count = corruption_count
            yield packet.stream_index, packet

    def prefetch_packets(self, stream: av.AudioStream, count: int) -> list[Any]:
        """Return up to `count` of the stream's first packets. `read_packets` still yields them."""
        own = [packet for packet, _ in self._prefetched_packets if packet.stream_index == stream.index]
        size = sum(packet.size for packet, _ in self._prefetched_packets)
        while len(own) < count and len(self._prefetched_packets) < _MAX_PREFETCH_PACKETS and size < _MAX_PREFETCH_BYTES:
            if (item := next(self._unread_packets, None)) is None:
                break
            self._prefetched_packets.append(item)
            size += item[0].size
            own += [item[0]] if item[0].stream_index == stream.index else []
        return own[:count]

    def get_bit_rate(self, stream: av.AudioStream) -> int:
        """Return the stream's declared bit rate, or else that of its first packets; 0 if neither is known."""
        if stream.codec_context.bit_rate:
            return stream.codec_context.bit_rate
        own = self.prefetch_packets(stream, _MAX_PREFETCH_PACKETS)
        duration_s = sum(packet.duration or 0 for packet in own) * float(stream.time_base)
        return round(8 * sum(packet.size for packet in own) / duration_s) if duration_s > 0 else 0

    def check_duration(self, duration_s: float) -> None:
        """Warn if the file ended after `duration_s`, and its header declares more."""
        if (declared_s := self.declared_duration_s) - duration_s > _DURATION_TOLERANCE_S:
            self.is_truncated = True
            self.warnings.append(
                f"it is truncated: the header declares {declared_s:.2f} s, and {duration_s:.2f} s were read"
            )

    def _demux(self) -> Iterator[tuple[Any, int]]:
        """Yield each packet with the `corruption_count` up to it."""
        counts: deque[int] = deque()
        for packet in self.clock.correct_timestamps(self._read_container(counts)):
            yield packet, counts.popleft()

    def _read_container(self, counts: deque[int]) -> Iterator[Any]:
        is_in_order = self.format_name != "mpegts" or self.has_one_stream
        max_overhead = _MAX_OVERHEAD_BYTES.get(self.format_name) if is_in_order else None
        corruption_count = end = 0
        previous: tuple[int, int] | None = None  # the position and timestamp of the last packet
        ends: dict[int, int] = {}
        try:
            for packet in self.container.demux():
                if not (size := packet.size):
                    continue
                position, pts = packet.pos, packet.pts
                corruption_count += packet.is_corrupt
                if position is not None and position != self.position:
                    if max_overhead and previous and position - end > max_overhead:
                        corruption_count += 1
                        for salvaged in self._salvage_packets(*previous, position, pts):
                            counts.append(corruption_count)
                            yield salvaged
                    self.position = end = position
                end += size
                if pts is not None:
                    previous = self.position, pts
                    ends[packet.stream_index] = max(pts + (packet.duration or 0), ends.get(packet.stream_index, pts))
                counts.append(corruption_count)
                yield packet
        except av.FFmpegError as error:
            if self.reader.size is None and self.format_name == "mov":
                raise GainHmmError("this MP4 cannot be read in order, as a pipe must be; give its name") from error
            if self.format_name == "wv" and 0 < self.declared_duration_s <= self.clock.end_s + 1e-3:
                return  # in a pipe, FFmpeg takes the tag after the audio for a block
            self.is_truncated = True
            self.warnings.append(
                f"it is corrupt: reading stopped at {self.clock.end_s:.2f} s ({get_error_message(error)})"
            )
            return
        except OSError as error:
            # At the end of the file, PyAV raises an earlier failure to seek past a chunk with a corrupt size.
            if error.errno != errno.EINVAL:
                raise make_read_error(error) from error
        if self._pipe:
            self._pipe.raise_pending_error()
        if previous:
            for salvaged in self._salvage_packets(*previous, None, None):
                ends[salvaged.stream_index] = salvaged.pts
                counts.append(corruption_count + 1)
                yield salvaged
        if previous and self.format_name in CHUNK_HEADERS and self.reader.size:
            for undeclared in self._read_undeclared_packets(end):
                counts.append(corruption_count)
                yield undeclared
        streams: Any = self.container.streams
        ends_s = (float(end * streams[index].time_base) + _get_delay_s(streams[index]) for index, end in ends.items())
        if self.has_timestamps:  # otherwise only the decoder knows the duration
            self.check_duration(max(ends_s, default=0))

    def _read_undeclared_packets(self, position: int) -> Iterator[Any]:
        stream = self.container.streams.audio[0]
        context = stream.codec_context
        if not context or not context.name.startswith("pcm_") or not context.block_align:
            return
        length = 0
        for data in read_undeclared_pcm(self.reader, self.format_name, position, context.block_align):
            packet: Any = av.Packet(data)
            packet.stream, length = stream, length + len(data) // context.block_align
            yield packet
        if length:
            self.warnings.append(f"its header is out of date: {length / context.sample_rate:.2f} s more were read")

    def _salvage_packets(self, start: int, pts: int, end: int | None, next_pts: int | None) -> Iterator[Any]:
        """Yield the Matroska packets that FFmpeg skipped after the one at `start` with `pts`, up to `end`."""
        if self.format_name != "matroska" or not self.has_one_stream or not self.container.streams.audio:
            return
        count = _MAX_SALVAGE_BYTES if end is None else min(end - start, _MAX_SALVAGE_BYTES)
        data = self._pipe.read_history(start, count) if self._pipe else self.reader.read_at(start, count)
        blocks = matroska.find_blocks(data[matroska.BLOCK_HEADER_BYTES :], data[:1])
        if not blocks:
            return
        timestamps = [matroska.get_relative_timestamp(block) for block in (data, *blocks)]
        cluster_pts = pts - timestamps[0]
        if timestamps[1] <= timestamps[0]:  # the blocks are of a later cluster, whose timestamp was destroyed
            if next_pts is None or len(blocks) < 2:
                return
            cluster_pts = next_pts - 2 * timestamps[-1] + timestamps[-2]
        stream = self.container.streams.audio[0]
        for block, timestamp in zip(blocks, timestamps[1:], strict=True):
            packet: Any = av.Packet(block[matroska.BLOCK_HEADER_BYTES :])
            packet.stream, packet.time_base = stream, stream.time_base
            packet.pts = packet.dts = cluster_pts + timestamp
            yield packet


class SplitMedia(Media):
    """A file with one audio stream that `ogg` or `frame_sync` splits. FFmpeg has seen only its start."""

    def __init__(
        self, container: InputContainer, reader: ByteReader, header: bytes, items: Iterator[bytes | Loss | PacketGroup]
    ) -> None:
        super().__init__(container, reader, header=header)
        self._items = items

    @property
    def has_timestamps(self) -> bool:
        return False

    def read_covers(self) -> dict[int, Any]:
        covers = islice(self.container.demux(), sum(map(is_cover, self.container.streams)))
        return {packet.stream_index: packet for packet in covers if is_cover(packet.stream)}

    def read_packets(self) -> Iterator[tuple[int, Any]]:
        index = self.container.streams.audio[0].index
        for item in self._items:
            self.position = self.reader.position
            yield index, item

    def get_bit_rate(self, stream: av.AudioStream) -> int:
        if self.format_name != "ogg" or stream.codec_context.bit_rate:
            return stream.codec_context.bit_rate or 0
        groups: list[Any] = []
        packet_count = 0
        while packet_count < _MAX_PREFETCH_PACKETS and (group := next(self._items, None)):
            groups.append(group)
            packet_count += len(groups[-1].packets) or 1
        self._items = chain(groups, self._items)
        pages = [group.page for group in groups if group.page.serial_number == groups[0].page.serial_number]
        pages = [page for page in pages if page.granule_position > 0]
        if not pages:
            return 0
        start = pages.pop(0).granule_position if len(pages) > 1 else 0
        duration_s = (pages[-1].granule_position - start) / stream.codec_context.sample_rate
        return round(8 * sum(len(page.body) for page in pages) / duration_s) if duration_s > 0 else 0


def get_declared_duration(container: InputContainer) -> float:
    """Return the duration in the container's header in seconds, or 0 if it has none that is dependable."""
    is_declared = container.duration_estimation_method == "stream" and container.format.name not in ("avi", "wav")
    return (container.duration or 0) / av.time_base if is_declared else 0.0


def _get_delay_s(stream: Any) -> float:
    """Return the encoder delay, which a declared duration may include and the timestamps do not."""
    context = stream.codec_context
    return (
        context.initial_padding / context.sample_rate
        if stream.type == "audio" and context and context.sample_rate
        else 0
    )

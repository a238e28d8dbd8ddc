"""Ogg pages (RFC 3533).

FFmpeg's demuxer does not report a lost page, applies a jump in the granule position one page late, and stops at a
chained stream with other parameters. So an Ogg file with one audio stream is split into packets here.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gainhmm.audio_io.reading.byte_reader import READ_BYTES, ByteReader

CONTINUED, FIRST_PAGE, LAST_PAGE = 1, 2, 4  # header flags
CAPTURE_PATTERN = b"OggS\0"

_HEADER = struct.Struct("<5sBqIIIB")
_CODEC_SIGNATURES = {b"\x01vorbis": "vorbis", b"OpusHead": "opus", b"\x7fFLAC": "flac"}
_BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ZERO_RUN = re.compile(rb"\0{64,}")  # what a failed disk sector or an incomplete download leaves


@dataclass(frozen=True)
class Page:
    """One page. `lacing_values` are the sizes of its segments; a packet ends with one that is less than 255."""

    flags: int
    granule_position: int  # the sample count at the end of the last complete packet; -1 if unknown
    serial_number: int
    sequence_number: int
    lacing_values: bytes
    body: bytes
    follows_corruption: bool = False

    def serialize(self) -> bytes:
        fields = (self.flags, self.granule_position, self.serial_number, self.sequence_number)
        data = _HEADER.pack(CAPTURE_PATTERN, *fields, 0, len(self.lacing_values)) + self.lacing_values + self.body
        return data[:22] + _compute_checksum(data) + data[26:]


@dataclass(frozen=True)
class PacketGroup:
    """The packets that end on `page`."""

    page: Page
    packets: list[bytes]
    follows_loss: bool


def get_codec_name(first_packet: bytes) -> str | None:
    """Return FFmpeg's name for the codec of a logical stream, if it is Vorbis, Opus or FLAC."""
    return next((name for signature, name in _CODEC_SIGNATURES.items() if first_packet.startswith(signature)), None)


def is_header_packet(codec_name: str, index: int, packet: bytes) -> bool:
    """Return whether `packet`, at `index` in its logical stream, precedes the audio."""
    if codec_name == "flac":
        return not packet.startswith(b"\xff")
    return index < (3 if codec_name == "vorbis" else 2)


def peek_page(reader: ByteReader, offset: int = 0) -> tuple[Page, int, bool] | None:
    """Return the page at `offset` past the reader's position, its declared size, and whether it is intact."""
    header = reader.peek(_HEADER.size, offset)
    if len(header) < _HEADER.size or not header.startswith(CAPTURE_PATTERN):
        return None
    _, flags, granule_position, serial_number, sequence_number, _, segment_count = _HEADER.unpack(header)
    lacing_values = reader.peek(segment_count, offset + _HEADER.size)
    body_size = sum(lacing_values)
    body = reader.peek(body_size, offset + _HEADER.size + segment_count)
    checksum = _compute_checksum(b"".join((header[:22], bytes(4), header[26:], lacing_values, body)))
    page = Page(flags, granule_position, serial_number, sequence_number, lacing_values, body)
    return page, _HEADER.size + segment_count + body_size, checksum == header[22:26]


def read_pages(reader: ByteReader) -> Iterator[Page]:
    """Yield the intact pages and the intact parts of the others. An empty page marks corruption at the end."""
    is_corrupt, page = False, None
    while reader.peek(1):
        candidate, size, is_intact = peek_page(reader) or (None, 0, False)
        if candidate and is_intact:
            reader.read(size)
            page = candidate
            yield replace(page, follows_corruption=True) if is_corrupt else page
            is_corrupt = False
            continue
        is_corrupt = page is None or not page.flags & LAST_PAGE  # a tag may follow the last page
        if candidate and page and (candidate.serial_number, candidate.sequence_number - 1) == _get_page_id(page):
            before, after = _salvage_page(candidate, reader.peek(5, size) in (CAPTURE_PATTERN, b""))
            yield from filter(None, (before, after))
            page, is_corrupt = after or page, after is None
        _find_next_page(reader)
    if is_corrupt and page:
        yield Page(0, -1, *_get_page_id(page), b"", b"", follows_corruption=True)


def group_packets(pages: Iterator[Page]) -> Iterator[PacketGroup]:
    """Reassemble the packets of consecutive logical streams. A packet with a missing part is dropped."""
    fragments: list[bytes] | None = []  # of the packet that is not complete yet; None if its start is lost
    previous = None
    for page in pages:
        is_next = previous is None or page.flags & FIRST_PAGE or page.sequence_number == previous.sequence_number + 1
        follows_loss = page.follows_corruption or not is_next
        if not page.flags & CONTINUED:
            fragments = []
        elif follows_loss:
            fragments = None
        packets, start, end = [], 0, 0
        for size in page.lacing_values:
            end += size
            if size < 255:
                if fragments is not None:
                    packets.append(b"".join((*fragments, page.body[start:end])) if fragments else page.body[start:end])
                fragments, start = [], end
        if fragments is not None and end > start:
            fragments.append(page.body[start:end])
        previous = page
        yield PacketGroup(page, packets, follows_loss)


def _get_page_id(page: Page) -> tuple[int, int]:
    return page.serial_number, page.sequence_number


def _salvage_page(page: Page, is_end_intact: bool) -> tuple[Page | None, Page | None]:
    """Return the parts of a page before and after its corruption, if zeros or truncation show where that is."""
    runs = [match.span() for match in _ZERO_RUN.finditer(page.body)]
    is_truncated = len(page.body) < sum(page.lacing_values)
    if not runs and not is_truncated:
        return None, None
    start, end = (runs[0][0], runs[-1][1]) if runs else (len(page.body), len(page.body))
    before_count = after_index = after_offset = offset = 0
    for index, size in enumerate(page.lacing_values, start=1):
        offset += size
        if size < 255 and offset <= start:
            before_count = index
        elif size < 255 and offset >= end and not after_index:
            after_index, after_offset = index, offset
    flags = page.flags & ~LAST_PAGE
    before = replace(page, flags=flags, granule_position=-1, lacing_values=page.lacing_values[:before_count])
    if is_truncated or not after_index or not (is_end_intact or end == len(page.body)):
        return before, None
    values, body = page.lacing_values[after_index:], page.body[after_offset:]
    return before, replace(
        page, flags=page.flags & ~CONTINUED, lacing_values=values, body=body, follows_corruption=True
    )


def _find_next_page(reader: ByteReader) -> None:
    reader.read(1)
    while data := reader.peek(READ_BYTES):
        if (index := data.find(CAPTURE_PATTERN)) >= 0:
            reader.read(index)
            return
        reader.read(max(len(data) - len(CAPTURE_PATTERN), 1))


def _compute_checksum(data: bytes) -> bytes:
    """Ogg's CRC is zlib's without the bit reflection and the inversions."""
    reflected = zlib.crc32(data.translate(_BIT_REVERSAL), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return reflected.to_bytes(4, "big").translate(_BIT_REVERSAL)

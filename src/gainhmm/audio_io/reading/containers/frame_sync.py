"""Splitting FLAC and ADTS streams into frames, and measuring what is missing between them.

FFmpeg's ADTS demuxer skips corrupt data without a trace, and its FLAC parser repeats or drops frames where the
format changes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gainhmm.audio_io.reading.byte_reader import READ_BYTES, ByteReader
from gainhmm.audio_io.reading.tag_detection import ID3V1_BYTES, TAG_SIGNATURE, get_id3v2_size

_ADTS_SYNC = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")
_MAX_FLAC_HEADER_BYTES = 16
_MAX_FLAC_FRAME_BYTES = 1 << 22
_FLAC_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << shift for shift in range(8)))
_FLAC_RATE_BYTES = {12: 1, 13: 2, 14: 2}


@dataclass(frozen=True)
class Loss:
    """Audio that is missing from a stream without timestamps, as a number of codec frames."""

    frame_count: float


def is_adts(reader: ByteReader, offset: int) -> bool:
    """Return whether an ADTS frame is at `offset`, confirmed by the header of the next one."""
    header = reader.peek(7, offset)
    size = _get_adts_frame_size(header)
    return size > 0 and reader.peek(3, offset + size) in (header[:3], b"")


def split_adts_frames(reader: ByteReader) -> Iterator[bytes | Loss]:
    """Yield each frame. The duration of corrupt data is estimated from the mean frame size."""
    frame_count = byte_count = 0
    while header := reader.peek(10):
        if size := _get_adts_frame_size(header):
            frame_count, byte_count = frame_count + 1, byte_count + size
            yield reader.read(size)
        elif size := ID3V1_BYTES if header.startswith(b"TAG") else get_id3v2_size(header):
            reader.read(size)
        else:
            start, has_tag = reader.position, False
            for data in _skip_to_adts_frame(reader):
                has_tag |= TAG_SIGNATURE.search(data) is not None
            if frame_count and not has_tag:
                yield Loss(round((reader.position - start) * frame_count / byte_count))


def _get_adts_frame_size(header: bytes) -> int:
    if len(header) < 7 or not _ADTS_SYNC.match(header):
        return 0
    size = int.from_bytes(header[3:6], "big") >> 5 & 0x1FFF
    return size if size > 7 else 0


def _skip_to_adts_frame(reader: ByteReader) -> Iterator[bytes]:
    """Advance to the next frame, and yield the bytes on the way."""
    while data := reader.peek(READ_BYTES):
        for match in _ADTS_SYNC.finditer(data):
            if is_adts(reader, match.start()):
                yield reader.read(match.start())
                return
        yield reader.read(max(len(data) - 1, 1))


class _FlacHeader(NamedTuple):
    number: int  # of the frame, or of its first sample if the block size is variable
    step: int  # by how much the next frame's number is higher


def split_flac_frames(reader: ByteReader) -> Iterator[bytes | Loss]:
    """Yield each frame, with any invalid bytes that follow it. The frame numbers show what is missing."""
    starts_with_frame = _parse_flac_header(reader.peek(_MAX_FLAC_HEADER_BYTES)) is not None
    previous, frame = _FlacHeader(-1, 1), b""
    candidates = _split_at_flac_headers(reader)
    current = next(candidates, None)
    while current:
        (header, data), upcoming = current, next(candidates, None)
        missing_count = header.number - previous.number - previous.step
        # Audio data can resemble a header, but not one whose number is in sequence with a neighbor.
        if upcoming:
            is_confirmed = upcoming[0].number == header.number + header.step
        else:
            is_confirmed = missing_count > 0 and frame[:2] == data[:2] and frame[2] & 15 == data[2] & 15
        if not missing_count or is_confirmed:
            if frame:
                yield frame
            if missing_count > 0 and (frame or not starts_with_frame):
                yield Loss(missing_count / (previous.step if frame else header.step))
            previous, frame = header, data
        elif frame and len(frame) < _MAX_FLAC_FRAME_BYTES:
            frame += data
        current = upcoming
    if frame:
        yield frame


def _split_at_flac_headers(reader: ByteReader) -> Iterator[tuple[_FlacHeader, bytes]]:
    """Yield each valid header with the bytes from it to the next one."""
    header, data = None, b""
    while window := reader.peek(READ_BYTES + _MAX_FLAC_HEADER_BYTES):
        start = 0
        for index in _find_flac_sync_codes(window[: READ_BYTES + 1]):
            if found := _parse_flac_header(window[index : index + _MAX_FLAC_HEADER_BYTES]):
                if header:
                    yield header, data + window[start:index]
                header, data, start = found, b"", index
        if len(data) < _MAX_FLAC_FRAME_BYTES:
            data += window[start:READ_BYTES]
        reader.read(READ_BYTES)
    if header:
        yield header, data


def _find_flac_sync_codes(data: bytes) -> list[int]:
    """Return the index of each 0xFFF8 and 0xFFF9. A regular expression takes several times as long."""
    values = np.frombuffer(data, np.uint8)
    indices: list[int] = ((values[:-1] == 0xFF) & (values[1:] | 1 == 0xF9)).nonzero()[0].tolist()
    return indices


def _parse_flac_header(data: bytes) -> _FlacHeader | None:
    """Parse a frame header (RFC 9639, section 9.1), or return None if it is invalid."""
    if len(data) < 6 or data[2] < 16 or data[2] & 15 == 15 or data[3] >> 4 > 10 or data[3] & 1:
        return None
    number, end = data[4], 5
    if number >= 0x80:  # coded like UTF-8
        byte_count = 8 - (number ^ 0xFF).bit_length()
        number, end = number & 0x7F >> byte_count, 4 + byte_count
        for byte in data[5:end]:
            number = number << 6 | byte & 0x3F
    block_size = _FLAC_BLOCK_SIZES[size_code := data[2] >> 4]
    if not block_size:
        block_size, end = int.from_bytes(data[end : end + size_code - 5], "big") + 1, end + size_code - 5
    end += _FLAC_RATE_BYTES.get(data[2] & 15, 0) + 1
    checksum = 0
    for byte in data[:end]:
        checksum = _CRC8_TABLE[checksum ^ byte]
    return None if checksum or end > len(data) else _FlacHeader(number, block_size if data[1] & 1 else 1)


def _compute_crc8(byte: int) -> int:
    for _ in range(8):
        byte = (byte << 1 ^ (7 if byte & 0x80 else 0)) & 0xFF
    return byte


_CRC8_TABLE = bytes(map(_compute_crc8, range(256)))

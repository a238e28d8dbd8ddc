"""ID3v2 tags, and the APEv2 and ID3v1 tags that end a file."""

import re
import struct

from gainhmm.audio_io.metadata.stale import is_stale_tag
from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.tag_detection import ID3V1_BYTES, get_id3v2_size, parse_syncsafe_integer

_UNSYNCHRONIZED, _HAS_EXTENDED_HEADER = 0x80, 0x40
_FRAME_ID = re.compile(rb"[A-Z0-9][A-Z0-9 ]{2,3}")
# Volume adjustments, seek tables, the size in bytes and the encoder. Version 2.2 has three-letter IDs.
_STALE_FRAME_IDS = frozenset(b"RVA2 RVAD RGAD XRVA MLLT ASPI SEEK TSIZ TSSE RVA MLL TSI TSS".split())
_NAME_OFFSETS = {b"TXXX": 1, b"TXX": 1, b"COMM": 4, b"COM": 4}  # in the frames that have a name of their own
_TEXT_ENCODINGS = ("latin-1", "utf-16", "utf-16-be", "utf-8")
_APE_FOOTER = struct.Struct("<8sIIII8x")  # signature, version, size without the header, item count, flags
_APE_HAS_HEADER, _APE_IS_HEADER = 1 << 31, 1 << 29


def remove_stale_frames(data: bytes) -> bytes:
    """Return `data` without the stale frames of the ID3v2 tags that it starts with."""
    tags, offset = [], 0
    while size := get_id3v2_size(data[offset : offset + 10]):
        tags.append(_filter_tag(data[offset : offset + size]))
        offset += size
    return b"".join(tags) + data[offset:]


def read_trailing_tags(reader: ByteReader) -> tuple[int, bytes]:
    """Return the position of the APEv2 and ID3v1 tags that end a regular file, and those tags without stale items."""
    end = reader.size or 0
    id3v1 = reader.read_at(end - ID3V1_BYTES, ID3V1_BYTES) if end >= ID3V1_BYTES else b""
    id3v1 = id3v1 if id3v1.startswith(b"TAG") else b""
    end -= len(id3v1)
    footer = reader.read_at(end - _APE_FOOTER.size, _APE_FOOTER.size) if end >= _APE_FOOTER.size else b""
    if not footer.startswith(b"APETAGEX"):
        return end, id3v1
    _, version, size, _, flags = _APE_FOOTER.unpack(footer)
    start = end - size - (_APE_FOOTER.size if flags & _APE_HAS_HEADER else 0)
    if start < 0 or size < _APE_FOOTER.size:
        return end, id3v1
    items = _filter_ape_items(reader.read_at(end - size, size - _APE_FOOTER.size))
    fields = (b"APETAGEX", version, sum(map(len, items)) + _APE_FOOTER.size, len(items))
    header = _APE_FOOTER.pack(*fields, flags | _APE_IS_HEADER) if flags & _APE_HAS_HEADER else b""
    return start, b"".join((header, *items, _APE_FOOTER.pack(*fields, flags), id3v1)) if items else id3v1


def _filter_tag(tag: bytes) -> bytes:
    version, flags = tag[3], tag[5]
    body = tag[10 : 10 + parse_syncsafe_integer(tag[6:10])]
    if flags & _UNSYNCHRONIZED and version < 4:  # version 2.4 applies it to each frame
        body, flags = body.replace(b"\xff\0", b"\xff"), flags & ~_UNSYNCHRONIZED
    if flags & _HAS_EXTENDED_HEADER:  # which may have a checksum of the old frames
        body = body[parse_syncsafe_integer(body[:4]) + (4 if version == 3 else 0) :]
    id_size, header_size = (3, 6) if version == 2 else (4, 10)
    kept, offset = [], 0
    while _FRAME_ID.fullmatch(frame_id := body[offset : offset + id_size]):
        size_field = body[offset + id_size : offset + 2 * id_size]
        size = parse_syncsafe_integer(size_field) if version == 4 else int.from_bytes(size_field, "big")
        frame = body[offset : offset + header_size + size]
        if not _is_stale_frame(frame_id, frame[header_size:]):
            kept.append(frame)
        offset += len(frame)
    filtered = b"".join(kept) + body[offset:]
    if len(filtered) == len(body):
        return tag
    size_field = bytes(len(filtered) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return tag[:5] + bytes([flags & _UNSYNCHRONIZED]) + size_field + filtered


def _is_stale_frame(frame_id: bytes, body: bytes) -> bool:
    if frame_id in _NAME_OFFSETS and body and body[0] < len(_TEXT_ENCODINGS):
        text = body[_NAME_OFFSETS[frame_id] :][:200].decode(_TEXT_ENCODINGS[body[0]], errors="replace")
        return is_stale_tag(text.partition("\0")[0])
    return frame_id in _STALE_FRAME_IDS


def _filter_ape_items(data: bytes) -> list[bytes]:
    items, offset = [], 0
    while (name_end := data.find(b"\0", offset + 8)) >= 0:
        end = name_end + 1 + int.from_bytes(data[offset : offset + 4], "little")
        if not is_stale_tag(data[offset + 8 : name_end]):
            items.append(data[offset:end])
        offset = end
    return items

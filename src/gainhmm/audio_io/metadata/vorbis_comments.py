"""Vorbis comments, and the FLAC metadata blocks and Ogg header pages that contain them."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap

from gainhmm.audio_io.metadata.id3 import remove_stale_frames
from gainhmm.audio_io.metadata.stale import is_stale_tag
from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers import ogg
from gainhmm.audio_io.reading.tag_detection import get_id3v2_size

_STREAMINFO, _PADDING, _SEEKTABLE, _VORBIS_COMMENT = 0, 1, 3, 4  # FLAC block types
_IS_LAST_BLOCK = 0x80
_CHANNEL_MASK = b"WAVEFORMATEXTENSIBLE_CHANNEL_MASK="
_COMMENT_OFFSETS = {"vorbis": 7, "opus": 8, "flac": 4}  # in the second packet of an Ogg stream


def merge_flac_headers(source_header: bytes, output: ByteReader) -> tuple[bytes, int]:
    """Return a header with the output's stream information and the source's metadata, and the size that it replaces."""
    source = ByteReader(io.BytesIO(source_header))
    id3_tags = b""
    while size := get_id3v2_size(source.peek(10)):
        id3_tags += source.read(size)
    output_blocks = dict(_read_flac_blocks(output))
    kept = [block for block in _read_flac_blocks(source) if block[0] not in (_STREAMINFO, _PADDING, _SEEKTABLE)]
    comments = _merge_comments(dict(kept).get(_VORBIS_COMMENT, b""), output_blocks[_VORBIS_COMMENT])
    blocks = [(_STREAMINFO, output_blocks[_STREAMINFO]), (_VORBIS_COMMENT, comments)]
    blocks += [block for block in kept if block[0] != _VORBIS_COMMENT]
    header = remove_stale_frames(id3_tags) + b"fLaC" + b"".join(starmap(_serialize_flac_block, blocks))
    free_size = output.position - len(header) - 4  # with this much padding, the audio need not be moved
    padding = bytes(free_size) if 0 <= free_size < 1 << 24 else output_blocks.get(_PADDING, b"")
    return header + _serialize_flac_block(_PADDING | _IS_LAST_BLOCK, padding), output.position


def read_ogg_comments(header: bytes) -> bytes:
    """Return the comment structure in the `header` pages of an Ogg file."""
    name, packets, _ = _read_ogg_headers(ByteReader(io.BytesIO(header)))
    return packets[1][_COMMENT_OFFSETS[name] :] if len(packets) > 1 else b""


def merge_ogg_headers(source_comments: bytes, output: ByteReader) -> tuple[bytes, int]:
    """Return the output's header pages with `source_comments`, and the size that they replace.

    The page count stays the same, so the audio pages keep their sequence numbers. So the output's own comments must
    be at least as long as `source_comments`.
    """
    name, packets, pages = _read_ogg_headers(output)
    offset = _COMMENT_OFFSETS[name]
    comments = _merge_comments(source_comments, packets[1][offset:])
    prefix = packets[1][:1] + len(comments).to_bytes(3, "big") if name == "flac" else packets[1][:offset]
    packets[1] = prefix + comments + (b"\x01" if name == "vorbis" else b"")  # the framing bit
    new_pages = [pages[0], *_repaginate(packets[1:], pages[1:])]
    return b"".join(page.serialize() for page in new_pages), sum(len(page.serialize()) for page in pages)


def _merge_comments(source: bytes, output: bytes) -> bytes:
    """Return the source's comments that still hold, with the output's vendor string and channel mask."""
    vendor, output_comments = _parse_comments(output)
    comments = [comment for comment in _parse_comments(source)[1] if not is_stale_tag(comment.partition(b"=")[0])]
    comments += [comment for comment in output_comments if comment.startswith(_CHANNEL_MASK)]
    fields = (struct.pack("<I", len(comment)) + comment for comment in comments)
    return b"".join((struct.pack("<I", len(vendor)), vendor, struct.pack("<I", len(comments)), *fields))


def _parse_comments(data: bytes) -> tuple[bytes, list[bytes]]:
    reader = io.BytesIO(data)
    vendor = reader.read(int.from_bytes(reader.read(4), "little"))
    count, comments = int.from_bytes(reader.read(4), "little"), list[bytes]()
    while len(comments) < count and len(size_field := reader.read(4)) == 4:
        comments.append(reader.read(int.from_bytes(size_field, "little")))
    return vendor, comments


def _serialize_flac_block(block_type: int, body: bytes) -> bytes:
    return bytes([block_type]) + len(body).to_bytes(3, "big") + body


def _read_flac_blocks(reader: ByteReader) -> Iterator[tuple[int, bytes]]:
    reader.read(len(b"fLaC"))
    while len(header := reader.read(4)) == 4:
        yield header[0] & ~_IS_LAST_BLOCK, reader.read(int.from_bytes(header[1:], "big"))
        if header[0] & _IS_LAST_BLOCK:
            return


def _read_ogg_headers(reader: ByteReader) -> tuple[str, list[bytes], list[ogg.Page]]:
    """Return the codec's name, the header packets, and the pages up to the last of those."""
    name, packets, pages, page_count = "vorbis", list[bytes](), [], 0
    for group in ogg.group_packets(ogg.read_pages(reader)):
        pages.append(group.page)
        for packet in group.packets:
            name = name if packets else ogg.get_codec_name(packet) or name
            if not ogg.is_header_packet(name, len(packets), packet):
                return name, packets, pages[:page_count]
            packets.append(packet)
            page_count = len(pages)
    return name, packets, pages[:page_count]


def _repaginate(packets: list[bytes], pages: list[ogg.Page]) -> Iterator[ogg.Page]:
    """Distribute `packets` evenly over `pages`."""
    lacing_values = b"".join(b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255]) for packet in packets)
    data = io.BytesIO(b"".join(packets))
    for index, page in enumerate(pages):
        start, end = (len(lacing_values) * boundary // len(pages) for boundary in (index, index + 1))
        values = lacing_values[start:end]
        flags = page.flags & ~ogg.CONTINUED | (ogg.CONTINUED if start and lacing_values[start - 1] == 255 else 0)
        granule_position = 0 if min(values, default=255) < 255 else -1
        yield replace(
            page, flags=flags, granule_position=granule_position, lacing_values=values, body=data.read(sum(values))
        )

"""Recovering the audio blocks that FFmpeg skips in a corrupt Matroska or WebM file.

After an invalid element FFmpeg resumes at the next cluster, which is commonly 5 s later and can be 30 s later.
"""

import re

_SIMPLE_BLOCK, _BLOCK_GROUP, _BLOCK = 0xA3, 0xA0, 0xA1
_TOP_LEVEL_IDS = tuple(map(bytes.fromhex, ("1f43b675", "1c53bb6b", "1254c367")))  # Cluster, Cues, Tags
_BLOCK_ID = re.compile(rb"[\xa3\xa0]")
_MAX_ELEMENT_HEADER_BYTES = 18  # of a block in a group
BLOCK_HEADER_BYTES = 4  # a one-byte track number, a timestamp and flags


def get_relative_timestamp(block: bytes) -> int:
    """Return a block's timestamp relative to its cluster."""
    return int.from_bytes(block[1:3], "big", signed=True)


def find_blocks(data: bytes, track_number: bytes) -> list[bytes]:
    """Return the unlaced blocks of the first sequence in `data` that runs to its end, or to a cluster's."""
    rejected: set[int] = set()  # so that the search is linear in the size of `data`
    for match in _BLOCK_ID.finditer(data):
        offset, blocks = match.start(), []
        while offset not in rejected and (element := _parse_block(data, offset)):
            rejected.add(offset)
            block, offset = element
            if len(block) <= BLOCK_HEADER_BYTES or block[:1] != track_number or block[3] & 0x06:
                break
            blocks.append(block)
            is_before_next_block = len(data) - offset <= _MAX_ELEMENT_HEADER_BYTES and _BLOCK_ID.match(data, offset)
            if offset == len(data) or is_before_next_block or data.startswith(_TOP_LEVEL_IDS, offset):
                return blocks
    return []


def _parse_block(data: bytes, offset: int) -> tuple[bytes, int] | None:
    """Return the block in the element at `offset`, and the end of that element."""
    if offset + 2 > len(data) or data[offset] not in (_SIMPLE_BLOCK, _BLOCK_GROUP):
        return None
    start, end = _parse_size(data, offset + 1)
    if end > len(data) or end - start > 1 << 20:
        return None
    if data[offset] == _SIMPLE_BLOCK:
        return data[start:end], end
    if end - start < 2 or data[start] != _BLOCK:
        return None
    start, block_end = _parse_size(data, start + 1)
    return data[start : min(block_end, end)], end


def _parse_size(data: bytes, offset: int) -> tuple[int, int]:
    """Return the start and end of the element body whose variable-length size is at `offset`."""
    length = 9 - data[offset].bit_length()
    size = int.from_bytes(data[offset : offset + length], "big") & (1 << 7 * length) - 1
    return offset + length, offset + length + size

"""Recognizing the metadata that is among a file's audio bytes and streams."""

import re
from typing import Any

# The start of a tag, which can be between the frames of concatenated files, or after the last frame.
TAG_SIGNATURE = re.compile(rb"ID3[\2-\4]\0|APETAGEX|LYRICSBEGIN|\ATAG")
ID3V1_BYTES = 128

_ID3V2_HEADER = re.compile(rb"ID3[\2-\4]\0.[\0-\x7f]{4}", re.DOTALL)
_ID3V2_HAS_FOOTER = 0x10


def is_cover(stream: Any) -> bool:
    """Return whether a stream is a still picture attached to the file."""
    return type(stream.disposition).attached_pic in stream.disposition


def get_id3v2_size(header: bytes) -> int:
    """Return the total size of the ID3v2 tag that starts with `header`, or 0 if there is none."""
    if not _ID3V2_HEADER.match(header):
        return 0
    return parse_syncsafe_integer(header[6:10]) + (20 if header[5] & _ID3V2_HAS_FOOTER else 10)


def parse_syncsafe_integer(data: bytes) -> int:
    """Parse ID3's big-endian integer with 7 bits in each byte."""
    return sum(byte << 7 * index for index, byte in enumerate(reversed(data)))

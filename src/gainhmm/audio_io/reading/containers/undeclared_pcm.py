"""The PCM that follows the declared end of an AIFF, CAF or Wave64 file whose header is out of date."""

import re
from collections.abc import Iterator

from gainhmm.audio_io.reading.byte_reader import READ_BYTES, ByteReader
from gainhmm.audio_io.reading.tag_detection import TAG_SIGNATURE

# By FFmpeg's name for the format: its padding, then a chunk ID and the high bytes of a plausible size, or a GUID.
CHUNK_HEADERS = {
    "aiff": re.compile(rb".?[ -~]{4}[\0-\3]", re.DOTALL),
    "caf": re.compile(rb"[ -~]{4}\0{4}"),
    "w64": re.compile(rb".{4,11}(\xf3\xac\xd3\x11|\x2f\x91\xcf\x11|\x2d\x39\xd2\x11|\x0a\x5a\xd2\x11)", re.DOTALL),
}
_MAX_PADDING_BYTES = 8


def read_undeclared_pcm(reader: ByteReader, format_name: str, position: int, frame_size: int) -> Iterator[bytes]:
    """Yield whole frames from `position` in a regular file on, unless a chunk, a tag or nothing but zeros is there."""
    start = reader.read_at(position, 32)
    if len(start) <= _MAX_PADDING_BYTES or CHUNK_HEADERS[format_name].match(start) or TAG_SIGNATURE.match(start):
        return
    step = max(READ_BYTES // frame_size, 1) * frame_size
    positions = range(position, (reader.size or 0) - frame_size + 1, step)
    if any(data != bytes(len(data)) for data in (reader.read_at(each, step) for each in positions)):
        for each in positions:
            data = reader.read_at(each, step)
            yield data[: len(data) - len(data) % frame_size]

"""The boxes of an MP4 or QuickTime file that contain its tags."""

import struct
from collections.abc import Callable, Iterator

from gainhmm.audio_io.metadata.stale import is_stale_tag
from gainhmm.audio_io.reading.byte_reader import ByteReader

_TAG_BOX_TYPES = (b"udta", b"meta")
_ENCODER_BOX_TYPE = b"\xa9too"

_Box = tuple[bytes, bytes]  # type and body


def has_index_first(reader: ByteReader) -> bool:
    """Return whether the index precedes the media data, so that the file can play while it downloads."""
    if reader.size is None:  # otherwise it could not be read from a pipe
        return True
    box_types = (box_type for box_type, _, _ in _find_boxes(reader.read_at, 0, reader.size))
    return next((box_type for box_type in box_types if box_type in (b"moov", b"mdat")), None) == b"moov"


def read_tag_boxes(reader: ByteReader) -> bytes:
    """Return the tag boxes of a regular file, without stale items."""
    children = _find_boxes(reader.read_at, *_find_index(reader))
    boxes = [(kind, reader.read_at(start, end - start)) for kind, start, end in children if kind in _TAG_BOX_TYPES]
    return _serialize_boxes([(box_type, _remove_stale_items(box_type, body)) for box_type, body in boxes])


def replace_tag_boxes(tag_boxes: bytes, output: ByteReader) -> tuple[int, bytes]:
    """Return the position of the body of the output's index, and a body of the same size that has `tag_boxes`.

    The output's own tags must be at least 8 bytes longer than `tag_boxes`. So no offset in the index changes.
    """
    start, end = _find_index(output)
    children = _parse_boxes(output.read_at(start, end - start))
    body = _serialize_boxes([box for box in children if box[0] not in _TAG_BOX_TYPES]) + tag_boxes
    return start, body + _serialize_boxes([(b"free", bytes(end - start - len(body) - 8))])


def _find_index(reader: ByteReader) -> tuple[int, int]:
    boxes = _find_boxes(reader.read_at, 0, reader.size or 0)
    return next(((start, end) for box_type, start, end in boxes if box_type == b"moov"), (0, 0))


def _find_boxes(read_at: Callable[[int, int], bytes], position: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type of each box from `position` to `end`, and the start and end of its body."""
    while position + 8 <= end:
        header = read_at(position, 16).ljust(16, b"\0")
        size, box_type, large_size = struct.unpack(">I4sQ", header)
        size, header_size = (large_size, 16) if size == 1 else (size or end - position, 8)
        if size < header_size:
            return
        yield box_type, position + header_size, min(position + size, end)
        position += size


def _parse_boxes(data: bytes) -> list[_Box]:
    boxes = _find_boxes(lambda position, count: data[position : position + count], 0, len(data))
    return [(box_type, data[start:end]) for box_type, start, end in boxes]


def _serialize_boxes(boxes: list[_Box]) -> bytes:
    return b"".join(struct.pack(">I4s", 8 + len(body), box_type) + body for box_type, body in boxes)


def _remove_stale_items(box_type: bytes, body: bytes) -> bytes:
    if box_type == b"udta":
        children = _parse_boxes(body)
        filtered = [(kind, _remove_stale_items(kind, child) if kind == b"meta" else child) for kind, child in children]
        return body if filtered == children else _serialize_boxes(filtered)
    version = b"" if body[4:8] == b"hdlr" else body[:4]  # QuickTime's meta box has none
    children = _parse_boxes(body[len(version) :])
    keys = _parse_boxes(dict(children).get(b"keys", b"")[8:])
    names = {struct.pack(">I", number): name for number, (_, name) in enumerate(keys, start=1)}

    def is_stale(item_type: bytes, item: bytes) -> bool:
        name = dict(_parse_boxes(item)).get(b"name", b"")[4:] if item_type == b"----" else names.get(item_type, b"")
        return item_type == _ENCODER_BOX_TYPE or is_stale_tag(name)

    items = _serialize_boxes([item for item in _parse_boxes(dict(children).get(b"ilst", b"")) if not is_stale(*item)])
    return version + _serialize_boxes([(kind, items if kind == b"ilst" else child) for kind, child in children])

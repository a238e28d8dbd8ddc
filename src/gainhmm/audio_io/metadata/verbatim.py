"""Copying a file's tags byte for byte into an output of the same format, after FFmpeg has written it.

FFmpeg's dictionary of tags joins repeated fields, converts text, and omits the fields that it does not know.
"""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from gainhmm.audio_io.metadata import chunks, id3, mp4, vorbis_comments
from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers.wav import WavReader
from gainhmm.audio_io.reading.containers.wav_format import serialize_chunks
from gainhmm.audio_io.reading.demuxing import Media, SplitMedia
from gainhmm.audio_io.reading.tag_detection import get_id3v2_size

_COPY_BYTES = 1 << 20


@dataclass(frozen=True)
class VerbatimTags:
    """The source's tags and cover art. The muxer is given only a placeholder tag of `placeholder_size` bytes."""

    write: Callable[[BinaryIO], None]  # takes the finished output, open for reading and writing
    placeholder_size: int = 0


def read_verbatim_tags(media: Media) -> VerbatimTags | None:
    """Return the tags of `media`, or None if its format or route leaves them to FFmpeg."""
    name, reader = media.format_name, media.reader
    if media.wav:
        return VerbatimTags(partial(_write_wav_chunks, media.wav))
    if isinstance(media, SplitMedia) and name == "flac":
        return VerbatimTags(partial(_merge_header, partial(vorbis_comments.merge_flac_headers, media.header)))
    if isinstance(media, SplitMedia) and name == "ogg":
        comments = vorbis_comments.read_ogg_comments(media.header)
        return VerbatimTags(partial(_merge_header, partial(vorbis_comments.merge_ogg_headers, comments)), len(comments))
    if name in ("mp3", "aac") or (name == "wv" and reader.size):
        trailing_tags = id3.read_trailing_tags(reader)[1]
        return VerbatimTags(partial(_write_id3_tags, id3.remove_stale_frames(media.header), trailing_tags))
    if name == "mov" and reader.size:
        boxes = mp4.read_tag_boxes(reader)
        return VerbatimTags(partial(_write_mp4_boxes, boxes), len(boxes) + 8)
    if name == "aiff" and reader.size:
        return VerbatimTags(partial(_write_aiff_chunks, chunks.read_aiff_metadata(reader)))
    return None


def _merge_header(merge: Callable[[ByteReader], tuple[bytes, int]], file: BinaryIO) -> None:
    _replace_header(file, *merge(ByteReader(file)))


def _write_id3_tags(leading_tags: bytes, trailing_tags: bytes, file: BinaryIO) -> None:
    reader = ByteReader(file)
    old_size = get_id3v2_size(reader.peek(10))
    file.seek(id3.read_trailing_tags(reader)[0])
    file.write(trailing_tags)
    file.truncate()
    _replace_header(file, leading_tags, old_size)


def _write_mp4_boxes(boxes: bytes, file: BinaryIO) -> None:
    position, body = mp4.replace_tag_boxes(boxes, ByteReader(file))
    file.seek(position)
    file.write(body)


def _write_aiff_chunks(data: bytes, file: BinaryIO) -> None:
    file.seek(0, os.SEEK_END)
    file.write(data)
    size = file.tell() - 8
    file.seek(4)
    file.write(struct.pack(">I", min(size, 0xFFFFFFFF)))


def _write_wav_chunks(source: WavReader, file: BinaryIO) -> None:
    output = WavReader(ByteReader(file))
    format_chunks = {name: body for name, body in output.chunks if name in chunks.WAV_FORMAT_CHUNK_IDS}
    leading, trailing = (
        chunks.remove_stale_chunks([chunk for chunk in each if chunk[0] not in chunks.WAV_FORMAT_CHUNK_IDS])
        for each in (source.leading_chunks, source.trailing_chunks)
    )
    data_size, trailer = output.data_size or 0, serialize_chunks(trailing)
    frame_count = int.from_bytes(format_chunks.get(b"fact", b"")[:4], "little") or data_size // output.format.block_size
    file.seek(output.data_start + data_size)
    file.write(bytes(data_size % 2) + trailer + id3.remove_stale_frames(source.appended_tags))
    file.truncate()
    header = chunks.build_wav_header(
        [*format_chunks.items(), *leading],
        data_size,
        frame_count,
        len(trailer),
        is_rf64=output.is_rf64,
        is_fixed_size=False,
    )
    _replace_header(file, header, output.data_start)


def _replace_header(file: BinaryIO, header: bytes, old_size: int) -> None:
    """Replace the first `old_size` bytes of `file` with `header`, moving the rest in place."""
    end, shift = file.seek(0, os.SEEK_END), len(header) - old_size
    positions = range(old_size, end, _COPY_BYTES) if shift else range(0)
    for position in reversed(positions) if shift > 0 else positions:
        file.seek(position)
        data = file.read(min(_COPY_BYTES, end - position))
        file.seek(position + shift)
        file.write(data)
    file.truncate(end + shift)
    file.seek(0)
    file.write(header)

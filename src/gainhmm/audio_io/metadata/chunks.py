"""The metadata chunks of WAV and AIFF files."""

import struct

from gainhmm.audio_io.metadata.id3 import remove_stale_frames
from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers.wav_format import Chunk, serialize_chunks

WAV_FORMAT_CHUNK_IDS = (b"fmt ", b"fact")
_AIFF_AUDIO_CHUNK_IDS = (b"FVER", b"COMM", b"SSND", b"CHAN", b"chan", b"wave")
_STALE_CHUNK_IDS = (b"PEAK", b"levl", b"MD5 ", b"rgad")  # peaks, checksums and gains of the old samples
_BEXT_VERSION, _BEXT_LOUDNESS = slice(346, 348), slice(412, 422)
_UNKNOWN_LOUDNESS = b"\xff\x7f" * 5  # EBU Tech 3285 marks an unused field with 0x7FFF
_MAX_RIFF_SIZE = 0xFFFFFFFF
_DS64 = struct.Struct("<QQQ4x")
_DS64_PLACEHOLDER = serialize_chunks([(b"JUNK", bytes(_DS64.size))])


def remove_stale_chunks(chunks: list[Chunk]) -> list[Chunk]:
    """Return `chunks` without the chunks, ID3 frames and loudness fields that describe the old samples."""
    return [(chunk_id, _refresh_body(chunk_id, body)) for chunk_id, body in chunks if chunk_id not in _STALE_CHUNK_IDS]


def build_wav_header(
    chunks: list[Chunk],
    data_size: int | None,
    frame_count: int,
    trailer_size: int,
    *,
    is_rf64: bool,
    is_fixed_size: bool,
) -> bytes:
    """Return the bytes before a WAV's audio.

    Args:
        chunks: The chunks before the audio, `fmt ` among them.
        data_size: The audio's size in bytes, or None if it is unknown.
        trailer_size: The size of the chunks after the audio.
        is_rf64: Whether to write RF64 even if the size does not require it.
        is_fixed_size: Whether to reserve space for RF64, so that the header's size is independent of `data_size`.
    """
    count_field = struct.pack("<I", min(frame_count, _MAX_RIFF_SIZE))
    body = serialize_chunks([(name, count_field + data[4:] if name == b"fact" else data) for name, data in chunks])
    reserved = _DS64_PLACEHOLDER
    if data_size is None:
        return b"RIFF\xff\xff\xff\xffWAVE" + reserved * is_fixed_size + body + b"data\xff\xff\xff\xff"
    size = 4 + len(body) + 8 + data_size + data_size % 2 + trailer_size
    if is_rf64 or size + len(reserved) > _MAX_RIFF_SIZE - (1 << 16):  # the highest sizes are placeholders
        ds64 = serialize_chunks([(b"ds64", _DS64.pack(size + len(reserved), data_size, frame_count))])
        return b"RF64\xff\xff\xff\xffWAVE" + ds64 + body + b"data\xff\xff\xff\xff"
    reserved *= is_fixed_size
    signature = struct.pack("<4sI4s", b"RIFF", size + len(reserved), b"WAVE")
    return signature + reserved + body + struct.pack("<4sI", b"data", data_size)


def read_aiff_metadata(reader: ByteReader) -> bytes:
    """Return the metadata chunks of a regular AIFF file, without the stale ones."""
    chunks, position = [], 12
    while len(header := reader.read_at(position, 8)) == 8 and header[:4].isascii() and header[0]:
        chunk_id, size = struct.unpack(">4sI", header)
        if chunk_id not in _AIFF_AUDIO_CHUNK_IDS and position + 8 + size <= (reader.size or 0):
            chunks.append((chunk_id, reader.read_at(position + 8, size)))
        position += 8 + size + size % 2
    return serialize_chunks(remove_stale_chunks(chunks), ">")


def _refresh_body(chunk_id: bytes, body: bytes) -> bytes:
    if chunk_id.lower() == b"id3 ":
        return remove_stale_frames(body)
    if chunk_id == b"bext" and len(body) >= _BEXT_LOUDNESS.stop and int.from_bytes(body[_BEXT_VERSION], "little") >= 2:
        return body[: _BEXT_LOUDNESS.start] + _UNKNOWN_LOUDNESS + body[_BEXT_LOUDNESS.stop :]
    return body

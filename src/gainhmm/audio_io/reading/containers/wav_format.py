"""The contents of WAV chunks: the `fmt ` chunk, the samples that it describes, and byte order."""

import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gainhmm.audio_io.samples import FLOAT32, FLOAT64, AudioFormat, SampleFormat, Samples
from gainhmm.errors import GainHmmError

Chunk = tuple[bytes, bytes]  # ID and body

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_GUID_SUFFIX = bytes.fromhex("000000001000800000aa00389b71")
_AMBISONIC_GUID_SUFFIX = bytes.fromhex("00002107d3118644c8c1ca000000")
_BYTE_ORIENTED_CHUNKS = (b"iXML", b"axml", b"_PMX", b"id3 ", b"ID3 ", b"JUNK", b"PAD ", b"PEAK")


@dataclass(frozen=True)
class WavFormat:
    """A parsed `fmt ` chunk."""

    rate: int
    channel_count: int
    block_size: int  # bytes in a frame of PCM, or in a block of a compressed codec
    byte_rate: int
    sample_width: int  # bytes in a sample of linear PCM; 0 for any other codec
    sample_format: SampleFormat
    channel_mask: int = 0

    @property
    def layout(self) -> str:
        """The channel layout of linear PCM, in a form that FFmpeg parses."""
        is_valid = self.channel_mask.bit_count() == self.channel_count
        return hex(self.channel_mask) if is_valid else f"{self.channel_count} channels"

    @property
    def is_linear_pcm(self) -> bool:
        return self.sample_width > 0

    @cached_property
    def audio_format(self) -> AudioFormat:
        return AudioFormat(self.rate, self.channel_count, self.sample_format)

    def unpack(self, data: bytes) -> Samples:
        """Return the whole frames in `data` as (frames, channels)."""
        count = len(data) // self.block_size * self.channel_count
        samples: Samples
        if self.sample_width == 1:
            samples = (np.frombuffer(data, np.uint8, count).astype(np.int16) - 128) << 8
        elif self.sample_width == 3:  # read four bytes at every third, and shift out the next sample's byte
            samples = np.ndarray(count, "<i4", data + b"\0", strides=3) << 8
        else:
            samples = np.frombuffer(data, self.sample_format.dtype, count)
        return samples.reshape(-1, self.channel_count)

    def pack(self, samples: Samples) -> memoryview:
        """Return the bytes for `samples` in `sample_format`."""
        flat = samples.ravel()
        if self.sample_width == 1:
            return ((flat >> 8) + 128).astype(np.uint8).data
        if self.sample_width == 3:
            packed, unpacked = np.empty(3 * len(flat), np.uint8), flat.view(np.uint8)
            for index in range(3):  # NumPy copies single bytes several times faster than unaligned words
                packed[index::3] = unpacked[index + 1 :: 4]
            return packed.data
        return flat.data


def parse_format(body: bytes) -> WavFormat:
    """Parse the body of a little-endian `fmt ` chunk."""
    return _parse_format(body[:40])


@lru_cache
def _parse_format(body: bytes) -> WavFormat:
    if len(body) < 16:
        raise GainHmmError("its WAV header is corrupt: the fmt chunk is missing or too short")
    tag, channel_count, rate, byte_rate, block_size, bit_count = struct.unpack_from("<HHIIHH", body)
    if not channel_count or not rate:
        raise GainHmmError(f"its WAV header is corrupt: it declares {channel_count} channels at {rate} Hz")
    width, channel_mask = (bit_count + 7) // 8, 0
    if tag == _EXTENSIBLE and body[26:40] in (_GUID_SUFFIX, _AMBISONIC_GUID_SUFFIX):
        valid_bit_count, channel_mask, tag = struct.unpack_from("<HIH", body, 18)
        width = max(width, block_size // channel_count)
        bit_count = valid_bit_count if 0 < valid_bit_count <= 8 * width else bit_count
    is_packed = block_size == channel_count * width
    if is_packed and tag == _FLOAT and width in (4, 8):
        sample_format = FLOAT32 if width == 4 else FLOAT64
    elif is_packed and tag == _PCM and 0 < width <= 4 and bit_count:
        sample_format = SampleFormat("int16" if width <= 2 else "int32", bit_count)
    else:
        return WavFormat(rate, channel_count, block_size or 1, byte_rate or rate, 0, FLOAT32)
    return WavFormat(rate, channel_count, block_size, rate * block_size, width, sample_format, channel_mask)


def serialize_chunks(chunks: list[Chunk], byte_order: str = "<") -> bytes:
    """Return the bytes of RIFF chunks, or of AIFF chunks for the `byte_order` ">"."""
    header = f"{byte_order}4sI"
    return b"".join([struct.pack(header, name, len(body)) + body + bytes(len(body) % 2) for name, body in chunks])


def parse_chunks(data: bytes, byte_order: str) -> list[Chunk]:
    """The inverse of `serialize_chunks`."""
    chunks, offset = [], 0
    while offset + 8 <= len(data):
        chunk_id, size = struct.unpack_from(f"{byte_order}4sI", data, offset)
        chunks.append((chunk_id, data[offset + 8 : offset + 8 + size]))
        offset += 8 + size + size % 2
    return chunks


def convert_to_little_endian(chunk_id: bytes, body: bytes) -> bytes | None:
    """Convert the body of a RIFX chunk, or return None if its fields are unknown."""
    if chunk_id == b"fmt " and len(body) >= 16:
        if body.startswith(b"\xff\xfe") and len(body) >= 40:
            # sox writes the GUID's format tag as a big-endian word, and libsndfile as a big-endian double word.
            tag = body[24:26] if any(body[24:26]) else body[26:28]
            return _swap_fields("HHIIHHHHIH", body[:24] + tag) + _GUID_SUFFIX
        return _swap_fields(f"HHIIHH{(min(len(body), 1024) - 16) // 2}H", body)
    if chunk_id == b"fact" and len(body) >= 4:
        return _swap_fields("I", body)
    if chunk_id == b"LIST" and body.startswith(b"INFO"):
        return b"INFO" + serialize_chunks(parse_chunks(body[4:], ">"))
    return body if chunk_id in _BYTE_ORIENTED_CHUNKS else None


def _swap_fields(fields: str, body: bytes) -> bytes:
    return struct.pack(f"<{fields}", *struct.unpack_from(f">{fields}", body))

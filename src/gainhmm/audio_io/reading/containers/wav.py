"""The structure of a WAV file: its chunks, and which of its bytes are audio.

Every WAV is parsed here, whatever its codec, route and output format. FFmpeg trusts the declared length, misreads
big-endian files, drops unknown chunks, and takes longer to open a short file than the engine takes to denoise it.
"""

import re
import struct
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers.wav_format import Chunk, WavFormat, convert_to_little_endian, parse_format
from gainhmm.audio_io.samples import BLOCK_SAMPLES, Samples
from gainhmm.errors import GainHmmError

MAX_METADATA_BYTES = 1 << 28
_MAX_CHUNK_COUNT = 10_000
_LOOKAHEAD_BYTES = 1 << 16  # how much is examined to tell chunks from audio

_CHUNK_ID = re.compile(rb"[!-~][ -~]{3}")
_COMMON_CHUNK_ID = re.compile(rb"fmt |data|fact|LIST|id3 |ID3 |cue |bext|iXML|JUNK")
_APPENDED_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX|TAG.{125}\Z", re.DOTALL)  # taggers put these outside any chunk
_SIGNATURE = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE", re.DOTALL)

_Span = tuple[int, int]  # the start and end position of audio bytes


def is_wav(reader: ByteReader) -> bool:
    """Return whether a WAV file starts at the reader's position."""
    return _SIGNATURE.match(reader.peek(12)) is not None


def is_placeholder(size: int) -> bool:
    """Return whether a size field has a value that programs write for an unknown length: 0, or about 2 or 4 GiB."""
    return size == 0 or abs(size - (1 << 31)) <= 1 << 16 or 0 < (1 << 32) - size < 1 << 16 or size >= (1 << 63) - 1


class WavReader:
    """An open WAV file, converted to little-endian.

    For a pipe, `data_size`, `trailing_chunks`, `appended_tags` and `warnings` are complete only after the audio
    has been read.
    """

    def __init__(self, reader: ByteReader) -> None:
        self.reader = reader
        self.warnings: list[str] = []
        self.trailing_chunks: list[Chunk] = []
        self.appended_tags = b""
        self.data_size: int | None = None
        self._metadata_size = 0
        self.leading_chunks = self._read_header()
        self.data_start = reader.position
        self._spans = self._find_audio_spans()
        if reader.size is not None:
            self._spans = iter(list(self._spans))

    @property
    def chunks(self) -> list[Chunk]:
        """Every chunk but `data` and `ds64`."""
        return self.leading_chunks + self.trailing_chunks

    @cached_property
    def format(self) -> WavFormat:
        return parse_format(next((body for chunk_id, body in self.chunks if chunk_id == b"fmt "), b""))

    def read_data(self) -> Iterator[bytes]:
        """Yield the audio bytes, in whole codec blocks until the last piece."""
        wav_format = self.format
        step = max(BLOCK_SAMPLES * (wav_format.sample_width or 1) // wav_format.block_size, 1) * wav_format.block_size
        swap_width = wav_format.sample_width if self._byte_order == ">" else 0
        pending = b""
        for start, end in self._spans:
            while start < end:
                data = self._read_span(start, min(step - len(pending), end - start))
                start += len(data)
                pending += data
                if len(pending) == step:
                    yield _swap_bytes(pending, swap_width)
                    pending = b""
        yield _swap_bytes(pending, swap_width)

    def read_blocks(self) -> Iterator[Samples]:
        """Yield the samples of a file whose `format.is_linear_pcm`, in at least one block."""
        return map(self.format.unpack, self.read_data())

    def _read_span(self, start: int, count: int) -> bytes:
        if self.reader.size is not None:
            self.reader.seek(start)
        elif start < self.reader.position:  # zeros that were skipped to see what follows them
            return bytes(min(count, self.reader.position - start))
        if len(data := self.reader.read(count)) < count:
            raise GainHmmError("it became shorter while it was being read")
        return data

    def _find_audio_spans(self) -> Iterator[_Span]:
        """Apply the rule that decides the length of a WAV. For a pipe, each span must be read before the next.

        The audio ends at its declared size if chunks, tags, or nothing but zeros follow. Otherwise it continues to
        the end of the file, or to the chunks that the file ends with.
        """
        reader, size = self.reader, 0
        while True:
            start, declared_size = reader.position, self._declared_size
            is_unknown = is_placeholder(declared_size)
            if not is_unknown:
                yield from self._take_spans(declared_size, 0)
            end = reader.position
            if end == reader.size == start + declared_size:  # the usual case, in which nothing follows
                size += declared_size
                break
            if not self._starts_trailer(end - start):
                if not is_unknown:
                    reader.skip_zeros()
                if reader.peek(1):
                    yield end, reader.position
                    yield from self._take_remaining_audio(start)
                    end = reader.position
            size += end - start
            self._read_trailer(end - start)
            if not is_unknown and end - start != declared_size:
                self._warn_of_length(declared_size, end - start)
            if not is_wav(reader):
                break
            previous_format = self.format
            if parse_format(dict(self._read_header()).get(b"fmt ", b"")) != previous_format:
                raise GainHmmError("it is a concatenation of WAV files in different formats; denoise them separately")
        self.data_size = size

    def _take_spans(self, count: float, reserved_count: int) -> Iterator[_Span]:
        """Yield spans for the next `count` bytes, but not for the last `reserved_count` of the file."""
        reader = self.reader
        while count and (size := int(min(count, reader.count_available(2 * _LOOKAHEAD_BYTES) - reserved_count))) > 0:
            end = reader.position + size
            yield reader.position, end
            if reader.size is not None:
                reader.seek(end)
            count -= size

    def _take_remaining_audio(self, data_start: int) -> Iterator[_Span]:
        yield from self._take_spans(np.inf, _LOOKAHEAD_BYTES)
        tail = self.reader.peek(_LOOKAHEAD_BYTES)
        candidates = (match.start() for match in _COMMON_CHUNK_ID.finditer(tail))
        end = next((offset for offset in candidates if self._skip_chunks(tail, offset) == len(tail)), len(tail))
        is_padded = self.format.block_size % 2 and (self.reader.position + end - data_start) % 2 == 0
        yield from self._take_spans(end - (is_padded and tail[end - 1 : end] == b"\0"), 0)

    def _starts_trailer(self, data_size: int) -> bool:
        """Return whether the end of the file or a valid sequence of chunks is next. Audio can resemble one chunk."""
        window = self.reader.peek(_LOOKAHEAD_BYTES)
        start = _count_padding(window, 0, data_size)
        end = self._skip_chunks(window, start)
        if end > len(window):  # only the RIFF size can confirm a chunk that is longer than the window
            return self.reader.position + end <= self._riff_end + 1
        rest = window[end:]
        if not rest or _APPENDED_TAG.match(rest) or _SIGNATURE.match(rest):
            return True
        return end > start and (len(rest) < 8 or not rest.strip(b"\0") or self.reader.position + end == self._riff_end)

    def _skip_chunks(self, window: bytes, offset: int) -> int:
        """Return the offset at which the sequence of chunks that starts at `offset` ends."""
        while self._is_chunk(window[offset : offset + 129]):
            (size,) = struct.unpack_from(f"{self._byte_order}I", window, offset + 4)
            offset += 8 + size
            offset += _count_padding(window, offset, size)
        return offset

    @staticmethod
    def _is_chunk(data: bytes) -> bool:
        return (
            len(data) >= 8 and bool(_CHUNK_ID.match(data)) and not (_APPENDED_TAG.match(data) or _SIGNATURE.match(data))
        )

    def _read_header(self) -> list[Chunk]:
        """Read up to the first audio byte, and return the chunks on the way."""
        start, signature = self.reader.position, self.reader.read(12)
        self._byte_order = ">" if signature.startswith(b"RIFX") else "<"
        self.is_rf64 = signature.startswith((b"RF64", b"BW64"))
        chunks: list[Chunk] = []
        while len(header := self.reader.peek(8)) == 8 and not header.startswith(b"data"):
            if header == bytes(8):
                self.reader.skip_zeros()
            else:
                self._read_chunk(chunks)
        if len(header) < 8:
            raise GainHmmError("its WAV header is corrupt or truncated: there is no data chunk")
        sizes = struct.unpack(f"{self._byte_order}II", signature[4:8] + self.reader.read(8)[4:])
        if self.is_rf64 and len(ds64 := dict(chunks).get(b"ds64", b"")) >= 16:
            sizes = struct.unpack_from("<QQ", ds64)
        self._riff_end = 0 if is_placeholder(sizes[0]) else start + 8 + sizes[0]
        self._declared_size: int = sizes[1]
        return [chunk for chunk in chunks if chunk[0] != b"ds64"]

    def _read_trailer(self, data_size: int) -> None:
        reader = self.reader
        if not reader.peek(1):
            return
        reader.read(_count_padding(reader.peek(5), 0, data_size or 1) or reader.peek(1) == b"\0")
        while self._is_chunk(reader.peek(129)):
            self._read_chunk(self.trailing_chunks)
        if _APPENDED_TAG.match(reader.peek(129)):
            self.appended_tags = reader.read(MAX_METADATA_BYTES)
        reader.skip_zeros()
        if len(reader.peek(8)) == 8 and not is_wav(reader):
            self.warnings.append(f"its data from byte {reader.position} on is outside any WAV chunk, and is ignored")

    def _read_chunk(self, chunks: list[Chunk]) -> None:
        chunk_id, size = struct.unpack(f"{self._byte_order}4sI", self.reader.read(8))
        body = self.reader.read(min(size, MAX_METADATA_BYTES + 1 - self._metadata_size))
        self._metadata_size += max(len(body), MAX_METADATA_BYTES // _MAX_CHUNK_COUNT)
        if self._metadata_size > MAX_METADATA_BYTES:
            raise GainHmmError(f"its WAV chunks are corrupt, or exceed {MAX_METADATA_BYTES >> 20} MiB or 10,000 in all")
        if size % 2:
            self.reader.read(_count_padding(self.reader.peek(5), 0, size))
        converted = body if self._byte_order == "<" else convert_to_little_endian(chunk_id, body)
        if converted is not None and len(body) == size:
            chunks.append((chunk_id, converted))
        elif len(self.warnings) < 10:
            cause = "truncated" if len(body) < size else "big-endian"
            self.warnings.append(f"its {cause} {chunk_id.decode('latin-1')!r} chunk is left out")

    def _warn_of_length(self, declared_size: int, size: int) -> None:
        byte_rate = self.format.byte_rate
        cause = "it is truncated" if size < declared_size else "its header is out of date"
        self.warnings.append(
            f"{cause}: the header declares {declared_size / byte_rate:.2f} s, and {size / byte_rate:.2f} s were read"
        )


def _count_padding(data: bytes, offset: int, chunk_size: int) -> int:
    """Return 1 if a pad byte is at `offset`. A chunk of odd size should have one, but some programs omit it."""
    return int(chunk_size % 2 and offset < len(data) and not _COMMON_CHUNK_ID.match(data, offset))


def _swap_bytes(data: bytes, width: int) -> bytes:
    if width < 2:
        return data
    return np.frombuffer(data, np.uint8, len(data) // width * width).reshape(-1, width)[:, ::-1].tobytes()

"""Choosing the demuxer for a file by its content."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import av
from av.container import InputContainer

from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers import ogg
from gainhmm.audio_io.reading.containers.frame_sync import is_adts, split_adts_frames, split_flac_frames
from gainhmm.audio_io.reading.containers.wav import MAX_METADATA_BYTES, WavReader
from gainhmm.audio_io.reading.containers.wav_format import serialize_chunks
from gainhmm.audio_io.reading.demuxing import Media, SplitMedia, get_declared_duration
from gainhmm.audio_io.reading.pipe import PipeAdapter
from gainhmm.audio_io.reading.tag_detection import get_id3v2_size
from gainhmm.audio_io.sources import get_error_message
from gainhmm.errors import GainHmmError

_PROBE_BYTES = 1 << 15  # of audio, from which FFmpeg learns a stream's format and bit rate
_PIPE_READ_BYTES = 1 << 13
_WAV_PACKET_BYTES = 1 << 16
_WAV_TAG_CHUNKS = (b"fact", b"cue ", b"LIST", b"bext", b"id3 ", b"ID3 ")  # in the order that FFmpeg needs


@contextmanager
def open_media(source: ByteReader | WavReader) -> Iterator[Media]:
    """Open `source`, which must be at its start."""
    pipe = None
    try:
        if isinstance(source, WavReader):
            pipe = PipeAdapter(chain([_build_wav_header(source)], source.read_data()))
            with open_container(pipe, "wav", max_size=str(_WAV_PACKET_BYTES), max_probe_packets="1") as container:
                yield Media(container, source.reader, pipe=pipe, wav=source)
            return
        if not source.peek(1):
            raise GainHmmError("it is empty")
        format_name, header_size = _detect_split_format(source)
        header = source.peek(header_size)
        if format_name:
            with open_container(io.BytesIO(source.peek(header_size + _PROBE_BYTES)), format_name) as container:
                yield SplitMedia(container, source, header, _split_stream(source, format_name, header_size))
            return
        first_frames = source.peek(_PIPE_READ_BYTES, header_size)
        if source.size is None:
            pipe = PipeAdapter(iter(lambda: source.read(_PIPE_READ_BYTES), b""), keeps_history=True)
        else:
            source.file.seek(0)
        with open_container(pipe or source.file, None) as container:
            media = Media(container, source, header=header, pipe=pipe)
            if pipe and media.format_name == "mp3":  # FFmpeg ignores the Xing header if the size is unknown
                with suppress(GainHmmError), open_container(io.BytesIO(first_frames), "mp3") as start:
                    media.declared_duration_s = get_declared_duration(start)
            yield media
    finally:
        if pipe:
            pipe.raise_pending_error()


def open_container(file: Any, format_name: str | None, **options: str) -> InputContainer:
    """FFmpeg is allowed no protocol, so it cannot open a file or address that `file` names."""
    try:
        return av.open(file, "r", format_name, container_options={"protocol_whitelist": "none", **options})
    except (av.FFmpegError, OSError) as error:
        raise GainHmmError(f"it is not audio or video, or it is corrupt ({get_error_message(error)})") from error


def _build_wav_header(wav: WavReader) -> bytes:
    """Return a header from which FFmpeg takes the codec and tags, and no length other than the true one."""
    format_body = dict(reversed(wav.chunks))[b"fmt "]
    if wav.format.is_linear_pcm:  # FFmpeg takes 24 valid bits in 32 for a float format
        bit_count = struct.pack("<H", 8 * wav.format.sample_width)
        valid_bit_count = bit_count if format_body.startswith(b"\xfe\xff") else format_body[18:20]
        format_body = format_body[:14] + bit_count + format_body[16:18] + valid_bit_count + format_body[20:]
    tag_chunks = [chunk for chunk_id in _WAV_TAG_CHUNKS for chunk in wav.chunks if chunk[0] == chunk_id]
    data_size = min(wav.data_size or 0xFFFFFFFF, 0xFFFFFFFF)
    chunks = serialize_chunks([(b"fmt ", format_body), *tag_chunks])
    return b"RIFF\xff\xff\xff\xffWAVE" + chunks + struct.pack("<4sI", b"data", data_size)


def _detect_split_format(reader: ByteReader) -> tuple[str | None, int]:
    """Return the format's name if it is one for `SplitMedia`, and the size of the metadata before the audio."""
    size = 0
    while size < MAX_METADATA_BYTES and (tag_size := get_id3v2_size(reader.peek(10, size))):
        size += tag_size
    if reader.peek(4, size) == b"fLaC":
        size, is_last = size + 4, False
        while not is_last and size < MAX_METADATA_BYTES and len(block_header := reader.peek(4, size)) == 4:
            if not any(block_header):
                return None, 0
            size, is_last = size + 4 + int.from_bytes(block_header[1:], "big"), block_header[0] >= 0x80
        return "flac", size
    if is_adts(reader, size):
        return "aac", size
    first_page = ogg.peek_page(reader)
    if not first_page or not ogg.get_codec_name(first_page[0].body):
        return None, size
    size = first_page[1]
    while size < MAX_METADATA_BYTES and (found := ogg.peek_page(reader, size)):
        if found[0].serial_number != first_page[0].serial_number:
            return None, 0
        size += found[1]
        if found[0].granule_position > 0:  # FFmpeg needs one page of audio
            break
    return "ogg", size


def _split_stream(reader: ByteReader, format_name: str, header_size: int) -> Iterator[Any]:
    if format_name == "ogg":
        return ogg.group_packets(ogg.read_pages(reader))
    reader.read(header_size)
    return split_flac_frames(reader) if format_name == "flac" else split_adts_frames(reader)

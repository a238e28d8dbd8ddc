"""Rewriting a linear PCM WAV without FFmpeg: the samples are replaced, and the other chunks are copied."""

from typing import BinaryIO

from gainhmm.audio_io.metadata.chunks import WAV_FORMAT_CHUNK_IDS, build_wav_header, remove_stale_chunks
from gainhmm.audio_io.metadata.id3 import remove_stale_frames
from gainhmm.audio_io.reading.containers.wav import WavReader
from gainhmm.audio_io.reading.containers.wav_format import Chunk, serialize_chunks
from gainhmm.audio_io.samples import Filter, Progress


def rewrite_wav(
    wav: WavReader,
    output: BinaryIO,
    audio_filter: Filter,
    progress: Progress,
    *,
    is_seekable: bool,
    strip_metadata: bool,
) -> None:
    """Write `wav` to `output`, with its samples processed by `audio_filter`."""
    wav_format, is_size_known = wav.format, wav.data_size is not None

    def select_chunks(chunks: list[Chunk]) -> list[Chunk]:
        return remove_stale_chunks(
            [chunk for chunk in chunks if not strip_metadata or chunk[0] in WAV_FORMAT_CHUNK_IDS]
        )

    def build_trailer() -> bytes:
        return serialize_chunks(select_chunks(wav.trailing_chunks)) if wav.trailing_chunks else b""

    def build_header(data_size: int | None, trailer: bytes) -> bytes:
        frame_count = (data_size or 0) // wav_format.block_size
        data_size = data_size and frame_count * wav_format.block_size
        is_fixed_size = is_seekable and not is_size_known
        return build_wav_header(
            leading_chunks, data_size, frame_count, len(trailer), is_rf64=wav.is_rf64, is_fixed_size=is_fixed_size
        )

    leading_chunks = select_chunks(wav.leading_chunks)
    output.write(build_header(wav.data_size, build_trailer()))
    data_size = 0
    for block in wav.read_blocks():
        output.write(wav_format.pack(audio_filter.process(block)))
        data_size += len(block) * wav_format.block_size
        progress(data_size)
    output.write(wav_format.pack(audio_filter.flush()))

    trailer = build_trailer()
    appended_tags = remove_stale_frames(wav.appended_tags) if wav.appended_tags and not strip_metadata else b""
    if is_size_known or is_seekable:
        output.write(bytes(data_size % 2) + trailer + appended_tags)
    elif trailer or appended_tags:  # after audio of unknown length, a player would take them for samples
        wav.warnings.append("the chunks after its audio are left out, since input and output are both pipes")
    if is_seekable and not is_size_known:
        output.seek(0)
        output.write(build_header(data_size, trailer))

"""Tracks that libsndfile encodes into a temporary file, for the muxer to copy from.

PyAV's wheel has no encoder for Vorbis or GSM, and in version 19.2 its MP3 encoder fails at high constant bit rates.
"""

import errno
import io
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr
from av.container import OutputContainer
from av.rational import AVRational

from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers import ogg
from gainhmm.audio_io.reading.decoders import Decoder
from gainhmm.audio_io.reading.opening import open_container
from gainhmm.audio_io.reading.timeline import set_skip_samples
from gainhmm.audio_io.samples import Samples, to_float32
from gainhmm.audio_io.writing.bit_rates import get_mp3_kbits
from gainhmm.audio_io.writing.codecs import Encoding
from gainhmm.audio_io.writing.vorbis import get_vorbis_bit_rates, open_vorbis
from gainhmm.errors import GainHmmError

_WRITE_FRAMES = 8192  # libsndfile's Vorbis encoder overflows the stack on a long write
_MP3_DELAY = 1105  # frames: 576 in LAME and 529 in the decoder
# For each of Vorbis's channels, the FFmpeg channel that goes there.
_VORBIS_ORDER = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}


class StagedTrack:
    """The `blocks` that came from `source`, encoded into `file`, which is open for reading and writing."""

    def __init__(self, file: BinaryIO, source: Decoder, blocks: Iterable[Samples], encoding: Encoding) -> None:
        self._source, self._encoding = source, encoding
        delay = _MP3_DELAY if encoding.codec_name == "mp3" else 0
        skip_count, self._delay = (delay, 0) if encoding.replaces_priming else (0, delay)
        self._frame_count = 0
        try:
            sound_file = _open_sound_file(file.fileno(), encoding, source.audio_format.channel_count)
            with sound_file:
                for audio in self._convert_blocks(blocks):
                    for start in range(max(skip_count - self._frame_count, 0), len(audio), _WRITE_FRAMES):
                        sound_file.write(audio[start : start + _WRITE_FRAMES])
                    self._frame_count += len(audio)
        except soundfile.LibsndfileError as error:
            _check_space(file)
            raise GainHmmError(f"it cannot be encoded as {encoding.codec_name}: {error.error_string}") from error
        if not self._frame_count:
            raise GainHmmError(f"it has no samples, and {encoding.codec_name} requires some; write a WAV")
        file.seek(0)
        if not _is_complete(file, encoding.codec_name, self._frame_count - skip_count):
            _check_space(file)
            raise OSError(errno.EIO, f"the last part of the {encoding.codec_name} data was not written")
        file.seek(0)
        self.container = open_container(file, None)

    def add_stream(self, output: OutputContainer) -> tuple[Any, Iterator[Any]]:
        """Add a stream for the track to `output`, and return it with its packets."""
        stream: Any = output.add_stream_from_template(self.container.streams[0], opaque=True)
        stream.metadata.clear()
        stream.time_base = AVRational(1, self._encoding.rate)
        stream.codec_context.initial_padding = self._delay
        return stream, self._read_packets(stream)

    def _convert_blocks(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        rate, channel_count = self._source.audio_format.rate, self._source.audio_format.channel_count
        audio: Iterator[Samples] = map(to_float32, blocks)
        if rate != self._encoding.rate:
            resampler = soxr.ResampleStream(rate, self._encoding.rate, channel_count)
            yield from (resampler.resample_chunk(np.ascontiguousarray(block)) for block in audio)
            yield resampler.resample_chunk(np.zeros((0, channel_count), np.float32), last=True)
        elif self._encoding.codec_name == "vorbis":
            yield from (block[:, _VORBIS_ORDER.get(channel_count, slice(None))] for block in audio)
        else:
            yield from audio

    def _read_packets(self, stream: Any) -> Iterator[Any]:
        for packet in self.container.demux():
            if not packet.size:
                continue
            packet.rescale_ts(AVRational(1, self._encoding.rate))
            packet.pts = packet.dts = (packet.pts or 0) - self._delay
            if packet.pts >= self._frame_count:
                break
            padding = max(packet.pts + (packet.duration or 0) - self._frame_count, 0)
            packet.duration = (packet.duration or 0) - padding
            if self._encoding.codec_name == "mp3":  # at low bit rates LAME's own file has no header to declare these
                set_skip_samples(packet, self._delay if packet.pts == -self._delay else 0, padding)
            packet.stream = stream
            yield self._source.timeline.restore_timestamp(packet)


def _is_complete(file: BinaryIO, codec_name: str, frame_count: int) -> bool:
    """Return whether `file` has `frame_count` frames. libsndfile ignores a failed write when it closes a file."""
    if codec_name == "vorbis":
        (last_page,) = deque(ogg.read_pages(ByteReader(file)), maxlen=1) or (None,)
        return last_page is not None and last_page.granule_position == frame_count
    with open_container(file, None) as container:
        stream = container.streams.audio[0]
        duration = sum(packet.duration or 0 for packet in container.demux() if not packet.is_corrupt)
        length = round(duration * float(stream.time_base) * stream.codec_context.sample_rate)
    return length >= frame_count + (_MP3_DELAY if codec_name == "mp3" else 0)


def _check_space(file: BinaryIO) -> None:
    """Raise the system's error if `file` cannot grow, since libsndfile does not pass it on."""
    file.seek(0, io.SEEK_END)
    file.write(b"\0")


def _open_sound_file(descriptor: int, encoding: Encoding, channel_count: int) -> soundfile.SoundFile:
    rate = encoding.rate
    if encoding.codec_name == "gsm_ms":
        return soundfile.SoundFile(descriptor, "w", rate, channel_count, "GSM610", format="WAV", closefd=False)
    if encoding.codec_name == "mp3":
        low, *_, high = get_mp3_kbits(rate)
        level = min(max((high - encoding.bit_rate / 1000) / (high - low), 0), 0.999)
        options = {"compression_level": level, "bitrate_mode": "CONSTANT"}
        return soundfile.SoundFile(descriptor, "w", rate, channel_count, format="MP3", closefd=False, **options)
    bit_rates = get_vorbis_bit_rates(rate, channel_count)
    quality = min(range(len(bit_rates)), key=lambda quality: abs(bit_rates[quality] - encoding.bit_rate))
    return open_vorbis(descriptor, rate, channel_count, quality if bit_rates[quality] > 0 else 5)

"""Blocks of samples as one audio stream's packets."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from gainhmm.audio_io.reading.decoders import Decoder
from gainhmm.audio_io.reading.decoders.assembly import FFMPEG_SAMPLE_FORMATS
from gainhmm.audio_io.samples import Samples
from gainhmm.audio_io.writing.bit_rates import MAX_OPUS_CHANNEL_BIT_RATE, MIN_OPUS_BIT_RATE
from gainhmm.audio_io.writing.codecs import Encoding, get_encoder_name
from gainhmm.audio_io.writing.layouts import VORBIS_LAYOUTS

_FLAC_BLOCK_LENGTH = 4096  # the reference encoder's default at every rate


class Encoder:
    """A new stream in `container` for the audio of `source`, presented at the same times."""

    def __init__(self, container: OutputContainer, source: Decoder, encoding: Encoding) -> None:
        self._source, self._encoding = source, encoding
        self.stream: Any = container.add_stream(get_encoder_name(encoding.codec_name), encoding.rate)
        context: Any = self.stream.codec_context
        self._layout = context.layout = av.AudioLayout(encoding.layout)
        self._sample_format_name = FFMPEG_SAMPLE_FORMATS[encoding.sample_format.dtype]
        formats = {option.packed.name: option for option in context.codec.audio_formats}
        context.format = formats.get(self._sample_format_name) or next(iter(formats.values()))
        context.time_base = Fraction(1, encoding.rate)
        context.bit_rate = encoding.bit_rate
        _set_codec_options(context, encoding, source)
        if (encoding.codec_name, encoding.layout) == ("aac", "7.1") and container.format.name in ("adts", "mpegts"):
            context.options["aac_pce"] = "1"  # an ADTS header has no code for this layout
        context.open()

        delay = math.ceil(context.initial_padding * source.audio_format.rate / encoding.rate)
        self._trailing_length = delay if encoding.codec_name == "mp2" else 0  # it does not flush its last samples
        # Frames to discard from the start, or if negative, frames of silence to insert there.
        self._skip_count = delay if encoding.replaces_priming else 0
        if encoding.codec_name == "wmav2":  # its decoder discards one frame more than its encoder adds
            self._skip_count = -context.frame_size
            # Its last frame fades out, as that of a WMA source has already.
            self._trailing_length = 0 if source.codec_name == "wmav2" else context.frame_size
        self._position = self._skip_count

    def encode(self, block: Samples) -> Iterator[Any]:
        """Yield the packets that are complete once `block` is added."""
        if self._skip_count < 0:
            block, self._skip_count = np.pad(block, ((-self._skip_count, 0), (0, 0))), 0
        block, self._skip_count = block[self._skip_count :], max(self._skip_count - len(block), 0)
        if not len(block):
            return
        samples = np.ascontiguousarray(block).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(samples, self._sample_format_name, self._layout)
        frame.sample_rate = self._source.audio_format.rate
        frame.time_base, frame.pts = Fraction(1, frame.sample_rate), self._position
        self._position += len(block)
        yield from map(self._set_timing, self.stream.encode(frame))

    def finish(self) -> Iterator[Any]:
        """Yield the last packets."""
        shape = (self._trailing_length, self._layout.nb_channels)
        yield from self.encode(np.zeros(shape, self._encoding.sample_format.dtype))
        yield from map(self._set_timing, self.stream.encode(None))

    def _set_timing(self, packet: Any) -> Any:
        if self._encoding.codec_name.startswith("adpcm") and packet.size:  # so that the header has the true length
            packet.duration = min(packet.duration, self._position - packet.pts)
        return self._source.timeline.restore_timestamp(packet)


def _set_codec_options(context: Any, encoding: Encoding, source: Decoder) -> None:
    name, channel_count = encoding.codec_name, source.audio_format.channel_count
    if name in ("flac", "alac", "wavpack"):
        context.bits_per_raw_sample = encoding.sample_format.bit_count
        context.options["strict"] = "experimental"  # 32-bit FLAC needs it
        if name == "flac" and encoding.rate < 44_100:  # FFmpeg's blocks of 105 ms are slower to write and to read
            context.options["frame_size"] = str(_FLAC_BLOCK_LENGTH)
    elif name.startswith("adpcm") and (size := source.stream.codec_context.block_align).bit_count() == 1:
        context.options["block_size"] = str(size)
    elif name == "opus":
        context.bit_rate = min(max(encoding.bit_rate, MIN_OPUS_BIT_RATE), MAX_OPUS_CHANNEL_BIT_RATE * channel_count)
        context.options["vbr"] = "constrained"  # free VBR deviates far from the bit rate that is to be kept
        if channel_count > 2:  # FFmpeg's default mapping permutes 5.0 and 6.1
            family = 1 if encoding.layout in VORBIS_LAYOUTS else 2 if encoding.layout.startswith("ambisonic") else 255
            context.options["mapping_family"] = str(family)

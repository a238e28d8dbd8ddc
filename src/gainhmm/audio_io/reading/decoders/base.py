"""One audio stream's packets as blocks of samples, with silence in place of the audio that is missing.

The subclasses differ in how they know how much is missing: from timestamps, frame counts or granule positions.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import av

from gainhmm.audio_io.reading.clock import MAX_GAP_S
from gainhmm.audio_io.reading.decoders.assembly import BlockAssembler, get_audio_format
from gainhmm.audio_io.reading.demuxing import Media
from gainhmm.audio_io.reading.timeline import Timeline
from gainhmm.audio_io.samples import BLOCK_SAMPLES, AudioFormat, DecodingPlan, Samples
from gainhmm.errors import GainHmmError

# Beside video, the muxer holds the picture until its audio arrives. So blocks are short, and a gap that is longer
# than FFmpeg's interleaving window stays a jump in the timestamps.
_INTERLEAVED_BLOCK_S = 0.5
_MAX_INTERLEAVED_GAP_S = 10.0
_MAX_REPORTED_RANGES = 5
_SELF_DESCRIBING_CODECS = ("mp3", "mp2", "ac3", "eac3", "aac")  # each frame has a header with its format
_CHECKSUM_CODECS = ("flac", "wavpack")
_CHECKSUM_OPTIONS = {"err_detect": "crccheck+explode"}


class Decoder(ABC):
    """Decodes a stream to one format, even if the stream's own format changes."""

    def __init__(self, media: Media, stream: Any, plan: DecodingPlan, is_interleaved: bool) -> None:
        context = stream.codec_context
        if context is None or context.format is None or context.sample_rate <= 0 or not context.channels:
            raise GainHmmError("its audio is corrupt, or in a codec that FFmpeg cannot decode")
        self.media, self.stream, self.plan, self.timeline = media, stream, plan, Timeline()
        self.codec_name: str = context.codec.canonical_name
        self._context, self._is_interleaved = context, is_interleaved
        if self.codec_name in _CHECKSUM_CODECS:
            context.options = dict(_CHECKSUM_OPTIONS)
        self._bit_count = context.bits_per_raw_sample
        if media.wav and media.wav.format.is_linear_pcm:
            self._bit_count = media.wav.format.sample_format.bit_count
        self.initial_format = get_audio_format(self._decode_first_frame() or context, self._bit_count)
        self.audio_format = plan.audio_format or self.initial_format
        block_length = BLOCK_SAMPLES // self.audio_format.channel_count
        if is_interleaved:
            block_length = min(block_length, round(self.audio_format.rate * _INTERLEAVED_BLOCK_S))
        self._assembler = BlockAssembler(self.audio_format, max(block_length, 1))
        self._corrupt_ranges_s: list[tuple[float, float]] = []
        self._has_decoded = self._has_failed = False
        self._initialize()

    def revise_plan(self) -> DecodingPlan:
        """Return the plan with which a second read would lose less, or else this decoder's. Call it after `finish`."""
        widest = self._get_widest_format()
        return self.plan if widest == self.audio_format else replace(self.plan, audio_format=widest)

    def _get_widest_format(self) -> AudioFormat:
        return reduce(AudioFormat.widen, self._assembler.source_formats, self.audio_format)

    def read_blocks(self) -> Iterator[Samples]:
        """Read the file to its end, and yield this stream's audio in at least one block."""
        index = self.stream.index
        for stream_index, packet in self.media.read_packets():
            if stream_index == index:
                yield from self.decode(packet)
        yield from self.finish()

    @abstractmethod
    def decode(self, packet: Any) -> Iterator[Samples]:
        """Take the stream's next item from `Media.read_packets`, and yield the blocks that are complete."""

    def finish(self) -> Iterator[Samples]:
        """Yield the remaining blocks, without the codec's padding, and add warnings to the media."""
        yield from self._flush()
        if (self._has_failed or self.media.is_truncated) and not self._has_decoded:
            raise GainHmmError("its audio is corrupt: none of it can be decoded")
        self._warn_of_corruption()
        self._warn_of_format_change()
        yield self._assembler.finish(self._get_declared_length())

    @abstractmethod
    def _initialize(self) -> None:
        """Create the subclass's state."""

    @abstractmethod
    def _flush(self) -> Iterator[Samples]:
        """Add the frames that are still held at the end of the stream."""

    def _decode_first_frame(self) -> av.AudioFrame | None:
        """FFmpeg reports the format of the last frame that it probed, which may differ from the first's."""
        if self.media.format_name in ("mp3", "ac3", "eac3", "mpegts") and self.codec_name in _SELF_DESCRIBING_CODECS:
            context = create_context(self._context.name, None)
            for packet in self.media.prefetch_packets(self.stream, 3):
                with suppress(av.FFmpegError):
                    if frames := context.decode(av.Packet(bytes(packet))):
                        return frames[0]
        return None

    def _decode_packet(self, packet: Any) -> list[av.AudioFrame] | None:
        """Return the frames of `packet`, or None if it is corrupt."""
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError:
            frames = self._retry_flac_packet(packet) if self._context.name == "flac" and packet else None
        self._has_failed |= frames is None
        self._has_decoded |= bool(frames)
        return frames

    def _retry_flac_packet(self, packet: Any) -> list[av.AudioFrame] | None:
        """A FLAC decoder rejects a change of bit depth or block size. A new one reads them from the frame header."""
        context = create_context("flac", None)
        try:
            frames = context.decode(packet)
        except av.FFmpegError:
            return None
        if frames:
            self._context, self._bit_count = context, context.bits_per_raw_sample
        return frames

    def _add_silence(self, duration_s: float, *, is_corrupt: bool) -> Iterator[Samples]:
        if duration_s > MAX_GAP_S:
            duration_s = 0
        start_s = self._assembler.duration_s
        if is_corrupt:
            # The frame in which corruption starts can decode to a loud burst, unless a checksum rejects it.
            has_checksums = self.codec_name in _CHECKSUM_CODECS or self.media.format_name == "ogg"
            muted_s = self._assembler.mute_last_frame() if duration_s and not has_checksums else 0
            self._record_corruption(start_s - muted_s, start_s + duration_s)
        if not self._is_interleaved or duration_s <= _MAX_INTERLEAVED_GAP_S:
            yield from self._assembler.add_silence(duration_s)

    def _record_corruption(self, start_s: float, end_s: float) -> None:
        ranges_s = self._corrupt_ranges_s
        if ranges_s and start_s - ranges_s[-1][1] < 0.1:
            start_s = ranges_s.pop()[0]
        ranges_s.append((start_s, end_s))

    def _get_declared_length(self) -> int | None:
        """Return the track's frame count, in the containers that declare it exactly."""
        media, rate = self.media, self.audio_format.rate
        if media.wav:
            length = int.from_bytes(dict(media.wav.chunks).get(b"fact", b"")[:4], "little")
            is_in_last_block = self._assembler.frame_count - length < 5 * media.wav.format.block_size  # as in GSM
            return length if is_in_last_block and not self.codec_name.startswith("pcm_") else None
        if media.format_name == "mov" and self.stream.duration:
            return round(self.stream.duration * float(self.stream.time_base) * rate)
        return round(media.declared_duration_s * rate) if media.format_name == "mp3" else None

    def _warn_of_corruption(self) -> None:
        ranges = [
            f"from {start_s:.2f} s to {end_s:.2f} s" if end_s > start_s else f"at {start_s:.2f} s"
            for start_s, end_s in self._corrupt_ranges_s[:_MAX_REPORTED_RANGES]
        ]
        if (other_count := len(self._corrupt_ranges_s) - len(ranges)) > 0:
            ranges.append(f"and in {other_count} later ranges")
        if ranges:
            has_silence = any(end_s > start_s for start_s, end_s in self._corrupt_ranges_s)
            consequence = "silence replaces the lost audio" if has_silence else "audio may be missing there"
            self.media.warnings.append(f"it is corrupt {', '.join(ranges)}: {consequence}")

    def _warn_of_format_change(self) -> None:
        starts_s = {_describe_format(each): start_s for each, start_s in self._assembler.source_formats.items()}
        if len(starts_s) > 1:
            (first, _), (second, start_s), *_ = starts_s.items()
            result = "the highest of each" if self._get_widest_format() == self.audio_format else "which loses the rest"
            self.media.warnings.append(
                f"its format changes from {first} to {second} at {start_s:.2f} s; "
                f"all of it is converted to {_describe_format(self.audio_format)}, {result}"
            )


def create_context(codec_name: Any, extradata: bytes | None) -> Any:
    context = av.CodecContext.create(codec_name, "r")
    context.extradata = extradata
    if codec_name == "flac":
        context.options = dict(_CHECKSUM_OPTIONS)
    return context


def _describe_format(audio_format: AudioFormat) -> str:
    sample_format = audio_format.sample_format
    precision = "" if sample_format.is_float else f" {sample_format.bit_count}-bit"
    return f"{audio_format.rate} Hz{precision} {audio_format.layout}"

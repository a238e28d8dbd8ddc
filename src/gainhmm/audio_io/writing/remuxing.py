"""Building a new container from an old one, with the selected audio tracks processed."""

import heapq
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition

from gainhmm.audio_io.formats import Format
from gainhmm.audio_io.metadata import mp4, tags
from gainhmm.audio_io.metadata.streams import copy_stream, embed_cover
from gainhmm.audio_io.metadata.tags import MetadataPolicy
from gainhmm.audio_io.metadata.verbatim import read_verbatim_tags
from gainhmm.audio_io.reading.arrays import open_reader
from gainhmm.audio_io.reading.decoders import Decoder, create_decoder
from gainhmm.audio_io.reading.demuxing import Media
from gainhmm.audio_io.reading.opening import open_media
from gainhmm.audio_io.samples import Progress, Samples, TrackSelection
from gainhmm.audio_io.sources import get_error_message
from gainhmm.audio_io.writing.codecs import STAGED_CODECS, Encoding, choose_encoding
from gainhmm.audio_io.writing.encoding import Encoder
from gainhmm.audio_io.writing.passes import OutputTrack, Pass, TrackProcessor
from gainhmm.errors import GainHmmError

_MP4_MUXERS = ("mp4", "mov", "3gp")
_MP4_HEADER_TAGS = ("creation_time", "timecode")  # the muxer writes these outside the tag boxes


@dataclass(frozen=True)
class RemuxJob:
    """What to write, and where."""

    source_path: Path | None  # None if the source cannot be opened again
    output_path: Path | None  # None is standard output
    target: Format
    tracks: TrackSelection
    strip_metadata: bool
    progress: Progress
    bit_rate: int | None  # of the processed tracks, in bits per second


def remux(media: Media, job: RemuxJob, current_pass: Pass) -> None:
    """Write `media` as `job` specifies."""
    selected = media.select_audio_streams(job.tracks)
    if len(selected) > 1 and not job.target.has_tracks:
        raise GainHmmError("the output's format holds one audio track; choose one, or use .mka or .mkv")
    count = sum(stream.codec_context is not None for stream in media.container.streams.audio)
    if job.tracks is None and count > 1:
        media.warnings.append(f"it has {count} audio tracks, and only the first is denoised; --tracks picks others")
    numbers = {stream.index: number for number, stream in selected.items()}
    policy = MetadataPolicy.ALL if tags.is_same_format(media, job.target) else MetadataPolicy.DESCRIPTIVE
    policy = MetadataPolicy.NONE if job.strip_metadata else policy
    verbatim = read_verbatim_tags(media) if policy is MetadataPolicy.ALL and job.output_path else None
    audio_stream = next(iter(selected.values()))
    file_tags = tags.select_file_tags(media, audio_stream, job.target, policy)
    options = _get_muxer_options(media, audio_stream, job.target)
    if verbatim:
        file_tags = {name: file_tags[name] for name in _MP4_HEADER_TAGS if name in file_tags}
        file_tags |= {"comment": "-" * verbatim.placeholder_size} if verbatim.placeholder_size else {}
        options.pop("write_id3v2", None)
    for name, value in tags.get_muxer_options(file_tags, job.target).items():
        options[name] = options.get(name, "") + value
    try:
        with _open_output(job, options) as output, ExitStack() as resources:
            output.metadata.update(file_tags)
            output.set_chapters(tags.select_muxer_chapters(media, job.target, policy))
            remuxer = _Remuxer(media, output, job, policy, resources)
            for stream in media.container.streams:
                if stream.index in numbers:
                    remuxer.add_processed_stream(stream, numbers[stream.index], current_pass)
                else:
                    remuxer.add_copied_stream(stream, has_verbatim_covers=verbatim is not None)
            if current_pass.is_dry:
                remuxer.filter_tracks()
                return
            remuxer.write_packets()
    except (av.FFmpegError, ValueError) as error:
        if isinstance(error, OSError):
            raise
        cause = get_error_message(error)
        raise GainHmmError(f"FFmpeg cannot write it as {job.target.muxer} ({cause}); try another format") from error
    if verbatim and job.output_path:
        with job.output_path.open("r+b") as file:
            verbatim.write(file)


def _get_muxer_options(media: Media, audio_stream: Any, target: Format) -> dict[str, str]:
    options = dict(target.options)
    if target.muxer in _MP4_MUXERS:
        if audio_stream.codec_context:  # otherwise the length is rounded to 1 ms
            options["movie_timescale"] = str(audio_stream.codec_context.sample_rate)
        if media.format_name == "mov" and mp4.has_index_first(media.reader):
            options["movflags"] = "+faststart"
    return options


@contextmanager
def _open_output(job: RemuxJob, options: dict[str, str]) -> Iterator[OutputContainer]:
    url = f"file:{job.output_path}" if job.output_path else "pipe:1"
    output = av.open(url, "w", format=job.target.muxer, container_options=options)
    try:
        yield output
    except BaseException:
        with suppress(av.FFmpegError):
            output.close()
        raise
    output.close()


class _Remuxer:
    """Routes each stream's packets to the output."""

    def __init__(
        self, media: Media, output: OutputContainer, job: RemuxJob, policy: MetadataPolicy, resources: ExitStack
    ) -> None:
        self._media, self._output, self._job, self._policy, self._resources = media, output, job, policy, resources
        self._copied_streams: dict[int, Any] = {}
        self._encoded_streams: dict[int, tuple[Decoder, TrackProcessor, Encoder]] = {}
        self._filtered_streams: dict[int, tuple[Decoder, TrackProcessor]] = {}  # of a dry pass
        self._staged_packets: list[Iterator[Any]] = []
        self._last_dts: dict[int, int] = {}
        self._is_interleaved = job.target.has_tracks and not media.has_one_stream
        self._covers = media.read_covers()

    def add_copied_stream(self, stream: Any, *, has_verbatim_covers: bool) -> None:
        if cover := self._covers.get(stream.index):
            if has_verbatim_covers and Disposition.timed_thumbnails in stream.disposition:
                self._media.warnings.append("its chapter pictures are left out")
            is_omitted = has_verbatim_covers or self._policy is MetadataPolicy.NONE
            if is_omitted or embed_cover(cover, self._output, self._job.target):
                return
        if (copy := copy_stream(self._media, stream, self._output, self._job.target, self._policy)) is not None:
            self._copied_streams[stream.index] = copy

    def add_processed_stream(self, stream: Any, number: int, current_pass: Pass) -> None:
        plan = current_pass.get_plan(number).decoding
        decoder = create_decoder(self._media, stream, plan, is_interleaved=self._is_interleaved)
        # Beside other streams, a staged track is taken from a second read of the source.
        can_stage = not self._is_interleaved or self._job.source_path is not None
        encoding = choose_encoding(decoder, self._job.target, can_stage=can_stage, bit_rate=self._job.bit_rate)
        processor = current_pass.create_processor(
            number, decoder.audio_format, encoding.sample_format, is_lossy=encoding.is_lossy
        )
        if current_pass.is_dry:
            self._filtered_streams[stream.index] = decoder, processor
            output_number = len(self._output.streams.audio) + len(self._filtered_streams)
            current_pass.outputs[number] = OutputTrack(
                output_number, encoding.layout, encoding.codec_name, encoding.bit_rate, encoding.is_exact
            )
            return
        if encoding.codec_name in STAGED_CODECS:
            new_stream = self._stage_track(decoder, processor, encoding)
        else:
            encoder = Encoder(self._output, decoder, encoding)
            self._encoded_streams[stream.index] = decoder, processor, encoder
            new_stream = encoder.stream
        if self._media.format_name != "ogg":  # whose stream tags have become the file's
            new_stream.metadata.update(tags.select_tags(stream.metadata, self._policy))
        new_stream.disposition = stream.disposition

    def write_packets(self) -> None:
        self._output.start_encoding()
        for index, packet in self._covers.items():
            if index in self._copied_streams:
                packet.stream = self._copied_streams.pop(index)
                self._write_packet(packet)
        packets = self._generate_packets()
        for packet in heapq.merge(packets, *self._staged_packets, key=_get_time) if self._staged_packets else packets:
            self._write_packet(packet)

    def filter_tracks(self) -> None:
        """Instead of `write_packets` in a dry pass: run the filters, and discard their output."""
        for index, packet in self._media.read_packets():
            self._job.progress(self._media.position)
            if index in self._filtered_streams:
                decoder, processor = self._filtered_streams[index]
                for block in decoder.decode(packet):
                    processor.process(block)
        for decoder, processor in self._filtered_streams.values():
            deque(self._process_track(decoder, processor, decoder.finish()), maxlen=0)

    def _stage_track(self, decoder: Decoder, processor: TrackProcessor, encoding: Encoding) -> Any:
        """Encode the whole track now, and return its new stream."""
        from gainhmm.audio_io.writing.staging import StagedTrack

        enter, job = self._resources.enter_context, self._job
        if self._is_interleaved:
            media = enter(open_media(enter(open_reader(job.source_path))))
            stream = media.container.streams[decoder.stream.index]
            decoder = create_decoder(media, stream, decoder.plan, is_interleaved=True)
        directory = job.output_path.parent if job.output_path else None
        file: Any = enter(TemporaryFile(buffering=0, prefix=".gainhmm-", dir=directory))  # noqa: SIM115
        track = StagedTrack(file, decoder, self._process_track(decoder, processor, decoder.read_blocks()), encoding)
        enter(track.container)
        if decoder.media is not self._media:
            self._media.warnings += decoder.media.warnings
        stream, packets = track.add_stream(self._output)
        self._staged_packets.append(packets)
        return stream

    def _process_track(
        self, decoder: Decoder, processor: TrackProcessor, blocks: Iterator[Samples]
    ) -> Iterator[Samples]:
        """Process the last `blocks` of `decoder`."""
        for block in blocks:
            yield processor.process(block)
            self._job.progress(decoder.media.position)
        yield processor.flush()
        processor.revised_decoding = decoder.revise_plan()

    def _generate_packets(self) -> Iterator[Any]:
        media, progress = self._media, self._job.progress
        for index, packet in media.read_packets():
            if index in self._encoded_streams:
                decoder, processor, encoder = self._encoded_streams[index]
                for block in decoder.decode(packet):
                    progress(media.position)
                    yield from encoder.encode(processor.process(block))
            else:
                progress(media.position)
                if index in self._copied_streams:
                    packet.stream = self._copied_streams[index]
                    yield packet
        for decoder, processor, encoder in self._encoded_streams.values():
            for block in decoder.finish():
                progress(media.position)
                yield from encoder.encode(processor.process(block))
            yield from encoder.encode(processor.flush())
            yield from encoder.finish()
            processor.revised_decoding = decoder.revise_plan()

    def _write_packet(self, packet: Any) -> None:
        """Muxers reject a timestamp that goes backward, and real recordings have a few."""
        if (dts := packet.dts) is not None and packet.size:
            last_dts = self._last_dts.get(index := packet.stream_index)
            if last_dts is not None and dts <= last_dts and packet.stream.type != "subtitle":
                packet.dts = dts = last_dts + 1
                packet.pts = dts if packet.pts is None else max(packet.pts, dts)
            self._last_dts[index] = dts
        self._output.mux_one(packet)


def _get_time(packet: Any) -> float:
    return float((packet.dts or 0) * packet.time_base)

"""Decoding streams without timestamps, where the missing frames are counted or estimated from their size."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import av

from gainhmm.audio_io.reading.containers.frame_sync import Loss
from gainhmm.audio_io.reading.decoders.base import Decoder
from gainhmm.audio_io.reading.tag_detection import TAG_SIGNATURE, get_id3v2_size
from gainhmm.audio_io.samples import DecodingPlan, Samples

_MAX_FRAME_BYTES = 4096  # of MP3 and AC-3; FFmpeg's parsers attach invalid bytes to a neighboring frame
_MP3_RESERVOIR_BYTES = 511
_MAX_BIT_RATE_RATIO = 4  # between a part of a file and its mean; a larger error has another cause, such as truncation


class FrameCountDecoder(Decoder):
    """For streams of frames without timestamps: FLAC, ADTS, MP3 and AC-3."""

    def _initialize(self) -> None:
        self._lost_count: float | None = None  # codec frames since the last intact one; None if nothing is corrupt
        self._frame_s = 0.0
        self._intact_count = self._intact_size = 0
        self._tag_size = 0  # bytes until the end of an ID3v2 tag between the frames
        self._is_in_tag = False  # whether the bytes since the last intact frame belong to a tag
        self._estimated_count = 0.0  # the lost frames that are estimated from their size
        self._muted_size = 0  # bytes until the frames no longer depend on lost ones

    def decode(self, packet: Any) -> Iterator[Samples]:
        if isinstance(packet, Loss):
            self._add_loss(packet.frame_count)
            return
        if isinstance(packet, bytes):
            frames = self._decode_packet(av.Packet(packet))
            if frames is None:
                self._add_loss(1)
        else:
            frames = self._decode_unsplit_packet(packet)
        for frame in frames or ():
            frame_s = frame.samples / frame.sample_rate
            if self._lost_count is not None:
                yield from self._add_silence(round(self._lost_count) * max(self._frame_s, frame_s), is_corrupt=True)
            self._lost_count, self._frame_s = None, frame_s
            self._assembler.add_frame(frame, self._bit_count)
            if self._assembler.has_block:
                yield self._assembler.take_block()

    def revise_plan(self) -> DecodingPlan:
        """With a variable bit rate the estimated loss is inexact, and an MP3's declared length corrects it."""
        plan, declared_s = super().revise_plan(), self.media.declared_duration_s
        if not (self._estimated_count and declared_s and self._frame_s) or plan.loss_scale != 1:
            return plan
        excess_count = (self._assembler.duration_s - declared_s) / self._frame_s
        error_count = 0 if 0 <= excess_count < 1.05 else math.floor(excess_count)  # about one frame is padding
        loss_scale = (round(self._estimated_count) - error_count) / self._estimated_count
        is_plausible = 1 / _MAX_BIT_RATE_RATIO < loss_scale < _MAX_BIT_RATE_RATIO
        return replace(plan, loss_scale=loss_scale) if error_count and is_plausible else plan

    def _decode_unsplit_packet(self, packet: Any) -> list[av.AudioFrame] | None:
        """Decode a packet that may include invalid bytes. Their duration is estimated from the mean frame size."""
        size = packet.size
        if self._tag_size >= size:
            self._tag_size -= size
            return None
        frames, data = self._decode_packet(packet), bytes(packet)
        if frames is not None and size <= _MAX_FRAME_BYTES and not data.startswith(bytes(8)):
            self._intact_count, self._intact_size = self._intact_count + 1, self._intact_size + size
            self._is_in_tag, self._tag_size = False, 0
            if self._muted_size <= 0:
                return frames
            self._muted_size -= size
            self._add_loss(len(frames))
        elif TAG_SIGNATURE.search(data):
            start = max(data.find(b"ID3"), 0)
            self._is_in_tag, self._tag_size = True, start + get_id3v2_size(data[start : start + 10]) - size
            return frames
        elif self._intact_count and not self._is_in_tag:
            estimate = size * self._intact_count / self._intact_size
            self._estimated_count += estimate
            self._add_loss(estimate * self.plan.loss_scale)
            if self.codec_name == "mp3":  # a frame's data starts in earlier frames, and its window overlaps the next
                self._muted_size = _MP3_RESERVOIR_BYTES + self._intact_size // self._intact_count
        return None

    def _add_loss(self, frame_count: float) -> None:
        self._lost_count = (self._lost_count or 0) + frame_count

    def _flush(self) -> Iterator[Samples]:
        for frame in self._decode_packet(None) or ():
            self._assembler.add_frame(frame, self._bit_count)
        duration_s = self._assembler.duration_s
        self.media.check_duration(duration_s)
        if self._lost_count is not None and not self.media.is_truncated:
            self._record_corruption(duration_s, duration_s)
        yield from ()

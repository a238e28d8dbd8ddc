"""Joining decoded frames and silence into blocks of one format."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from gainhmm.audio_io.samples import FLOAT32, FLOAT64, INT16, INT24, INT32, AudioFormat, Samples

FFMPEG_SAMPLE_FORMATS = {"int16": "s16", "int32": "s32", "float32": "flt", "float64": "dbl"}
_SAMPLE_FORMATS = {"u8": INT16, "s16": INT16, "s32": INT32, "flt": FLOAT32, "dbl": FLOAT64, "s64": FLOAT64}
_HELD_FRAMES = 2  # the codec's padding at the end of a stream can span this many frames
_MIN_FORMAT_S = 0.1  # a format that lasts less long is a corrupt frame header


def get_audio_format(source: Any, bit_count: int) -> AudioFormat:
    """Return the format of a frame or codec context. `bit_count` is the codec's precision, or 0 if unknown."""
    sample_format = _SAMPLE_FORMATS[source.format.packed.name]
    if sample_format is INT32 and 0 < bit_count <= 24:
        sample_format = INT24
    return AudioFormat(source.sample_rate, source.layout.nb_channels, sample_format, source.layout.name)


class BlockAssembler:
    """Converts frames to `audio_format`, and records the formats that they had."""

    def __init__(self, audio_format: AudioFormat, block_length: int) -> None:
        self.audio_format, self._block_length = audio_format, block_length
        self.frame_count = 0
        self.source_formats: dict[AudioFormat, float] = {}  # each with the time at which it first occurs
        self._pieces: list[Samples] = []
        self._released_count = 0
        self._signature: tuple[str, int, int, int] | None = None
        self._source_format, self._format_start_s, self._is_format_recorded = audio_format, 0.0, False
        self._resampler: av.AudioResampler | None = None

    @property
    def duration_s(self) -> float:
        return self.frame_count / self.audio_format.rate

    @property
    def has_block(self) -> bool:
        return self.frame_count - self._released_count >= self._block_length and len(self._pieces) > _HELD_FRAMES

    def add_frame(self, frame: av.AudioFrame, bit_count: int) -> None:
        signature = (frame.format.name, frame.layout.nb_channels, frame.sample_rate, bit_count)
        if signature != self._signature:
            self._signature = signature
            self._change_source_format(get_audio_format(frame, bit_count), frame.format.packed.name)
        if self._resampler is None:
            self._append_frame(frame)
        else:
            frame.pts = None
            for converted in self._resampler.resample(frame):
                self._append_frame(converted)
        if not self._is_format_recorded and self.duration_s - self._format_start_s >= _MIN_FORMAT_S:
            self.source_formats.setdefault(self._source_format, self._format_start_s)
            self._is_format_recorded = True

    def add_silence(self, duration_s: float) -> Iterator[Samples]:
        """Append silence, and yield blocks on the way, so that a long gap takes no memory."""
        self._drain_resampler()
        self._signature = None
        audio_format = self.audio_format
        length = round(duration_s * audio_format.rate)
        for start in range(0, length, self._block_length):
            shape = (min(self._block_length, length - start), audio_format.channel_count)
            self._append(np.zeros(shape, audio_format.sample_format.dtype))
            if self.has_block:
                yield self.take_block()

    def mute_last_frame(self) -> float:
        """Replace the last frame with silence, and return its duration."""
        if not self._pieces or self._signature is None:
            return 0.0
        self._pieces[-1] = np.zeros_like(self._pieces[-1])
        return len(self._pieces[-1]) / self.audio_format.rate

    def take_block(self) -> Samples:
        """Return the samples so far, except the last frames, which may still be muted or trimmed."""
        block, self._pieces = np.concatenate(self._pieces[:-_HELD_FRAMES]), self._pieces[-_HELD_FRAMES:]
        self._released_count += len(block)
        return block

    def finish(self, declared_length: int | None) -> Samples:
        """Return the last block, without the padding beyond `declared_length`."""
        self._drain_resampler()
        empty = np.empty((0, self.audio_format.channel_count), self.audio_format.sample_format.dtype)
        block = np.concatenate([empty, *self._pieces])
        excess = self.frame_count - (declared_length or self.frame_count)
        return block[:-excess] if 0 < excess < sum(map(len, self._pieces[-_HELD_FRAMES:])) else block

    def _change_source_format(self, source: AudioFormat, packed_name: str) -> None:
        self._drain_resampler()
        self._source_format, self._format_start_s, self._is_format_recorded = source, self.duration_s, False
        target = self.audio_format
        name = FFMPEG_SAMPLE_FORMATS[target.sample_format.dtype]
        if (packed_name, source.channel_count, source.rate) != (name, target.channel_count, target.rate):
            self._resampler = av.AudioResampler(name, target.layout, target.rate)

    def _drain_resampler(self) -> None:
        resampler, self._resampler = self._resampler, None
        for converted in resampler.resample(None) if resampler else ():
            self._append_frame(converted)

    def _append_frame(self, frame: av.AudioFrame) -> None:
        planes, audio_format = frame.planes, self.audio_format
        if len(planes) > 1:
            self._append(frame.to_ndarray().T)
        else:  # much faster than `to_ndarray`
            shape = frame.samples, audio_format.channel_count
            self._append(np.ndarray(shape, audio_format.sample_format.dtype, planes[0]))  # type: ignore[arg-type]

    def _append(self, samples: Samples) -> None:
        if length := len(samples):
            self._pieces.append(samples)
            self.frame_count += length

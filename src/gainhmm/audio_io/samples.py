"""Blocks of samples: their format, their conversion, and the interface of the filters that process them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]  # (frames, channels) of int16, int32, float32 or float64

# Samples in a block, over all channels: enough to hide Python's overhead, few enough to stay in the cache.
BLOCK_SAMPLES = 1 << 17


class Filter(Protocol):
    """Processes one track. In total it returns as many frames as it was given, in the same dtype, with no delay.

    Integer samples saturate.
    """

    def process(self, block: Samples) -> Samples: ...

    def flush(self) -> Samples: ...


FilterFactory = Callable[[int, int, int], Filter]  # from a track's number (the first is 1), rate and channel count
TrackSelection = tuple[int, ...] | Literal["all"] | None  # audio tracks, counted from 1; None is the first
Progress = Callable[[int], None]  # receives the number of source bytes that have been read


@dataclass(frozen=True)
class SampleFormat:
    """A dtype and its significant bits. An integer's significant bits are its highest."""

    dtype: str
    bit_count: int

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")


INT16, INT24, INT32 = SampleFormat("int16", 16), SampleFormat("int32", 24), SampleFormat("int32", 32)
FLOAT32, FLOAT64 = SampleFormat("float32", 32), SampleFormat("float64", 64)


@dataclass(frozen=True)
class AudioFormat:
    """The format of a track's decoded samples."""

    rate: int
    channel_count: int
    sample_format: SampleFormat
    layout: str = ""  # FFmpeg's name for the channel layout

    def widen(self, other: "AudioFormat") -> "AudioFormat":
        """Return the format with the higher rate, channel count and precision of the two."""
        channels = max(self, other, key=lambda each: each.channel_count)
        sample_format = max(self.sample_format, other.sample_format, key=lambda each: each.bit_count)
        return AudioFormat(max(self.rate, other.rate), channels.channel_count, sample_format, channels.layout)


@dataclass(frozen=True)
class DecodingPlan:
    """What a decoder can know about a track only from an earlier read of all of it."""

    audio_format: AudioFormat | None = None  # of the blocks; None is the format that the track starts with
    loss_scale: float = 1.0  # multiplies the durations that are estimated for corrupt bytes


def to_float32(samples: Samples) -> NDArray[np.float32]:
    """Return the samples as float32, with full scale at 1."""
    return to_float(samples, "float32")


def to_float(samples: Samples, dtype: str) -> Samples:
    """Return the samples in the float `dtype`, with full scale at 1."""
    if samples.dtype.kind == "f":
        return samples.astype(dtype, copy=False)
    floats = samples.astype(dtype)
    floats *= 2.0 ** (1 - 8 * samples.itemsize)
    return floats


def from_float(samples: Samples, sample_format: SampleFormat, *, peak: float = np.inf) -> Samples:
    """Round float `samples` to `sample_format`. Integers saturate; a known `peak` below full scale skips that step."""
    if sample_format.is_float:
        return samples.astype(sample_format.dtype, copy=False)
    full_scale = 2.0 ** (sample_format.bit_count - 1)
    scaled = np.multiply(samples, full_scale, dtype=np.float64 if sample_format.bit_count > 24 else None)
    if peak * full_scale > full_scale - 1:
        scaled.clip(-full_scale, full_scale - 1, out=scaled)
    integers = np.rint(scaled, out=scaled).astype(sample_format.dtype)
    if shift := 8 * integers.itemsize - sample_format.bit_count:
        integers <<= shift
    return integers

"""Validation of audio arrays, sample rates and channel counts."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.errors import GainHmmError

Audio = NDArray[Any]

MIN_RATE, MAX_RATE = 8000, 192000
MAX_CHANNELS = 64
MAX_SAMPLE = 2.0**40  # about 1e12, and exact in float32; the power of a larger sample could overflow
SAMPLE_TYPES = tuple(map(np.dtype, ("float32", "int16", "float64", "int32")))
NATIVE_TYPE = {each: dtype for dtype in SAMPLE_TYPES for each in (dtype, dtype.newbyteorder())}


def check_rate(rate: Any) -> int:
    if not (isinstance(rate, Real) and MIN_RATE <= float(rate) <= MAX_RATE and rate % 1 == 0):
        raise GainHmmError(f"The sample rate must be an integer from 8,000 to 192,000 Hz, not {rate!r}.")
    return int(float(rate))


def check_channels(channels: Any) -> int:
    if not isinstance(channels, Real) or channels not in range(1, MAX_CHANNELS + 1):
        raise GainHmmError(f"There must be from 1 to {MAX_CHANNELS} channels, not {channels!r}.")
    return int(float(channels))


def check_audio(audio: Any) -> Audio:
    """`audio` as an array of shape (frames,) or (frames, channels), and of a type that has linear samples."""
    array = _convert_to_array(audio)
    if get_channel_count(array) > MAX_CHANNELS:
        raise GainHmmError(
            f"Audio of shape {array.shape} would have {array.shape[1]} channels, and the limit is {MAX_CHANNELS}. "
            "If it is (channels, frames), transpose it: audio.T."
        )
    return array


def check_recording(audio: Any) -> tuple[Audio, bool]:
    """Like `check_audio`, but also accept (channels, frames). Returns the array, and whether it was transposed.

    The second axis is taken for time if it is too long to be the channels, and the first is not.
    """
    array = _convert_to_array(audio)
    is_transposed = 0 < len(array) <= MAX_CHANNELS < get_channel_count(array)
    return check_audio(array.T if is_transposed else array), is_transposed


def _convert_to_array(audio: Any) -> Audio:
    try:
        array = np.frombuffer(audio, np.uint8) if isinstance(audio, bytes | bytearray) else np.asarray(audio)
    except (ValueError, TypeError) as error:
        raise GainHmmError(f"The audio is not an array of samples: {error}") from error
    if array.dtype.itemsize == 1:
        raise GainHmmError(
            "Bytes and 8-bit samples could be PCM, µ-law or A-law. Decode them to int16 or float32 first; "
            'for 16-bit PCM that is numpy.frombuffer(data, "int16"). A Denoiser takes bytes if it is given `encoding`.'
        )
    if array.dtype not in NATIVE_TYPE:
        actual_type = array.dtype if array.ndim else type(audio).__name__
        raise GainHmmError(f"Audio must be an array of float32, float64, int16 or int32, not {actual_type}.")
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise GainHmmError(f"Audio must have the shape (frames,) or (frames, channels), not {array.shape}.")
    return array


def get_channel_count(audio: Audio) -> int:
    return audio.shape[1] if audio.ndim == 2 else 1


def check_values(audio: Audio, rate: int, start: int = 0) -> None:
    """Raise `GainHmmError` at the first NaN or sample beyond ±MAX_SAMPLE. `audio` begins at sample `start`."""
    is_invalid = ~(np.abs(audio) <= MAX_SAMPLE)
    if is_invalid.any():
        index = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
        channel = f" of channel {index[1]}" if get_channel_count(audio) > 1 else ""
        raise GainHmmError(
            f"Sample {start + index[0]}{channel} (at {(start + index[0]) / rate:.3f} s) is {audio[index]}. "
            f"Samples must be finite, and within ±{MAX_SAMPLE:.0e}."
        )


def split_into_blocks(blocks: Iterable[Audio], length: int) -> Iterator[Audio]:
    """Yield the frames of `blocks` in blocks of `length` frames. The last one may be shorter."""
    pending_blocks, count = [], 0
    for block in blocks:
        pending_blocks.append(block)
        count += len(block)
        if count >= length:
            joined = np.concatenate(pending_blocks) if len(pending_blocks) > 1 else block
            yield from (joined[i : i + length] for i in range(0, count - length + 1, length))
            count %= length
            pending_blocks = [joined[len(joined) - count :]]
    if count:
        yield np.concatenate(pending_blocks)

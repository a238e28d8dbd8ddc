"""Conversion of arrays to the paper's audio format, which is mono at 8 kHz."""

from collections.abc import Callable

import numpy as np
import soxr

from gainhmm.audio_io.samples import to_float32
from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.errors import GainHmmError
from gainhmm.samples import Audio, check_audio, check_rate, check_values, get_channel_count

RATE = 8000


def convert_to_narrowband(audio: Audio, rate: float) -> Float64Array:
    """Return the mean of the channels at 8 kHz, with full scale at 1."""
    return soxr.resample(mix_to_mono(audio, rate), check_rate(rate), RATE)


def mix_to_mono(audio: Audio, rate: float) -> Float64Array:
    """Return the mean of the channels, with full scale at 1."""
    audio = check_audio(audio)
    check_values(audio, check_rate(rate))
    return to_float32(audio).reshape(len(audio), get_channel_count(audio)).mean(axis=1, dtype=float)


def process_each_channel(process: Callable[[Float64Array], Float64Array], audio: Audio, rate: float) -> Audio:
    """`process` takes one channel with full scale at 1. The result has the shape and dtype of `audio`."""
    if check_rate(rate) != RATE:
        raise GainHmmError(
            f"This method is specified at {RATE} Hz only, not {rate} Hz. "
            f"Resample first: soxr.resample(audio, {rate}, {RATE})."
        )
    audio = check_audio(audio)
    check_values(audio, RATE)
    if not len(audio):
        return audio.copy()
    full_scale = 1.0 if audio.dtype.kind == "f" else 2.0 ** (8 * audio.itemsize - 1)
    channels = audio.reshape(len(audio), -1).T
    result = full_scale * np.stack([process(channel.astype(float) / full_scale) for channel in channels], axis=1)
    if audio.dtype.kind != "f":
        result = np.rint(result).clip(-full_scale, full_scale - 1)
    return result.reshape(audio.shape).astype(audio.dtype)

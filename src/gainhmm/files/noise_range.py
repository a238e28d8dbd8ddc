"""Training a noise model on a time range of the recording that is to be denoised."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gainhmm.audio_io.reading import open_track
from gainhmm.audio_io.samples import to_float32
from gainhmm.errors import GainHmmError
from gainhmm.files.speech_detection import detect_primary_speech
from gainhmm.files.time_ranges import RangePastEndError, TimeRange, format_time_range
from gainhmm.models import NoiseModel
from gainhmm.presets import Preset
from gainhmm.samples import check_values

MAX_RANGE_S = 300  # the range is held in memory, and a minute already shows all that a noise model can learn
_CONTEXT_S = 10.0  # read on each side of the range, to find the speaker's level; more takes longer
_MIN_REPORTED_SPEECH_S = 0.25  # less may be only the margin of a word that lies outside the range


def train_noise_on_range(
    path: Path, track: int, time_range: TimeRange, preset: Preset, warnings: list[str]
) -> NoiseModel:
    """Train on the part of `time_range` that one audio track covers, without the primary speaker's speech.

    Raises:
        RangePastEndError: If the track ends before the range starts.
    """
    from gainhmm.training import train_noise

    audio, rate, start, stop = _read_range(path, track, time_range)
    is_speech = detect_primary_speech(audio, rate, start, stop)
    boundaries = np.flatnonzero(is_speech[1:] != is_speech[:-1]) + 1
    noise_segments = np.split(audio[start:stop], boundaries)[int(is_speech[:1].any()) :: 2]
    speech_s = is_speech.sum() / rate
    speech_text = f"{speech_s:.1f} s of the noise range's {(stop - start) / rate:.1f} s is speech"
    try:
        model = train_noise([(segment, rate) for segment in noise_segments], preset=preset)
    except GainHmmError as error:
        cause = f"{speech_text}; choose a range in which the speaker is silent" if speech_s else error
        raise GainHmmError(f"cannot learn the noise from {format_time_range(time_range)}: {cause}") from error
    if speech_s >= _MIN_REPORTED_SPEECH_S:
        warnings.append(f"{speech_text}, and is excluded from the noise model")
    return model


def _read_range(path: Path, track: int, time_range: TimeRange) -> tuple[NDArray[np.float32], int, int, int]:
    """Return the range with its context, as (frames, channels); the rate; and the range's start and stop in it."""
    start_s, end_s = time_range
    chunks, position = [], 0
    with open_track(path, track) as (rate, blocks, _):
        # No track is 2**63 frames long, and the bound keeps a huge time finite.
        start, stop = (round(min(time_s * rate, 2**63)) for time_s in (start_s, min(end_s, start_s + MAX_RANGE_S + 1)))
        read_start, read_stop = max(start - round(_CONTEXT_S * rate), 0), stop + round(_CONTEXT_S * rate)
        for block in blocks:
            if position + len(block) > read_start:
                chunks.append(to_float32(block[max(read_start - position, 0) : read_stop - position]))
            position += len(block)
            if position >= read_stop:
                break
    if position <= start:
        raise RangePastEndError.from_times("the noise range", start_s, position / rate)
    stop = min(stop, position)
    if stop - start > MAX_RANGE_S * rate:
        raise GainHmmError(f"the noise range is longer than {MAX_RANGE_S} s; a few seconds of noise alone are enough")
    audio = np.concatenate(chunks)
    check_values(audio, rate, read_start)
    return audio, rate, start - read_start, stop - read_start

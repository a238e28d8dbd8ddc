"""The analysis of one array or file."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gainhmm.analysis.meters import BandwidthMeter, ClippingMeter
from gainhmm.audio_io.reading import open_track
from gainhmm.audio_io.samples import to_float32
from gainhmm.audio_io.sources import prefix_errors_with_path
from gainhmm.engine.filtering import FRAME_SPEECH_POWER, NOISE_POWER, SPEECH_PROBABILITY
from gainhmm.errors import GainHmmError
from gainhmm.options import resolve_options
from gainhmm.paths import PathName, check_path
from gainhmm.presets import STATISTICS_PRESET
from gainhmm.samples import NATIVE_TYPE, Audio, check_rate, check_recording, get_channel_count
from gainhmm.text import escape_unprintable
from gainhmm.tracks import StatisticsStream

# A segment is a run of frames above the first probability, of which enough are above the second.
_CONTINUE_PROBABILITY, _START_PROBABILITY = 0.5, 0.9
_MIN_CONFIDENT_S = 0.1  # more ignores more bursts of noise, and short words
_MAX_GAP_S = 0.25  # a shorter pause is inside a phrase, and counts as speech
_BLOCK_VALUES = 1 << 18

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AudioAnalysis:
    """Levels are in dB re full scale, averaged over the channels. Speech in any channel counts."""

    duration_s: float
    snr_db: float | None  # the speech's mean square over the noise's, over the whole recording; None without speech
    speech_duration_s: float
    speech_level_db: float | None  # within the speech segments; None without speech
    noise_level_db: float | None  # over the whole recording; None for digital silence
    bandwidth_hz: float | None  # None for digital silence
    clipping_ratio: float  # the fraction of the samples that are clipped
    speech_segments: list[tuple[float, float]]  # (start_s, end_s)


def analyze_audio(audio: Audio | PathName, rate: float | None = None) -> AudioAnalysis:
    """Analyze an array with its `rate`, as `denoise` takes them, or the first audio track of a file."""
    if isinstance(audio, str | PathLike):
        if rate is not None:
            raise GainHmmError(f"A file has its own sample rate, so rate must be None, not {rate!r}.")
        analysis, warnings = analyze_file(check_path(audio, "audio"), lambda: None)
        for warning in warnings:
            _logger.warning("%s", escape_unprintable(f"{audio}: {warning}"))
        return analysis
    samples, _ = check_recording(audio)
    samples = samples.astype(NATIVE_TYPE[samples.dtype], copy=False).reshape(-1, get_channel_count(samples))
    return _analyze_blocks(np.array_split(samples, 1 + samples.size // _BLOCK_VALUES), check_rate(rate), lambda: None)


def analyze_file(path: Path | None, on_block: Callable[[], None]) -> tuple[AudioAnalysis, list[str]]:
    """Return the analysis of a file, or of standard input for None, and the warnings about it."""
    with prefix_errors_with_path(path), open_track(path, None) as (rate, blocks, warnings):
        return _analyze_blocks(blocks, check_rate(rate), on_block), warnings


def _analyze_blocks(blocks: Iterable[Audio], rate: int, on_block: Callable[[], None]) -> AudioAnalysis:
    """`blocks` yields at least one array of (frames, channels). Memory grows by 12 bytes for each 16 ms."""
    parts, sample_count = [], 0
    for index, block in enumerate(blocks):
        if index == 0:
            stream = StatisticsStream(rate, block.shape[1], resolve_options(STATISTICS_PRESET))
            bandwidth, clipping = BandwidthMeter(rate, block.shape[1]), ClippingMeter(block.shape[1])
        parts.append(_combine_channels(stream.feed(block)))
        samples = to_float32(block)
        bandwidth.feed(samples)
        clipping.feed(samples)
        sample_count += len(block)
        on_block()
    probabilities, speech_powers, noise_powers = np.hstack([*parts, _combine_channels(stream.flush())])

    frame_ranges = find_speech_ranges(probabilities, stream.hop_s)
    speech_frame_count = sum(stop - start for start, stop in frame_ranges)
    speech_energy = sum(speech_powers[start:stop].sum(dtype=float) for start, stop in frame_ranges)
    noise_energy = noise_powers.sum(dtype=float)
    # Frame n is centered at n hops.
    segments = [(max(start - 0.5, 0) * stream.hop_s, (stop - 0.5) * stream.hop_s) for start, stop in frame_ranges]
    return AudioAnalysis(
        duration_s=sample_count / rate,
        snr_db=_convert_ratio_to_db(speech_energy, noise_energy),
        speech_duration_s=math.fsum(end - start for start, end in segments),
        speech_level_db=_convert_ratio_to_db(speech_energy, speech_frame_count),
        noise_level_db=_convert_ratio_to_db(noise_energy, len(noise_powers)),
        bandwidth_hz=bandwidth.get_bandwidth_hz(),
        clipping_ratio=clipping.get_clipping_ratio(),
        speech_segments=segments,
    )


def find_speech_ranges(probabilities: NDArray[np.float32], hop_s: float) -> list[tuple[int, int]]:
    """Return the start and stop index of each speech segment in the frames' `probabilities`."""
    boundaries = np.flatnonzero(np.diff(probabilities > _CONTINUE_PROBABILITY, prepend=False, append=False))
    ranges: list[tuple[int, int]] = []
    for start, stop in boundaries.reshape(-1, 2).tolist():
        if ranges and (start - ranges[-1][1]) * hop_s < _MAX_GAP_S:
            start = ranges.pop()[0]
        ranges.append((start, stop))
    return [
        (start, stop)
        for start, stop in ranges
        if np.count_nonzero(probabilities[start:stop] > _START_PROBABILITY) * hop_s >= _MIN_CONFIDENT_S
    ]


def _combine_channels(statistics: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return (3, frame_count): the highest speech probability, and the mean powers of speech and of noise."""
    means = statistics.mean(axis=1)
    return np.stack(
        [statistics[..., SPEECH_PROBABILITY].max(axis=1), means[:, FRAME_SPEECH_POWER], means[:, NOISE_POWER]]
    )


def _convert_ratio_to_db(numerator: float, denominator: float) -> float | None:
    return 10 * math.log10(numerator / denominator) if numerator > 0 and denominator > 0 else None

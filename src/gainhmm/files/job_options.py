"""The options that every job of a run shares, validated once."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from gainhmm.audio_io.samples import TrackSelection
from gainhmm.denoiser import create_denoiser
from gainhmm.errors import GainHmmError
from gainhmm.files.time_ranges import TimeRange, check_time_range, merge_time_ranges
from gainhmm.options import Options, resolve_options
from gainhmm.samples import MIN_RATE

_LOUDNESS_RANGE_LUFS = (-50, -5)  # under it, the meter's gate at -70 LUFS would exclude quiet speech
_BIT_RATE_RANGE_BPS = (6000, 20_000_000)  # over all codecs; each has narrower limits


@dataclass(frozen=True)
class JobOptions:
    """Picklable, so that it can be sent to another machine with its models."""

    options: Options
    keep: tuple[TimeRange, ...]  # the bypass ranges, sorted and disjoint
    noise_range: TimeRange | None
    tracks: TrackSelection
    description: dict[str, Any]  # for the log
    strip_metadata: bool  # write no tags, chapters or cover art
    leveler: bool
    loudness_lufs: float | None
    bitrate_bps: int | None
    is_batch: bool  # a batch's files differ in length, so a range past the end of one is only a warning


def make_job_options(
    *,
    keep: Iterable[TimeRange],
    noise_range: TimeRange | None,
    tracks: Iterable[int] | str | None = None,
    strip_metadata: bool = False,
    leveler: bool = False,
    loudness_lufs: float | None = None,
    bitrate_bps: int | None = None,
    is_batch: bool = False,
    **denoiser_options: Any,
) -> JobOptions:
    """Validate the arguments, and load or train the models that they name. See also `resolve_options`."""
    if (noise := denoiser_options["noise"]) is not None and noise_range is not None:
        raise GainHmmError(f"noise and noise_range are mutually exclusive, got {noise=!r:.60} and {noise_range=}")
    if not isinstance(keep, Iterable):
        raise GainHmmError(f"keep must be a list of (start, end) pairs of seconds, got {keep!r:.60}")
    keep = merge_time_ranges(check_time_range(time_range, "each range of keep") for time_range in keep)
    noise_range = None if noise_range is None else check_time_range(noise_range, "noise_range")
    track_selection = _check_tracks(tracks)
    output_options: dict[str, Any] = {
        "strip_metadata": bool(strip_metadata),
        "leveler": bool(leveler),
        "loudness_lufs": None if loudness_lufs is None else _check_loudness(loudness_lufs),
        "bitrate_bps": None if bitrate_bps is None else _check_bit_rate(bitrate_bps),
    }
    options = resolve_options(**denoiser_options)
    if options.preset.noise_source == "model" and noise_range is None:
        create_denoiser(MIN_RATE, 1, options)  # if it lacks a noise model, raise once and not for each file
    description = {
        "preset": options.preset.name,
        "noise": _describe_model(noise),
        "speech": _describe_model(denoiser_options["speech"]),
        "max_attenuation_db": _encode_float(options.max_attenuation_db),
        "suppress_background_speech": options.suppress_background_speech,
        "preserve_music": options.preserve_music,
        "keep": [list(map(_encode_float, time_range)) for time_range in keep],
        "noise_range": noise_range and list(map(_encode_float, noise_range)),
        "tracks": track_selection,
        **output_options,
    }
    return JobOptions(options, keep, noise_range, track_selection, description, **output_options, is_batch=is_batch)


def _check_loudness(loudness_lufs: Any) -> float:
    low, high = _LOUDNESS_RANGE_LUFS
    if not (isinstance(loudness_lufs, Real) and low <= loudness_lufs <= high):  # type: ignore[operator]
        raise GainHmmError(f"loudness_lufs must be from {low} to {high}, such as -16, got {loudness_lufs!r:.60}")
    return float(loudness_lufs)


def _check_bit_rate(bitrate_bps: Any) -> int:
    low, high = _BIT_RATE_RANGE_BPS
    if not (isinstance(bitrate_bps, Real) and low <= bitrate_bps <= high):  # type: ignore[operator]
        raise GainHmmError(
            f"bitrate_bps must be from {low:,} to {high:,} bits per second, such as 128000 (--bitrate 128k), "
            f"got {bitrate_bps!r:.60}"
        )
    return round(float(bitrate_bps))


def _check_tracks(tracks: Any) -> TrackSelection:
    if tracks is None:
        return None
    if isinstance(tracks, str) and tracks == "all":
        return "all"
    numbers = list(tracks) if isinstance(tracks, Iterable) else []
    if not numbers or not all(isinstance(number, Integral) and int(number) >= 1 for number in numbers):
        raise GainHmmError(f"tracks must be 'all' or a list of audio tracks counted from 1, got {tracks!r}")
    return tuple(sorted({int(number) for number in numbers}))


def _describe_model(model: Any) -> str | None:
    if model is None:
        return None
    return os.fspath(model) if isinstance(model, str | os.PathLike) else type(model).__name__


def _encode_float(number: float) -> float | str:
    """JSON has no infinity."""
    return number if math.isfinite(number) else str(number)

"""Ranges of a track's time: parsing, validating, merging and formatting them."""

import math
import re
from collections.abc import Iterable
from typing import Any

from gainhmm.errors import GainHmmError

TimeRange = tuple[float, float]  # start and end, in seconds

_TIMESTAMP = r"(?:\d+(?::[0-5]\d){0,2}(?:\.\d*)?|\.\d+)?"  # seconds, M:SS or H:MM:SS; or empty


class RangePastEndError(GainHmmError):
    """A time range starts after the audio ends."""

    @classmethod
    def from_times(cls, range_name: str, start_s: float, duration_s: float) -> "RangePastEndError":
        return cls(f"{range_name} starts at {start_s:g} s, and the audio ends at {duration_s:.2f} s")


def parse_time_range(text: str) -> TimeRange:
    """Parse `START-END`, in seconds or timestamps, or `START:END`, in seconds. An empty bound is unlimited.

    Raises:
        ValueError: If `text` has neither form.
    """
    if match := re.fullmatch(f"({_TIMESTAMP})-({_TIMESTAMP})", text):
        return _parse_timestamp(match[1] or "0"), _parse_timestamp(match[2] or "inf")
    start, end = text.split(":")
    return float(start or 0), float(end or math.inf)


def check_time_range(time_range: Any, parameter: str) -> TimeRange:
    """Return `time_range` as two floats, or raise a `GainHmmError` that names `parameter`."""
    try:
        start, end = map(float, () if isinstance(time_range, str) else time_range)
    except (TypeError, ValueError, OverflowError):
        raise GainHmmError(f"{parameter} must be a (start, end) pair of seconds, got {time_range!r:.60}") from None
    if not 0 <= start < end:
        raise GainHmmError(f"{parameter} must start at 0 s or later and end after it starts, got {start:g} to {end:g}")
    return start, end


def merge_time_ranges(time_ranges: Iterable[TimeRange]) -> tuple[TimeRange, ...]:
    """Return the union, as sorted and disjoint ranges."""
    merged: list[TimeRange] = []
    for start, end in sorted(time_ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return tuple(merged)


def format_time_range(time_range: TimeRange) -> str:
    start, end = time_range
    return f"{start:.10g} s to {'the end' if math.isinf(end) else f'{end:.10g} s'}"


def _parse_timestamp(text: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))

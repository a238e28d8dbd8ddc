"""Repeating a job when its first pass finds something that it needed to know at the start.

A pass runs with a `TrackPlan` for each track, and measures the tracks. If the measurements call for other plans,
the output is discarded and the job runs again. So an ordinary file takes one pass.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gainhmm.audio_io.samples import (
    FLOAT32,
    INT16,
    AudioFormat,
    DecodingPlan,
    Filter,
    FilterFactory,
    SampleFormat,
    Samples,
    from_float,
    to_float,
)
from gainhmm.audio_io.writing.peaks import MAX_PEAK, Limiter, measure_peak

_MAX_PASS_COUNT = 3  # one revises the decoding, one measures the peak after that, and one writes
_MAX_INT16 = 32_767
_INTEGER_CEILING = 10 ** (-0.1 / 20)
_LOSSY_CEILING = 10 ** (-1 / 20)  # decoded peaks exceed the encoded ones


@dataclass(frozen=True)
class TrackPlan:
    """What earlier passes have decided for a track."""

    decoding: DecodingPlan = field(default_factory=DecodingPlan)
    gain: float = 1.0
    has_saturated: bool = False  # so 16-bit samples are processed as floats, which show by how much


_INITIAL_PLAN = TrackPlan()


class OutputTrack(NamedTuple):
    """How a track is written."""

    number: int  # among the output's audio tracks, counted from 1
    layout: str
    codec_name: str
    bit_rate: int  # bits per second, or 0
    is_exact: bool  # whether it decodes to the samples that were written, to within 16-bit rounding


class _SaturationError(Exception):
    """Ends a pass whose 16-bit samples have reached full scale."""


class TrackProcessor:
    """Runs a filter, measures its peaks, and converts its samples to the output's format."""

    def __init__(
        self,
        audio_filter: Filter,
        plan: TrackPlan,
        source: AudioFormat,
        output: SampleFormat,
        ceiling: float,
        limits: bool,
    ) -> None:
        self._filter, self._plan, self._output, self._ceiling = audio_filter, plan, output, ceiling
        # From float64, integers are rounded once, as they are for an array of integers.
        self._dtype = "float32" if source.sample_format.dtype == "float32" else "float64"
        self._keeps_int16 = source.sample_format == output == INT16 and not (limits or plan.has_saturated)  # faster
        self._limiter = Limiter(source.rate, source.channel_count, self._dtype, ceiling) if limits else None
        self.revised_decoding = plan.decoding  # the caller updates it at the end of the track
        self._peak = 0.0

    def process(self, block: Samples) -> Samples:
        return self._convert(self._filter.process(block if self._keeps_int16 else to_float(block, self._dtype)))

    def flush(self) -> Samples:
        block = self._convert(self._filter.flush())
        return np.concatenate((block, from_float(self._limiter.flush(), self._output))) if self._limiter else block

    def revise_plan(self) -> TrackPlan:
        """Return the plan that this pass's measurements call for."""
        if self.revised_decoding != self._plan.decoding:
            return replace(self._plan, decoding=self.revised_decoding, gain=1.0)
        return replace(self._plan, gain=self._plan.gain * self._ceiling / self._peak) if self._is_over else self._plan

    def get_warnings(self) -> list[str]:
        if self._is_over:
            return [f"its peaks would be up to {20 * math.log10(self._peak):.1f} dB above full scale, and are limited"]
        if self._plan.gain < 1:
            attenuation_db = -20 * math.log10(self._plan.gain)
            return [f"its peaks would be above full scale, so it is attenuated by {attenuation_db:.1f} dB"]
        return []

    @property
    def _is_over(self) -> bool:
        return self._peak > MAX_PEAK

    def _convert(self, block: Samples) -> Samples:
        if self._keeps_int16 and len(block):
            if measure_peak(block) >= _MAX_INT16:
                raise _SaturationError
            return block
        block = block.astype(self._dtype, copy=False)
        if self._plan.gain != 1:
            block = block * self._plan.gain
        if self._ceiling < math.inf:
            self._peak = max(self._peak, measure_peak(block))
        return from_float(self._limiter.process(block) if self._limiter else block, self._output, peak=self._peak)


class Pass:
    """One run over the input.

    Args:
        is_final: No other pass can follow, so peaks are limited instead of measured.
        is_dry: The filters run and nothing is written. The caller fills `outputs` instead.
    """

    def __init__(
        self, create_filter: FilterFactory, plans: dict[int, TrackPlan], *, is_final: bool = False, is_dry: bool = False
    ) -> None:
        self.is_dry = is_dry
        self.outputs: dict[int, OutputTrack] = {}
        self._create_filter, self._plans, self._is_final = create_filter, plans, is_final
        self.processors: dict[int, TrackProcessor] = {}

    def get_plan(self, track: int) -> TrackPlan:
        return self._plans.get(track, _INITIAL_PLAN)

    def create_processor(
        self, track: int, source: AudioFormat, output: SampleFormat, *, is_lossy: bool
    ) -> TrackProcessor:
        """Create the processor from a track's `source` blocks to an encoder's `output` samples."""
        if self.is_dry:
            output, is_lossy = FLOAT32, False
        ceiling = _LOSSY_CEILING if is_lossy else math.inf if output.is_float else _INTEGER_CEILING
        audio_filter = self._create_filter(track, source.rate, source.channel_count)
        limits = self._is_final and ceiling < math.inf
        self.processors[track] = TrackProcessor(audio_filter, self.get_plan(track), source, output, ceiling, limits)
        return self.processors[track]


def run_passes(run: Callable[[Pass], list[str]], create_filter: FilterFactory, *, is_repeatable: bool) -> list[str]:
    """Call `run` until no plan changes, and return the warnings of the last pass."""
    plans: dict[int, TrackPlan] = {}
    remaining_count = _MAX_PASS_COUNT if is_repeatable else 1
    while remaining_count:
        current = Pass(create_filter, plans, is_final=remaining_count == 1)
        try:
            warnings = run(current)
        except _SaturationError:
            plans = {track: replace(current.get_plan(track), has_saturated=True) for track in current.processors}
            continue
        remaining_count -= 1
        plans = {track: processor.revise_plan() for track, processor in current.processors.items()}
        if all(plan == current.get_plan(track) for track, plan in plans.items()):
            break
    warnings += [line for processor in current.processors.values() for line in processor.get_warnings()]
    return list(dict.fromkeys(warnings))

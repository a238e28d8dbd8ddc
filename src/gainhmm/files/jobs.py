"""Denoising one file whose output has been decided."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gainhmm.audio_io.atomic import report_write_errors
from gainhmm.audio_io.formats import FORMATS
from gainhmm.audio_io.reading.byte_reader import READ_BYTES, ByteReader
from gainhmm.audio_io.rewriting import rewrite
from gainhmm.audio_io.samples import Filter, Progress, Samples
from gainhmm.audio_io.sources import open_source, prefix_errors_with_path
from gainhmm.files.background_filter import BackgroundFilter
from gainhmm.files.job_options import JobOptions
from gainhmm.files.noise_output import NoiseOutput
from gainhmm.files.residual import ResidualFilter
from gainhmm.files.time_ranges import TimeRange, merge_time_ranges
from gainhmm.files.track_filter import TrackFindings, create_track_filter

if TYPE_CHECKING:
    from gainhmm.mastering.replayer import MasteringReplayer

_MIN_OVERLAP_BYTES = 1 << 18  # a pipe has no size, and its blocks should not wait for the next


class Job(NamedTuple):
    """One input and its output. None is standard input or output."""

    source: Path | None
    target: Path | None
    format: str  # a key of `FORMATS`
    size: int = 0  # the source's bytes, a measure of the work
    skip: bool = False
    stale: bool = False  # skipped, and the output is older than the source
    error: str | None = None  # planning found that the job cannot run
    noise_target: Path | None = None  # the file for what is removed, if there is one


@dataclass(frozen=True)
class FileResult:
    """The outcome for one input."""

    source: Path | None
    target: Path | None
    error: str | None = None  # one line that names the file and the cause
    skipped: bool = False  # the output existed already
    seconds: float | None = None  # the length of the audio
    removed_db: float | None = None  # the input's energy over the output's; None for silence
    warnings: tuple[str, ...] = ()
    stale: bool = False  # skipped, and the output is older than the source
    music_segments: tuple[TimeRange, ...] = ()  # (start, end) in seconds: preserved in any denoised track or channel

    @property
    def ok(self) -> bool:
        """Whether the output exists."""
        return self.error is None


def create_job_runner(job_options: JobOptions) -> Callable[[Job, Progress], FileResult]:
    return partial(run_job, job_options=job_options)


def run_job(job: Job, progress: Progress, job_options: JobOptions) -> FileResult:
    """Denoise the file, or raise a `GainHmmError` that names the input or the output at fault."""
    meters: dict[int, _EnergyMeter] = {}  # by track; a later pass replaces an earlier one's
    findings: dict[int, TrackFindings] = {}
    has_mastering = job_options.leveler or job_options.loudness_lufs is not None
    with prefix_errors_with_path(job.source), ExitStack() as resources:
        enter = resources.enter_context
        source = enter(_spool_pipe(job.source)) if job_options.noise_range or has_mastering else job.source
        replayer = enter(closing(_create_replayer(job, job_options, findings, progress))) if has_mastering else None
        noise_output = job.noise_target and enter(closing(NoiseOutput(job.noise_target, lambda _: progress(job.size))))

        def create_filter(track: int, rate: int, channel_count: int) -> Filter:
            findings[track] = TrackFindings([], [])
            track_filter = create_track_filter(source, track, rate, channel_count, job_options, findings[track])
            if job.size > _MIN_OVERLAP_BYTES and not job_options.is_batch:  # a batch uses every core already
                track_filter = BackgroundFilter(track_filter)
            if observers := [
                each.start_recording(track, rate, channel_count) for each in (noise_output, replayer) if each
            ]:
                track_filter = ResidualFilter(track_filter, observers)
            meters[track] = _EnergyMeter(track_filter, rate)
            return meters[track]

        warnings = rewrite(
            source,
            job.target,
            FORMATS[job.format],
            create_filter,
            tracks=job_options.tracks,
            progress=progress,
            strip_metadata=job_options.strip_metadata,
            bit_rate=job_options.bitrate_bps,
            replayer=replayer,
            before_commit=noise_output.write_target if noise_output else None,
        )
    later_warnings = [each.get_warnings() for each in (replayer, noise_output) if each]
    warnings += dict.fromkeys(chain(*(each.warnings for each in findings.values()), *later_warnings))
    input_energy = sum(meter.input_energy for meter in meters.values())
    output_energy = sum(meter.output_energy for meter in meters.values())
    is_measurable = 0 < output_energy < math.inf and 0 < input_energy < math.inf
    removed_db = 10 * math.log10(input_energy / output_energy) if is_measurable else None
    seconds = max(meter.frame_count / meter.rate for meter in meters.values())
    music_segments = merge_time_ranges(chain(*(each.music_segments for each in findings.values())))
    return FileResult(
        job.source,
        job.target,
        seconds=seconds,
        removed_db=removed_db,
        warnings=tuple(warnings),
        music_segments=music_segments,
    )


def _create_replayer(
    job: Job, job_options: JobOptions, findings: dict[int, TrackFindings], progress: Progress
) -> "MasteringReplayer":
    from gainhmm.mastering.replayer import MasteringReplayer  # imports PyAV

    return MasteringReplayer(
        has_leveler=job_options.leveler,
        target_lufs=job_options.loudness_lufs,
        get_hold_ranges=lambda track: merge_time_ranges((*job_options.keep, *findings[track].music_segments)),
        directory=job.target and job.target.parent,  # the system's temporary directory may be in memory
        on_block=lambda: progress(job.size // 2),
    )


@contextmanager
def _spool_pipe(source: Path | None) -> Iterator[Path | None]:
    """Yield `source`, or a temporary copy if it is a pipe."""
    if source is not None and source.is_file():
        yield source
        return
    with ExitStack() as resources:
        reader = ByteReader(resources.enter_context(open_source(source)))
        with report_write_errors(f"a temporary file in {gettempdir()}"):
            path = Path(resources.enter_context(TemporaryDirectory(prefix="gainhmm-")), "input")
            with path.open("wb") as file:
                file.writelines(iter(lambda: reader.read(READ_BYTES), b""))
        yield path


class _EnergyMeter:
    """Wraps a filter, and sums the energy of its input and of its output."""

    def __init__(self, inner: Filter, rate: int) -> None:
        self._inner, self.rate = inner, rate
        self.frame_count = 0
        self.input_energy = self.output_energy = 0.0

    def process(self, block: Samples) -> Samples:
        output = self._inner.process(block)
        self.frame_count += len(block)
        self.input_energy += _compute_energy(block)
        self.output_energy += _compute_energy(output)
        return output

    def flush(self) -> Samples:
        output = self._inner.flush()
        self.output_energy += _compute_energy(output)
        return output


def _compute_energy(samples: Samples) -> float:
    """Return the sum of squares, with full scale at 1."""
    scale = 4.0 ** (1 - 8 * samples.itemsize) if samples.dtype.kind == "i" else 1.0
    floats = samples.ravel("K").astype(np.float32, copy=False)  # OpenBLAS would start its threads for float64
    return scale * float(np.vdot(floats, floats))

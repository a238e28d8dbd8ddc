"""Building the filter that a job applies to one audio track."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gainhmm.audio_io.samples import Filter
from gainhmm.denoiser import AlignedDenoiser, create_denoiser
from gainhmm.files.bypass import BypassFilter
from gainhmm.files.job_options import JobOptions
from gainhmm.files.music_segments import MusicRecorder
from gainhmm.files.noise_range import train_noise_on_range
from gainhmm.files.time_ranges import RangePastEndError, TimeRange


class TrackFindings(NamedTuple):
    warnings: list[str]
    music_segments: list[TimeRange]


def create_track_filter(
    source: Path | None, track: int, rate: int, channel_count: int, job_options: JobOptions, findings: TrackFindings
) -> Filter:
    """Return a delay-compensated denoiser that applies the noise range and the bypass ranges of `job_options`.

    Args:
        source: The input file. With a noise range it is read a second time, so it must be a regular file.
        track: The audio track's number, counted from 1.
        findings: The filter appends to its lists until it is flushed.
    """
    options, warnings = job_options.options, findings.warnings
    if job_options.noise_range and source:
        preset = options.preset
        try:
            noise = train_noise_on_range(source, track, job_options.noise_range, preset, warnings)
            options = replace(options, noise=noise)
        except RangePastEndError as error:
            if not job_options.is_batch or preset.noise_source == "model":
                raise
            warnings.append(f"{error}; it is denoised without a noise model")
    stream = create_denoiser(rate, channel_count, options)
    denoiser: Filter = (
        MusicRecorder(stream, findings.music_segments) if options.preserve_music else AlignedDenoiser(stream)
    )

    def report_past_end(start_s: float, duration_s: float) -> None:
        error = RangePastEndError.from_times("a range to keep", start_s, duration_s)
        if not job_options.is_batch:
            raise error
        warnings.append(str(error))

    return BypassFilter(denoiser, rate, job_options.keep, report_past_end) if job_options.keep else denoiser

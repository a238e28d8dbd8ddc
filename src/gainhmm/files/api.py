"""`denoise_file` and `denoise_files`."""

import logging
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Literal

from gainhmm.audio_io.directories import describe_ignored_paths
from gainhmm.audio_io.sources import get_source_name
from gainhmm.files.audit import open_log
from gainhmm.files.batch import run_batch
from gainhmm.files.job_options import make_job_options
from gainhmm.files.jobs import FileResult, create_job_runner, run_job
from gainhmm.files.planning import add_noise_target, check_jobs, plan_batch, plan_file
from gainhmm.files.time_ranges import TimeRange
from gainhmm.options import NoiseOption, PresetOption, SpeechOption
from gainhmm.paths import PathName, check_path
from gainhmm.presets import RECORDING_PRESET
from gainhmm.text import escape_unprintable

_logger = logging.getLogger(__name__)


def denoise_file(
    source: PathName,
    target: PathName,
    *,
    preset: PresetOption = RECORDING_PRESET,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
    max_attenuation_db: float | None = None,
    suppress_background_speech: bool = False,
    preserve_music: bool | None = None,
    noise_range: TimeRange | None = None,
    keep: Iterable[TimeRange] = (),
    tracks: Iterable[int] | Literal["all"] | None = None,
    strip_metadata: bool = False,
    leveler: bool = False,
    loudness_lufs: float | None = None,
    bitrate_bps: int | None = None,
    noise_output_path: PathName | None = None,
    overwrite: bool = False,
) -> FileResult:
    """Denoise an audio or video file, in blocks. The extension of `target` picks its format.

    Args:
        preset, noise, speech, max_attenuation_db, suppress_background_speech, preserve_music: As for `denoise`.
        noise_range: `(start, end)` in seconds, a range of the input to train a noise model on. Speech in it is
            excluded.
        keep: `(start, end)` ranges, in seconds, to pass through unchanged.
        tracks: Which audio tracks to denoise, counted from 1. The default is the first; the rest are copied.
        strip_metadata: Whether to omit the input's tags, chapters and cover art from the output.
        leveler: Whether to bring all speakers to the same level.
        loudness_lufs: The output's integrated loudness (ITU-R BS.1770). True peaks are then limited to -1 dB.
        bitrate_bps: The bit rate of a lossy output, over all channels.
        noise_output_path: A file for what was removed: the input minus the denoised audio, before any gain.
        overwrite: Whether the outputs may exist already. They may never be inputs.
    """
    job = plan_file(check_path(source, "source"), check_path(target, "target"), None)
    if noise_output_path is not None:
        job = add_noise_target(job, check_path(noise_output_path, "noise_output_path"))
    (job,) = check_jobs([job], overwrite=overwrite, skip_existing=False, other_inputs=(noise, speech), log=None)
    job_options = make_job_options(
        preset=preset,
        noise=noise,
        speech=speech,
        max_attenuation_db=max_attenuation_db,
        suppress_background_speech=suppress_background_speech,
        preserve_music=preserve_music,
        keep=keep,
        noise_range=noise_range,
        tracks=tracks,
        strip_metadata=strip_metadata,
        leveler=leveler,
        loudness_lufs=loudness_lufs,
        bitrate_bps=bitrate_bps,
    )
    result = run_job(job, lambda position: None, job_options)
    log_warnings(result)
    return result


def denoise_files(
    sources: PathName | Iterable[PathName],
    output_directory: PathName,
    *,
    preset: PresetOption = RECORDING_PRESET,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
    max_attenuation_db: float | None = None,
    suppress_background_speech: bool = False,
    preserve_music: bool | None = None,
    noise_range: TimeRange | None = None,
    keep: Iterable[TimeRange] = (),
    tracks: Iterable[int] | Literal["all"] | None = None,
    strip_metadata: bool = False,
    leveler: bool = False,
    loudness_lufs: float | None = None,
    bitrate_bps: int | None = None,
    noise_output_path: PathName | None = None,
    overwrite: bool = False,
    skip_existing: bool = False,
    format: str | None = None,
    log: PathName | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
) -> list[FileResult]:
    """Denoise files and directories into `output_directory`, which mirrors each tree, and return each file's result.

    A file that fails does not stop the others, and does not raise: look at its result's `error`. The options up to
    `overwrite` are those of `denoise_file`.

    Args:
        noise_output_path: A directory, in which each output has a counterpart with the same relative path.
        skip_existing: Leave the outputs that exist and are not empty, which resumes an interrupted batch.
        format: The outputs' extension, such as "flac". By default each keeps its input's.
        log: A file to which a line of JSON is added for each input.
        jobs: How many files to work on at once. The default is one for each core.
        executor: Runs the work instead. Its workers must see the files under the same absolute paths.
    """
    source_paths = check_sources(sources)
    log_path = None if log is None else check_path(log, "log")
    noise_directory = None if noise_output_path is None else check_path(noise_output_path, "noise_output_path")
    plan, ignored_paths = plan_batch(
        source_paths, check_path(output_directory, "output_directory"), format, noise_directory
    )
    plan = check_jobs(
        plan, overwrite=overwrite, skip_existing=skip_existing, other_inputs=(noise, speech), log=log_path
    )
    job_options = make_job_options(
        preset=preset,
        noise=noise,
        speech=speech,
        max_attenuation_db=max_attenuation_db,
        suppress_background_speech=suppress_background_speech,
        preserve_music=preserve_music,
        keep=keep,
        noise_range=noise_range,
        tracks=tracks,
        strip_metadata=strip_metadata,
        leveler=leveler,
        loudness_lufs=loudness_lufs,
        bitrate_bps=bitrate_bps,
        is_batch=True,
    )
    log_ignored_paths(ignored_paths)
    with open_log(log_path, job_options) as write_log:

        def report_result(result: FileResult) -> None:
            write_log(result)
            log_result(result)

        return run_batch(
            plan,
            create_job_runner(job_options),
            worker_count=jobs,
            executor=executor,
            on_result=report_result,
            group_small_files=log is None,
        )


def check_sources(sources: PathName | Iterable[PathName]) -> list[Path]:
    sources = sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    return [check_path(source, "each of sources") for source in sources]


def log_ignored_paths(paths: list[Path]) -> None:
    if paths:
        _log_warning(describe_ignored_paths(paths))


def log_result(result: FileResult) -> None:
    """Send a result's warnings and its error to the package's logger."""
    log_warnings(result)
    if result.error:
        _log_warning(result.error)


def log_warnings(result: FileResult) -> None:
    """Send a result's warnings to the package's logger."""
    for warning in result.warnings:
        _log_warning(f"{get_source_name(result.source)}: {warning}")


def _log_warning(message: str) -> None:
    _logger.warning("%s", escape_unprintable(message))

"""`gainhmm denoise`."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gainhmm.cli._options import add_denoising_options
from gainhmm.cli._terminal import check_audio_streams, print_message
from gainhmm.errors import GainHmmError
from gainhmm.paths import is_directory
from gainhmm.presets import RECORDING_PRESET

if TYPE_CHECKING:
    from gainhmm.files.job_options import JobOptions
    from gainhmm.files.jobs import FileResult, Job

_PATH = click.Path(allow_dash=True, readable=False)
_BAR_STEPS = 1000  # more would only redraw the same bar
_MAX_PRINTED_RANGES = 10


class _TimeRangeType(click.ParamType):
    name = "START-END"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, float]:
        from gainhmm.files.time_ranges import parse_time_range

        try:
            return parse_time_range(value)
        except ValueError:
            self.fail(f"{value!r} is not START-END, such as 0:00-0:12 or 90-120, or START:END in seconds", param, ctx)


class _TrackSelectionType(click.ParamType):
    name = "N,N|all"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int] | str:
        try:
            return "all" if value == "all" else [int(number) for number in value.split(",")]
        except ValueError:
            self.fail(f"{value!r} is neither 'all' nor track numbers, such as 2 or 1,3", param, ctx)


class _BitRateType(click.ParamType):
    name = "RATE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([kK]?)", value)):
            self.fail(f"{value!r} is not a number of bits per second, such as 128k or 128000", param, ctx)
        return float(match[1]) * (1000 if match[2] else 1)


@click.command("denoise")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_PATH)
@click.option(
    "-o", "--output", required=True, type=_PATH, help="A file, whose extension picks its format; or a directory."
)
@add_denoising_options(RECORDING_PRESET)
@click.option("--noise-range", type=_TimeRangeType(), help="Learn the noise from this range of each input.")
@click.option("--keep", type=_TimeRangeType(), multiple=True, help="Leave this range unchanged. May be repeated.")
@click.option("--tracks", type=_TrackSelectionType(), help="The audio tracks to denoise, counted from 1.  [default: 1]")
@click.option("--leveler", is_flag=True, help="Bring all speakers to the same level.")
@click.option(
    "--loudness", "loudness_lufs", type=float, metavar="LUFS", help="Normalize to this loudness, such as -16."
)
@click.option("--bitrate", "bitrate_bps", type=_BitRateType(), help="The bit rate of a lossy output, such as 128k.")
@click.option("--noise-output", type=_PATH, help="Write what was removed to this file, or for a batch, directory.")
@click.option("--strip-metadata", is_flag=True, help="Omit tags, chapters and cover art from the output.")
@click.option("--format", metavar="EXT", help="The format of a batch or of stdout, such as flac.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Files at once.  [default: one for each core]")
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
@click.option("--skip-existing", is_flag=True, help="Leave outputs that exist, to resume a batch.")
@click.option("--log", type=click.Path(path_type=Path), metavar="FILE", help="Add a line of JSON for each file.")
def command(
    inputs: tuple[str, ...],
    output: str,
    noise_output: str | None,
    format: str | None,
    jobs: int | None,
    overwrite: bool,
    skip_existing: bool,
    log: Path | None,
    **options: Any,
) -> None:
    """Denoise audio files, videos or directories.

    An INPUT or OUTPUT of - is stdin or stdout. A range is in seconds or timestamps: 90-120, 1:30-2:00, or 1:30- for
    the rest.

    \b
    gainhmm denoise talk.mp4 -o clean.mp4
    gainhmm denoise interview.wav -o episode.mp3 --leveler --loudness -16 --bitrate 128k
    gainhmm denoise calls/ -o clean/ --format flac --skip-existing
    """
    check_audio_streams(reads_stdin="-" in inputs, writes_stdout=output == "-")
    from gainhmm.files.api import log_warnings
    from gainhmm.files.audit import open_log
    from gainhmm.files.batch import run_batch
    from gainhmm.files.job_options import make_job_options
    from gainhmm.files.jobs import create_job_runner
    from gainhmm.files.planning import check_jobs

    if "" in (*inputs, output, noise_output):
        raise GainHmmError("an input or the output is an empty name")
    if noise_output == "-":
        raise GainHmmError("--noise-output cannot be standard output; name a file")
    is_batch = len(inputs) > 1 or (inputs[0] != "-" and is_directory(Path(inputs[0])))
    plan, ignored_paths = _plan_jobs(inputs, output, noise_output, format, is_batch=is_batch)
    models = options["noise"], options["speech"]
    plan = check_jobs(plan, overwrite=overwrite, skip_existing=skip_existing, other_inputs=models, log=log)
    job_options = make_job_options(**options, is_batch=is_batch)
    _print_time_ranges(job_options)
    total_bytes = sum(job.size for job in plan if not job.skip)
    with suppress(BrokenPipeError), open_log(log, job_options) as write_log:
        with _open_progress_bar(total_bytes) as (update_bar, clear_bar):

            def report_result(result: "FileResult") -> None:
                write_log(result)
                if result.warnings or result.music_segments:
                    clear_bar()
                    _print_music_segments(result)
                    log_warnings(result)

            results = run_batch(
                plan,
                create_job_runner(job_options),
                worker_count=jobs,
                executor=None,
                on_result=report_result,
                on_progress=update_bar,
            )
        _print_summary(results, ignored_paths)
        if not all(result.ok for result in results):
            sys.exit(1)


def _plan_jobs(
    inputs: tuple[str, ...], output: str, noise_output: str | None, format: str | None, *, is_batch: bool
) -> tuple[list["Job"], list[Path]]:
    """Return the jobs, and the paths under the inputs that are ignored."""
    from gainhmm.audio_io.directories import EXTENSIONS
    from gainhmm.files.planning import add_noise_target, plan_batch, plan_file

    target = Path(output)
    has_output_directory = output != "-" and (
        output.endswith(("/", os.sep)) or not target.suffix or is_directory(target)
    )
    if "-" in inputs and (len(inputs) > 1 or has_output_directory):
        raise GainHmmError("standard input must be the only input, and its output a file with an extension or -")
    if is_batch and not has_output_directory and (output == "-" or target.suffix.lower() in EXTENSIONS):
        raise GainHmmError(f"several inputs need a directory as their output, not {output}")
    noise_path = None if noise_output is None else Path(noise_output)
    if is_batch or (has_output_directory and (noise_path is None or noise_path.suffix.lower() not in EXTENSIONS)):
        return plan_batch([Path(name) for name in inputs], target, format, noise_path)
    if has_output_directory:
        (job,), _ = plan_batch([Path(inputs[0])], target, format)
    else:
        job = plan_file(None if inputs[0] == "-" else Path(inputs[0]), None if output == "-" else target, format)
    return [add_noise_target(job, noise_path) if noise_path else job], []


def _print_time_ranges(job_options: "JobOptions") -> None:
    """`1:30` looks like a timestamp and means 1 s to 30 s, so every range is printed as it was parsed."""
    from gainhmm.files.time_ranges import format_time_range

    if job_options.noise_range:
        print_message(f"Learning the noise from {format_time_range(job_options.noise_range)}.")
    if job_options.keep:
        print_message(f"Keeping {_format_time_ranges(job_options.keep)}.")


def _print_music_segments(result: "FileResult") -> None:
    from gainhmm.audio_io.sources import get_source_name

    if result.music_segments:
        print_message(
            f"{get_source_name(result.source)}: preserved music from {_format_time_ranges(result.music_segments)}."
        )


def _format_time_ranges(time_ranges: Sequence[tuple[float, float]]) -> str:
    from gainhmm.files.time_ranges import format_time_range

    omitted_count = len(time_ranges) - _MAX_PRINTED_RANGES
    suffix = f", and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(format_time_range, time_ranges[:_MAX_PRINTED_RANGES])) + suffix


@contextmanager
def _open_progress_bar(total_bytes: int) -> Iterator[tuple[Callable[[int], None], Callable[[], None]]]:
    """Yield a function that moves the bar to a byte count, and one that clears its line for a message."""
    if not total_bytes or not sys.stderr.isatty():
        yield lambda byte_count: None, lambda: None
        return
    with click.progressbar(length=_BAR_STEPS, label="Denoising", file=sys.stderr) as bar:

        def update_bar(byte_count: int) -> None:
            if (step_count := min(byte_count * _BAR_STEPS // total_bytes, _BAR_STEPS) - bar.pos) > 0:
                bar.update(step_count)

        yield update_bar, lambda: click.echo("\r\033[K", nl=False, err=True)


def _print_summary(results: list["FileResult"], ignored_paths: list[Path]) -> None:
    from gainhmm.audio_io.directories import describe_ignored_paths

    errors = [result.error for result in results if result.error]
    for error in errors:
        print_message(f"Error: {error}")
    skipped_count, stale_count = sum(result.skipped for result in results), sum(result.stale for result in results)
    if len(results) > 1 or skipped_count or ignored_paths:
        counts = {
            "denoised": len(results) - len(errors) - skipped_count,
            f"skipped ({stale_count} older than the input)" if stale_count else "skipped": skipped_count,
            "failed": len(errors),
        }
        phrases = [f"{count} {outcome}" for outcome, count in counts.items() if count]
        print_message(", ".join([*phrases, describe_ignored_paths(ignored_paths)] if ignored_paths else phrases))

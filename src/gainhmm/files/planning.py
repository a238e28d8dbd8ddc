"""Choosing each input's output path, and raising before any work if a file would be lost."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from gainhmm.audio_io.directories import (
    EXTENSIONS,
    VIDEO_EXTENSIONS,
    DirectoryListing,
    describe_ignored_paths,
    scan_directory,
)
from gainhmm.audio_io.formats import FORMATS, get_format_name
from gainhmm.audio_io.sources import get_source_name
from gainhmm.errors import GainHmmError
from gainhmm.files.jobs import Job
from gainhmm.paths import get_file_type, is_directory, resolve_path

_IS_CASE_INSENSITIVE = sys.platform in ("darwin", "win32")


def plan_file(source: Path | None, target: Path | None, format: str | None) -> Job:
    """Return the job for one named output. None stands for standard input or output."""
    if source is not None and is_directory(source):
        raise GainHmmError(f"{source} is a directory, so its output must be a directory too")
    if target is None:
        name = _check_format(format or "wav")
        if not FORMATS[name].is_streamable:
            streamable = ", ".join(name for name, format in FORMATS.items() if format.is_streamable)
            raise GainHmmError(f"{name} cannot be written to a pipe; name a file, or use one of {streamable}")
        return Job(source, None, name)
    name = _check_format(target.suffix, f"{target}: ")
    if format is not None and FORMATS[_check_format(format)] is not FORMATS[name]:
        raise GainHmmError(f"the format {format} does not match {target}; the output's extension picks its format")
    return Job(source, target, name)


def add_noise_target(job: Job, noise_target: Path) -> Job:
    """Return `job` with a file for what is removed."""
    if not noise_target.suffix or is_directory(noise_target):
        raise GainHmmError(f"the noise output of one file must be a file with an extension, not {noise_target}")
    _check_format(noise_target.suffix, f"{noise_target}: ")
    return job._replace(noise_target=noise_target)


def plan_batch(
    sources: list[Path], output_directory: Path, format: str | None, noise_directory: Path | None = None
) -> tuple[list[Job], list[Path]]:
    """Return a job for each audio file among `sources` and under them, and the paths under them that are ignored."""
    if get_file_type(output_directory) not in (None, stat.S_IFDIR):
        raise GainHmmError(f"{output_directory} is a file; the output of a batch must be a directory")
    format = None if format is None else _check_format(format)
    listings = [_list_source(source, output_directory) for source in sources]
    if noise_directory:
        _exclude_noise_directory(listings, sources, noise_directory)
    ignored_paths = [path for listing in listings for path in listing.ignored_paths]
    absolute_sources = [Path(os.path.normpath(source.absolute())) for source in sources]

    def create_jobs(names: list[Path]) -> list[Job]:
        """`names` has each source's path in the output directory."""
        return [
            job
            for source, name, listing in zip(sources, names, listings, strict=True)
            for job in _mirror_listing(listing, source, output_directory / name, format)
        ]

    # As with `cp -r`, a lone directory's tree starts at the output directory, and any other input keeps its name.
    is_lone_directory = len(sources) == 1 and is_directory(sources[0])
    jobs = create_jobs([Path()] if is_lone_directory else [Path(source.name) for source in absolute_sources])
    if len(sources) > 1 and _find_target_collision(jobs, None):
        with suppress(ValueError):  # paths on different drives have no common parent
            common_parent = os.path.commonpath([source.parent for source in absolute_sources])
            jobs = create_jobs([source.relative_to(common_parent) for source in absolute_sources])
    _check_not_empty(jobs, sources, ignored_paths)
    if noise_directory:
        jobs = [
            job._replace(noise_target=job.target and noise_directory / job.target.relative_to(output_directory))
            for job in jobs
        ]
    return jobs, ignored_paths


def plan_inputs(sources: list[Path | None]) -> tuple[list[Job], list[Path]]:
    """Like `plan_batch`, for jobs that write no file. None stands for standard input."""
    jobs, ignored_paths = [], []
    for source in sources:
        listing = DirectoryListing() if source is None else _list_source(source, None)
        jobs += [Job(directory, None, "wav", error=error) for directory, error in listing.errors.items()]
        for path in listing.audio_paths if source else [None]:
            status = _stat_path(path, sys.stdin)
            jobs.append(Job(path, None, "wav", size=status.st_size if status else 0))
        ignored_paths += listing.ignored_paths
    _check_not_empty(jobs, sources, ignored_paths)
    return jobs, ignored_paths


def _check_not_empty(jobs: list[Job], sources: Iterable[Path | None], ignored_paths: list[Path]) -> None:
    if not jobs:
        detail = f"; {describe_ignored_paths(ignored_paths)}" if ignored_paths else ""
        raise GainHmmError(f"there is no audio in {', '.join(map(str, sources)) or 'an empty list of inputs'}{detail}")


def check_jobs(
    jobs: list[Job], *, overwrite: bool, skip_existing: bool, other_inputs: Iterable[object], log: Path | None
) -> list[Job]:
    """Return the jobs with `size`, `skip` and `stale` set. `other_inputs` has the `noise` and `speech` options."""
    if overwrite and skip_existing:
        raise GainHmmError("overwrite and skip_existing are mutually exclusive")
    if (len(jobs) > 1 or log or jobs[0].noise_target) and (message := _find_target_collision(jobs, log)):
        raise GainHmmError(message)
    source_stats = [_stat_path(job.source, sys.stdin) for job in jobs]
    other_paths = [Path(path) for path in other_inputs if isinstance(path, str | os.PathLike)]
    other_stats = [_stat_path(file, None) for path in other_paths for file in _list_source(path, None).audio_paths]
    input_ids = {_get_file_id(info) for info in (*source_stats, *other_stats) if info and stat.S_ISREG(info.st_mode)}
    if log is not None and _get_file_id(_stat_path(log, None)) in input_ids:
        raise GainHmmError(f"the log {log} is one of the inputs; give it another name")

    def check_output(job: Job, path: Path | None) -> os.stat_result | None:
        """Raise if `path` may not be written. Return its status if `skip_existing` leaves it."""
        info = _stat_path(path, sys.stdout)
        if _get_file_id(info) in input_ids:
            raise GainHmmError(f"{path or 'standard output'} is one of the inputs; write to another name")
        if path is None or info is None or job.error:
            return None
        if not (overwrite or skip_existing):
            raise GainHmmError(f"{path} already exists; --overwrite replaces it, --skip-existing leaves it")
        return info if skip_existing and stat.S_ISREG(info.st_mode) and info.st_size > 0 else None

    checked_jobs = []
    for job, source_stat in zip(jobs, source_stats, strict=True):
        kept_stat = check_output(job, job.target)
        skip, noise_target, error = kept_stat is not None, job.noise_target, job.error
        stale = bool(kept_stat and source_stat and kept_stat.st_mtime_ns < source_stat.st_mtime_ns)
        if noise_target and check_output(job, noise_target):
            noise_target = None
        if skip and noise_target:
            skip, stale, error = (
                False,
                False,
                f"{job.target} exists and {noise_target} does not; --overwrite writes both",
            )
        size = source_stat.st_size if source_stat else 0
        checked_jobs.append(job._replace(size=size, skip=skip, stale=stale, noise_target=noise_target, error=error))
    return checked_jobs


def _check_format(extension: str, message_prefix: str = "") -> str:
    if (name := get_format_name(extension)) not in FORMATS:
        raise GainHmmError(f"{message_prefix}cannot write the format {name!r}; use one of {', '.join(FORMATS)}")
    return name


def _list_source(source: Path, output_directory: Path | None) -> DirectoryListing:
    if not is_directory(source):
        return DirectoryListing(audio_paths=[source])
    if output_directory is not None and resolve_path(source) == resolve_path(output_directory):
        raise GainHmmError(f"{output_directory} is the input directory; write to another one, which may be inside it")
    return scan_directory(source, excluded_directory=output_directory)


def _exclude_noise_directory(listings: list[DirectoryListing], sources: list[Path], noise_directory: Path) -> None:
    """Remove an earlier run's noise outputs from the `listings` of the directories among `sources`."""
    is_file_name = noise_directory.suffix.lower() in EXTENSIONS or get_file_type(noise_directory) is not None
    if is_file_name and not is_directory(noise_directory):
        raise GainHmmError(f"the noise output of a batch must be a directory, not {noise_directory}")
    excluded = resolve_path(noise_directory)
    for listing, source in zip(listings, sources, strict=True):
        if resolve_path(source) == excluded:
            raise GainHmmError(f"{noise_directory} is the input directory; write the noise to another one")
        if is_directory(source) and not resolve_path(source).is_relative_to(excluded):
            paths = listing.audio_paths
            paths[:] = [path for path in paths if not resolve_path(path.parent).is_relative_to(excluded)]


def _mirror_listing(listing: DirectoryListing, source: Path, target: Path, format: str | None) -> list[Job]:
    """Return the jobs that map the file or tree at `source` to `target`."""

    def get_target(path: Path) -> Path:
        return target.joinpath(*path.parts[len(source.parts) :])

    jobs = [Job(directory, get_target(directory), "wav", error=error) for directory, error in listing.errors.items()]
    for path in listing.audio_paths:
        input_format = get_format_name(path.suffix)
        fallback_format = "mkv" if f".{input_format}" in VIDEO_EXTENSIONS else "wav"
        name = format or (input_format if input_format in FORMATS else fallback_format)
        jobs.append(
            Job(path, get_target(path) if name == input_format else get_target(path).with_suffix(f".{name}"), name)
        )
    return jobs


def _find_target_collision(jobs: list[Job], log: Path | None) -> str | None:
    """Return an error message if two outputs, or an output and the log, have the same path."""
    resolve_directory = cache(resolve_path)

    def normalize_path(path: Path) -> str:
        """A link in the last component is not resolved, since an output replaces it."""
        directory, name = os.path.split(path)
        text = f"{resolve_directory(directory)}/{name}"
        return text.casefold() if _IS_CASE_INSENSITIVE else text

    writers = {} if log is None else {normalize_path(log): "the log"}
    for job in jobs:
        name = get_source_name(job.source)
        for path, writer in ((job.target, name), (job.noise_target, f"the noise of {name}")):
            if path is None:
                continue
            if (key := normalize_path(path)) in writers:
                return (
                    f"{writers[key]} and {writer} would both be written to {path}; rename one, or run them separately"
                )
            writers[key] = writer
    return None


def _stat_path(path: Path | None, standard_stream: Any) -> os.stat_result | None:
    """Return None if there is no such file. A job that cannot be read fails by itself, later."""
    try:
        return os.fstat(standard_stream.fileno()) if path is None else path.stat()
    except (OSError, ValueError, AttributeError):
        return None


def _get_file_id(info: os.stat_result | None) -> tuple[int, int] | None:
    """Return a value that is equal for every name and link of one file."""
    return None if info is None else (info.st_dev, info.st_ino)

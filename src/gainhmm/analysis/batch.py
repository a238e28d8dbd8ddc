"""The analysis of many files, on this machine's cores or on any executor."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from gainhmm.analysis.recording import AudioAnalysis, analyze_file
from gainhmm.audio_io.samples import Progress
from gainhmm.files.api import check_sources, log_ignored_paths, log_result
from gainhmm.files.batch import run_batch
from gainhmm.files.jobs import FileResult, Job
from gainhmm.files.planning import plan_inputs
from gainhmm.paths import PathName


@dataclass(frozen=True)
class FileAnalysis:
    """The outcome for one input."""

    source: Path | None  # None for standard input
    analysis: AudioAnalysis | None  # None if there is an error
    error: str | None  # one line that names the file and the cause
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _JobResult(FileResult):
    analysis: AudioAnalysis | None = None


def analyze_files(
    sources: PathName | Iterable[PathName], *, jobs: int | None = None, executor: Executor | None = None
) -> list[FileAnalysis]:
    """Analyze files and the audio under directories. A file that fails does not raise: look at its `error`.

    `jobs` and `executor` are those of `denoise_files`.
    """
    return analyze_sources(check_sources(sources), jobs, executor)


def analyze_sources(
    sources: Iterable[Path | None], worker_count: int | None, executor: Executor | None
) -> list[FileAnalysis]:
    """Like `analyze_files`. None stands for standard input."""
    plan, ignored_paths = plan_inputs(list(sources))
    log_ignored_paths(ignored_paths)
    results = run_batch(plan, _run_job, worker_count=worker_count, executor=executor, on_result=log_result)
    return [
        FileAnalysis(each.source, each.analysis if isinstance(each, _JobResult) else None, each.error, each.warnings)
        for each in results
    ]


def _run_job(job: Job, progress: Progress) -> FileResult:
    analysis, warnings = analyze_file(job.source, lambda: progress(0))  # `progress` raises once the batch is stopped
    return _JobResult(job.source, None, warnings=tuple(warnings), analysis=analysis)

"""Running many jobs, on this machine's cores or on any executor."""

import os
import secrets
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from gainhmm.audio_io.samples import Progress
from gainhmm.audio_io.sources import get_source_name
from gainhmm.cores import count_cores
from gainhmm.errors import GainHmmError
from gainhmm.files.jobs import FileResult, Job
from gainhmm.text import escape_unprintable

# An executor's task costs about as much as a short clip, so small files are grouped. Larger groups balance less evenly.
_GROUP_BYTES = 2 << 20
_GROUPS_PER_CORE = 32
_MAX_PENDING_TASKS = 4096  # more would keep a larger cluster busy, and take longer to drain after Ctrl-C
_DRAIN_TIMEOUT_S = 30.0  # how long an interrupted batch waits for its executor's tasks to stop
_PROGRESS_INTERVAL_S = 0.2

JobRunner = Callable[[Job, Progress], FileResult]  # picklable, so that an executor can send it to another machine
JobGroup = dict[int, Job]  # by index in the batch
GroupFuture = Future[dict[int, FileResult]]


def run_batch(
    jobs: list[Job],
    run_job: JobRunner,
    *,
    worker_count: int | None,
    executor: Executor | None,
    on_result: Callable[[FileResult], None],
    on_progress: Callable[[int], None] = lambda byte_count: None,
    group_small_files: bool = True,
) -> list[FileResult]:
    """Return each job's result, in order.

    Args:
        on_result: Called with each result as soon as it is known, from any thread, one call at a time.
        on_progress: Called with the number of input bytes processed so far.
        group_small_files: Whether an executor's task may contain several jobs, which delays their results.
    """
    if worker_count is not None and (executor is not None or not isinstance(worker_count, int) or worker_count < 1):
        raise GainHmmError(f"jobs must be 1 or more, and cannot be given with an executor; got {worker_count!r}")
    batch = _Batch(jobs, run_job, on_result, on_progress)
    pending = {index: job for index, job in enumerate(jobs) if index not in batch.results}
    if executor is not None and pending:
        batch.run_on_executor(executor, pending, group_small_files=group_small_files)
    elif len(pending) == 1:
        batch.run_inline(*pending)
    elif pending:
        batch.run_in_threads(deque(pending), min(worker_count or count_cores(), len(pending)))
    return [batch.results[index] for index in range(len(jobs))]


class _Batch:
    """Runs jobs, and collects their results."""

    def __init__(
        self,
        jobs: list[Job],
        run_job: JobRunner,
        on_result: Callable[[FileResult], None],
        on_progress: Callable[[int], None],
    ) -> None:
        self.results: dict[int, FileResult] = {}
        self._jobs, self._run_job, self._on_result, self._on_progress = jobs, run_job, on_result, on_progress
        self._lock = threading.Lock()
        self._finished_byte_count = 0
        self._read_positions: dict[int, int] = {}  # by index of running job, in bytes
        for index, job in enumerate(jobs):
            if job.error:
                self._add_result(index, FileResult(job.source, job.target, error=escape_unprintable(job.error)))
            elif job.skip:
                self._add_result(index, FileResult(job.source, job.target, skipped=True, stale=job.stale))

    def run_inline(self, index: int) -> None:
        """Run in this thread, where Ctrl-C also interrupts a wait for a pipe."""
        self._add_result(index, _try_job(self._jobs[index], self._run_job, self._on_progress))
        self._report_progress()

    def run_in_threads(self, indices: deque[int], worker_count: int) -> None:
        """The engine and the codecs release the GIL. Each worker reports a result before it starts another job."""
        stop_event = threading.Event()

        def record_position(index: int, position: int) -> None:
            if stop_event.is_set():
                raise CancelledError
            self._read_positions[index] = position

        def run_worker() -> None:
            while not stop_event.is_set():
                try:
                    index = indices.popleft()
                except IndexError:
                    return
                self._add_result(index, _try_job(self._jobs[index], self._run_job, partial(record_position, index)))

        with ThreadPoolExecutor(worker_count, "gainhmm") as pool:
            try:
                running = {pool.submit(run_worker) for _ in range(worker_count)}
                while running:
                    finished, running = wait(running, _PROGRESS_INTERVAL_S, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    self._report_progress()
            finally:
                stop_event.set()

    def run_on_executor(self, executor: Executor, jobs: JobGroup, *, group_small_files: bool) -> None:
        """On an interrupt, stop the tasks through a file, and collect what they have finished.

        Cancelling would lose results: Dask reports a running task as cancelled, and the task still writes its output.
        Jobs that write nothing are only cancelled.
        """
        targets = (job.target.absolute() for job in jobs.values() if job.target)
        stop_path = next((target.with_name(f".gainhmm-stop-{secrets.token_hex(8)}") for target in targets), None)
        groups = _group_jobs(jobs) if group_small_files else ({index: job} for index, job in jobs.items())
        pending: dict[GroupFuture, JobGroup] = {}
        finished: SimpleQueue[GroupFuture | None] = SimpleQueue()  # None stands for Ctrl-C

        def collect_finished_tasks(max_pending_count: int) -> None:
            while len(pending) > max_pending_count or not finished.empty():
                if (future := finished.get()) is None:
                    raise KeyboardInterrupt
                self._collect_results(future, pending)

        try:
            with _observe_interrupts(partial(finished.put, None)):
                for group in groups:
                    future = executor.submit(_run_group, _make_paths_absolute(group), self._run_job, stop_path)
                    pending[future] = group
                    future.add_done_callback(finished.put)
                    collect_finished_tasks(_MAX_PENDING_TASKS - 1)
                collect_finished_tasks(0)
        finally:
            if pending and stop_path:
                self._drain_tasks(pending, stop_path)
            for future in pending:
                future.cancel()

    def _drain_tasks(self, pending: dict[GroupFuture, JobGroup], stop_path: Path) -> None:
        try:
            with suppress(OSError):  # the tasks then run until the timeout
                stop_path.parent.mkdir(parents=True, exist_ok=True)
                stop_path.touch()
            for future in wait(pending, _DRAIN_TIMEOUT_S).done:
                self._collect_results(future, pending)
        finally:
            for future in pending:
                future.cancel()
            with suppress(OSError):
                stop_path.unlink()

    def _collect_results(self, future: GroupFuture, pending: dict[GroupFuture, JobGroup]) -> None:
        group = pending[future]
        try:
            results = future.result()
        except Exception as error:  # a worker died
            results = {index: _create_failure(job, error) for index, job in group.items()}
        for index, result in results.items():
            if index not in self.results:  # an interrupt may have come part-way through this loop
                self._add_result(index, replace(result, source=group[index].source, target=group[index].target))
        del pending[future]
        self._report_progress()

    def _add_result(self, index: int, result: FileResult) -> None:
        with self._lock:
            self._on_result(result)
            self.results[index] = result
            self._read_positions.pop(index, None)
            self._finished_byte_count += 0 if result.skipped else self._jobs[index].size

    def _report_progress(self) -> None:
        with self._lock:
            self._on_progress(self._finished_byte_count + sum(self._read_positions.copy().values()))


@contextmanager
def _observe_interrupts(on_interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `on_interrupt` before Python's default SIGINT handler raises `KeyboardInterrupt`.

    Python discards an exception that is raised inside a finalizer, and each of Dask's futures has one.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def handle_interrupt(*_: object) -> None:
        on_interrupt()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _run_group(group: JobGroup, run_job: JobRunner, stop_path: Path | None) -> dict[int, FileResult]:
    """An executor's task. Once `stop_path` exists, it returns the results that it has."""

    def raise_if_stopped(position: int = 0) -> None:
        if stop_path and os.path.lexists(stop_path):
            raise CancelledError

    results = {}
    with suppress(CancelledError):
        for index, job in group.items():
            raise_if_stopped()
            results[index] = _try_job(job, run_job, raise_if_stopped)
    return results


def _try_job(job: Job, run_job: JobRunner, on_progress: Callable[[int], None]) -> FileResult:
    try:
        return run_job(job, on_progress)
    except CancelledError:
        raise
    except Exception as error:  # no failure of one file stops the others
        if isinstance(error, BrokenPipeError) and job.target is None:
            raise
        return _create_failure(job, error)


def _create_failure(job: Job, error: Exception) -> FileResult:
    message = str(error) if isinstance(error, GainHmmError) else f"{get_source_name(job.source)}: {error!r}"
    return FileResult(job.source, job.target, error=escape_unprintable(message))


def _group_jobs(jobs: JobGroup) -> Iterator[JobGroup]:
    max_bytes = min(_GROUP_BYTES, sum(job.size for job in jobs.values()) // (count_cores() * _GROUPS_PER_CORE))
    group: JobGroup = {}
    byte_count = 0
    for index, job in jobs.items():
        if group and byte_count + job.size > max_bytes:
            yield group
            group, byte_count = {}, 0
        group[index] = job
        byte_count += job.size
    yield group


def _make_paths_absolute(group: JobGroup) -> JobGroup:
    """A worker has its own current directory."""
    return {
        index: job._replace(
            source=job.source and job.source.absolute(),
            target=job.target and job.target.absolute(),
            noise_target=job.noise_target and job.noise_target.absolute(),
        )
        for index, job in group.items()
    }

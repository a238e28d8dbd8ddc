"""The log of a batch: a line of JSON for each file."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from io import FileIO
from pathlib import Path
from typing import Any

from gainhmm.errors import GainHmmError
from gainhmm.files.job_options import JobOptions
from gainhmm.files.jobs import FileResult


@contextmanager
def open_log(path: Path | None, job_options: JobOptions) -> Iterator[Callable[[FileResult], None]]:
    """Yield a function that appends a result to the log, so that a resumed batch keeps its earlier lines."""
    if path is None:
        yield lambda result: None
        return
    provenance = {"settings": job_options.description, "version": version("gainhmm")}

    def write_result(result: FileResult) -> None:
        # A skipped output was written by another run, whose settings and version are unknown.
        record = _create_record(result) | (dict.fromkeys(provenance) if result.skipped else provenance)
        with _convert_os_errors(path):
            _append_whole(file, f"{json.dumps(record)}\n".encode())

    with _convert_os_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = FileIO(path, "a")
    with file:
        with _convert_os_errors(path):
            if _has_unterminated_line(path):
                _append_whole(file, b"\n")
        yield write_result


def _create_record(result: FileResult) -> dict[str, Any]:
    return {
        "input": str(result.source or "-"),
        "output": str(result.target or "-"),
        "status": "skipped" if result.skipped else "done" if result.ok else "failed",
        "seconds": result.seconds,
        "removed_db": None if result.removed_db is None else round(result.removed_db, 2),
        "music_segments": result.music_segments,
        "warnings": result.warnings,
        "error": result.error,
    }


def _append_whole(file: FileIO, data: bytes) -> None:
    """Append all of `data`. If the disk fills part-way, remove the part that was written, and raise."""
    written_count = 0
    try:
        while written_count < len(data):
            written_count += os.write(file.fileno(), data[written_count:])
    except OSError:
        if written_count:
            with suppress(OSError):  # a pipe cannot be truncated
                file.truncate(file.tell() - written_count)
        raise


def _has_unterminated_line(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GainHmmError(f"cannot write the log {path}: {error.strerror}") from error

"""Validating and querying the paths that callers pass."""

import os
import stat
from pathlib import Path

from gainhmm.errors import GainHmmError

PathName = str | os.PathLike[str]


def check_path(value: object, parameter: str) -> Path:
    """Return `value` as a `Path`, or raise a `GainHmmError` that names `parameter`."""
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise GainHmmError(f"{parameter} must be a path, got {value!r:.60}")
    return Path(text)


def get_file_type(path: Path) -> int | None:
    """Return a `stat.S_IF*` constant, or None if `path` cannot be queried. Opening it then reports the cause.

    `Path.is_dir` and its siblings raise instead, on a name that is too long or in an unreadable directory.
    """
    try:
        return stat.S_IFMT(path.stat().st_mode)
    except OSError:
        return None


def is_directory(path: Path) -> bool:
    return get_file_type(path) == stat.S_IFDIR


def resolve_path(path: PathName) -> Path:
    """Return the real path. `Path.resolve` raises on a circular link, before Python 3.13."""
    return Path(os.path.realpath(path))

"""Writing a file so that its final name never refers to partial content."""

# ruff: noqa: PTH101, PTH103, PTH105, PTH108, PTH110, PTH112, PTH113, PTH116, PTH118, PTH122
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gainhmm.errors import GainHmmError


class OutputError(GainHmmError):
    """A failure to write. The message names the output, and the input is not at fault."""


@contextmanager
def report_write_errors(name: object) -> Iterator[None]:
    """Raise an `OSError` of the block, such as a full disk, as an `OutputError` about `name`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {name}: {error.strerror or error}") from error


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same extension, and rename it to `path` if the block succeeds.

    Missing directories are created. A file that is replaced keeps its permissions, and the hidden file is never
    more accessible to other users. An `OSError` in the block becomes an `OutputError`.
    """
    # Plain strings, since pathlib's parsing is a significant part of the cost of a short clip.
    directory, name = os.path.split(path)
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):
        raise OutputError(f"cannot write {path}: it is a directory or a device; give the name of a file")
    temporary = os.path.join(directory, f".gainhmm-{secrets.token_hex(8)}{os.path.splitext(name)[1]}")
    with report_write_errors(path):
        try:
            if exists:
                mode = stat.S_IMODE(os.stat(path).st_mode)
                os.close(os.open(temporary, os.O_CREAT | os.O_EXCL, 0o600))
            elif directory and not os.path.isdir(directory):
                os.makedirs(directory, exist_ok=True)
            yield Path(temporary)
            if exists:
                os.chmod(temporary, mode)
            os.replace(temporary, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise

"""Opening an input by its path, and naming it in errors."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from gainhmm.audio_io.atomic import OutputError
from gainhmm.errors import GainHmmError


def open_source(path: Path | None) -> AbstractContextManager[BinaryIO]:
    """Open the file at `path`, or standard input for None."""
    if path is None:
        return nullcontext(sys.stdin.buffer)
    try:
        # FFmpeg sees the name, and one that starts with "." or the root never looks like a URL. pathlib is slower.
        return open(os.path.join(os.curdir, path), "rb", io.DEFAULT_BUFFER_SIZE)  # noqa: PTH118, PTH123
    except (OSError, ValueError) as error:
        raise make_read_error(error) from error


def make_read_error(error: Exception) -> GainHmmError:
    """Wrap a failure to read the input, so that it is not mistaken for a failure to write."""
    return GainHmmError(f"cannot be read: {get_error_message(error)}")


@contextmanager
def prefix_errors_with_path(path: Path | None) -> Iterator[None]:
    """Prefix each error of the block with the input's name, unless the output caused it."""
    try:
        yield
    except (BrokenPipeError, OutputError):
        raise
    except (GainHmmError, OSError) as error:
        raise GainHmmError(f"{get_source_name(path)}: {get_error_message(error)}") from error


def get_source_name(path: Path | None) -> str:
    """Return the name of an input in messages."""
    return "standard input" if path is None else str(path)


def get_error_message(error: Exception) -> str:
    """Return an error's text, without the error number and file name that the system and FFmpeg add."""
    return getattr(error, "strerror", None) or str(error)

"""The one exception that users need to catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from gainhmm.text import escape_unprintable


class GainHmmError(Exception):
    """An error that the caller can correct. The message states the cause and the remedy."""

    def __str__(self) -> str:
        return escape_unprintable(super().__str__())  # messages quote file names, which may contain escape codes


class MissingExtraError(GainHmmError, ModuleNotFoundError):
    """Also an import error, for programs that import an integration only where it is available."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed: run pip install ".[{extra}]" in a clone of gainhmm', name=error.name
        ) from error

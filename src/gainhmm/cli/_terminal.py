"""The standard streams and termination signals of every command."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from types import FrameType
from typing import IO, Any, TextIO

import click

from gainhmm.errors import GainHmmError
from gainhmm.text import escape_unprintable


def print_message(message: str) -> None:
    """Write one line to stderr. File names in it cannot control the terminal."""
    click.echo(escape_unprintable(message), err=True)


def print_results(text: str, style: str) -> None:
    """Write `text`, in the `--format` named `style`, to stdout. A closed pipe is not an error."""
    with suppress(BrokenPipeError):
        write_output(text.encode() if style == "csv" else text)  # as bytes, CSV keeps its own line endings


def write_output(data: str | bytes) -> None:
    """Write to stdout, and flush it.

    Raises:
        BrokenPipeError: If the reader has closed the pipe.
        GainHmmError: On any other failure.
    """
    try:
        click.echo(data, nl=False)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GainHmmError(f"cannot write standard output: {error.strerror}") from error


def check_audio_streams(*, reads_stdin: bool, writes_stdout: bool) -> None:
    """Raise if audio would be read from or written to a terminal, or a closed stream."""
    if reads_stdin and (sys.stdin is None or sys.stdin.isatty()):
        raise GainHmmError("standard input is a terminal, or closed; pipe the audio in")
    if writes_stdout and (sys.stdout is None or sys.stdout.isatty()):
        raise GainHmmError("standard output is a terminal, or closed; pipe it to a player or redirect it to a file")


@contextmanager
def guard_standard_streams() -> Iterator[None]:
    """Keep a failing stderr from stopping the work, and text that stdout cannot encode from raising."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with redirect_stderr(_BestEffortWriter(sys.stderr)):
            yield
    finally:
        try:
            if sys.stdout is not None:
                sys.stdout.flush()
        except OSError:  # the write that failed has been handled
            _redirect_to_null_device(sys.stdout)


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM and SIGHUP, so that temporary files are removed."""

    def raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
        if signal_number != signal.SIGTERM:  # a closing terminal and its shell each send SIGHUP
            signal.signal(signal_number, signal.SIG_IGN)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:  # respects nohup
                with suppress(ValueError):  # only the main thread can handle signals
                    stack.callback(signal.signal, number, signal.signal(number, raise_interrupt))
        yield


class _BestEffortWriter(io.TextIOBase):
    """Discards the text once its stream has failed, as a closed pipe or a full disk does."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if not isinstance(text, str):  # Click probes a stream by writing bytes
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if self._stream is not None:
            try:
                self._stream.write(text)
                self._stream.flush()
            except OSError:
                _redirect_to_null_device(self._stream)
        return len(text)

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()


def _redirect_to_null_device(stream: IO[Any]) -> None:
    """Python flushes the standard streams at exit, and changes the exit status if that fails."""
    with open(os.devnull, "wb") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), stream.fileno())

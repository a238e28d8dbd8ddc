"""Giving FFmpeg bytes that can be read only once."""

from collections import deque
from collections.abc import Generator, Iterator

_HISTORY_BYTES = 1 << 22


class PipeAdapter:
    """A file object without `seek`, for PyAV to read `pieces` from.

    PyAV discards a Ctrl-C that arrives during a read. So any exception ends the data, and is kept until
    `raise_pending_error`.
    """

    def __init__(self, pieces: Iterator[bytes], *, keeps_history: bool = False) -> None:
        self._error: BaseException | None = None
        self._history: deque[bytes] = deque()
        self._history_start = 0
        self._max_history_size = _HISTORY_BYTES if keeps_history else 0
        generator = self._serve_reads(pieces)
        next(generator)
        self.read = generator.send  # unlike a function, a generator is inside its `try` from its first instruction

    def raise_pending_error(self) -> None:
        if self._error:
            raise self._error

    def read_history(self, position: int, count: int) -> bytes:
        """Return bytes that FFmpeg has read recently, or none if `position` is too far back."""
        offset = position - self._history_start
        return b"".join(self._history)[offset : offset + count] if offset >= 0 else b""

    def _serve_reads(self, pieces: Iterator[bytes]) -> Generator[bytes, int, None]:
        history_size = 0
        try:
            count = yield b""
            for piece in pieces:
                self._history.append(piece)
                history_size += len(piece)
                while history_size > self._max_history_size:
                    size = len(self._history.popleft())
                    history_size, self._history_start = history_size - size, self._history_start + size
                start = 0
                while start < len(piece):
                    data = piece[start : start + count]
                    start += len(data)
                    count = yield data
        except GeneratorExit:
            raise
        except BaseException as error:
            self._error = error
        while True:
            yield b""

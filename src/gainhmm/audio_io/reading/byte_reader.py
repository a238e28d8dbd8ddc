"""Sequential access with lookahead, identical for regular files and pipes."""

import io
import os
import stat
from typing import Any, BinaryIO

from gainhmm.audio_io.sources import make_read_error

READ_BYTES = 1 << 16
_MIN_READ_BYTES = 1 << 8  # from a regular file, so that a short header takes one read
_MAX_READ_BYTES = 1 << 20  # a size field may be corrupt, so memory is allocated only as data arrives


class ByteReader:
    """Reads `file` from its start. `size` is None unless it is a regular file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file: Any = file
        self.size = _get_regular_file_size(file)
        self.position = 0
        self._buffer = bytearray()  # the bytes from `position` on that have been taken from `file`

    def peek(self, count: int, offset: int = 0) -> bytes:
        """Return `count` bytes from `offset` past the position, or fewer at the end, without consuming them."""
        end = offset + count
        if end > len(self._buffer):
            self._fill(end)
        return bytes(self._buffer[offset:end])

    def read(self, count: int) -> bytes:
        """Consume and return `count` bytes, or fewer at the end."""
        if not self._buffer and count <= _MAX_READ_BYTES:
            data = self._read_file(count)
        else:
            data = self.peek(count)
            del self._buffer[:count]
        self.position += len(data)
        return data

    def count_available(self, limit: int) -> int:
        """Return a lower bound on the number of unread bytes, which is exact if it is less than `limit`."""
        if self.size is not None:
            return max(self.size - self.position, 0)
        self._fill(limit)
        return len(self._buffer)

    def skip_zeros(self) -> None:
        """Advance to the next byte that is not zero, or to the end."""
        while (data := self.peek(READ_BYTES)) and data[0] == 0:
            self.read(len(data) if data == bytes(len(data)) else len(data) - len(data.lstrip(b"\0")))

    def seek(self, position: int) -> None:
        """Move to `position` in a regular file."""
        if 0 <= position - self.position <= len(self._buffer):
            del self._buffer[: position - self.position]
        else:
            self._buffer.clear()
            self.file.seek(position)
        self.position = position

    def read_at(self, position: int, count: int) -> bytes:
        """Return bytes from anywhere in a regular file, without disturbing a sequential read of `file`."""
        previous = self.file.tell()
        self.file.seek(position)
        data = self._read_file(max(min(count, (self.size or 0) - position), 0))
        self.file.seek(previous)
        return data

    def _fill(self, count: int) -> None:
        if self.size is not None:
            count = min(max(count, _MIN_READ_BYTES), self.size - self.position)
        while (missing := count - len(self._buffer)) > 0 and (data := self._read_file(min(missing, _MAX_READ_BYTES))):
            self._buffer += data

    def _read_file(self, count: int) -> bytes:
        try:
            return self.file.read(count)
        except OSError as error:
            raise make_read_error(error) from error


def _get_regular_file_size(file: BinaryIO) -> int | None:
    """`file.seekable()` is no test: it is true for a pipe on Windows."""
    try:
        status = os.fstat(file.fileno())
    except io.UnsupportedOperation:  # an in-memory stream
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None

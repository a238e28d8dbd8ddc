"""Named arrays in a NumPy `.npz` file, read without pickle and in bounded time and memory."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.errors import GainHmmError

MAX_ARCHIVE_BYTES = 64 * 2**20  # five times the largest model that can be trained
MAX_MEMBER_COUNT = 256
_MAX_READ_BYTES = 2**17  # of one read: it bounds the ZIP directory, and what one call to zlib can inflate
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


class CorruptModelError(GainHmmError):
    """The file's content is not a valid model."""

    @classmethod
    def from_cause(cls, path: Path, cause: Exception) -> "CorruptModelError":
        return cls(f"{path}: corrupt, or not a gainhmm model ({' '.join(str(cause).split())[:100]}).")


class _BoundedReader(io.BufferedReader):
    """`zipfile` reads and parses a directory of any size that the file declares, in one call."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > _MAX_READ_BYTES:
            raise ValueError(f"its ZIP directory is larger than {_MAX_READ_BYTES} bytes")
        return super().read(_MAX_READ_BYTES if size is None or size < 0 else size)


def write_archive(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` atomically."""
    from gainhmm.audio_io.atomic import atomic_path

    with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_archive(path: Path) -> dict[str, NDArray[Any]]:
    """Return the file's arrays by name. Only numbers and strings are accepted."""
    try:
        file = _BoundedReader(io.FileIO(path))
    except OSError as error:
        raise GainHmmError(f"{path}: cannot be read: {error.strerror}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            _check_members(members)
            return {member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members}
    except Exception as error:  # zipfile, zlib and NumPy raise many exception types on malformed input
        raise CorruptModelError.from_cause(path, error) from error


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_MEMBER_COUNT:
        raise ValueError(f"it contains more than {MAX_MEMBER_COUNT} members")
    if sum(max(member.file_size, member.compress_size) for member in members) > MAX_ARCHIVE_BYTES:
        raise ValueError(f"it contains more than {MAX_ARCHIVE_BYTES >> 20} MB")
    if len({member.filename for member in members}) < len(members):
        raise ValueError("a member's name is repeated")
    for member in members:
        # zipfile puts no bound on what it decompresses with the other methods.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename!r} is neither stored nor deflated")
        if not member.filename.endswith(".npy"):
            raise ValueError(f"{member.filename!r} is not an array")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """The whole member is read first, so that its checksum is verified before its header is parsed."""
    content = io.BytesIO()
    with archive.open(member) as stream:
        while chunk := stream.read(_MAX_READ_BYTES):  # ends at the declared size
            content.write(chunk)
    content.seek(0)
    shape, is_fortran_order, dtype = _HEADER_READERS[np.lib.format.read_magic(content)](content)
    if dtype.kind not in "biufU" or not dtype.itemsize:
        raise ValueError(f"{member.filename!r} has the unsupported dtype {dtype}")
    data = content.getbuffer()[content.tell() :]
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{member.filename!r} has {len(data)} bytes for the shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran_order else "C")

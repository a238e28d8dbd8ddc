"""Writing a float WAV whose length is unknown at the start."""

import struct
from typing import BinaryIO

from gainhmm.audio_io.metadata.chunks import build_wav_header
from gainhmm.audio_io.samples import Samples, to_float32

_IEEE_FLOAT = 3


class FloatWavWriter:
    """Replaces the content of `file`, which must be seekable, with float32 samples."""

    def __init__(self, file: BinaryIO, rate: int, channel_count: int) -> None:
        self._file, self._frame_size, self._frame_count = file, 4 * channel_count, 0
        fields = _IEEE_FLOAT, channel_count, rate, rate * self._frame_size, self._frame_size, 32, 0
        self._chunks = [(b"fmt ", struct.pack("<HHIIHHH", *fields)), (b"fact", bytes(4))]
        file.truncate(0)
        self.write_header()

    def write(self, block: Samples) -> None:
        self._file.write(to_float32(block).ravel().data)
        self._frame_count += len(block)

    def write_header(self) -> None:
        """Complete the file. Call it after the last block."""
        data_size = self._frame_count * self._frame_size
        self._file.seek(0)
        self._file.write(
            build_wav_header(self._chunks, data_size, self._frame_count, 0, is_rf64=False, is_fixed_size=True)
        )
        self._file.flush()

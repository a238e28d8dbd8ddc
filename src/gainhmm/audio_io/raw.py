"""Headerless samples, as they are passed between programs in a pipeline."""

from functools import cache
from typing import Any

import numpy as np

from gainhmm.audio_io.samples import Samples

_DTYPES = {"s16le": "<i2", "f32le": "<f4", "mulaw": "u1", "alaw": "u1"}


class RawCodec:
    """Converts bytes to (frames, channels) and back. A frame may be split between two reads."""

    def __init__(self, format: str, channels: int) -> None:
        self._dtype, self._channels = np.dtype(_DTYPES[format]), channels
        self._tables = _build_g711_tables(format) if self._dtype.itemsize == 1 else None
        self.leftover = b""

    def decode(self, data: bytes) -> Samples:
        """Return the whole frames that `data` completes."""
        data = self.leftover + data
        end = len(data) - len(data) % (self._dtype.itemsize * self._channels)
        self.leftover = data[end:]
        samples = np.frombuffer(data[:end], self._dtype).reshape(-1, self._channels)
        return samples if self._tables is None else self._tables[0][samples]

    def encode(self, samples: Samples) -> bytes:
        """Return the bytes for samples of the dtype that `decode` returns."""
        return (samples if self._tables is None else self._tables[1][samples.view(np.uint16)]).tobytes()


@cache
def _build_g711_tables(law: str) -> tuple[Samples, Samples]:
    """From FFmpeg's codec: the int16 for each byte, and the byte for each int16's bit pattern."""
    import av

    decoder: Any = av.CodecContext.create(f"pcm_{law}", "r")
    encoder: Any = av.CodecContext.create(f"pcm_{law}", "w")
    for context in (decoder, encoder):
        context.sample_rate, context.layout, context.format = 8000, "mono", "s16"
    (decoded,) = decoder.decode(av.Packet(bytes(range(256))))
    frame = av.AudioFrame.from_ndarray(np.arange(1 << 16, dtype=np.uint16).view(np.int16)[None], "s16", "mono")
    frame.sample_rate = 8000
    return decoded.to_ndarray()[0], np.frombuffer(b"".join(map(bytes, encoder.encode(frame))), np.uint8)

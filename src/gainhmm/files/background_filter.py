"""Running a filter on a thread of its own, so that it overlaps with decoding, metering and encoding."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from gainhmm.audio_io.samples import Filter, Samples


class BackgroundFilter:
    """Wraps a filter that releases the GIL. Its output, and its errors, come one block later.

    The first block is filtered on the caller's thread, so that a short clip starts no other.
    """

    def __init__(self, inner: Filter) -> None:
        self._inner = inner
        self._pool: ThreadPoolExecutor | None = None  # its thread ends when this filter is collected
        self._pending: Future[Samples] | None = None
        self._empty_block: Samples | None = None

    def process(self, block: Samples) -> Samples:
        if self._empty_block is None:
            output = self._inner.process(block)
            self._empty_block = output[:0]
            return output
        output = self._pending.result() if self._pending else self._empty_block
        self._pool = self._pool or ThreadPoolExecutor(1, "gainhmm")
        self._pending = self._pool.submit(self._inner.process, block)
        return output

    def flush(self) -> Samples:
        if not (self._pool and self._pending):
            return self._inner.flush()
        self._pool.shutdown()
        return np.concatenate((self._pending.result(), self._inner.flush()))

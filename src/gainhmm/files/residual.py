"""Observing what a filter removes."""

from collections.abc import Callable, Sequence

from gainhmm.audio_io.sample_queue import SampleQueue
from gainhmm.audio_io.samples import Filter, Samples, to_float32

ResidualObserver = Callable[[Samples, Samples], None]  # takes a block of output, and the input minus that output


class ResidualFilter:
    """Wraps a filter, and passes its output and its residual to `observers`, as float32."""

    def __init__(self, inner: Filter, observers: Sequence[ResidualObserver]) -> None:
        self._inner, self._observers, self._input = inner, observers, SampleQueue()

    def process(self, block: Samples) -> Samples:
        self._input.append(block)
        return self._notify_observers(self._inner.process(block))

    def flush(self) -> Samples:
        return self._notify_observers(self._inner.flush())

    def _notify_observers(self, block: Samples) -> Samples:
        if len(block):
            output = to_float32(block)
            residual = to_float32(self._input.pop(len(block))) - output
            for observe in self._observers:
                observe(output, residual)
        return block

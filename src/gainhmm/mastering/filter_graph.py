"""Running one of FFmpeg's audio filters on blocks of samples."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import av.filter
import numpy as np

from gainhmm.audio_io.samples import Samples


class FilterGraph:
    """The filter `name` with `options`, for float32 audio in `layout`."""

    def __init__(self, name: str, options: str, rate: int, layout: str) -> None:
        self._rate, self._layout, self._position = rate, av.AudioLayout(layout), 0
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_abuffer(sample_rate=rate, format="flt", layout=layout, time_base=Fraction(1, rate))
        graph.link_nodes(source, graph.add(name, options), graph.add("abuffersink")).configure()

    def process(self, block: Samples) -> list[av.AudioFrame]:
        """Take (frames, channels), and return the output that is complete."""
        if len(block):
            samples = np.ascontiguousarray(block, np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(samples, "flt", self._layout)
            frame.sample_rate, frame.pts = self._rate, self._position
            self._position += len(block)
            self._graph.push(frame)
        return list(self._pull_frames())

    def flush(self) -> list[av.AudioFrame]:
        """Return the remaining output."""
        self._graph.push(None)
        return list(self._pull_frames())

    def _pull_frames(self) -> Iterator[Any]:
        try:
            while True:
                yield self._graph.pull()
        except (av.BlockingIOError, av.EOFError):
            return

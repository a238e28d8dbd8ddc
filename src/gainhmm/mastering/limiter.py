"""A true-peak limiter: FFmpeg's look-ahead limiter, run on the peak envelope instead of on oversampled audio."""

from collections.abc import Iterable, Iterator

import av
import numpy as np

from gainhmm.audio_io.sample_queue import SampleQueue
from gainhmm.audio_io.samples import Samples
from gainhmm.mastering.filter_graph import FilterGraph

# In ms. Shorter times distort low voices, and longer ones attenuate more of each syllable.
_OPTIONS = "limit=1:attack=8:release=60:level=0:latency=1"
_MIN_ENVELOPE = 0.5  # anything under the limit is equivalent, and the gain is found by a division


def limit_gains(blocks: Iterable[tuple[Samples, Samples]], ceiling: float, envelope_rate: int) -> Iterator[Samples]:
    """Take blocks of (gains, peaks), and yield the gains, reduced smoothly so that gain × peak ≤ `ceiling`."""
    graph, scales = FilterGraph("alimiter", _OPTIONS, envelope_rate, "mono"), SampleQueue()

    def convert_to_gains(frames: list[av.AudioFrame]) -> Iterator[Samples]:
        return (frame.to_ndarray()[0] * scales.pop(frame.samples) for frame in frames if frame.samples)

    for gains, peaks in blocks:
        envelope = np.maximum(gains * peaks / ceiling, _MIN_ENVELOPE).astype(np.float32)
        scales.append(gains / envelope)
        yield from convert_to_gains(graph.process(envelope[:, None]))
    yield from convert_to_gains(graph.flush())

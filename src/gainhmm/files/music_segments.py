"""Recording where a denoiser passes music through."""

import numpy as np

from gainhmm.audio_io.samples import Samples
from gainhmm.denoiser import AlignedDenoiser, Denoiser
from gainhmm.engine.analysis import VAD_UNKNOWN
from gainhmm.engine.filtering import INPUT_WEIGHT, STATISTIC_COUNT
from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.files.time_ranges import TimeRange


class MusicRecorder:
    """An `AlignedDenoiser` that appends to `segments` each range in which any channel is passed through.

    The ranges exclude their crossfades, and are complete after `flush`.
    """

    def __init__(self, denoiser: Denoiser, segments: list[TimeRange]) -> None:
        self._denoiser, self._aligned, self._segments = denoiser, AlignedDenoiser(denoiser), segments
        self._start_s: float | None = None  # of the open segment

    def process(self, block: Samples) -> Samples:
        first_hop, statistics = self._allocate_statistics(len(block))
        output = self._aligned.process(block, statistics)
        self._record_edges(first_hop, statistics)
        return output

    def flush(self) -> Samples:
        first_hop, statistics = self._allocate_statistics(self._denoiser.latency)
        output = self._aligned.flush(statistics)
        self._record_edges(first_hop, statistics)
        if self._start_s is not None:
            self._add_edge(self._aligned.frames)
        return output

    def _allocate_statistics(self, sample_count: int) -> tuple[int, Float32Array]:
        """Return the index of the next output hop, and a row for each that `sample_count` more samples complete."""
        denoiser, start = self._denoiser, self._aligned.frames
        row_count = (start + sample_count) // denoiser.hop - start // denoiser.hop
        statistics = np.full((row_count, denoiser.channels, STATISTIC_COUNT), VAD_UNKNOWN, np.float32)
        return (start - denoiser.latency) // denoiser.hop + 1, statistics

    def _record_edges(self, first_hop: int, statistics: Float32Array) -> None:
        is_music = (statistics[..., INPUT_WEIGHT] == 1).any(axis=1)
        for row in np.flatnonzero(np.diff(is_music, prepend=self._start_s is not None)):
            hop_index = first_hop + row + is_music[row]  # the weight is that of the hop's end
            self._add_edge(min(max(hop_index * self._denoiser.hop, 0), self._aligned.frames))

    def _add_edge(self, sample_index: int) -> None:
        time_s = round(float(sample_index) / self._denoiser.rate, 3)
        if self._start_s is not None and time_s > self._start_s:
            self._segments.append((self._start_s, time_s))
        self._start_s = time_s if self._start_s is None else None

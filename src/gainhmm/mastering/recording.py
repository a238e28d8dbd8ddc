"""A denoised track in temporary files, to be read any number of times with a varying, peak-limited gain."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from gainhmm.audio_io.samples import BLOCK_SAMPLES, Samples
from gainhmm.mastering.limiter import limit_gains
from gainhmm.mastering.meters import TruePeakMeter, get_segment_length

GainCurve = Callable[[Samples], Samples]  # from times in seconds to linear gains


class Recording:
    """Stores float32 samples in `audio_file`, and the true peak of each segment in `peak_file`.

    Gains are computed at the boundaries of the segments, and interpolated linearly between them.
    """

    def __init__(self, rate: int, channel_count: int, audio_file: BinaryIO, peak_file: BinaryIO) -> None:
        self.rate, self.channel_count = rate, channel_count
        self._audio_file, self._peak_file = audio_file, peak_file
        self._peak_meter, self._segment_length = TruePeakMeter(rate, channel_count), get_segment_length(rate)

    def write(self, block: Samples) -> None:
        self._audio_file.write(block.ravel().data)
        self._peak_file.write(self._peak_meter.process(block).data)

    def finish(self) -> None:
        """Call it once, after the last block."""
        self._peak_file.write(self._peak_meter.flush().data)

    def measure_true_peak(self, curve: GainCurve) -> float:
        """Return the true peak that the audio would have with `curve` and no limiter."""
        return max(float(np.max(gains * peaks)) for gains, peaks in self._read_boundaries(curve))

    def read_blocks(self, curve: GainCurve, ceiling: float) -> Iterator[Samples]:
        """Yield the audio with `curve` applied, and its true peaks limited to `ceiling`."""
        self._audio_file.seek(0)
        length = self._segment_length
        ramp = np.repeat(np.arange(length, dtype=np.float32) / length, self.channel_count)
        gains = np.zeros(0, np.float32)
        for new_gains in limit_gains(self._read_boundaries(curve), ceiling, round(self.rate / length)):
            gains = np.concatenate((gains[-1:], new_gains), dtype=np.float32)
            sample_gains = np.outer(np.diff(gains), ramp)
            sample_gains += gains[:-1, None]
            samples = np.frombuffer(self._audio_file.read(sample_gains.nbytes), np.float32)
            yield (samples * sample_gains.ravel()[: len(samples)]).reshape(-1, self.channel_count)

    def _read_boundaries(self, curve: GainCurve) -> Iterator[tuple[Samples, Samples]]:
        """Yield blocks of the gain at each boundary, and of the higher peak of the two segments that it separates."""
        self._peak_file.seek(0)
        block_length = BLOCK_SAMPLES // (self._segment_length * self.channel_count)
        start, previous_peak = 0, np.zeros(1, np.float32)
        while len(peaks := np.frombuffer(self._peak_file.read(4 * block_length), np.float32)):
            times_s = np.arange(start, start + len(peaks)) * (self._segment_length / self.rate)
            yield curve(times_s), np.maximum(peaks, np.concatenate((previous_peak, peaks[:-1])))
            start, previous_peak = start + len(peaks), peaks[-1:]

"""Finding the gain with which one recorded track, after the limiter and the encoder, has the target loudness."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gainhmm.audio_io.samples import Samples, to_float32
from gainhmm.audio_io.writing.passes import OutputTrack
from gainhmm.audio_io.writing.replay import TrackOpener
from gainhmm.mastering.meters import TruePeakMeter, measure_loudness
from gainhmm.mastering.recording import Recording

_MAX_TRUE_PEAK_DB = -1.0
_EXACT_HEADROOM_DB = 0.1  # true-peak meters differ by about this much
_LOSSY_HEADROOM_DB = 1.0  # for the encoder's overshoot; with less, more files are encoded twice
_RETRY_HEADROOM_DB = 0.3  # the overshoot differs from one encoding to the next
_MIN_PEAK_DB = -200.0
_TOLERANCE_LU = 0.3
_STEP_TOLERANCE_LU = 0.2  # of the estimated error after a step of the search, which is then not measured
_WARNING_LU = 0.5
_MAX_MAKEUP_DB = 12.0  # of gain to compensate for the limiter; more distorts, and adds little loudness
_MIN_SLOPE = 0.1  # in LU for each dB of gain
_MAX_TRIAL_COUNT = 6
_MAX_ENCODING_COUNT = 4
_LAME_GAINS = ((160_000, 192_000, 256_000), (0.95, 0.97, 1.0))  # by which it scales its input, at these bit rates


class MasteredTrack:
    """A `recording` with the leveler's gains, normalized to `target_lufs` unless that is None, and limited.

    Args:
        leveler_gains: Times in seconds, and the gains at those times in dB.
        on_block: Called for each block that is measured, so that the caller can cancel.
    """

    def __init__(
        self,
        recording: Recording,
        leveler_gains: tuple[Samples, Samples],
        target_lufs: float | None,
        output: OutputTrack,
        on_block: Callable[[], None],
    ) -> None:
        self._recording, self._target_lufs, self._output, self._on_block = recording, target_lufs, output, on_block
        self._times_s, self._leveler_gains = leveler_gains[0], 10 ** (leveler_gains[1] / 20)
        self._ceiling_db = _MAX_TRUE_PEAK_DB - (_EXACT_HEADROOM_DB if output.is_exact else _LOSSY_HEADROOM_DB)
        encoder_gain = float(np.interp(output.bit_rate, *_LAME_GAINS)) if output.codec_name == "mp3" else 1.0
        self._encoder_gain_db = _convert_to_db(encoder_gain)  # an estimate, until `revise` has measured it
        self._gain_db, self._encoding_count = 0.0, 0
        self._result_lufs: float | None = None  # of the output: predicted, or measured if its codec is not exact
        self._result_peak_db = self._ceiling_db
        if target_lufs is not None:
            self._peak_db = _convert_to_db(recording.measure_true_peak(self._compute_gains))
            # With its peak at the ceiling, the audio is as far above the meter's gate as it can be without limiting.
            self._gain_db = gain_db = self._ceiling_db - self._peak_db
            loudness_lufs = self._measure_loudness() if self._peak_db > _MIN_PEAK_DB else None
            self._gain_db = 0.0
            if loudness_lufs is not None:
                self._input_lufs = loudness_lufs - gain_db
                self._find_gain(target_lufs)

    def read_blocks(self) -> Iterator[Samples]:
        """Yield the final samples."""
        return self._recording.read_blocks(self._compute_gains, 10 ** (self._ceiling_db / 20))

    def revise(self, open_output: TrackOpener) -> bool:
        """Measure the written track if its codec is not exact. If it misses a target, adjust and return True."""
        if self._output.is_exact or self._target_lufs is None or self._result_lufs is None:
            return False
        loudness_lufs, self._result_peak_db = self._measure_output(open_output)
        self._encoding_count += 1
        error_lu = 0 if loudness_lufs is None else loudness_lufs - self._result_lufs
        self._result_lufs += error_lu
        excess_db = self._result_peak_db - (_MAX_TRUE_PEAK_DB - _EXACT_HEADROOM_DB / 2)
        if (abs(error_lu) <= _TOLERANCE_LU and excess_db <= 0) or self._encoding_count >= _MAX_ENCODING_COUNT:
            return False
        self._encoder_gain_db += error_lu
        if excess_db > 0:
            self._ceiling_db = min(self._ceiling_db, self._peak_db + self._gain_db) - excess_db - _RETRY_HEADROOM_DB
        self._find_gain(self._target_lufs)
        return True

    def get_warnings(self) -> list[str]:
        if self._target_lufs is None:
            return []
        if self._result_lufs is None:
            return ["its loudness is not normalized: it is silent, or shorter than the meter's 0.4 s"]
        warnings = []
        if abs(self._result_lufs - self._target_lufs) > _WARNING_LU:
            warnings.append(
                f"its loudness is {self._result_lufs:.1f} LUFS: {self._target_lufs:g} LUFS would need too much limiting"
            )
        if self._result_peak_db > _MAX_TRUE_PEAK_DB:
            warnings.append(f"its true peak is {self._result_peak_db:.1f} dB after encoding; raise the bit rate")
        return warnings

    def _find_gain(self, output_lufs: float) -> None:
        """Solve for the gain by the secant method. The limiter makes the loudness a concave function of it."""
        target_lufs = output_lufs - self._encoder_gain_db
        self._gain_db, result_lufs = target_lufs - self._input_lufs, target_lufs
        max_gain_db = self._gain_db + _MAX_MAKEUP_DB
        previous_gain_db = self._ceiling_db - self._peak_db  # the highest that needs no limiting
        previous_lufs = self._input_lufs + previous_gain_db
        for _ in range(_MAX_TRIAL_COUNT):
            if self._gain_db <= self._ceiling_db - self._peak_db or self._gain_db == previous_gain_db:
                break
            loudness_lufs = self._measure_loudness() or target_lufs
            slope = min(max((loudness_lufs - previous_lufs) / (self._gain_db - previous_gain_db), _MIN_SLOPE), 1)
            previous_gain_db, previous_lufs = self._gain_db, loudness_lufs
            self._gain_db = min(self._gain_db + (target_lufs - loudness_lufs) / slope, max_gain_db)
            result_lufs = loudness_lufs + slope * (self._gain_db - previous_gain_db)
            # The slope at the new gain is lower than the secant's, by about as much as that is lower than 1.
            if abs(target_lufs - loudness_lufs) * min((1 - slope) / slope, 1) <= _STEP_TOLERANCE_LU:
                break
        self._result_lufs = result_lufs + self._encoder_gain_db

    def _compute_gains(self, times_s: Samples) -> Samples:
        return np.interp(times_s, self._times_s, self._leveler_gains) * 10 ** (self._gain_db / 20)

    def _measure_loudness(self) -> float | None:
        return measure_loudness(self._report_blocks(self.read_blocks()), self._recording.rate, self._output.layout)

    def _measure_output(self, open_output: TrackOpener) -> tuple[float | None, float]:
        """Return the loudness and the true peak in dB of the decoded output."""
        with open_output() as (rate, blocks, _):
            peak_meter = TruePeakMeter(rate, self._recording.channel_count)

            def measure_peaks() -> Iterator[Samples]:
                for block in map(to_float32, self._report_blocks(blocks)):
                    peak_meter.process(block)
                    yield block
                peak_meter.flush()

            return measure_loudness(measure_peaks(), rate, self._output.layout), _convert_to_db(peak_meter.peak)

    def _report_blocks(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        for block in blocks:
            self._on_block()
            yield block


def _convert_to_db(amplitude: float) -> float:
    return max(20 * math.log10(amplitude), _MIN_PEAK_DB) if amplitude else _MIN_PEAK_DB

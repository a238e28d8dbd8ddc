"""The noise level, the speech level and the speech presence probability of each frame of a recording."""

import numpy as np

from gainhmm.denoiser import create_denoiser
from gainhmm.engine.analysis import VAD_UNKNOWN
from gainhmm.engine.filtering import STATISTIC_COUNT
from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.frame_statistics import Tracks, concatenate_tracks, convert_to_tracks
from gainhmm.options import NoiseOption, Options, PresetOption, SpeechOption, resolve_options
from gainhmm.presets import STATISTICS_PRESET
from gainhmm.samples import NATIVE_TYPE, Audio, check_audio, check_recording, get_channel_count


class StatisticsStream:
    """Gives the engine's statistics of a recording block by block, in order from frame 0.

    Each result has the shape (frame_count, STATISTIC_COUNT), or (frame_count, channels, STATISTIC_COUNT).
    """

    def __init__(self, rate: float, channel_count: int, options: Options) -> None:
        self._denoiser = create_denoiser(rate, channel_count, options)
        self.hop_s = self._denoiser.hop / self._denoiser.rate
        self._sample_count = 0
        self._channel_shape: tuple[int, ...] = () if channel_count == 1 else (channel_count,)

    def feed(self, block: Audio) -> Float32Array:
        """Return the statistics of the frames that `block` completes or, if a network looks ahead, of earlier ones."""
        audio, denoiser, start = check_audio(block), self._denoiser, self._sample_count
        first_frame, frame_stop = start // denoiser.hop, (start + len(audio)) // denoiser.hop
        statistics = np.full((frame_stop - first_frame, *audio.shape[1:], STATISTIC_COUNT), VAD_UNKNOWN, np.float32)
        denoiser._process_into(audio, np.empty(audio.shape, NATIVE_TYPE[audio.dtype]), statistics, start)
        self._sample_count, self._channel_shape = start + len(audio), audio.shape[1:]
        return statistics[max(denoiser._engine.delay_frame_count - first_frame, 0) :]

    def flush(self) -> Float32Array:
        """Return the statistics of the remaining complete frames. Call it once, after the last block."""
        denoiser = self._denoiser
        padding = denoiser._make_padding(np.dtype(np.float64), self._channel_shape)
        return self.feed(padding[: denoiser._engine.delay_frame_count * denoiser.hop])


class Tracker:
    """A `StatisticsStream` whose results are `Tracks`. The parameters are those of `Denoiser`."""

    def __init__(
        self,
        rate: float,
        channels: int = 1,
        *,
        preset: PresetOption = STATISTICS_PRESET,
        noise: NoiseOption = None,
        speech: SpeechOption = None,
    ) -> None:
        self._stream = StatisticsStream(rate, channels, resolve_options(preset, noise, speech, preserve_music=False))
        self._frame_count = 0

    def feed(self, block: Audio) -> Tracks:
        return self._convert_statistics(self._stream.feed(block))

    def flush(self) -> Tracks:
        return self._convert_statistics(self._stream.flush())

    def _convert_statistics(self, statistics: Float32Array) -> Tracks:
        start, self._frame_count = self._frame_count, self._frame_count + len(statistics)
        return convert_to_tracks(np.arange(start, self._frame_count, dtype=np.float64) * self._stream.hop_s, statistics)


def track(
    audio: Audio,
    rate: float,
    *,
    preset: PresetOption = STATISTICS_PRESET,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
) -> Tracks:
    """Return the statistics of each 16 ms frame. The keyword options are those of `Denoiser`.

    Args:
        audio: As for `denoise`.
        rate: The sample rate in Hz.
    """
    audio, _ = check_recording(audio)
    tracker = Tracker(rate, get_channel_count(audio), preset=preset, noise=noise, speech=speech)
    return concatenate_tracks([tracker.feed(audio), tracker.flush()])

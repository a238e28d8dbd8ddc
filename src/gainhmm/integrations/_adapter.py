"""Shared by the voice-agent adapters: their options, and one `Denoiser` for each stream of 16-bit frames."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gainhmm.denoiser import Denoiser, create_denoiser
from gainhmm.errors import GainHmmError
from gainhmm.frame_statistics import Tracks
from gainhmm.options import NoiseOption, Options, PresetOption, SpeechOption, resolve_options
from gainhmm.presets import AGENT_ATTENUATION_DB, STREAM_PRESET

PCM_DTYPE = np.dtype(np.int16)
MAX_DELAY_S = 0.25  # a longer delay breaks turn-taking
MAX_STREAM_COUNT = 256  # bounds memory, since Pipecat does not report that a participant has left

_logger = logging.getLogger("gainhmm")


class DenoiserPool:
    """One `Denoiser` for each stream ID, so that no stream's delayed samples or noise estimate reach another."""

    def __init__(self, denoiser_options: Options, *, enabled: bool = True) -> None:
        self.enabled = enabled
        self._denoiser_options = denoiser_options
        # By stream ID, least recently used first: (rate, channel_count, denoiser)
        self._streams: OrderedDict[Hashable, tuple[int, int, Denoiser]] = OrderedDict()
        self._has_warned = False
        self.failed_frame_count = 0

    def __contains__(self, stream_id: Hashable) -> bool:
        return stream_id in self._streams

    def process(self, stream_id: Hashable, pcm: Any, rate: int, channel_count: int) -> NDArray[np.int16] | None:
        """Denoise a buffer of interleaved int16 samples. A new `rate` or `channel_count` resets the stream.

        Returns:
            The samples, or None if the frame is invalid. Raising would end the host's audio task.
        """
        try:
            samples = np.frombuffer(pcm, PCM_DTYPE)
            if channel_count != 1:
                samples = samples.reshape(-1, channel_count)
            stream = self._streams.get(stream_id)
            if stream is None or stream[0] != rate or stream[1] != channel_count:
                stream = self._create_stream(stream_id, rate, channel_count)
            self._streams.move_to_end(stream_id)
            denoiser = stream[2]
            if denoiser.enabled != self.enabled:
                denoiser.enabled = self.enabled
            return denoiser.process(samples)
        except Exception as error:
            if not self._has_warned:  # frames arrive dozens of times a second
                _logger.warning("passing through a frame that cannot be denoised, and any like it: %s", error)
            self._has_warned = True
            self.failed_frame_count += 1
            return None

    def get_tracks(self, is_selected: Callable[[Any], bool] = lambda stream_id: True) -> Tracks | None:
        """Return the latest statistics of the most recently used stream whose ID `is_selected`, or None."""
        streams = reversed(list(self._streams.items()))
        return next((denoiser.tracks for stream_id, (_, _, denoiser) in streams if is_selected(stream_id)), None)

    def discard(self, stream_id: Hashable) -> None:
        """Drop a stream's noise estimate and delayed samples."""
        self._streams.pop(stream_id, None)
        if not self._streams:
            self._has_warned = False

    def clear(self) -> None:
        """Drop every stream."""
        self._streams.clear()
        self._has_warned = False

    def _create_stream(self, stream_id: Hashable, rate: int, channel_count: int) -> tuple[int, int, Denoiser]:
        stream = rate, channel_count, create_denoiser(rate, channel_count, self._denoiser_options)
        self._streams[stream_id] = stream
        if len(self._streams) > MAX_STREAM_COUNT:
            self._streams.popitem(last=False)
        return stream


def prepare_denoiser_options(
    warmup_rates: tuple[int, ...],
    *,
    preset: PresetOption = STREAM_PRESET,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
    max_attenuation_db: float | None = AGENT_ATTENUATION_DB,
    suppress_background_speech: bool = False,
    preserve_music: bool | None = None,
) -> Options:
    """Validate an adapter's options, and load their models.

    The kernels are loaded and the tables built at `warmup_rates`, so that the first frame does not wait for them.
    """
    options = resolve_options(preset, noise, speech, max_attenuation_db, suppress_background_speech, preserve_music)
    for rate in warmup_rates:
        denoiser = create_denoiser(rate, 1, options)
        if (delay_s := denoiser.latency / rate) > MAX_DELAY_S:
            raise GainHmmError(
                f"preset={options.preset.name!r} delays audio by {delay_s:.1f} s, and a voice agent's limit is "
                f"{MAX_DELAY_S} s; use preset={STREAM_PRESET!r}"
            )
        denoiser.process(np.zeros(rate // 10, PCM_DTYPE))
    return options

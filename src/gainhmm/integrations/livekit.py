"""A LiveKit frame processor: `AudioInputOptions(noise_cancellation=GainHmmProcessor())`."""

import asyncio
from typing import Any

from gainhmm.errors import needs_extra
from gainhmm.frame_statistics import Tracks
from gainhmm.integrations._adapter import PCM_DTYPE, DenoiserPool, prepare_denoiser_options

with needs_extra("livekit"):
    from livekit.rtc import AudioFrame, FrameProcessor


class GainHmmProcessor(FrameProcessor[AudioFrame]):
    """Denoises any number of audio streams, each with its own state.

    It takes `Denoiser`'s options, such as `noise` and `suppress_background_speech`.

    Each `rtc.AudioStream` calls its processor from one asyncio task of its own, so that task identifies the stream,
    and the stream's state is dropped when the task ends.
    """

    def __init__(self, **options: Any) -> None:
        self._pool = DenoiserPool(prepare_denoiser_options((24000, 48000), **options))
        self._stream_info: tuple[str, str, str] | None = None

    @property
    def denoising(self) -> bool:
        """Whether noise is being removed. If False, the input passes through with the same delay."""
        return self._pool.enabled

    @denoising.setter
    def denoising(self, value: bool) -> None:
        self._pool.enabled = bool(value)

    @property
    def enabled(self) -> bool:
        """Setting this sets `denoising`, but it always reads True.

        LiveKit routes frames around a processor that reads False. That would drop the denoiser's delay from the
        stream, with a click and a jump in time.
        """
        return True

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self.denoising = value

    @property
    def tracks(self) -> Tracks | None:
        """The latest statistics of the stream that sent the last frame; None if there is no stream."""
        return self._pool.get_tracks()

    @property
    def failed_frame_count(self) -> int:
        """The number of frames that could not be denoised, and passed through unchanged."""
        return self._pool.failed_frame_count

    def _process(self, frame: AudioFrame) -> AudioFrame:
        # The frame's fields are read directly: its properties would add an eighth to the time of a 10 ms frame.
        rate, channel_count, length = frame._sample_rate, frame._num_channels, frame._samples_per_channel
        pcm, byte_count = frame._data, length * channel_count * PCM_DTYPE.itemsize
        if len(pcm) != byte_count:  # a frame's buffer may be longer than its audio
            pcm = memoryview(pcm).cast("B")[:byte_count]
        task = _get_current_task()
        is_new_stream = task not in self._pool
        denoised = self._pool.process(task, pcm, rate, channel_count)
        if denoised is None:
            return frame
        if is_new_stream and task is not None:
            task.add_done_callback(self._pool.discard)
        # LiveKit's own frames are writable, and applications modify them in place.
        return AudioFrame(bytearray(denoised.data), rate, channel_count, length, userdata=frame._userdata)

    def _on_stream_info_updated(self, *, room_name: str, participant_identity: str, publication_sid: str) -> None:
        stream_info = (room_name, participant_identity, publication_sid)
        if stream_info != self._stream_info:
            self._close()
        self._stream_info = stream_info

    def _on_stream_info_cleared(self) -> None:
        self._close()

    def _close(self) -> None:
        """Reset the frames that the calling task processes itself. Other tasks' streams are still running."""
        self._pool.discard(_get_current_task())


def _get_current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no event loop is running
        return None

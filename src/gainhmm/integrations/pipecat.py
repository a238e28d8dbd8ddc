"""Pipecat adapters: a transport's audio filter, and a frame processor for a pipeline."""

import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

from gainhmm.errors import GainHmmError, needs_extra
from gainhmm.frame_statistics import Tracks
from gainhmm.integrations._adapter import DenoiserPool, prepare_denoiser_options
from gainhmm.samples import check_channels, check_rate

with needs_extra("pipecat"):
    from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
    from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, Frame, InputAudioRawFrame
    from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

_WARMUP_RATES = (16000,)
_TRANSPORT_MODULES = ("pipecat.transports.base_input", "pipecat.transports.base_output")


@dataclass(frozen=True)
class _Session:
    """A transport's state, from `start` to `stop`."""

    rate: int
    pool: DenoiserPool


class GainHmmFilter(BaseAudioFilter):
    """Denoises a transport's audio, with separate state for each transport and participant.

    It takes `Denoiser`'s options, such as `noise` and `suppress_background_speech`. A `FilterEnableFrame` disables
    or enables it for the transport that receives the frame.

    Args:
        channels: The channel count of audio that does not come directly from a transport, whose frames state theirs.
    """

    def __init__(self, *, channels: int = 1, **options: Any) -> None:
        self._channel_count = check_channels(channels)
        self._denoiser_options = prepare_denoiser_options(_WARMUP_RATES, **options)
        self._sessions: dict[FrameProcessor | None, _Session] = {}  # by transport; None for any other caller
        self._initially_enabled = True
        self._last_pool: DenoiserPool | None = None
        self.failed_frame_count = 0  # frames that could not be denoised, and passed through unchanged

    @property
    def tracks(self) -> Tracks | None:
        """The latest statistics of the stream that sent the last frame; None if there is no stream."""
        return self._last_pool.get_tracks() if self._last_pool else None

    def get_participant_tracks(self, user_id: str) -> Tracks | None:
        """Return the latest statistics of the participant `user_id`, or None if they have sent no audio."""
        results = (each.pool.get_tracks(lambda key: key[1][0] == user_id) for each in self._sessions.values())
        return next(filter(None, results), None)

    @property
    def denoising(self) -> bool:
        """Whether noise is being removed, in every transport. If False, the input passes with the same delay."""
        if not self._sessions:
            return self._initially_enabled
        return all(session.pool.enabled for session in self._sessions.values())

    @denoising.setter
    def denoising(self, value: bool) -> None:
        self._initially_enabled = bool(value)
        for session in self._sessions.values():
            session.pool.enabled = bool(value)

    async def start(self, sample_rate: int) -> None:
        transport, _ = _inspect_caller()
        if transport is None and None in self._sessions:
            raise GainHmmError("this GainHmmFilter is already started; create one for each concurrent stream")
        pool = DenoiserPool(self._denoiser_options, enabled=self._initially_enabled)
        self._sessions[transport] = _Session(check_rate(sample_rate), pool)

    async def stop(self) -> None:
        session = self._sessions.pop(_inspect_caller()[0], None)
        if session:
            session.pool.clear()
        if session and not self._sessions:
            self._initially_enabled = session.pool.enabled

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if not isinstance(frame, FilterEnableFrame):
            return
        if session := self._sessions.get(_inspect_caller()[0]):
            session.pool.enabled = bool(frame.enable)
        else:
            self.denoising = frame.enable

    async def filter(self, audio: bytes) -> bytes:
        transport, frame = _inspect_caller()
        session = self._sessions.get(transport)
        if session is None and len(self._sessions) == 1:  # a wrapper may call `start` and `filter` from other tasks
            (session,) = self._sessions.values()
        if session is None:
            self.failed_frame_count += 1
            return audio
        if getattr(frame, "audio", None) is audio:
            rate, channel_count = frame.sample_rate, frame.num_channels
        else:
            rate, channel_count = session.rate, self._channel_count
        denoised = session.pool.process((transport, _get_stream_id(frame)), audio, rate, channel_count)
        self._last_pool, self.failed_frame_count = session.pool, self.failed_frame_count + (denoised is None)
        return audio if denoised is None else denoised.tobytes()


class GainHmmFrameProcessor(FrameProcessor):
    """Denoises every `InputAudioRawFrame` in a pipeline, with separate state for each participant.

    It takes `Denoiser`'s options, and a `FilterEnableFrame` disables or enables it.
    """

    def __init__(self, *, name: str | None = None, **options: Any) -> None:
        super().__init__(name=name)
        self._pool = DenoiserPool(prepare_denoiser_options(_WARMUP_RATES, **options))

    @property
    def tracks(self) -> Tracks | None:
        """The latest statistics of the stream that sent the last frame; None if there is no stream."""
        return self._pool.get_tracks()

    def get_participant_tracks(self, user_id: str) -> Tracks | None:
        """Return the latest statistics of the participant `user_id`, or None if they have sent no audio."""
        return self._pool.get_tracks(lambda stream_id: stream_id[0] == user_id)

    @property
    def failed_frame_count(self) -> int:
        """The number of frames that could not be denoised, and passed through unchanged."""
        return self._pool.failed_frame_count

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            denoised = self._pool.process(_get_stream_id(frame), frame.audio, frame.sample_rate, frame.num_channels)
            if denoised is not None:
                frame.audio = denoised.tobytes()
        elif isinstance(frame, FilterEnableFrame):
            self._pool.enabled = bool(frame.enable)
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()
        self._pool.clear()


def _get_stream_id(frame: Frame | None) -> tuple[str | None, str | None]:
    """Return the participant, and their audio source, such as a microphone or a shared screen."""
    return getattr(frame, "user_id", None), getattr(frame, "transport_source", None)


def _inspect_caller() -> tuple[FrameProcessor | None, Any]:
    """Return the transport that is calling the filter and the frame that it is handling, or None for each.

    `BaseAudioFilter`'s methods receive neither, yet the Daily, LiveKit and Vonage transports send every participant's
    frames through one filter. With a single state, the denoiser's delay would move the end of each frame into the next
    participant's. The call stack is the only place that identifies the stream.
    """
    caller: FrameType | None = sys._getframe(2)
    while caller is not None and caller.f_globals.get("__name__") not in _TRANSPORT_MODULES:
        caller = caller.f_back
    if caller is None:
        return None, None
    variables = caller.f_locals
    owner = variables.get("self")  # a transport, or an output transport's media sender
    return owner if isinstance(owner, FrameProcessor) else getattr(owner, "_transport", None), variables.get("frame")

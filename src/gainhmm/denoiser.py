"""`Denoiser` and `denoise`: they validate the input, own the state, and call the engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from threading import RLock
from typing import Any, Literal, NoReturn, Self, get_args, overload

import numpy as np
from numpy.typing import NDArray

from gainhmm.audio_io.raw import RawCodec
from gainhmm.engine.builder import build_engine
from gainhmm.engine.filtering import STATISTIC_COUNT
from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.engine.stream import denoise_samples, denoise_samples_with_network
from gainhmm.engine.windows import WindowScheduler
from gainhmm.errors import GainHmmError
from gainhmm.frame_statistics import Tracks, convert_to_tracks
from gainhmm.options import NoiseOption, Options, PresetOption, SpeechOption, resolve_options
from gainhmm.presets import RECORDING_PRESET, STREAM_PRESET
from gainhmm.samples import (
    NATIVE_TYPE,
    SAMPLE_TYPES,
    Audio,
    check_audio,
    check_channels,
    check_rate,
    check_recording,
    check_values,
    get_channel_count,
)

Encoding = Literal["s16le", "f32le", "mulaw", "alaw"]
BytesLike = bytes | bytearray | memoryview

_TYPE_CODES = {dtype: code for code, dtype in enumerate(SAMPLE_TYPES)}
_NO_STATISTICS = np.zeros((0, 1, STATISTIC_COUNT), np.float32)
_CONCURRENT_USE_MESSAGE = "This Denoiser is in use by another thread. Create one Denoiser for each stream."


class Denoiser:
    """Denoises a stream chunk by chunk. The output is independent of the chunk sizes.

    A call to `process`, `flush` or `reset` while another thread is in one of them raises `GainHmmError`.

    Args:
        rate: The sample rate, from 8,000 to 192,000 Hz.
        channels: From 1 to 64. Channels are denoised independently.
        preset: The name of a preset, or a `Preset`.
        noise: A `NoiseModel`, or the path of one, of a noise-only recording, or of a directory of such recordings;
            or an `(audio, rate)` pair of the noise alone.
        speech: A `SpeechModel` or the path of one, instead of the bundled model.
        max_attenuation_db: The maximum attenuation in dB. 0 returns the input; the default is the preset's.
        suppress_background_speech: Whether to remove speakers who are far quieter than the primary one. In `live` and
            `best`.
        preserve_music: Whether to pass music that plays alone through. Only `best` can, and does by default.
        encoding: If given, chunks are bytes of interleaved samples in this encoding, instead of arrays.
    """

    def __init__(
        self,
        rate: float,
        channels: int = 1,
        *,
        preset: PresetOption = STREAM_PRESET,
        noise: NoiseOption = None,
        speech: SpeechOption = None,
        max_attenuation_db: float | None = None,
        suppress_background_speech: bool = False,
        preserve_music: bool | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        options = resolve_options(preset, noise, speech, max_attenuation_db, suppress_background_speech, preserve_music)
        self._initialize(rate, channels, options, encoding)

    @classmethod
    def _from_options(cls, rate: float, channels: int, options: Options) -> Self:
        denoiser = cls.__new__(cls)
        denoiser._initialize(rate, channels, options)
        return denoiser

    def _initialize(self, rate: float, channels: int, options: Options, encoding: Encoding | None = None) -> None:
        rate, self._channel_count = check_rate(rate), check_channels(channels)
        if encoding not in (None, *get_args(Encoding)):
            raise GainHmmError(f"encoding must be None or one of {get_args(Encoding)}, not {encoding!r}.")
        self._options, self._encoding = options, encoding
        if options.noise is None and options.preset.noise_source == "model":
            raise GainHmmError(
                f"The preset {options.preset.name!r} needs a noise model. "
                "Give `noise` (--noise) a model, or a recording of the noise alone."
            )
        pending_block_count = -(-options.thread_count // self.channels) if options.thread_count > 1 else 0
        self._engine = engine = build_engine(
            rate,
            options.preset,
            options.speech_model,
            options.noise,
            options.suppress_background_speech,
            options.preserve_music,
            pending_block_count,
        )
        self._residual_gain, self._enabled = options.residual_gain, True
        self._states = states = engine.create_states(self.channels)
        stream_kernel = denoise_samples_with_network if engine.record_count else denoise_samples
        self._run_kernel: Callable[..., int] = partial(
            stream_kernel.load(), engine.tables, engine.weights, states, states.shape[1], self.channels
        )
        if engine.has_windows:
            self._run_kernel = WindowScheduler(self._run_kernel, engine, states, options.thread_count)
        # Reentrant, so that a KeyboardInterrupt just after `acquire` cannot lock out the thread that it interrupts.
        self._lock = RLock()
        self._start_stream()

    @overload
    def process(self, chunk: Audio) -> Audio: ...

    @overload
    def process(self, chunk: BytesLike) -> bytes: ...

    def process(self, chunk: Any) -> Any:
        """Denoise `chunk`: an array of shape (frames,) or (frames, channels), or bytes if `encoding` was given.

        Returns:
            An array of the same shape and dtype, or as many whole frames of bytes, delayed by `latency` samples.

        Raises:
            GainHmmError: If `chunk` is invalid, for example if it contains NaN. The state is then unchanged.
        """
        # Full validation or a context manager would take about as long as denoising a 10 ms chunk.
        lock = self._lock
        if not lock.acquire(False):
            raise GainHmmError(_CONCURRENT_USE_MESSAGE)
        try:
            dtype, row_shape, type_code = self._chunk_format
            if not (
                type(chunk) is np.ndarray
                and chunk.dtype == dtype
                and chunk.shape[1:] == row_shape
                and chunk.ndim
                and type_code is not None
                and chunk.flags.c_contiguous
            ):
                return self._process_new_format(chunk)
            result = np.empty(chunk.shape, dtype)
            if self._run_kernel(_NO_STATISTICS, 0, chunk, result, type_code, len(chunk)):
                self._raise_invalid_sample(chunk)
            return result
        finally:
            lock.release()

    def flush(self) -> Any:
        """Return the last `latency` samples, with the type and channel layout of the last chunk, and reset."""
        with self._acquire_lock():
            tail = self._process_padding()
            self.reset()
            return self._codec.encode(tail) if self._codec else tail

    def reset(self) -> None:
        """Discard the buffered samples and all adapted parameters."""
        with self._acquire_lock():
            if isinstance(self._run_kernel, WindowScheduler):
                self._run_kernel.reset()
            self._engine.reset_states(self._states)
            self._start_stream()

    @property
    def rate(self) -> int:
        return self._engine.rate

    @property
    def channels(self) -> int:
        return self._channel_count

    @property
    def latency(self) -> int:
        """The number of samples by which the output lags the input."""
        return self._engine.latency

    @property
    def hop(self) -> int:
        """The number of samples from one frame to the next."""
        return self._engine.hop_length

    @property
    def enabled(self) -> bool:
        """If false, the output is the input, with the same latency. A change is crossfaded over 16 ms."""
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._enabled = bool(enabled)
        self._set_dry_gain("target_dry_gain")

    @property
    def tracks(self) -> Tracks:
        """The statistics of the latest frame. Each field has the shape (channels,)."""
        statistics = self._get_fields("filter.statistics")[:, :STATISTIC_COUNT]
        frame_index = max(self._get_fields("frame_count")[0][0] - 1 - self._engine.delay_frame_count, 0)
        return convert_to_tracks(np.full(self.channels, frame_index * (self.hop / self.rate)), statistics)

    @property
    def state_bytes(self) -> int:
        """The size of this stream's state, excluding the tables that it shares with other streams."""
        return self._states.nbytes

    def __getstate__(self) -> dict[str, Any]:
        """A copy continues the stream from the same sample, independently of the original."""
        with self._acquire_lock():
            return {
                "engine_version": denoise_samples.cache_key,
                "arguments": (self.rate, self.channels, self._options, self._encoding),
                "states": self._states.copy(),
                "attributes": {name: copy(getattr(self, name)) for name in ("_enabled", "_chunk_format", "_codec")},
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["engine_version"] != denoise_samples.cache_key:  # the kernel would misread the packed state
            raise GainHmmError("This Denoiser was pickled by another version of gainhmm, Numba or Python.")
        self._initialize(*state["arguments"])
        self._states[:] = state["states"]
        vars(self).update(state["attributes"])
        if isinstance(self._run_kernel, WindowScheduler):
            frame_count = self._get_fields("frame_count")[0][0]
            buffered_count = self._get_fields("buffered_sample_count")[0][0]
            self._run_kernel.reset(int(frame_count * self.hop + buffered_count))

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        if not self._lock.acquire(False):
            raise GainHmmError(_CONCURRENT_USE_MESSAGE)
        try:
            yield
        finally:
            self._lock.release()

    def _get_fields(self, path: str) -> NDArray[Any]:
        return self._engine.get_fields(self._states, path)

    def _start_stream(self) -> None:
        self._set_dry_gain("dry_gain", "target_dry_gain")
        self._codec = RawCodec(self._encoding, self.channels) if self._encoding else None
        dtype = self._codec.decode(b"").dtype if self._codec else np.dtype(np.float32)
        self._set_chunk_format(dtype, (self.channels,) if self.channels > 1 else ())

    def _set_dry_gain(self, *names: str) -> None:
        for name in names:
            self._get_fields(f"synthesis.{name}")[:] = self._residual_gain if self._enabled else 1

    def _set_chunk_format(self, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> None:
        self._chunk_format = dtype, row_shape, None if self._codec else _TYPE_CODES.get(dtype)

    def _process_new_format(self, chunk: Any) -> Audio | bytes:
        if not self._codec:
            return self._process_array(check_audio(chunk))
        if not isinstance(chunk, BytesLike):
            raise GainHmmError(f"With encoding={self._encoding!r}, a chunk must be bytes, not {type(chunk).__name__}.")
        codec = copy(self._codec)  # it buffers a partial frame, which an invalid chunk must not change
        result = codec.encode(self._process_array(codec.decode(bytes(chunk))))
        self._codec = codec
        return result

    def _process_array(self, audio: Audio, statistics: Float32Array = _NO_STATISTICS) -> Audio:
        result = np.empty(audio.shape, NATIVE_TYPE[audio.dtype])
        self._process_into(audio, result, statistics)
        self._set_chunk_format(audio.dtype, audio.shape[1:])
        return result.astype(audio.dtype, copy=False)

    def _process_padding(self, statistics: Float32Array = _NO_STATISTICS) -> Audio:
        dtype, row_shape, _ = self._chunk_format
        return self._process_array(self._make_padding(dtype, row_shape), statistics)

    def _process_into(
        self, audio: Audio, result: Audio, statistics: Float32Array = _NO_STATISTICS, start_index: int = 0
    ) -> None:
        """`result` and `statistics` must be C-contiguous, in native byte order: see `denoise_samples`."""
        if get_channel_count(audio) != self.channels:
            raise GainHmmError(
                f"This stream has {self.channels} channel(s), so a chunk must have the shape "
                f"(frames, {self.channels}), not {audio.shape}. If it is (channels, frames), transpose it."
            )
        audio = np.ascontiguousarray(audio, result.dtype)
        if self._run_kernel(statistics, len(statistics), audio, result, _TYPE_CODES[result.dtype], len(audio)):
            self._raise_invalid_sample(audio, start_index)

    def _raise_invalid_sample(self, audio: Audio, start_index: int = 0) -> NoReturn:
        check_values(audio, self.rate, start_index)
        raise GainHmmError("The audio was modified while it was being denoised.")

    def _make_padding(self, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> Audio:
        """Return `latency` samples at each channel's DC offset. Zeros would add a step, which is audible as a click."""
        hop_count = self.latency // self.hop
        last_row = (self._get_fields("frame_count")[0][0] - 1) % hop_count
        last_hops = self._get_fields("input_buffer.samples").reshape(self.channels, hop_count, -1)[
            :, last_row, : self.hop
        ]
        offsets = np.sort(last_hops)[:, self.hop // 2]  # unlike the mean, the median is exact in every dtype
        padding = np.empty((self.latency, *row_shape), dtype)
        padding[:] = offsets * (2.0 ** (8 * dtype.itemsize - 1) if dtype.kind == "i" else 1)
        return padding


def create_denoiser(rate: float, channels: int, options: Options) -> Denoiser:
    """Create a `Denoiser` from `options` that are already resolved."""
    return Denoiser._from_options(rate, channels, options)


class AlignedDenoiser:
    """Compensates for the latency of a new `Denoiser`: output sample n corresponds to input sample n."""

    def __init__(self, denoiser: Denoiser) -> None:
        self._denoiser = denoiser
        self._remaining_delay = denoiser.latency
        self.frames = 0  # the number of input samples per channel so far

    def process(self, block: Audio, statistics: Float32Array | None = None) -> Audio:
        """Return the next output samples. During the first `latency` samples, there are fewer than in `block`.

        Args:
            statistics: The `frame_statistics` of `denoise_samples`.
        """
        denoiser = self._denoiser
        try:
            delayed = denoiser.process(block) if statistics is None else denoiser._process_array(block, statistics)
        except GainHmmError:
            check_values(block, denoiser.rate, self.frames)  # reports the index in the stream, not in the block
            raise
        self.frames += len(block)
        return self._drop_delay(delayed)

    def flush(self, statistics: Float32Array = _NO_STATISTICS) -> Audio:
        """Return the remaining output samples. This ends the stream."""
        return self._drop_delay(self._denoiser._process_padding(statistics))

    def process_recording(self, audio: Audio, statistics: Float32Array = _NO_STATISTICS) -> Audio:
        """Equivalent to `process(audio)` followed by `flush()`, in one array. `audio` has passed `check_audio`.

        Args:
            statistics: The `frame_statistics` of `denoise_samples`.
        """
        denoiser, sample_count = self._denoiser, len(audio)
        delayed = np.empty((sample_count + denoiser.latency, *audio.shape[1:]), NATIVE_TYPE[audio.dtype])
        denoiser._process_into(audio, delayed[:sample_count], statistics)
        padding = denoiser._make_padding(delayed.dtype, audio.shape[1:])
        denoiser._process_into(padding, delayed[sample_count:], statistics[sample_count // denoiser.hop :])
        # A short view would keep a much larger buffer alive.
        return self._drop_delay(delayed).astype(audio.dtype, copy=sample_count < 16 * denoiser.latency)

    def _drop_delay(self, delayed: Audio) -> Audio:
        aligned = delayed[self._remaining_delay :]
        self._remaining_delay -= len(delayed) - len(aligned)
        return aligned


def denoise(
    audio: Audio,
    rate: float,
    *,
    preset: PresetOption = RECORDING_PRESET,
    noise: NoiseOption = None,
    speech: SpeechOption = None,
    max_attenuation_db: float | None = None,
    suppress_background_speech: bool = False,
    preserve_music: bool | None = None,
) -> Audio:
    """Denoise a recording. The keyword options are those of `Denoiser`.

    Args:
        audio: (frames,), (frames, channels) or (channels, frames), of float32, float64, int16 or int32.
        rate: The sample rate in Hz.

    Returns:
        An array with the shape, dtype and timing of `audio`.
    """
    audio, is_transposed = check_recording(audio)
    options = resolve_options(preset, noise, speech, max_attenuation_db, suppress_background_speech, preserve_music)
    result = AlignedDenoiser(create_denoiser(rate, get_channel_count(audio), options)).process_recording(audio)
    return np.ascontiguousarray(result.T) if is_transposed else result

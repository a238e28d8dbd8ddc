"""Denoising from a sound card's input to an output, through PortAudio."""

import math
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gainhmm.denoiser import Denoiser
from gainhmm.errors import GainHmmError, needs_extra

# The callback's block duration. Shorter ones cut the delay a little and wake Python more often.
BLOCK_S = 0.01
# What each device is asked to buffer. Less cuts the delay, and drops out sooner on a busy machine.
BUFFER_MS = 30.0
BUFFER_RANGE_MS = (1, 2000)
FULL_SCALE = 32768


def list_devices() -> str:
    """One line for each device, with its number; `>` marks the default input, `<` the default output, `*` both."""
    devices = _import_sounddevice().query_devices()
    if not devices:
        raise GainHmmError("no sound device was found; connect one, or start the sound server")
    return str(devices)


class LiveStream:
    """Plays an input device, denoised, on an output device for as long as its `with` block lasts.

    A device is a number from `list_devices`, a part of a name, or None for the default. `rate` defaults to the input's
    own. The other keywords are `Denoiser`'s options.
    """

    def __init__(
        self,
        *,
        input_device: int | str | None = None,
        output_device: int | str | None = None,
        rate: int | None = None,
        channels: int = 1,
        buffer_ms: float | None = None,
        **options: Any,
    ) -> None:
        self._buffer_ms = BUFFER_MS if buffer_ms is None else buffer_ms
        if not BUFFER_RANGE_MS[0] <= self._buffer_ms <= BUFFER_RANGE_MS[1]:
            raise GainHmmError(f"buffer_ms must be {BUFFER_RANGE_MS[0]} to {BUFFER_RANGE_MS[1]} ms, got {buffer_ms}")
        self._devices = _find_device(input_device, "input"), _find_device(output_device, "output")
        rate = round(self._devices[0]["default_samplerate"]) if rate is None else rate
        self.denoiser = Denoiser(rate, channels, **options)
        max_channel_count = min(self._devices[0]["max_input_channels"], self._devices[1]["max_output_channels"])
        if channels > max_channel_count:
            raise GainHmmError(
                f"{self.route} supports at most {max_channel_count} channel(s), got {channels=}; choose fewer channels"
            )
        self.denoiser.process(np.zeros((rate // 10, channels), np.int16))  # the audio thread must not load kernels
        self.denoiser.reset()
        self.dropouts = 0  # blocks for which PortAudio reported an overflow or underflow
        self._peaks = [0, 0]

    @property
    def route(self) -> str:
        return " to ".join(repr(device["name"]) for device in self._devices)

    @property
    def delay(self) -> float:
        """Seconds from input to output: the denoiser's delay, and the devices' as PortAudio estimates them."""
        return sum(self._stream.latency) + self.denoiser.latency / self.denoiser.rate

    def read_peak_levels(self) -> list[float]:
        """Return the input and output peaks since the last call, in dBFS. Raises if the stream has stopped."""
        if not self._stream.active:
            raise GainHmmError(f"the audio from {self.route} stopped; check that both devices are still connected")
        peaks, self._peaks = self._peaks, [0, 0]
        return [20 * math.log10(max(peak, 1) / FULL_SCALE) for peak in peaks]

    def __enter__(self) -> Self:
        sounddevice, rate, channels = _import_sounddevice(), self.denoiser.rate, self.denoiser.channels
        try:
            self._stream = sounddevice.Stream(
                device=[device["index"] for device in self._devices],
                samplerate=rate,
                channels=channels,
                dtype="int16",
                blocksize=round(BLOCK_S * rate),
                latency=self._buffer_ms / 1000,
                callback=self._process_block,
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise GainHmmError(
                f"cannot play {self.route} at {rate} Hz in {channels} channel(s): {error}; "
                "try other devices or another rate"
            ) from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._stream.close()

    def _process_block(
        self, input_block: NDArray[np.int16], output_block: NDArray[np.int16], frame_count: int, time: Any, status: Any
    ) -> None:
        output_block[:] = self.denoiser.process(input_block)
        if status:
            self.dropouts += 1
        peaks = self._peaks
        for i, block in enumerate((input_block, output_block)):
            peaks[i] = max(peaks[i], int(block.max()), -int(block.min()))


def _find_device(device: int | str | None, kind: str) -> dict[str, Any]:
    sounddevice = _import_sounddevice()
    try:
        return sounddevice.query_devices(device, kind)
    except (ValueError, OverflowError, sounddevice.PortAudioError) as error:
        description = f"the default {kind} device" if device is None else f"{device!r} as the {kind} device"
        reason = " ".join(str(error).split())
        raise GainHmmError(f"cannot use {description} ({reason}); choose one from `gainhmm live --list`") from error


def _import_sounddevice() -> ModuleType:
    try:
        with needs_extra("live"):
            import sounddevice
    except OSError as error:
        raise GainHmmError(
            "live audio needs the PortAudio library: install libportaudio2 (Debian, Ubuntu) or portaudio (Fedora, Arch)"
        ) from error
    return sounddevice

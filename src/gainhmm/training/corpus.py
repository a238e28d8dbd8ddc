"""From files, directories and arrays to the power spectra of their frames."""

import heapq
import logging
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.engine.stft.grid import get_hop_length, make_analysis_window
from gainhmm.errors import GainHmmError
from gainhmm.models import GRID_HZ, HOP_S
from gainhmm.paths import check_path, is_directory
from gainhmm.presets import Preset
from gainhmm.samples import (
    Audio,
    check_channels,
    check_rate,
    check_recording,
    check_values,
    get_channel_count,
    split_into_blocks,
)
from gainhmm.text import escape_unprintable

Recording = str | PathLike[str] | tuple[Audio, float]
Source = Recording | Sequence[Recording]

_CLIP_S = 20.0  # a recording is cut into clips of this length, each with its own level and noise floor
_MIN_CLIP_FRAMES = 8
_POWER_FLOOR = 1e-9  # of a bin, relative to its frame's mean power

_logger = logging.getLogger(__name__)


class _Clip(NamedTuple):
    """Ordered by `sampling_key`, and then by `position`, which is unique."""

    sampling_key: float
    position: int  # in the corpus
    power: Float32Array  # (frames, points)
    rate: int  # of the recording, up to the model's
    recording_name: str


def read_clips(source: Source, preset: Preset, max_duration_s: float, rng: np.random.Generator) -> list[Float32Array]:
    """Each clip's power, of shape (frames, points), up to the bandwidth that at least half of the audio has.

    Of more than `max_duration_s` seconds a random sample is kept, so memory does not grow with the corpus.
    """
    model_rate = 8000 if preset.ar_order else 16000
    sample_heap: list[_Clip] = []
    frame_count = 0
    for position, (name, samples, rate) in enumerate(_iterate_mono_clips(source)):
        key = rng.random()
        if frame_count * HOP_S >= max_duration_s and key < sample_heap[0].sampling_key:
            continue
        power = _compute_power_spectra(samples, rate, model_rate, hann=not preset.online_noise_estimation)
        if len(power) >= _MIN_CLIP_FRAMES:
            heapq.heappush(sample_heap, _Clip(key, position, power, min(rate, model_rate), name))
            frame_count += len(power)
            while (frame_count - len(sample_heap[0].power)) * HOP_S >= max_duration_s:
                frame_count -= len(heapq.heappop(sample_heap).power)
    return _select_bandwidth(sorted(sample_heap, key=lambda clip: clip.position)) if sample_heap else []


def _select_bandwidth(clips: list[_Clip]) -> list[Float32Array]:
    """Truncate the spectra to the median rate's bandwidth, and drop the clips that do not reach it."""
    rates = np.sort(np.repeat([clip.rate for clip in clips], [len(clip.power) for clip in clips]))
    median_rate = int(rates[len(rates) // 2])
    if other_clips := [clip for clip in clips if clip.rate != median_rate]:
        narrowest = min(other_clips, key=lambda clip: clip.rate)
        if narrowest.rate < median_rate:
            dropped_s = sum(len(clip.power) for clip in clips if clip.rate < median_rate) * HOP_S
            message = f"excluding {dropped_s:.1f} s sampled below {median_rate} Hz, such as {narrowest.recording_name}"
        else:
            message = f"most of the audio is sampled at {median_rate} Hz, so the model ends at {median_rate / 2:g} Hz"
        _logger.warning("%s", escape_unprintable(message))
    point_count = int(median_rate / 2 / GRID_HZ) + 1
    return [clip.power[:, :point_count] for clip in clips if clip.rate >= median_rate]


def require_duration(clips: list[Float32Array], min_duration_s: float, kind: str) -> None:
    """A clip's frames cover all but about one hop of it."""
    duration_s = sum(len(clip) + 2 for clip in clips) * HOP_S
    if duration_s < min_duration_s:
        raise GainHmmError(
            f"Training needs at least {min_duration_s:g} s of {kind}, and this has {duration_s:.2f} s. "
            f"Digital silence and clips under {(_MIN_CLIP_FRAMES + 2) * HOP_S:.2f} s do not count."
        )


def _compute_power_spectra(samples: Float32Array, rate: int, model_rate: int, *, hann: bool) -> Float32Array:
    """Frames that contain digital silence are dropped. Models are level-independent, so the peak is scaled to 1."""
    hop = get_hop_length(model_rate)
    count = len(samples) * model_rate // rate // hop - 1
    if count < 1 or (peak := np.abs(samples).max()) == 0:
        return np.zeros((0, hop + 1), np.float32)
    is_nonsilent = np.maximum.reduceat(
        np.diff(samples, append=samples[-1]) != 0, np.arange(count + 1) * hop * rate // model_rate
    )
    frames = sliding_window_view(soxr.resample(samples / peak, rate, model_rate), 2 * hop)[::hop][:count]
    frames = frames[is_nonsilent[:-1] & is_nonsilent[1:]]
    centered = frames - (frames @ np.hanning(2 * hop).astype(np.float32) / hop)[:, None] * (not hann)
    spectra = np.fft.rfft(centered * make_analysis_window(model_rate, hann=hann).astype(np.float32))
    power = (spectra.real**2 + spectra.imag**2).astype(np.float32)
    return power + _POWER_FLOOR * (power.mean(axis=1, keepdims=True) + _POWER_FLOOR)


def _iterate_mono_clips(source: Source) -> Iterator[tuple[str, Float32Array, int]]:
    """Yield the recording's name, a clip and its rate. Channels are taken one by one, as the denoiser takes them."""
    for name, rate, blocks in _iterate_recordings(source):
        for clip in split_into_blocks(_check_blocks(blocks, rate, name), int(_CLIP_S * rate)):
            yield from ((name, channel.astype(np.float32), rate) for channel in clip.T)


def _check_blocks(blocks: Iterable[Audio], rate: int, name: str) -> Iterator[Audio]:
    """Runs before blocks are joined, since a clip's size grows with the rate and the channel count."""
    start = 0
    for block in blocks:
        try:
            check_rate(rate)
            check_channels(block.shape[1])
            check_values(block, rate, start)
        except GainHmmError as error:
            raise GainHmmError(f"{name}: {error}") from error
        start += len(block)
        yield block


def _list_recordings(path: Path) -> list[Path]:
    from gainhmm.audio_io.directories import find_audio

    paths = find_audio(path, log_ignored=True) if is_directory(path) else [path]
    if not paths:
        raise GainHmmError(f"{path}: contains no audio files.")
    return paths


def _iterate_recordings(source: Any) -> Iterator[tuple[str, int, Iterable[Audio]]]:
    if isinstance(source, str | PathLike):
        from gainhmm.audio_io import read_blocks

        yield from ((str(path), *read_blocks(path)) for path in _list_recordings(check_path(source, "source")))
    elif isinstance(source, tuple | list) and len(source) == 2 and isinstance(source[1], int | float | np.number):
        audio, _ = check_recording(source[0])
        yield "The training audio", check_rate(source[1]), [audio.reshape(len(audio), get_channel_count(audio))]
    elif isinstance(source, tuple | list):
        for each in source:
            yield from _iterate_recordings(each)
    else:
        raise GainHmmError(
            f"source must be a file, a directory, an (audio, rate) pair or a list of these, "
            f"not {type(source).__name__}."
        )

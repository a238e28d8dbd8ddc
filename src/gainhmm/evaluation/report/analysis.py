"""One pass over a recording that computes the page's audio, spectrograms and statistics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gainhmm.audio_io.sources import prefix_errors_with_path
from gainhmm.evaluation.report.denoising import denoise_blocks
from gainhmm.evaluation.report.preview import PreviewEncoder
from gainhmm.evaluation.report.recording import Recording, Samples
from gainhmm.evaluation.report.spectrogram import Spectrogram
from gainhmm.files.job_options import JobOptions
from gainhmm.frame_statistics import Tracks, concatenate_tracks
from gainhmm.tracks import Tracker

VERSIONS = ("original", "denoised", "removed")
# Powers are compared in frames this long: short enough to fit in a pause between words.
POWER_FRAME_S = 0.032


@dataclass(frozen=True)
class Statistics:
    """The statistics of one entry of the page's channel selector."""

    tracks: Tracks  # the maximum over its channels
    power_time: NDArray[np.float64]  # (frames,)
    powers: NDArray[np.float64]  # (2, frames): of the original and of the denoised audio


@dataclass(frozen=True)
class Analysis:
    """The dictionaries have a list for each of `VERSIONS`, with an item for each of the recording's channel groups."""

    recording: Recording
    previews: dict[str, list[bytes]]
    spectrograms: dict[str, list[Spectrogram]]
    statistics: list[Statistics]  # of all channels; then of each channel group, if there are several


def analyze_recording(recording: Recording, job_options: JobOptions) -> Analysis:
    """Denoise a recording, holding only a few seconds of its samples at a time."""
    rate, groups, options = recording.rate, recording.channel_groups, job_options.options
    with prefix_errors_with_path(recording.path):
        tracker = Tracker(
            rate, len(recording.channels), preset=options.preset, noise=options.noise, speech=options.speech
        )
    encoders = {name: [PreviewEncoder(recording) for _ in groups] for name in VERSIONS}
    spectrograms = {name: [Spectrogram(rate, recording.frames, len(groups)) for _ in groups] for name in VERSIONS}
    group_starts = [group.start - recording.channels.start for group in groups]
    tracks, powers, power_times, start = [], [], [], 0
    for block, denoised_block in denoise_blocks(recording, job_options):
        tracks.append(_pool_tracks(tracker.feed(block), group_starts))
        original, denoised = _mix_groups(block, group_starts), _mix_groups(denoised_block, group_starts)
        time, block_powers = _compute_powers(np.stack([original, denoised]), rate)
        power_times.append(start / rate + time)
        powers.append(block_powers)
        start += len(block)
        for name, version in zip(VERSIONS, (original, denoised, original - denoised), strict=True):
            for samples, encoder, spectrogram in zip(version, encoders[name], spectrograms[name], strict=True):
                encoder.feed(samples)
                spectrogram.feed(samples)
    tracks.append(_pool_tracks(tracker.flush(), group_starts))
    for name in VERSIONS:
        for spectrogram in spectrograms[name]:
            spectrogram.finish()
    previews = {name: [encoder.finish() for encoder in encoders[name]] for name in VERSIONS}
    statistics = _list_statistics(concatenate_tracks(tracks), np.concatenate(power_times), np.dstack(powers))
    return Analysis(recording, previews, spectrograms, statistics)


def _mix_groups(block: Samples, group_starts: list[int]) -> Samples:
    """Return the mean of each group's channels, as (groups, frames)."""
    return np.stack([channels.mean(axis=0) for channels in np.split(block.T, group_starts[1:])])


def _pool_tracks(tracks: Tracks, group_starts: list[int]) -> Tracks:
    """Return the maximum over each group's channels, as (frames, groups)."""
    time, *fields = vars(tracks).values()
    return Tracks(time, *(np.maximum.reduceat(values, group_starts, axis=1) for values in fields))


def _compute_powers(samples: Samples, rate: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the center time and the mean power of each complete frame along the last axis of `samples`."""
    size = round(POWER_FRAME_S * rate)
    count = samples.shape[-1] // size
    frames = samples[..., : count * size].reshape(*samples.shape[:-1], count, size)
    return (np.arange(count) + 0.5) * size / rate, np.square(frames, dtype=np.float64).mean(axis=-1)


def _list_statistics(tracks: Tracks, power_time: NDArray[np.float64], powers: NDArray[np.float64]) -> list[Statistics]:
    """`tracks` has the shape (frames, groups), and `powers` has (2, groups, frames)."""
    time, *fields = vars(tracks).values()
    group_count = powers.shape[1]
    selections = [slice(None), *(slice(index, index + 1) for index in range(group_count) if group_count > 1)]
    return [
        Statistics(
            Tracks(time, *(values[:, selection].max(axis=1) for values in fields)),
            power_time,
            powers[:, selection].sum(axis=1),
        )
        for selection in selections
    ]

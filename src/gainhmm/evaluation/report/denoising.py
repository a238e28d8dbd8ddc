"""Denoising a recording block by block, with the filter of `gainhmm denoise`."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gainhmm.audio_io.sources import prefix_errors_with_path
from gainhmm.evaluation.report.recording import Recording, Samples
from gainhmm.files.job_options import JobOptions
from gainhmm.files.noise_range import train_noise_on_range
from gainhmm.files.track_filter import TrackFindings, create_track_filter
from gainhmm.text import escape_unprintable

_TRACK_NUMBER = 1
_logger = logging.getLogger(__name__)


def resolve_noise_range(recording: Recording, job_options: JobOptions) -> JobOptions:
    """Replace the noise range with a model trained on it, which the denoiser and the tracker then share."""
    if job_options.noise_range is None:
        return job_options
    options = job_options.options
    warnings: list[str] = []
    with prefix_errors_with_path(recording.path):
        noise = train_noise_on_range(recording.path, _TRACK_NUMBER, job_options.noise_range, options.preset, warnings)
    for warning in warnings:
        _logger.warning("%s", escape_unprintable(f"{recording.path}: {warning}"))
    return replace(job_options, options=replace(options, noise=noise), noise_range=None)


def denoise_blocks(recording: Recording, job_options: JobOptions) -> Iterator[tuple[Samples, Samples]]:
    """Yield each block of (frames, channels) with its denoised version."""
    channel_count = len(recording.channels)
    with prefix_errors_with_path(recording.path):
        denoiser = create_track_filter(
            recording.path, _TRACK_NUMBER, recording.rate, channel_count, job_options, TrackFindings([], [])
        )
    buffered: Samples = np.zeros((0, channel_count), np.float32)
    for block in recording.read_blocks():
        buffered, denoised = np.concatenate([buffered, block]), denoiser.process(block)
        if len(denoised):
            yield buffered[: len(denoised)], denoised
            buffered = buffered[len(denoised) :]
    with prefix_errors_with_path(recording.path):
        tail = denoiser.flush()
    yield buffered, tail

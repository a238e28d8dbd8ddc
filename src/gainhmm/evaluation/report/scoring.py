"""Scoring the start of a recording against the clean speech, before and after denoising."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gainhmm.errors import GainHmmError
from gainhmm.evaluation.report.denoising import denoise_blocks
from gainhmm.evaluation.report.recording import Recording, limit_frames, probe_recording
from gainhmm.evaluation.scores import Scores, score, score_related
from gainhmm.files.job_options import JobOptions

# The measures hold their audio in memory, and are far slower than denoising. More than two channels shorten this.
MAX_SCORED_S = 300
# Codecs pad the end of a file, so the clean one may differ in length by this much. More suggests the wrong file.
LENGTH_TOLERANCE_S = 0.1


@dataclass(frozen=True)
class ScoreComparison:
    clean_path: Path
    channels: range  # the scored channels of the noisy file, from 0
    duration_s: float  # of the scored audio
    original: Scores
    denoised: Scores


def compare_scores(noisy: Recording, clean_path: Path, job_options: JobOptions) -> ScoreComparison:
    """Score the selected channels of `noisy`; or its loudest, if the clean file has another channel count."""
    clean = probe_recording(clean_path)
    if clean.rate != noisy.rate or abs(clean.duration - noisy.duration) > LENGTH_TOLERANCE_S:
        raise GainHmmError(
            f"{clean_path} is {clean.duration:.2f} s at {clean.rate} Hz, but {noisy.path} is {noisy.duration:.2f} s at "
            f"{noisy.rate} Hz; the clean speech must have the same rate and length"
        )
    if len(clean.channels) != len(noisy.channels):
        noisy = noisy.select_channel(noisy.loudest_channel + 1)
        clean = clean.select_channel(noisy.loudest_channel + 1 if len(clean.channels) > 1 else 1)
    frame_count = min(2 * MAX_SCORED_S * noisy.rate // max(len(noisy.channels), 2), noisy.frames, clean.frames)
    reference = np.concatenate([*limit_frames(frame_count, clean.read_blocks())])
    pairs = (np.stack(pair, axis=1) for pair in denoise_blocks(noisy, job_options))
    versions = np.concatenate([*limit_frames(frame_count, pairs)])
    try:
        original = score_related(reference, versions[:, 0], noisy.rate)
    except GainHmmError as error:
        raise GainHmmError(f"cannot score {noisy.path} against {clean_path}: {error}") from error
    denoised = score(reference, versions[:, 1], noisy.rate)
    return ScoreComparison(clean_path, noisy.channels, frame_count / noisy.rate, original, denoised)

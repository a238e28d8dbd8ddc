"""Training a noise model: plain Baum-Welch on audio that has been divided by its slowly varying level."""

import math

import numpy as np

from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.engine.stft.grid import Bands
from gainhmm.models import HOP_S, NoiseModel
from gainhmm.models.autoregression import fit_ar
from gainhmm.presets import PresetOption
from gainhmm.training.clustering import cluster_frames
from gainhmm.training.corpus import Source
from gainhmm.training.em import (
    TrainingConfig,
    average_into_bands,
    compute_inverse_spectra,
    limit_blas_threads,
    run_em,
)
from gainhmm.training.preparation import prepare_training

# With one level for a whole recording the gain's variance is so large that the model absorbs speech.
_LEVEL_FRAMES = round(0.5 / HOP_S)
# The paper's system follows a changing level by its gain alone, so it needs more of the change left in the variance.
_AR_LEVEL_FRAMES = round(1.5 / HOP_S)
_PRIOR_FRAME_COUNT = 1.0  # steadies the components that a short sample gives few frames to
_MIN_VARIANCE = 0.005  # about that of the level of one frame of white noise


def _smooth_log_levels(levels: Float32Array, frame_count: int) -> Float32Array:
    window = np.ones(min(frame_count, len(levels)))
    return np.convolve(levels, window, "same") / np.convolve(np.ones(len(levels)), window, "same")


def normalize_level(power: Float32Array, bands: Bands, ar_order: int | None) -> Float32Array:
    """Divide `power` (frames, points) by its slowly varying level, in place, and return it."""
    if ar_order:
        log_levels = _smooth_log_levels(np.log(fit_ar(power, ar_order)[1]), _AR_LEVEL_FRAMES)
    else:
        weights = bands.weights[bands.weights > 0] / bands.weights.sum()
        log_levels = _smooth_log_levels(np.log(average_into_bands(bands, power)) @ weights, _LEVEL_FRAMES)
    power *= np.exp(-log_levels)[:, None].astype(np.float32)
    return power


@limit_blas_threads()
def train_noise(
    source: Source,
    *,
    states: int | None = None,
    mixtures: int | None = None,
    seed: int = 0,
    preset: PresetOption = "fast",
    progress: bool = False,
) -> NoiseModel:
    """Learn a noise model from the noise alone: a file, a directory, an `(audio, rate)` pair, or a list of these.

    The options are those of `train_speech`.
    """
    prepared = prepare_training("noise", source, states, mixtures, seed, preset)
    states, mixtures, rng = prepared.state_count, prepared.mixture_count, prepared.rng
    clips, bands, order = prepared.clips, prepared.bands, prepared.preset.ar_order
    clips = [normalize_level(power, bands, order) for power in clips]
    frames = np.concatenate(clips)
    band_frames = average_into_bands(bands, frames)
    # The median estimates a mean that bursts do not move.
    prior_spectrum = np.median(frames[:: 1 + len(frames) // 1000], axis=0) / math.log(2)
    config = TrainingConfig(states, mixtures, "rigid", order, bands, prior_spectrum, _PRIOR_FRAME_COUNT)
    model = run_em(config, clips, cluster_frames(np.log(band_frames), states, mixtures, rng), progress=progress)

    # The gain is what is left of each frame's level, after that of its best component.
    inverse_spectra, log_determinants = compute_inverse_spectra(model, bands)
    weight_sum, mean = bands.weights.sum(), model.gain_mean.ravel()
    power_ratio = band_frames @ inverse_spectra * np.exp(-mean)
    best = np.argmin(power_ratio + log_determinants + weight_sum * mean, axis=1)
    log_gains = np.log(power_ratio[np.arange(len(best)), best] / weight_sum)
    return NoiseModel(
        spectra=model.spectra * np.exp(model.gain_mean)[..., None],
        weights=model.weights,
        transitions=model.transitions,
        gain_variance=np.array(max(log_gains.var(), _MIN_VARIANCE), np.float32),
        history=model.history,
    )

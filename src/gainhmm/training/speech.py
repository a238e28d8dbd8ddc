"""Training a speech model. What matters most is that the room's noise in the recordings is not learned as speech."""

import numpy as np

from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.engine.stft.grid import UNIT_HZ
from gainhmm.models import GRID_HZ, SpeechModel
from gainhmm.presets import PresetOption
from gainhmm.training.clustering import cluster_frames
from gainhmm.training.corpus import Source
from gainhmm.training.em import TrainingConfig, average_into_bands, limit_blas_threads, run_em
from gainhmm.training.preparation import prepare_training

_HIGH_PASS_HZ = 70.0
_FLOOR_FRACTION = 0.1  # the quietest tenth of a clip is taken for its noise floor
_MIN_DYNAMIC_RANGE = 10 ** (32 / 10)  # a clip whose floor is nearer to its speech than this is left out
_SILENCE_THRESHOLD = 3.0  # a frame with less than this times the floor's power is silence
_SILENCE_POWER = 1e-7  # the power of the silence state, against that of active speech
# The white floor that AR models are trained over, against active speech. Without one, pauses vary by 20 dB from clip to
# clip, and their states learn gain priors so wide that they take in the noise. A higher one hides weak speech.
_AR_FLOOR = 10 ** (-35 / 10)
_LEVEL_WEIGHT = 0.5  # of a frame's level against its shape, when frames are first clustered


def measure_active_power(power: Float32Array) -> float:
    """The mean square of the frames that contain speech, from power spectra of shape (frames, points)."""
    frames = power.sum(axis=1) * (GRID_HZ / UNIT_HZ)
    return float(frames[frames >= 0.03 * frames.mean()].mean())


def _estimate_noise_floor(power: Float32Array) -> Float32Array:
    return power[np.argsort(power.sum(axis=1))[: max(int(_FLOOR_FRACTION * len(power)), 1)]].mean(axis=0)


def _normalize_and_select(clips: list[Float32Array]) -> list[Float32Array]:
    """High-pass each clip, bring its speech to a power of 1, and keep the clean ones, or at least the cleaner half."""
    frequencies = GRID_HZ * np.arange(clips[0].shape[1])
    for power in clips:
        power *= (1e-3 + 1 / (1 + (_HIGH_PASS_HZ / frequencies.clip(1)) ** 8)).astype(np.float32)
        power /= measure_active_power(power)
    ranges = np.array([UNIT_HZ / GRID_HZ / _estimate_noise_floor(power).sum() for power in clips])
    min_range = min(_MIN_DYNAMIC_RANGE, np.median(ranges))
    return [power for power, each in zip(clips, ranges, strict=True) if each >= min_range]


def _subtract_floor(power: Float32Array) -> None:
    """Frames that were only floor, and the clip's two ends, become true silence."""
    floor = _estimate_noise_floor(power)
    floor *= min(1, UNIT_HZ / GRID_HZ / floor.sum() / 100)  # with no pause in a clip, its floor is speech
    silent = power.sum(axis=1) < _SILENCE_THRESHOLD * floor.sum()
    silent[[0, -1]] = True
    power[:] = np.maximum(power - floor, 0.1 * power) + _SILENCE_POWER
    power[silent] = _SILENCE_POWER


@limit_blas_threads()
def train_speech(
    source: Source,
    *,
    states: int | None = None,
    mixtures: int | None = None,
    seed: int = 0,
    preset: PresetOption = "fast",
    progress: bool = False,
) -> SpeechModel:
    """Learn a speech model from clean speech: a file, a directory, an `(audio, rate)` pair, or a list of these.

    Args:
        states: The number of HMM states. The default is the preset's.
        mixtures: The number of components in each state. The default is the preset's.
        seed: Seeds the clustering and the subsampling of a large corpus.
        preset: Sets the default sizes and the kind of model. `"paper"` trains as the paper does.
        progress: Show a progress bar if stderr is a terminal.
    """
    prepared = prepare_training("speech", source, states, mixtures, seed, preset)
    preset, states, mixtures, rng = prepared.preset, prepared.state_count, prepared.mixture_count, prepared.rng
    clips, bands = _normalize_and_select(prepared.clips), prepared.bands

    with_silence = not preset.ar_order and states > 1
    for power in clips if with_silence else ():
        _subtract_floor(power)
    for power in clips if preset.ar_order else ():
        power += _AR_FLOOR
    points = np.concatenate([np.log(average_into_bands(bands, power)) for power in clips])
    level_weight = 0 if preset.speech_gain == "flat" else _LEVEL_WEIGHT
    points -= (1 - level_weight) * points.mean(axis=1, keepdims=True)
    is_nonsilent = np.concatenate([power.max(axis=1) > np.float32(_SILENCE_POWER) * with_silence for power in clips])
    labels = np.zeros(len(points), np.intp)
    labels[is_nonsilent] = with_silence * mixtures + cluster_frames(
        points[is_nonsilent], states - with_silence, mixtures, rng
    )

    prior_spectrum = np.full(clips[0].shape[1], _SILENCE_POWER)
    config = TrainingConfig(states, mixtures, preset.speech_gain, preset.ar_order, bands, prior_spectrum, 1e-3)
    return run_em(config, clips, labels, progress=progress)

"""Finding the primary speaker's speech in a recording, so that it is not learned as noise.

Babble is speech too, so a speech detector is not enough. The primary speaker's speech is also near the recording's
highest speech level, and stands out of its noise floor. The thresholds were chosen on the training speech and noise.
"""

import numpy as np
from numpy.typing import NDArray

from gainhmm.denoiser import denoise
from gainhmm.presets import STREAM_PRESET

_HOP_S = 0.016
_SMOOTHING_HOPS = 9  # about a syllable
_MARGIN_HOPS = 10  # on each side, for the weak sounds that start and end a word; more discards more noise
_PEAK_PERCENTILE = 95
_FLOOR_PERCENTILE = 10
_MAX_BELOW_PEAK_DB = 12.0  # more catches quieter words, and background speakers too
_MIN_ABOVE_FLOOR_DB = 6.0  # less catches words in louder noise, and the peaks of babble too


def detect_primary_speech(audio: NDArray[np.float32], rate: int, start: int, stop: int) -> NDArray[np.bool_]:
    """Return whether each frame of `audio[start:stop]` contains the primary speaker's speech.

    Args:
        audio: (frames, channels). The audio outside `start:stop` helps to estimate the speech level and the floor.
    """
    hop = round(_HOP_S * rate)
    speech = denoise(audio, rate, preset=STREAM_PRESET)
    input_power, speech_power, noise_power = (_compute_power(signal, hop) for signal in (audio, speech, audio - speech))
    if not input_power.any():
        return np.zeros(stop - start, bool)
    typical_noise_power = np.median(noise_power[start // hop : stop // hop + 1])
    peak_power = np.percentile(speech_power, _PEAK_PERCENTILE)
    floor_power = np.percentile(input_power[input_power > 0], _FLOOR_PERCENTILE)
    is_speech = (
        (speech_power > np.maximum(noise_power, typical_noise_power))
        & (speech_power > peak_power * 10 ** (-_MAX_BELOW_PEAK_DB / 10))
        & (input_power > floor_power * 10 ** (_MIN_ABOVE_FLOOR_DB / 10))
    )
    return np.repeat(_sum_window(is_speech, 2 * _MARGIN_HOPS + 1) > 0, hop)[start:stop]


def _compute_power(signal: NDArray[np.float32], hop: int) -> NDArray[np.float64]:
    """Return each hop's variance, summed over the channels and smoothed. Unlike the mean square, it ignores DC."""
    padded = np.pad(signal, ((0, -len(signal) % hop), (0, 0)), "edge")
    power = padded.reshape(-1, hop, signal.shape[1]).var(axis=1).sum(axis=1, dtype=float)
    return _sum_window(power, _SMOOTHING_HOPS) / _sum_window(np.ones(len(power)), _SMOOTHING_HOPS)


def _sum_window(values: NDArray[np.float64] | NDArray[np.bool_], length: int) -> NDArray[np.float64]:
    """Return the sums over a centered window of odd `length`."""
    return np.convolve(np.pad(values.astype(float), length // 2), np.ones(length), "valid")

"""`Tracks`: the engine's per-frame statistics, in the units of the public API."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gainhmm.engine.filtering import NOISE_POWER, SPEECH_POWER, SPEECH_PROBABILITY

_MIN_POWER = 1e-20  # reported for digital silence, as −200 dB


@dataclass(frozen=True)
class Tracks:
    """Per-frame statistics, of shape (frames,) or (frames, channels). `time` is always (frames,).

    Levels include the whole signal in the presets with a network, and the signal up to 8 kHz in the others.
    """

    time: NDArray[np.float64]  # of each frame's center, in seconds
    noise_level: NDArray[np.float32]  # dB re full scale
    speech_level: NDArray[np.float32]  # dB re full scale, over about the last second of speech; constant in pauses
    speech_probability: NDArray[np.float32]

    @property
    def snr(self) -> NDArray[np.float32]:
        """`speech_level` minus `noise_level`, in dB."""
        return self.speech_level - self.noise_level


def convert_to_tracks(time_s: NDArray[np.float64], statistics: NDArray[np.float32]) -> Tracks:
    """Convert the engine's `statistics`, of shape (..., STATISTIC_COUNT), for the frames at `time_s`."""
    levels_db = 10 * np.log10(statistics.clip(_MIN_POWER))
    probability = statistics[..., SPEECH_PROBABILITY].clip(0, 1)
    return Tracks(time_s, levels_db[..., NOISE_POWER], levels_db[..., SPEECH_POWER], probability)


def concatenate_tracks(parts: list[Tracks]) -> Tracks:
    return Tracks(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

"""The primary speaker's level, and the network inputs that ask for the suppression of speakers far below it."""

import math
from dataclasses import dataclass

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros

SPEAKER_FEATURE_COUNT = LANES  # the three below, and zeros
SUPPRESS_BACKGROUND, SPEECH_BELOW_SPEAKER, POWER_BELOW_SPEAKER = range(3)
_ATTACK_S, _RELEASE_S = 0.32, 32 / 3  # time constants of the peak follower; trained weights depend on them


@dataclass(frozen=True)
class SpeakerTuning:
    # Raises the primary speaker's level in the features. Higher removes louder background speech, and quiet words too.
    speaker_margin_db: float = 8.0


@dataclass
class SpeakerLevel:
    smoothed_speech_power: float
    peak_speech_power: float
    features: Float32Array  # (SPEAKER_FEATURE_COUNT,): all zero unless background speech is suppressed


def create_speaker_level() -> SpeakerLevel:
    return SpeakerLevel(0, 0, allocate_zeros(SPEAKER_FEATURE_COUNT))


@step
def update_speaker_level(
    tuning: SpeakerTuning, hop_s: float, speech_power: float, frame_power: float, state: SpeakerLevel
) -> None:
    """`speech_power` is the HMM's estimate of the frame's speech, `frame_power` the input. Both are mean squares."""
    state.smoothed_speech_power += hop_s / _ATTACK_S * (speech_power + 1e-30 - state.smoothed_speech_power)
    peak = max(state.smoothed_speech_power, (1 - hop_s / _RELEASE_S) * state.peak_speech_power)
    state.peak_speech_power = peak
    peak *= math.exp(tuning.speaker_margin_db * math.log(10) / 10)
    state.features[SUPPRESS_BACKGROUND] = 1
    state.features[SPEECH_BELOW_SPEAKER] = 0.5 * max(math.log(state.smoothed_speech_power / peak), -8.0)
    state.features[POWER_BELOW_SPEAKER] = 0.5 * min(max(math.log((frame_power + 1e-30) / peak), -10.0), 4.0)

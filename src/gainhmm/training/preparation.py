"""What `train_noise` and `train_speech` do first: validate the arguments, and read the audio."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from gainhmm.engine.runtime.memory import Float32Array
from gainhmm.engine.stft.grid import Bands
from gainhmm.errors import GainHmmError
from gainhmm.models.hmm import MAX_SHAPE
from gainhmm.presets import Preset, PresetOption, find_preset
from gainhmm.training.corpus import Source, read_clips, require_duration
from gainhmm.training.em import make_training_bands

# The minimum duration of the audio, and the duration beyond which it is subsampled.
DURATION_LIMITS_S = {"noise": (0.25, 1800.0), "speech": (2.0, 5400.0)}


@dataclass(frozen=True)
class TrainingInput:
    preset: Preset
    state_count: int
    mixture_count: int
    rng: np.random.Generator
    clips: list[Float32Array]  # power spectra, each of shape (frame_count, point_count)
    bands: Bands


def prepare_training(
    kind: Literal["noise", "speech"], source: Source, states: Any, mixtures: Any, seed: Any, preset: PresetOption
) -> TrainingInput:
    """The parameters after `kind` are those of `train_speech`."""
    preset = find_preset(preset)
    states = getattr(preset, f"{kind}_states") if states is None else states
    mixtures = getattr(preset, f"{kind}_mixtures") if mixtures is None else mixtures
    for name, value, low, high in (
        ("states", states, 1, MAX_SHAPE[0]),
        ("mixtures", mixtures, 1, MAX_SHAPE[1]),
        ("seed", seed, 0, 2**63),
    ):
        if not (isinstance(value, Integral) and low <= int(value) <= high):
            raise GainHmmError(f"`{name}` must be an integer from {low} to {high}, not {value!r}.")
    rng, (min_duration_s, max_duration_s) = np.random.default_rng(seed), DURATION_LIMITS_S[kind]
    clips = read_clips(source, preset, max_duration_s, rng)
    require_duration(clips, min_duration_s, kind)
    return TrainingInput(preset, states, mixtures, rng, clips, make_training_bands(clips[0].shape[1], preset))

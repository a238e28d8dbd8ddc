"""The paper's four noises. Each has a training segment, and a disjoint segment that is added to the speech."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.errors import GainHmmError
from gainhmm.evaluation.measures import is_silent
from gainhmm.paper.narrowband import RATE
from gainhmm.paper.published import SNR_DB
from gainhmm.paper.utterances import list_audio_files, read_narrowband

MIN_DURATION_S = 5.0
TRAINING_S = 20.0  # taken from the start of a single recording, or half of it if that is less
CROSSFADE_S = 0.25  # at a loop boundary; a longer one is less audible, but doubles the talker count for longer
MODULATION_PERIOD_S = 2.0
MODULATION_DEPTH = 0.6  # not in the paper; this gives its step in noisy segmental SNR from white to white-2
_FILE_NAME_PATTERNS = {"white": "white", "traffic": "traffic|highway", "babble": "babble"}

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Noise:
    training: Float64Array
    added: Float64Array  # as long as the speech, and scaled to the input SNR


def find_noises(directory: Path, overrides: Mapping[str, Sequence[Path]]) -> dict[str, list[Path]]:
    """Return the paths of each noise: its `overrides`, or else the files in `directory` that are named after it."""
    paths = list_audio_files(directory, "recordings named babble and traffic, such as babble.wav")
    paths_by_kind = {}
    for kind, pattern in _FILE_NAME_PATTERNS.items():
        matching_paths = [
            path for path in paths if re.fullmatch(rf"({pattern})([-_ ]?\d+|[-_ ][a-z])?", path.stem, re.IGNORECASE)
        ]
        paths_by_kind[kind] = list(overrides.get(kind) or matching_paths)
        if not paths_by_kind[kind] and kind != "white":
            raise GainHmmError(
                f"{directory} has no recording of {kind}. Put one of at least {MIN_DURATION_S:g} s there, "
                f"named like {kind}.wav, or give it with --{kind}."
            )
    return paths_by_kind


def make_noises(
    recordings: Mapping[str, Sequence[Path]], speech: Float64Array, snr_db: float = SNR_DB, seed: int = 0
) -> dict[str, Noise]:
    """Return the noises in the order of Table 1. White noise is synthesized if there is no recording of it."""
    segments = {kind: _split_noise(kind, paths, len(speech), seed) for kind, paths in recordings.items()}
    training, added = segments["white"]
    segments["white-2"] = training * make_envelope(len(training)), added * make_envelope(len(added))
    power = np.mean(speech**2) * 10 ** (-snr_db / 10)
    return {kind: Noise(train, test * np.sqrt(power / np.mean(test**2))) for kind, (train, test) in segments.items()}


def make_envelope(sample_count: int) -> Float64Array:
    """Return the amplitude envelope of white-2."""
    return 1 + MODULATION_DEPTH * np.sin(2 * np.pi * np.arange(sample_count) / (MODULATION_PERIOD_S * RATE))


def loop_noise(noise: Float64Array, sample_count: int) -> Float64Array:
    """Return `sample_count` samples of `noise`, repeated as needed with an equal-power crossfade."""
    if len(noise) >= sample_count:
        return noise[:sample_count]
    fade_length = round(CROSSFADE_S * RATE)
    angles = np.pi / 2 * (np.arange(fade_length) + 0.5) / fade_length
    cycle = np.concatenate(
        [noise[-fade_length:] * np.cos(angles) + noise[:fade_length] * np.sin(angles), noise[fade_length:-fade_length]]
    )
    return np.concatenate([noise[:-fade_length], np.resize(cycle, sample_count - len(noise) + fade_length)])


def _split_noise(kind: str, paths: Sequence[Path], sample_count: int, seed: int) -> tuple[Float64Array, Float64Array]:
    """Return the training segment, and a test segment of `sample_count` other samples."""
    if not paths:
        rng = np.random.default_rng(seed)
        return rng.standard_normal(round(TRAINING_S * RATE)), rng.standard_normal(sample_count)
    first, *others = map(_read_noise, paths)
    if any(np.array_equal(first, other) for other in others):
        raise GainHmmError(f"{paths[0]} is given twice as {kind}. The training and test noise must differ.")
    split_index = 0 if others else min(round(TRAINING_S * RATE), len(first) // 2)
    training, added = np.concatenate([first[:split_index], *others]), loop_noise(first[split_index:], sample_count)
    if is_silent(training) or is_silent(added):
        raise GainHmmError(f"{paths[0]}: the {kind} noise is silent in its training segment or its test segment.")
    source = ", ".join(map(str, paths[1:])) or f"its first {split_index / RATE:.1f} s"
    _logger.info("%s: mixing in %s, training on %s.", kind, paths[0], source)
    return training, added


def _read_noise(path: Path) -> Float64Array:
    samples = read_narrowband(path)
    if len(samples) < MIN_DURATION_S * RATE:
        raise GainHmmError(
            f"{path} is {len(samples) / RATE:.2f} s long. A noise must be at least {MIN_DURATION_S:g} s, "
            "so that one part can train its model and another be mixed in."
        )
    return samples

"""The audio and the settings that every part of the speed benchmark shares."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import gainhmm
from benchmarks import sets
from benchmarks.sets import Audio

SECONDS = 60
CHUNK_S = 0.02


@dataclass(frozen=True)
class SpeedConfig:
    data: Path
    presets: tuple[str, ...]
    rounds: int

    def audio(self, rate: int, seconds: int = SECONDS) -> Audio:
        """Noisy speech that fills the band of this rate: the test mixtures, end to end."""
        cases = sets.load_set(self.data, "fullband" if rate > 16000 else "mixtures")
        joined = np.concatenate([case.noisy for case in cases])[: (seconds + 1) * cases[0].rate]
        return sets.resample(joined, cases[0].rate, rate)[: seconds * rate]

    @cached_property
    def noise(self) -> tuple[Audio, int]:
        """A minute of noise."""
        audio, rate = sets.read_mono(self.data / "noise/test/highway.mp3")
        return sets.resample(audio[: SECONDS * rate], rate, 16000), 16000

    @cached_property
    def noise_model(self) -> "gainhmm.NoiseModel":
        return gainhmm.train_noise(self.noise)


def split_into_chunks(audio: np.ndarray, rate: int) -> list[np.ndarray]:
    return list(audio.reshape(-1, round(CHUNK_S * rate)))


def format_real_time_factor(seconds: float, audio_s: float = SECONDS) -> str:
    return f"{audio_s / seconds:,.0f}"

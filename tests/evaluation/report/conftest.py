import numpy as np
import pytest
import soundfile

RATE = 16000


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """A directory with clean.wav and noisy.wav: 8 s of sung vowels, in the odd seconds, and noise at −40 dBFS."""
    directory = tmp_path_factory.mktemp("talk")
    time = np.arange(8 * RATE) / RATE
    phase = 2 * np.pi * np.cumsum(130 + 25 * np.sin(7 * time)) / RATE
    vowel = sum(np.sin(k * phase) / (1 + (k / 5) ** 2) for k in range(1, 30))
    clean = 0.08 * vowel * (time % 2 > 1) * np.sin(2 * np.pi * time) ** 2
    soundfile.write(directory / "clean.wav", clean, RATE, "FLOAT")
    soundfile.write(directory / "noisy.wav", clean + np.random.default_rng(0).normal(0, 0.01, len(time)), RATE, "FLOAT")
    return directory

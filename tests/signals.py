"""Test signals, and measurements of them."""

from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

RATE = 16000
ONLINE_PRESETS = ["fast", "live", "best"]


def make_noise(length, *, seed=0, level=0.01, color=0.8):
    """Gaussian noise through a one-pole low-pass filter with its pole at `color`, and a root mean square of `level`."""
    x = signal.lfilter([1], [1, -color], np.random.default_rng(seed).standard_normal(length + 100))[100:]
    return (level * np.sqrt(1 - color**2) * x).astype(np.float32)


def make_vowel(seconds, *, pitch=130.0, rate=RATE, level=0.05, formants=(700, 1200, 2600)):
    """Glottal pulses with a little vibrato, through three formants."""
    time = np.arange(int(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.01 * np.sin(2 * np.pi * 5 * time))) / rate
    x = sum(np.cos(k * phase) / k for k in range(1, int(3800 / pitch)))
    for formant in formants:
        radius = np.exp(-np.pi * 110 / rate)
        x = signal.lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * formant / rate), radius**2], x)
    x *= signal.windows.tukey(len(x), min(0.06 / seconds, 1))
    return (level * x / x.std()).astype(np.float32)


def make_syllables(seconds, *, rate=RATE, seed=0):
    """Vowels and pauses in turn: enough like speech to exercise the engine, with no recording."""
    rng, parts = np.random.default_rng(seed), []
    while sum(map(len, parts)) < seconds * rate:
        parts.append(np.zeros(int(rng.uniform(0.1, 0.3) * rate), np.float32))
        formants = rng.uniform([300, 1000, 2400], [800, 2000, 3000])
        parts.append(make_vowel(rng.uniform(0.12, 0.3), pitch=rng.uniform(100, 220), rate=rate, formants=formants))
    return np.concatenate(parts)[: int(seconds * rate)]


def make_noisy_syllables(seconds, *, rate=RATE, seed=0):
    clean = make_syllables(seconds, rate=rate, seed=seed)
    return clean + make_noise(len(clean), seed=seed)


def make_voiced_bursts(seconds, rate=RATE):
    """Voiced bursts with pauses between them, which PESQ detects as utterances: two a second."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * (130 * time + 3 * np.sin(2 * time))
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 25))
    return 0.2 * voice * np.sqrt(np.sin(2 * np.pi * 2 * time).clip(0))


def add_white_noise(clean, level=0.01, seed=0):
    return clean + level * np.random.default_rng(seed).standard_normal(clean.shape)


def measure_level_db(x):
    return 10 * np.log10(np.mean(np.square(x, dtype=float)) + 1e-30)


def measure_gain_db(clean, result):
    """The gain with which `clean` is present in `result`."""
    return 20 * np.log10(abs(np.dot(clean, result.astype(float))) / np.dot(clean, clean.astype(float)))


def read_real_speech():
    """Return one sentence at RATE, with no pause before or after it.

    It is from a LibriVox reading of "Sense and Sensibility", which is in the public domain, by way of Debian's
    pocketsphinx-testdata.
    """
    return soundfile.read(Path(__file__).with_name("speech.flac"), dtype="float32")[0]

"""Synthetic speech and noise, laid out as the commands expect them."""

import base64
import io

import numpy as np
import soundfile
from scipy.signal import lfilter

RATE = 8000


def make_vowel(sample_count, period, formants=(500, 1500, 2500)):
    """Return an exactly periodic signal with a mean square of 1. `period` is in samples."""
    harmonics = np.arange(1, int(0.42 * period))[:, None] / period
    amplitudes = sum(1 / (1 + ((harmonics * RATE - formant) / 120) ** 2) * 500 / formant for formant in formants)
    x = np.sum(amplitudes * np.cos(2 * np.pi * harmonics * np.arange(sample_count)), axis=0)
    return x / x.std()


def make_sentence(seed, syllable_count=4):
    """Return 0.3 s for each syllable, with a pause of 0.2 s at both ends."""
    rng = np.random.default_rng(seed)
    formants = rng.uniform((300, 1000, 2200), (800, 2000, 3000), (syllable_count, 3))
    signals = [
        make_vowel(2400, rng.uniform(40, 80), each) * np.hanning(2400) * rng.uniform(0.3, 1) for each in formants
    ]
    x = np.pad(np.concatenate(signals), 1600)
    return 0.08 * (x + 0.003 * rng.standard_normal(len(x)))


def make_noise(duration_s, pole=0.0, seed=0):
    x = lfilter([1], [1, -pole], np.random.default_rng(seed).standard_normal(round(duration_s * RATE)))
    return 0.02 * x / x.std()


def write_audio(path, x, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, x, rate, **options)
    return path


def write_corpus(root):
    """Return the directories of training speech, test speech and noise."""
    for index in range(16):
        write_audio(root / "training" / f"{index:02}.wav", make_sentence(100 + index))
        write_audio(root / "test" / f"{index:02}.wav", make_sentence(index, syllable_count=2))
    write_audio(root / "noise" / "traffic.wav", make_noise(6, 0.9))
    write_audio(root / "noise" / "babble.wav", make_noise(6, 0.6))
    return [root / "training", root / "test", root / "noise"]


def decode_data_url(url):
    return soundfile.read(io.BytesIO(base64.b64decode(url.split(",")[1])))[0]


def measure_level_db(x):
    return 10 * np.log10(np.mean(np.square(x)))

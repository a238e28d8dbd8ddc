"""Small AR models with known parameters, and audio drawn from them."""

import numpy as np
from scipy import signal

from gainhmm import NoiseModel, SpeechModel


def make_resonance(frequency_hz, radius):
    return np.array([1, -2 * radius * np.cos(2 * np.pi * frequency_hz / 8000), radius**2])


def compute_ar_spectrum(polynomial):
    return np.abs(signal.freqz(1, polynomial, 129, include_nyquist=True)[1]) ** 2


SPEECH_POLYNOMIALS = [make_resonance(*each) for each in ((400, 0.9), (900, 0.9), (1800, 0.85), (3000, 0.85))]
SPEECH = SpeechModel(
    spectra=np.reshape([compute_ar_spectrum(each) for each in SPEECH_POLYNOMIALS], (2, 2, -1)),
    weights=[[0.6, 0.4], [0.3, 0.7]],
    transitions=[[0.9, 0.1], [0.2, 0.8]],
    gain_mean=[[-1, -1], [-2.5, -2.5]],
    gain_variance=[[1, 1], [2, 2]],
)
NOISE = NoiseModel(
    spectra=np.reshape([compute_ar_spectrum([1, a]) for a in (-0.5, -0.2, 0.1, 0.4)], (2, 2, -1)),
    weights=[[0.5, 0.5], [0.8, 0.2]],
    transitions=[[0.95, 0.05], [0.3, 0.7]],
    gain_variance=0.1,
)


def draw_ar_signal(polynomials, log_gains, length, rng):
    """`length` samples of each AR process in turn, each with its own excitation variance."""
    return np.concatenate(
        [
            np.exp(gain / 2) * signal.lfilter([1], polynomial, rng.standard_normal(length + 100))[100:]
            for polynomial, gain in zip(polynomials, log_gains, strict=True)
        ]
    )


def draw_noisy_speech(segment_count, seed=0):
    """At 8 kHz: 64 ms of noise, and then segments of the known speech in it."""
    rng = np.random.default_rng(seed)
    polynomials = [SPEECH_POLYNOMIALS[i] for i in rng.integers(4, size=segment_count)]
    clean = draw_ar_signal(polynomials, np.r_[-30, rng.normal(-1, 0.7, segment_count - 1)], 512, rng)
    return 0.05 * (clean + draw_ar_signal([[1, -0.3]], [-2.5], len(clean), rng))

"""From recorded speech to a clean target: measure its noise floor and its reverberation, and remove the floor."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

_HOP_S = 0.016
_SPEECH_BINS = slice(6, 128)  # 190 Hz to 4 kHz
_FLOOR_FRACTION = 0.08  # of the frames: the quietest, which give the floor's spectrum
_OVERSUBTRACTION = 4.0  # of the floor from the smoothed power; less leaves musical noise, more removes breaths
_DECAY_FRAMES = 3


@dataclass(frozen=True)
class CleanedSpeech:
    audio: np.ndarray
    dynamic_range_db: float  # of the louder half of the frames over the floor, before cleaning
    decay_db: float  # how far the level falls in 48 ms at the most abrupt offsets; reverberation lowers it


def clean_speech(audio: np.ndarray, rate: int) -> CleanedSpeech:
    hop = round(rate * _HOP_S)
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    padded = np.pad(audio - audio.mean(), (hop, hop + -len(audio) % hop))
    spectra = fft.rfft(sliding_window_view(padded, 2 * hop)[::hop] * window)
    power = spectra.real**2 + spectra.imag**2
    levels = power[:, _SPEECH_BINS].sum(axis=1) + 1e-12

    order = np.argsort(levels)
    nonsilent = order[levels[order] > 1e-8 * levels.max()]
    quietest = nonsilent[: max(int(_FLOOR_FRACTION * len(nonsilent)), 3)]
    smoothed = ndimage.uniform_filter(power, 3).clip(1e-20)
    floor = ndimage.uniform_filter1d(power[quietest].mean(axis=0), 3)
    gain = (1 - _OVERSUBTRACTION * floor / smoothed).clip(0)
    gain = ndimage.uniform_filter(gain, 3)
    # A frame with no bin clearly above the floor is a pause.
    activity = ndimage.maximum_filter1d(ndimage.uniform_filter1d(gain, 9, axis=1).max(axis=1), 5)
    gain *= ndimage.uniform_filter1d((4 * activity - 1).clip(0, 1), 3)[:, None]

    frames = fft.irfft(spectra * np.sqrt(gain.clip(0))) * window
    cleaned = (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(audio)]
    levels_db = 10 * np.log10(levels)
    loud = levels_db[:-_DECAY_FRAMES] > np.percentile(levels_db, 95) - 20
    return CleanedSpeech(
        cleaned,
        float(10 * np.log10(levels[order[len(order) // 2 :]].mean() / levels[quietest].mean())),
        float(np.percentile((levels_db[:-_DECAY_FRAMES] - levels_db[_DECAY_FRAMES:])[loud], 97)),
    )


def measure_bandwidth(audio: np.ndarray, rate: int) -> float:
    """Return the highest frequency, in Hz, at which the mean spectrum is within 65 dB of its peak."""
    frames = audio[: len(audio) // 512 * 512].reshape(-1, 512) * np.hanning(512).astype(np.float32)
    spectrum = np.square(np.abs(fft.rfft(frames))).mean(axis=0)
    return float(np.flatnonzero(spectrum >= 10**-6.5 * spectrum.max())[-1] * rate / 512)

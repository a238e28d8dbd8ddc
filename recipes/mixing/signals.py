"""Random signals and filters that the mixer's parts share. Signals are mono float32."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from recipes.corpus.reader import Clip

_RESPONSE_POINTS = 1025
_CROSSFADE_S = 0.03


def normalize_power(signal: np.ndarray) -> np.ndarray:
    """Scale to a mean square of 1."""
    return (signal / np.float32(np.sqrt(np.mean(np.square(signal)) + 1e-20))).astype(np.float32, copy=False)


def db_to_gain(db: Any) -> Any:
    return np.exp(np.float32(db) * np.float32(np.log(10) / 20))


def compute_stft(signal: np.ndarray, hop: int) -> np.ndarray:
    """Return (frames, hop + 1), with a sine window. `invert_stft` undoes it."""
    padded = np.pad(signal, (hop, hop + -len(signal) % hop))
    return fft.rfft(sliding_window_view(padded, 2 * hop)[::hop] * _make_sine_window(hop))


def invert_stft(spectra: np.ndarray, length: int) -> np.ndarray:
    hop = spectra.shape[1] - 1
    frames = fft.irfft(spectra) * _make_sine_window(hop)
    return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[:length]


@cache
def _make_sine_window(hop: int) -> np.ndarray:
    return np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))


class SignalGenerator:
    """A random generator and a sample rate. A *response* is a filter's gain at each of `frequencies`."""

    def __init__(self, rng: np.random.Generator, rate: int) -> None:
        self.rng, self.rate = rng, rate
        self.frequencies = np.linspace(0, rate / 2, _RESPONSE_POINTS)
        self._octaves = np.log2((self.frequencies + 20) / 1000)

    def draw_bool(self, probability: float) -> bool:
        return self.rng.random() < probability

    def draw_log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def draw_length(self, low_s: float, high_s: float) -> int:
        return int(self.rate * self.draw_log_uniform(low_s, high_s))

    def draw_item(self, items: Sequence[Any]) -> Any:
        return items[self.rng.integers(len(items))]

    def draw_weighted(self, weights: dict[Any, float]) -> Any:
        cumulative = np.cumsum(list(weights.values()))
        return list(weights)[np.searchsorted(cumulative, self.rng.random() * cumulative[-1])]

    def make_white_noise(self, length: int) -> np.ndarray:
        return self.rng.standard_normal(length, np.float32)

    def make_times(self, length: int) -> np.ndarray:
        return np.arange(length, dtype=np.float32) / np.float32(self.rate)

    def make_random_curve(self, length: int, knots_per_s: float) -> np.ndarray:
        """Return a piecewise linear curve through standard normal knots."""
        step = max(int(self.rate / knots_per_s), 1)
        knots = self.make_white_noise(length // step + 3)
        if step > length:
            return np.linspace(knots[0], knots[0] + (knots[1] - knots[0]) * length / step, length, dtype=np.float32)
        ramps = knots[:-1, None] + np.diff(knots)[:, None] * (np.arange(step, dtype=np.float32) / step)
        return ramps.ravel()[self.rng.integers(step) :][:length]

    def make_periodic(self, pitch_hz: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """Return the harmonics with complex `amplitudes`, from the first up to Nyquist, that follow `pitch_hz`."""
        count = max(int(0.49 * self.rate / pitch_hz.max()), 1)
        table = fft.irfft(np.concatenate([[0], amplitudes[:count]]), 2**16).astype(np.float32)
        return normalize_power(table)[(np.cumsum(pitch_hz, dtype=float) * (2**16 / self.rate)).astype(np.intp) & 65535]

    def read_excerpt(self, clips: Sequence[Clip], length: int, speed: float = 1, *, from_start=False) -> np.ndarray:
        """Return `length` samples played at `speed`. A short clip is continued by a crossfade to any of `clips`."""
        clip_rate = clips[0].rate
        needed = int(length * speed * clip_rate / self.rate) + 32
        excerpt, filled = np.zeros(needed, np.float32), 0
        while filled < needed:
            samples = self.draw_item(clips).samples
            overlap = min(int(_CROSSFADE_S * clip_rate), len(samples) // 4, filled)
            start = 0 if from_start or filled else self.rng.integers(max(len(samples) - needed, len(samples) // 3) + 1)
            piece = samples[start : start + needed - filled + overlap].astype(np.float32)
            ramp = np.linspace(0, 1, overlap, dtype=np.float32)
            piece[:overlap] = piece[:overlap] * np.sqrt(ramp) + excerpt[filled - overlap : filled] * np.sqrt(1 - ramp)
            excerpt[filled - overlap : filled - overlap + len(piece)] = piece
            filled += len(piece) - overlap
        return self.resample_signal(excerpt, clip_rate * speed)[:length]

    def resample_signal(self, signal: np.ndarray, signal_rate: float) -> np.ndarray:
        return signal if signal_rate == self.rate else soxr.resample(signal, round(signal_rate), self.rate)

    def draw_speed(self, low: float, high: float) -> float:
        """Multiples of 1/80 give rational ratios, which the resampler sets up quickly."""
        return round(80 * self.draw_log_uniform(low, high)) / 80

    def make_equalizer(self, depth_db: float, tilt_db: float = 0.0) -> np.ndarray:
        """Return a random smooth response, with a slope of `tilt_db` for each octave."""
        knots = self.rng.normal(0, depth_db, self.rng.integers(4, 18))
        return db_to_gain(np.interp(self._octaves, np.linspace(-5, 4.6, len(knots)), knots) + tilt_db * self._octaves)

    def make_band_pass(self, low_hz: float, high_hz: float, low_order: float = 4, high_order: float = 60) -> np.ndarray:
        with np.errstate(over="ignore"):
            high_pass = 1 + (low_hz / (self.frequencies + 1e-3)) ** low_order
            response = 1 / (high_pass * (1 + (self.frequencies / high_hz) ** high_order))
        return np.maximum(response, 1e-7).astype(np.float32)

    def make_shaped_noise(self, length: int, response: np.ndarray) -> np.ndarray:
        size = 2 * fft.next_fast_len(length // 2 + 1, real=True)
        spectrum = self.make_white_noise(size + 2).view(np.complex64) * _expand_response(response, size // 2 + 1)
        return normalize_power(fft.irfft(spectrum)[:length])

    def prepare_filter(self, signal: np.ndarray, response: np.ndarray) -> Callable[..., np.ndarray]:
        """Return a function that gives `signal` filtered by `response`, and by an impulse response of up to 1 s."""
        size = 2 * fft.next_fast_len((len(signal) + self.rate) // 2 + 1, real=True)
        spectrum = fft.rfft(signal, size) * _expand_response(response, size // 2 + 1)

        def convolve(impulse_response: np.ndarray | None = None) -> np.ndarray:
            product = spectrum if impulse_response is None else spectrum * fft.rfft(impulse_response, size)
            return fft.irfft(product)[: len(signal)]

        return convolve

    def apply_filter(
        self, signal: np.ndarray, response: np.ndarray, impulse_response: np.ndarray | None = None
    ) -> np.ndarray:
        return self.prepare_filter(signal, response)(impulse_response)

    def apply_fades(self, signal: np.ndarray, duration_s: float) -> np.ndarray:
        """Fade both ends of `signal`, in place."""
        ramp = np.linspace(0, 1, min(int(duration_s * self.rate), len(signal) // 2), dtype=np.float32)
        signal[: len(ramp)] *= ramp
        signal[len(signal) - len(ramp) :] *= ramp[::-1]
        return signal


def _expand_response(response: np.ndarray, bin_count: int) -> np.ndarray:
    """Interpolate linearly: steps would spread the filter's impulse response over the whole signal."""
    step = (bin_count - 1) / (_RESPONSE_POINTS - 1)
    return np.interp(np.arange(bin_count), step * np.arange(_RESPONSE_POINTS), response).astype(np.float32)

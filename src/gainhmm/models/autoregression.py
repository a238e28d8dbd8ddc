"""The AR constraint on a spectrum (eq. 5, 23 and 24)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
_FINE_FFT_SIZE = 8192


def solve_levinson_durbin(autocorrelation: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each row of lags 0 to p: the AR coefficients with their leading 1, and the excitation variance."""
    coefficients = np.zeros_like(autocorrelation)
    coefficients[:, 0], variance = 1, autocorrelation[:, 0].copy()
    for order in range(1, autocorrelation.shape[1]):
        reflection = -np.sum(coefficients[:, :order] * autocorrelation[:, order:0:-1], axis=1) / variance
        coefficients[:, : order + 1] += reflection[:, None] * coefficients[:, order::-1]
        variance *= 1 - reflection**2
    return coefficients, variance


def fit_ar(spectra: FloatArray, order: int) -> tuple[FloatArray, FloatArray]:
    """For each power spectrum: the nearest AR spectrum for an excitation variance of 1, and the excitation variance."""
    coefficients, variance = solve_levinson_durbin(np.fft.irfft(spectra.astype(float))[:, : order + 1])
    return np.abs(np.fft.rfft(coefficients, 2 * (spectra.shape[1] - 1))) ** -2, variance


def recover_ar_coefficients(spectra: FloatArray) -> FloatArray | None:
    """Return the coefficients of each row of `spectra`, with their leading 1, or None if they are not AR spectra.

    The inverse of an AR spectrum is a cosine series that ends at the order. It gives the spectrum between its points,
    without which the autocorrelation of a sharp resonance would be aliased.
    """
    series = np.fft.irfft(1 / spectra.astype(float))[:, : spectra.shape[1]]
    order = int(np.flatnonzero((np.abs(series) > 1e-6 * series[:, :1]).any(axis=0))[-1])
    if order > spectra.shape[1] // 2:
        return None
    inverse = 2 * np.fft.rfft(series[:, : order + 1], _FINE_FFT_SIZE).real - series[:, :1]
    return solve_levinson_durbin(np.fft.irfft(1 / np.maximum(inverse, 1e-9 * series[:, :1]))[:, : order + 1])[0]

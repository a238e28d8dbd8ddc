"""Frames, bins and bands at a sample rate. All are defined in seconds and hertz, so no audio is resampled."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gainhmm.engine.runtime.fft import get_fft_size
from gainhmm.engine.runtime.memory import FloatArray
from gainhmm.models import GRID_HZ, HOP_S

UNIT_HZ = 4000.0  # a flat spectrum of 1 over this bandwidth has a mean square of 1
MEL_BAND_COUNT = 32
MEL_TOP_HZ = 7800.0  # upper edge of the last band, below that of the training speech; higher bins follow that band
_MEL_CENTERS_HZ = np.geomspace(700 + 60, 700 + 7400, MEL_BAND_COUNT) - 700
_USABLE_BANDWIDTH_FRACTION = 0.94  # a band has weight only if its center is below this fraction of the bandwidth
_LOWEST_BAND_WEIGHTS = (0.25, 0.5)  # rumble, hum and microphone responses make the lowest bands unreliable


@dataclass(frozen=True, eq=False)
class Bands:
    filterbank: FloatArray  # (bin_count, band_count): interpolates bands to bins; rows sum to 1
    means: FloatArray  # (bin_count, band_count): averages bins into bands
    widths: FloatArray  # (band_count,), in units of UNIT_HZ
    weights: FloatArray  # (band_count,), in the log-likelihood
    centers: FloatArray  # (band_count,), in Hz


def make_triangular_filters(frequencies: FloatArray, centers: FloatArray) -> FloatArray:
    """Return the (len(frequencies), len(centers)) matrix that interpolates linearly from `centers` to `frequencies`."""
    return np.stack([np.interp(frequencies, centers, row) for row in np.eye(len(centers))], axis=1)


@lru_cache(64)
def make_bands(spacing_hz: float, bin_count: int, bandwidth_hz: float, *, band_per_bin: bool) -> Bands:
    """Make mel bands, or one band per bin, for bins `spacing_hz` apart and a model that reaches `bandwidth_hz`."""
    frequencies = spacing_hz * np.arange(bin_count)
    if band_per_bin:
        centers = frequencies[frequencies <= bandwidth_hz]
        weights = np.full(len(centers), spacing_hz / GRID_HZ)
        weights[[0, -1]] /= 2  # these two bins are real-valued
        filterbank, means = make_triangular_filters(frequencies, centers), np.eye(bin_count, len(centers))
        return Bands(filterbank, means, weights * GRID_HZ / UNIT_HZ, weights, centers)

    # The part of a band above Nyquist counts as silent, as it would in the same audio at a higher rate.
    full_filterbank = make_triangular_filters(np.arange(0, MEL_TOP_HZ, spacing_hz), _MEL_CENTERS_HZ)
    bin_counts, means = full_filterbank.sum(axis=0), np.zeros((bin_count, MEL_BAND_COUNT))
    means[: len(full_filterbank)] = (full_filterbank / bin_counts)[:bin_count]
    is_usable = _USABLE_BANDWIDTH_FRACTION * min(bandwidth_hz, frequencies[-1]) > _MEL_CENTERS_HZ
    weights = np.sqrt(bin_counts * spacing_hz / GRID_HZ) * is_usable
    weights[:2] *= _LOWEST_BAND_WEIGHTS
    filterbank = make_triangular_filters(frequencies, _MEL_CENTERS_HZ)
    return Bands(filterbank, means, bin_counts * spacing_hz / UNIT_HZ, weights, _MEL_CENTERS_HZ)


def make_analysis_window(rate: int, *, hann: bool) -> FloatArray:
    """Return a Hann window or its square root, scaled so that a bin's power is a density in units of UNIT_HZ."""
    length = 2 * get_hop_length(rate)
    window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** (2 if hann else 1)
    return window * np.sqrt(2 * UNIT_HZ / rate / (window @ window))


def get_hop_length(rate: int) -> int:
    """Return the number of samples between frames at `rate` Hz."""
    return int(rate * HOP_S + 1e-6)


def get_bin_frequencies(rate: int) -> FloatArray:
    """Return the frequency of each bin at `rate` Hz, of shape (bin_count,), in Hz."""
    return np.fft.rfftfreq(get_fft_size(2 * get_hop_length(rate))) * rate

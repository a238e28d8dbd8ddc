"""The noisy power spectrum in bands, and the detection of bands above the recording's bandwidth."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import BandedMatrix, create_banded_matrix, dot, multiply_banded_transposed
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros, pad_to_vectors, round_up
from gainhmm.engine.runtime.vectors import load, maximum, store
from gainhmm.engine.stft.grid import Bands

DYNAMIC_RANGE = 1e9  # the maximum ratio between any power and the frame's mean band power
_MIN_SCALE = 1e-27  # keeps scale / DYNAMIC_RANGE a normal float32


@dataclass(frozen=True)
class BandwidthTuning:
    inactive_band_ratio: float = 3e-5  # top bands this far below the midband are inactive; higher drops weak fricatives
    long_term_spectrum_s: float = 3.0  # time constant; longer is steadier, shorter follows a new bandwidth sooner


@dataclass(frozen=True)
class Filterbank:
    hop_s: float
    padded_bin_count: int
    band_count: int
    padded_band_count: int
    bins_to_bands: BandedMatrix  # its transpose averages bins into bands
    bands_to_bins: BandedMatrix
    likelihood_weights: Float32Array  # (padded_band_count,), like the arrays below
    widths: Float32Array  # their dot product with a band spectrum is its mean square
    mean_weights: Float32Array  # 1 / band_count
    midband_weights: Float32Array  # averages the bands that every telephone channel carries


@dataclass
class BandSpectrum:
    """Every array has the shape (padded_band_count,)."""

    scale: float  # the frame's mean band power: the unit of all band spectra, which keeps them within float32
    power: Float32Array
    weights: Float32Array  # in the log-likelihood; 0 for an inactive band
    active_band_mask: Float32Array  # 1, or 0 for a band above the recording's bandwidth
    long_term_power: Float32Array  # absolute, not in units of `scale`


@lru_cache(64)
def create_filterbank(bands: Bands, hop_s: float, likelihood_scale: float) -> Filterbank:
    band_count, is_midband = len(bands.centers), (bands.centers > 500) & (bands.centers < 3000)
    used_bin_count = np.flatnonzero(bands.means.any(axis=1))[-1] + 1
    return Filterbank(
        hop_s=hop_s,
        padded_bin_count=round_up(len(bands.means)),
        band_count=band_count,
        padded_band_count=round_up(band_count),
        bins_to_bands=create_banded_matrix(bands.means[:used_bin_count].T),
        bands_to_bins=create_banded_matrix(bands.filterbank.T),
        likelihood_weights=pad_to_vectors(likelihood_scale * bands.weights),
        widths=pad_to_vectors(bands.widths),
        mean_weights=pad_to_vectors(np.full(band_count, 1 / band_count)),
        midband_weights=pad_to_vectors(is_midband / max(is_midband.sum(), 1)),
    )


def create_band_spectrum(filterbank: Filterbank) -> BandSpectrum:
    count = filterbank.band_count
    mask = pad_to_vectors(np.ones(count))
    return BandSpectrum(1, allocate_zeros(count), filterbank.likelihood_weights, mask, allocate_zeros(count))


@step
def average_into_bands(filterbank: Filterbank, bin_values: Float32Array, band_values: Float32Array) -> None:
    """Average `bin_values` (padded_bin_count,) into `band_values` (padded_band_count,)."""
    multiply_banded_transposed(filterbank.bins_to_bands, bin_values, band_values, filterbank.padded_band_count)


@step
def normalize_band_power(filterbank: Filterbank, scale: float, band_power: Float32Array) -> None:
    """Divide `band_power` (padded_band_count,) by `scale` in place, with a floor of 1 / DYNAMIC_RANGE."""
    for b in range(0, filterbank.padded_band_count, LANES):
        store(band_power, b, maximum(load(band_power, b) * (1 / scale), 1 / DYNAMIC_RANGE))


@step
def compute_band_power(filterbank: Filterbank, power: Float32Array, bands: BandSpectrum) -> None:
    """Set `bands.scale` and `bands.power` from `power` (padded_bin_count,)."""
    average_into_bands(filterbank, power, bands.power)
    bands.scale = max(dot(bands.power, filterbank.mean_weights, filterbank.band_count), _MIN_SCALE)
    normalize_band_power(filterbank, bands.scale, bands.power)


@step
def update_active_bands(filterbank: Filterbank, tuning: BandwidthTuning, frame_count: int, bands: BandSpectrum) -> None:
    """Set the mask and weight of bands above the recording's bandwidth to 0: no speech component could fit them."""
    average = bands.long_term_power
    step_size = max(1 / (frame_count + 1), filterbank.hop_s / tuning.long_term_spectrum_s)
    for b in range(0, filterbank.padded_band_count, LANES):
        store(average, b, (1 - step_size) * load(average, b) + step_size * bands.scale * load(bands.power, b))
    threshold = tuning.inactive_band_ratio * dot(average, filterbank.midband_weights, filterbank.band_count)
    is_active = False
    for b in range(filterbank.band_count - 1, -1, -1):
        is_active = is_active or average[b] >= threshold
        bands.active_band_mask[b] = is_active
        bands.weights[b] = is_active * filterbank.likelihood_weights[b]

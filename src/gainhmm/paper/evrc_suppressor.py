"""The noise suppressor of the Enhanced Variable Rate Codec: 3GPP2 C.S0014-B, section 4.3.2 (the paper's reference 12).

Every constant is the standard's. Energies are those of samples at 16-bit scale.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gainhmm.engine.runtime.memory import Float64Array
from gainhmm.paper.narrowband import RATE, process_each_channel
from gainhmm.samples import Audio

HOP, OVERLAP, DFT_SIZE = 80, 24, 128
_FULL_SCALE = 32768
_HIGH_PASS_HZ, _HIGH_PASS_ORDER = 120.0, 6  # Butterworth
_EMPHASIS = 0.8
_IMPULSE_RESPONSE_LENGTH = 2048  # samples after which the impulse responses of both IIR filters are under 1e-20
_BATCH_SIZE = 4096  # frames that are transformed at once
_RAMP = np.sin(np.pi / 2 * (np.arange(OVERLAP) + 0.5) / OVERLAP) ** 2
_WINDOW = np.concatenate([_RAMP, np.ones(HOP - OVERLAP), _RAMP[::-1]])

CHANNEL_EDGES = np.array([2, 4, 6, 8, 10, 12, 14, 17, 20, 23, 27, 31, 36, 42, 49, 56, 64])  # bins
# The voice metric of each SNR index rises from 2 to 50. These values span more than one index.
_METRIC_RUNS = {2: 11, 3: 5, 4: 3, 5: 3, 7: 3, 50: 10} | dict.fromkeys((6, 8, 9, 10, 12, 13, 15, 17, 20, 24, 28, 37), 2)
VOICE_METRIC = np.array([value for value in range(2, 51) for _ in range(_METRIC_RUNS.get(value, 1))])
_INDEX_DB = 0.375  # one step of the SNR index
_MIN_ENERGY, _MIN_INITIAL_NOISE, _INITIAL_FRAME_COUNT = 0.0625, 16.0, 4
_NOISE_METRIC, _WEAK_METRIC = 35, 45  # voice metrics up to which a frame is noise, or is fully attenuated
_MAX_DEVIATION_DB, _FORCED_UPDATE_COUNT, _MAX_HYSTERESIS_COUNT = 28.0, 50, 6
_MIDDLE_CHANNEL, _VOICED_INDEX, _VOICED_CHANNELS = 5, 12, 5
_MIN_SNR_INDEX, _GAIN_SLOPE_DB, _MIN_GAIN_DB = 6, 0.39, -13.0


def evrc(audio: Audio, rate: float = RATE) -> Audio:
    """Suppress noise in 8 kHz audio as EVRC does. The result has the same shape and type.

    The suppressor's delay of 24 samples is compensated. The phase shift of its high-pass filter is not.

    Args:
        audio: (frames,) or (frames, channels).
        rate: The sample rate in Hz, which must be 8000.
    """
    return process_each_channel(lambda x: suppress_noise(apply_high_pass(x * _FULL_SCALE)) / _FULL_SCALE, audio, rate)


def apply_high_pass(x: Float64Array) -> Float64Array:
    """Apply the codec's input filter, which precedes the suppressor."""
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(_IMPULSE_RESPONSE_LENGTH))
    s = (1 - delay) / np.tan(np.pi * _HIGH_PASS_HZ / RATE)  # the bilinear transform, times 1 + delay
    poles = np.exp(1j * np.pi * (0.5 + (np.arange(_HIGH_PASS_ORDER) + 0.5) / _HIGH_PASS_ORDER))
    response = np.prod(s / (s - poles[:, None] * (1 + delay)), axis=0)
    return np.convolve(x, np.fft.irfft(response))[: len(x)]


def suppress_noise(x: Float64Array) -> Float64Array:
    emphasized = np.convolve(x, [1, -_EMPHASIS])
    frames = sliding_window_view(np.pad(emphasized, (OVERLAP, HOP + OVERLAP)), len(_WINDOW))[::HOP]
    hops, suppressor = np.zeros((len(frames) + 1, HOP)), Suppressor()
    bins, widths = slice(CHANNEL_EDGES[0], CHANNEL_EDGES[-1]), np.diff(CHANNEL_EDGES)
    for start in range(0, len(frames), _BATCH_SIZE):
        spectra = np.fft.rfft(frames[start : start + _BATCH_SIZE] * _WINDOW, DFT_SIZE)
        powers = np.add.reduceat(np.abs(spectra * (2 / DFT_SIZE)) ** 2, CHANNEL_EDGES, axis=1)[:, :-1] / widths
        spectra[:, bins] *= np.repeat(
            10 ** (np.array([suppressor.compute_gains_db(power) for power in powers]) / 20), widths, 1
        )
        filtered = np.fft.irfft(spectra)
        hops[start : start + len(filtered)] += filtered[:, :HOP]
        hops[start + 1 : start + 1 + len(filtered), : DFT_SIZE - HOP] += filtered[:, HOP:]
    return np.convolve(hops.ravel(), _EMPHASIS ** np.arange(_IMPULSE_RESPONSE_LENGTH // 8))[OVERLAP : OVERLAP + len(x)]


class Suppressor:
    """Tracks the noise energy in the 16 channels, frame by frame."""

    def __init__(self) -> None:
        self.energy = self.noise = self._mean_db = np.zeros(len(CHANNEL_EDGES) - 1)
        self._frame_count = self._update_count = self._previous_update_count = self._hysteresis_count = 0

    def compute_gains_db(self, power: Float64Array) -> Float64Array:
        """Return each channel's gain, from its mean `power` in this frame. Both have the shape (16,)."""
        self.energy = np.maximum(0.45 * self.energy + 0.55 * power if self._frame_count else power, _MIN_ENERGY)
        if self._frame_count < _INITIAL_FRAME_COUNT:
            self.noise = np.maximum(self.energy, _MIN_INITIAL_NOISE)
        snr_db = 10 * np.log10(self.energy / self.noise)
        indices = (snr_db / _INDEX_DB + 0.5).clip(0, len(VOICE_METRIC) - 1).astype(int)
        metric = int(VOICE_METRIC[indices].sum())
        floor_db = max(_MIN_GAIN_DB, -10 * np.log10(self.noise.sum()))
        gains = np.minimum(_GAIN_SLOPE_DB * (_modify_snr_indices(indices, metric) - _MIN_SNR_INDEX) + floor_db, 0)
        if self._detect_noise(metric):
            self.noise = np.maximum(0.9 * self.noise + 0.1 * self.energy, _MIN_ENERGY)
        self._frame_count += 1
        return gains

    def _update_deviation_db(self) -> float:
        """Update the long-term mean spectrum, more slowly at high levels, and return the deviation from it."""
        energy_db = 10 * np.log10(self.energy)
        mean_db = self._mean_db if self._frame_count else energy_db
        forgetting_factor = np.interp(10 * np.log10(self.energy.sum()), (30, 50), (0.5, 0.99))
        self._mean_db = forgetting_factor * mean_db + (1 - forgetting_factor) * energy_db
        return float(np.abs(energy_db - mean_db).sum())

    def _detect_noise(self, metric: int) -> bool:
        """Return whether the frame is noise: `metric` is low, or the spectrum has been stationary for 50 frames."""
        has_low_metric = metric <= _NOISE_METRIC
        is_stationary = self._update_deviation_db() < _MAX_DEVIATION_DB and bool(self.energy.sum() > 1)
        self._update_count = 0 if has_low_metric else self._update_count + is_stationary
        is_forced = is_stationary and self._update_count >= _FORCED_UPDATE_COUNT
        self._hysteresis_count = self._hysteresis_count + 1 if self._update_count == self._previous_update_count else 0
        self._previous_update_count = self._update_count
        if self._hysteresis_count > _MAX_HYSTERESIS_COUNT:
            self._update_count = 0
        return has_low_metric or is_forced


def _modify_snr_indices(indices: NDArray[np.int_], metric: int) -> NDArray[np.int_]:
    """Reset the low SNR indices, unless at least 5 upper channels are voiced."""
    if np.count_nonzero(indices[_MIDDLE_CHANNEL:] >= _VOICED_INDEX) < _VOICED_CHANNELS:
        indices = np.where((metric <= _WEAK_METRIC) | (indices <= _VOICED_INDEX), 1, indices)
    return np.maximum(indices, _MIN_SNR_INDEX)

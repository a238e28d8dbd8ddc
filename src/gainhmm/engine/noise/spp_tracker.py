"""The noise PSD tracker of Gerkmann and Hendriks (2012), based on the speech presence probability (SPP).

Each bin is averaged in proportion to the probability that speech is absent, with the HMM's posterior as the prior. The
estimate is clamped to a range around the recent minimum, so it follows a step in the noise level and cannot rise into
sustained speech.
"""

import math
from dataclasses import dataclass

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import copy, dot, multiply_banded
from gainhmm.engine.runtime.memory import LANES, Float32Array, allocate_zeros
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import clip, load, maximum, minimum, sigmoid, splat, store
from gainhmm.engine.stft.filterbank import DYNAMIC_RANGE, Filterbank, average_into_bands, normalize_band_power

_INITIAL_SMOOTHING_RADIUS = 3  # bins on each side in the first estimate; more is smoother, and blurs steep rumble
_MIN_STARTUP_NOISE_FRACTION = 0.03  # of a voiced first word's power, that may remain in the noise estimate


@dataclass(frozen=True)
class TrackerTuning:
    tracker_s: float = 0.116  # time constant; shorter follows changes, longer is smoother
    tracker_prior_snr: float = 80.0  # assumed SNR of a bin with speech; higher lets louder bins count as noise
    tracker_presence_weight: float = 1.62  # log odds of speech added to every bin, per unit of the frame's SPP
    tracker_gain_weight: float = 1.77  # log odds of speech added to a bin, per unit of the HMM's Wiener gain
    tracker_log_odds: float = -1.44  # prior log odds of speech; higher is slower to absorb speech into the noise
    minimum_smoothing_s: float = 0.08  # smoothing before the minimum; longer is closer to the mean, but fills pauses
    minimum_window_s: float = 0.45  # a rise in the noise is detected after one to two of these windows
    minimum_floor_ratio: float = 0.6  # lower bound on PSD / minimum; higher follows a rise sooner
    minimum_ceiling_ratio: float = 6.42  # upper bound; lower follows a fall sooner, and misses intermittent noise
    voicing_threshold: float = 0.21  # cepstral peak above which a frame is voiced
    min_sustained_vowel_s: float = 0.3  # voicing longer than this suspends the minimum's window
    max_sustained_vowel_s: float = 5.0  # voicing longer than this is tonal noise
    startup_s: float = 0.25  # time constant of the period in which the noise estimate may contain speech
    startup_pause_s: float = 0.07  # a start that is unvoiced for this long is noise; longer preserves more first words
    startup_reduction: float = 0.9  # fraction of the noise estimate that is removed in each voiced startup frame


@dataclass
class TrackerState:
    psd: Float32Array  # (padded_bin_count,): the noise estimate
    band_psd: Float32Array  # (padded_band_count,): the same, in units of the frame's scale
    smoothed_power: Float32Array  # (padded_bin_count,)
    minima: Float32Array  # (2, padded_bin_count): of `smoothed_power`, in the current and the previous window
    window_elapsed_s: float
    voiced_s: float  # the duration of the current voiced segment


def create_tracker_state(filterbank: Filterbank) -> TrackerState:
    psd, minima = allocate_zeros(filterbank.padded_bin_count), allocate_zeros(2, filterbank.padded_bin_count)
    return TrackerState(psd, allocate_zeros(filterbank.band_count), psd.copy(), minima, 0, 0)


@step
def initialize_tracker(filterbank: Filterbank, power: Float32Array, state: TrackerState) -> None:
    """Set the estimate to the first frame's `power` (padded_bin_count,), smoothed over frequency."""
    bin_count = filterbank.padded_bin_count
    for k in range(0, bin_count, LANES):
        power_sum = splat(0)
        for shift in range(-_INITIAL_SMOOTHING_RADIUS, _INITIAL_SMOOTHING_RADIUS + 1):
            power_sum += load(power, k + shift)
        psd = power_sum * (1 / (2 * _INITIAL_SMOOTHING_RADIUS + 1))
        store(state.psd, k, psd)
        store(state.smoothed_power, k, psd)
        store(state.minima, k, psd)
        store(state.minima, bin_count + k, splat(0))


@step
def compute_band_noise_psd(filterbank: Filterbank, scale: float, state: TrackerState) -> None:
    """Clamp `state.psd` to the dynamic range around the frame's `scale`, and set `state.band_psd`."""
    for k in range(0, filterbank.padded_bin_count, LANES):
        store(state.psd, k, clip(load(state.psd, k), scale / DYNAMIC_RANGE, scale * DYNAMIC_RANGE))
    average_into_bands(filterbank, state.psd, state.band_psd)
    normalize_band_power(filterbank, scale, state.band_psd)


@step
def get_startup_weight(filterbank: Filterbank, tuning: TrackerTuning, frame_count: int) -> float:
    """Return exp(−elapsed_s / `startup_s`): 1 at frame 0, and exactly 0 from 10 time constants on."""
    time_constants = frame_count * filterbank.hop_s / tuning.startup_s
    return math.exp(-time_constants) if time_constants < 10 else 0.0


@step
def advance_minimum_window(
    filterbank: Filterbank, tuning: TrackerTuning, frame_count: int, voicing: float, state: TrackerState
) -> None:
    """Advance the minimum's window by one hop, except in a sustained vowel. `voicing` is the cepstral peak."""
    bin_count, hop_s = filterbank.padded_bin_count, filterbank.hop_s
    state.voiced_s = state.voiced_s + hop_s if voicing > tuning.voicing_threshold else 0.8 * state.voiced_s
    onset_s = frame_count * hop_s - state.voiced_s  # a tone that is present from the start is not a vowel
    is_sustained = tuning.min_sustained_vowel_s < state.voiced_s < tuning.max_sustained_vowel_s
    if onset_s < tuning.startup_pause_s or not is_sustained:
        state.window_elapsed_s += hop_s
    if state.window_elapsed_s >= tuning.minimum_window_s:
        state.window_elapsed_s = 0
        copy(state.minima, state.minima + bin_count, bin_count)
        copy(state.smoothed_power, state.minima, bin_count)


@step
def update_noise_psd(
    filterbank: Filterbank,
    tuning: TrackerTuning,
    frame_count: int,
    power: Float32Array,
    scale: float,
    speech_presence_probability: float,
    wiener_gain: Float32Array,
    state: TrackerState,
) -> None:
    """Update `state.psd` with one frame.

    Args:
        power: (padded_bin_count,), the noisy power density.
        scale: The frame's mean band power.
        speech_presence_probability: The HMM's posterior for the frame.
        wiener_gain: (padded_band_count,), the HMM's filter.
    """
    bin_count, hop_s, prior_snr = filterbank.padded_bin_count, filterbank.hop_s, tuning.tracker_prior_snr
    bin_gain = allocate_scratch(bin_count)
    step_size = splat(min(max(hop_s / tuning.tracker_s, 1 / (frame_count + 2)), 1.0))
    smoothing_step_size = splat(min(hop_s / tuning.minimum_smoothing_s, 1.0))
    presence_log_odds = tuning.tracker_presence_weight * speech_presence_probability
    absence_log_odds = splat(math.log(1 + prior_snr) - tuning.tracker_log_odds - presence_log_odds)
    slope, min_power = splat(prior_snr / (1 + prior_snr)), splat(scale / DYNAMIC_RANGE)
    multiply_banded(filterbank.bands_to_bins, wiener_gain, bin_gain)
    for k in range(0, bin_count, LANES):
        noisy, psd, smoothed = load(power, k), load(state.psd, k), load(state.smoothed_power, k)
        absence = sigmoid(absence_log_odds - tuning.tracker_gain_weight * load(bin_gain, k) - slope * noisy / psd)
        smoothed = maximum(smoothed + smoothing_step_size * (noisy - smoothed), min_power)
        current_min, previous_min = minimum(smoothed, load(state.minima, k)), load(state.minima, bin_count + k)
        floor = tuning.minimum_floor_ratio * minimum(current_min, previous_min)
        ceiling = tuning.minimum_ceiling_ratio * maximum(current_min, previous_min)
        store(state.smoothed_power, k, smoothed)
        store(state.minima, k, current_min)
        store(state.psd, k, clip(psd + step_size * (absence * (noisy - psd)), floor, ceiling))


@step
def correct_startup_noise(
    filterbank: Filterbank,
    tuning: TrackerTuning,
    frame_count: int,
    band_power: Float32Array,
    band_noise_psd: Float32Array,
    state: TrackerState,
) -> float:
    """Reduce `state.psd` if the first frames, from which it was initialized, are voiced.

    Args:
        band_power: (padded_band_count,), the noisy power.
        band_noise_psd: (padded_band_count,), the HMM's noise estimate, in the same unit.

    Returns:
        The log gain that was applied, which the other noise estimates need too. 0 if there was no correction.
    """
    elapsed_s, widths, band_count = frame_count * filterbank.hop_s, filterbank.widths, filterbank.band_count
    if (
        elapsed_s > 2 * tuning.startup_s
        or elapsed_s - state.voiced_s > tuning.startup_pause_s
        or state.voiced_s < filterbank.hop_s
        or dot(band_noise_psd, widths, band_count) <= _MIN_STARTUP_NOISE_FRACTION * dot(band_power, widths, band_count)
    ):
        return 0.0
    gain = 1 - tuning.startup_reduction
    for k in range(0, filterbank.padded_bin_count, LANES):
        store(state.psd, k, gain * load(state.psd, k))
    return math.log(gain)

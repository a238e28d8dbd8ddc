import numpy as np
import pytest
from scipy.signal import freqz, lfilter, stft

import gainhmm
from gainhmm.engine.noise.minimum_statistics import (
    MinimumStatistics,
    create_minimum_statistics,
    update_minimum_statistics,
)
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.memory import Float32Array, pack_struct
from gainhmm.paper import reference

RATE, BINS = 8000, 129
SECOND = 62  # frames


@kernel
def run_tracker(state: MinimumStatistics, powers: Float32Array, noises: Float32Array, frame_count: int) -> int:
    for frame in range(frame_count):
        noise = noises + frame * state.bin_count
        for k in range(state.bin_count):
            noise[k] = noises[(frame - 1) * state.bin_count + k] if frame else powers[k]
        update_minimum_statistics(state, powers + frame * state.bin_count, noise)
    return 0


def estimate_noise(x):
    """(frames, bins), scaled so that white noise has its variance in each bin."""
    spectra = stft(x, nperseg=256, boundary=None, padded=False, scaling="psd", return_onesided=False)[2][:BINS]
    powers = np.ascontiguousarray(np.abs(spectra.T) ** 2, np.float32)
    noises = np.zeros_like(powers)
    run_tracker.load()(pack_struct(create_minimum_statistics(BINS)), powers, noises, len(powers))
    return noises


def make_white_noise(seconds):
    return np.random.default_rng(1).standard_normal(seconds * RATE)


def to_db(power):
    return 10 * np.log10(power)


@pytest.mark.parametrize("level", [-140, -40, 0, 90])
def test_white_noise_is_measured_within_1_db(level):
    assert to_db(estimate_noise(make_white_noise(20) * 10 ** (level / 20))[3 * SECOND :].mean()) == pytest.approx(
        level, abs=1
    )


def test_each_bin_of_colored_noise_is_measured_within_1_db():
    true = np.abs(freqz([1], [1, -0.9], BINS, include_nyquist=True)[1]) ** 2
    found = estimate_noise(lfilter([1], [1, -0.9], make_white_noise(90)))[3 * SECOND :].mean(axis=0)
    assert np.abs(to_db(found / true))[2:-2].max() < 1  # the two real bins, and their neighbours, have other statistics


def test_bursts_shorter_than_the_window_are_ignored():
    x = make_white_noise(12)
    x[np.arange(len(x)) % RATE > 0.6 * RATE] *= 10
    assert abs(to_db(np.median(estimate_noise(x)[3 * SECOND :]))) < 1.5


def test_a_fall_is_followed_at_once_and_a_rise_after_the_window():
    x = make_white_noise(15)
    x[5 * RATE : 10 * RATE] *= 10
    levels = to_db(np.median(estimate_noise(x), axis=1))
    assert levels[round(6.2 * SECOND)] < 3
    assert levels[round(7.5 * SECOND) : round(9.9 * SECOND)] == pytest.approx(20, abs=2)
    assert levels[round(10.7 * SECOND) :] == pytest.approx(0, abs=2)


def test_the_estimate_is_held_where_two_sub_windows_meet():
    noises = estimate_noise(make_white_noise(6))
    changed = 1 + np.flatnonzero(np.diff(noises, axis=0).any(axis=1))
    assert set(changed % 12) == set(range(1, 11))


def test_the_engine_reports_the_same_level_after_digital_silence():
    x = np.concatenate([np.zeros(RATE), 0.01 * make_white_noise(6)])
    tracks = gainhmm.track(x, RATE, preset=reference("B"))
    assert to_db(np.mean(10 ** (tracks.noise_level[3 * SECOND :] / 10))) == pytest.approx(-40, abs=1)

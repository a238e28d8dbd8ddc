import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from gainhmm.paper import evrc, evrc_suppressor
from gainhmm.paper.evrc_suppressor import VOICE_METRIC, Suppressor, apply_high_pass, suppress_noise
from tests.paper.corpus import RATE, make_noise, make_sentence, measure_level_db


def make_converged_suppressor(power=1e4):
    suppressor = Suppressor()
    for _ in range(10):
        suppressor.compute_gains_db(np.full(16, power))
    return suppressor


def compute_gains_at_snr(snr_db):
    """The gains of a frame whose smoothed energies are this far above the noise."""
    return make_converged_suppressor().compute_gains_db(1e4 * (10 ** (np.array(snr_db) / 10) - 0.45) / 0.55)


def test_the_voice_metric_is_the_standards_table():
    middle = [4, 4, 4, 5, 5, 5, 6, 6, 7, 7, 7, 8, 8, 9, 9, 10, 10, 11, 12, 12, 13, 13, 14, 15, 15, 16, 17, 17, 18, 19]
    upper = [20, 20, 21, 22, 23, 24, 24, 25, 26, 27, 28, 28, *range(29, 38), *range(37, 50)]
    assert VOICE_METRIC.tolist() == [2] * 11 + [3] * 5 + middle + upper + [50] * 10


def test_the_input_filter_is_a_sixth_order_butterworth_at_120_hz():
    x = make_noise(1)
    assert apply_high_pass(x) == pytest.approx(sosfilt(butter(6, 120, "high", fs=RATE, output="sos"), x), abs=1e-12)


def test_unit_gains_reconstruct_the_input_without_delay(monkeypatch):
    monkeypatch.setattr(Suppressor, "compute_gains_db", lambda self, power: np.zeros(16))
    monkeypatch.setattr(evrc_suppressor, "_BATCH_SIZE", 7)
    x = make_noise(0.5)[:3999]
    assert suppress_noise(x) == pytest.approx(x, abs=1e-12)


def test_channel_energies_have_the_standards_scale(monkeypatch):
    powers = []
    monkeypatch.setattr(Suppressor, "compute_gains_db", lambda self, power: powers.append(power) or np.zeros(16))
    suppress_noise(100 * np.random.default_rng(0).standard_normal(20 * RATE))
    window_energy = 56 + 2 * 24 * 3 / 8
    emphasis = np.abs(1 - 0.8 * np.exp(-2j * np.pi * np.arange(56, 64) / 128)) ** 2
    assert np.mean(powers, axis=0)[15] == pytest.approx(1e4 * window_energy * (2 / 128) ** 2 * emphasis.mean(), 0.05)


def test_stationary_noise_is_attenuated_by_13_db():
    x = make_noise(6)
    assert measure_level_db(evrc(x)[2 * RATE :]) - measure_level_db(x) == pytest.approx(-13, abs=0.7)


def test_noise_below_the_minimum_energy_is_not_attenuated():
    assert make_converged_suppressor(0.01).compute_gains_db(np.full(16, 0.01)) == pytest.approx(
        -13
    )  # the first estimate is 16 in each channel
    suppressor = make_converged_suppressor(0.01)
    gains = [suppressor.compute_gains_db(np.full(16, 0.01)) for _ in range(200)]
    assert gains[-1] == pytest.approx(0, abs=1e-3)


def test_speech_level_is_preserved_at_high_snr():
    clean = apply_high_pass(np.concatenate([make_sentence(seed) for seed in range(3)]))
    assert measure_level_db(evrc(clean + 0.1 * make_noise(len(clean) / RATE))) == pytest.approx(
        measure_level_db(clean), abs=0.5
    )


@pytest.mark.parametrize("index", [12, 20, 39, 40, 60])
def test_the_gain_rises_with_the_snr_index(index):
    assert compute_gains_at_snr([0.375 * index] * 16) == pytest.approx(min(0, 0.39 * (index - 6) - 13))


def test_low_snr_indices_are_reset_unless_five_upper_channels_are_voiced():
    assert compute_gains_at_snr([3.75] * 12 + [15] * 4) == pytest.approx([-13] * 12 + [0] * 4)
    assert compute_gains_at_snr([3.75] * 11 + [15] * 5) == pytest.approx([0.39 * 4 - 13] * 11 + [0] * 5)


def test_single_voiced_channel_is_reset_up_to_a_metric_of_45():
    assert compute_gains_at_snr([15] + [0] * 15) == pytest.approx(-13)  # a metric of 45
    assert compute_gains_at_snr([15.375] + [0] * 15)[0] == 0


def test_the_noise_is_updated_up_to_a_metric_of_35():
    for raised_channel_count, expected in ((3, 1e4 * (0.9 + 0.1 * 10**0.45)), (4, 1e4)):
        suppressor = make_converged_suppressor()
        suppressor.compute_gains_db(
            1e4 * (10 ** (np.where(np.arange(16) < raised_channel_count, 4.5, 0) / 10) - 0.45) / 0.55
        )
        assert suppressor.noise[0] == pytest.approx(expected)


@pytest.mark.parametrize(("interruption", "first_update"), [(0, 50), (6, 56), (7, 87)])
def test_50_stationary_frames_force_an_update_unless_hysteresis_resets(monkeypatch, interruption, first_update):
    suppressor, deviations = make_converged_suppressor(), iter([0] * 30 + [28] * interruption + [0] * 100)
    monkeypatch.setattr(suppressor, "_update_deviation_db", lambda: next(deviations))
    noises = [(suppressor.compute_gains_db(np.full(16, 1e6)), suppressor.noise[0])[1] for _ in range(100)]
    assert np.argmax(np.array(noises) > 1.01e4) + 1 == first_update


def test_noise_estimate_converges_after_a_level_step():
    x = make_noise(10) * np.where(np.arange(10 * RATE) < 2 * RATE, 0.2, 1)
    y = evrc(x)
    assert measure_level_db(y[round(2.1 * RATE) : round(2.4 * RATE)]) - measure_level_db(x[3 * RATE :]) > -3
    assert measure_level_db(y[8 * RATE :]) - measure_level_db(x[8 * RATE :]) < -12

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from gainhmm.paper import postprocess, postprocessor
from gainhmm.paper.postprocessor import constrain_change, estimate_pitch_lags
from tests.paper.corpus import RATE, make_noise, make_sentence, make_vowel, measure_level_db

INTERIOR = slice(800, -800)


def compute_block_energies(x):
    return np.add.reduceat(x**2, np.arange(0, len(x), 80))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 1000),
    count=st.integers(1, 6000),
    gain=st.sampled_from([1e-9, 1, 3e4]),
    noise_gain=st.floats(0, 5),
)
def test_each_block_keeps_its_energy_and_changes_by_at_most_a_twentieth(seed, count, gain, noise_gain):
    x = gain * (make_sentence(seed)[2000:] + noise_gain * make_noise(1.35, seed=seed))[:count]
    y = postprocess(x)
    assert compute_block_energies(y) == pytest.approx(compute_block_energies(x), rel=1e-6, abs=0)
    assert (compute_block_energies(y - x) <= 0.050001 * compute_block_energies(x)).all()


def test_the_mixture_is_the_constrained_optimum():
    x, s = np.random.default_rng(0).standard_normal((2, 8))
    constraints = [
        {"type": "eq", "fun": lambda y: y @ y - x @ x},
        {"type": "ineq", "fun": lambda y: 0.05 * (x @ x) - (y - x) @ (y - x)},
    ]
    best = minimize(lambda y: -y @ s, x + 0.01 * s, constraints=constraints, tol=1e-12).x
    assert constrain_change(x[None], s[None])[0] == pytest.approx(best, abs=1e-5)


def test_feasible_targets_are_returned_and_degenerate_targets_are_ignored():
    x, other = np.random.default_rng(0).standard_normal((2, 1, 80))
    near = x + 0.1 * other
    assert constrain_change(x, 3 * near) == pytest.approx(near * np.linalg.norm(x) / np.linalg.norm(near))
    for degenerate in (-x, 0 * x, 1e-3 * other):
        assert np.array_equal(constrain_change(x, degenerate), x)


@pytest.mark.parametrize("period", [60, 77, 118])
def test_pitch_lag_equals_the_period(period):
    assert set(estimate_pitch_lags(make_vowel(2000, period), np.arange(200, 1600, 80))) == {period}


@pytest.mark.parametrize("period", [20, 45.25, 71.5, 117.75])
def test_periodic_signal_is_unchanged_at_quarter_sample_periods(period):
    x = make_vowel(RATE // 2, period)
    assert measure_level_db((postprocess(x) - x)[INTERIOR]) < -45


def test_noise_between_harmonics_is_attenuated():
    x = make_vowel(RATE, 57.3)
    added = make_noise(1) / 0.02 * 10 ** (-15 / 20)
    # The weighted mean of six periods has 6.5 dB less noise than one.
    assert measure_level_db((postprocess(x + added) - x)[INTERIOR]) - measure_level_db(added) == pytest.approx(
        -6.5, abs=1
    )


def test_output_is_independent_of_batch_size(monkeypatch):
    x = make_sentence(0) + make_noise(1.6)
    expected = postprocess(x)
    monkeypatch.setattr(postprocessor, "_BATCH_SIZE", 13)
    assert postprocess(x) == pytest.approx(expected, abs=1e-12)

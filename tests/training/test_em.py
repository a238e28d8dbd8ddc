"""The parts of training against SciPy and closed forms, and the whole against models whose parameters are known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg, special, stats

import gainhmm
from gainhmm.engine.hmm.expectation import solve_gain_posteriors
from gainhmm.engine.hmm.forward_backward import run_forward_backward
from gainhmm.engine.runtime.compiler import kernel
from gainhmm.engine.runtime.memory import Float32Array, Float64Array
from gainhmm.models.autoregression import solve_levinson_durbin
from gainhmm.training.em import TrainingConfig, make_training_bands, run_em
from tests.known_models import SPEECH, compute_ar_spectrum, draw_ar_signal, make_resonance

PAPER = replace(gainhmm.PRESETS["paper"], ar_order=2)


@kernel
def compute_gain_posteriors(weight: float, rows: Float32Array) -> int:
    solve_gain_posteriors(16, weight, rows, rows + 16, rows + 32, rows + 48, rows + 64, rows + 80)
    return 0


@kernel
def compute_posteriors(
    initial: Float64Array,
    transitions: Float64Array,
    likelihoods: Float64Array,
    posterior: Float64Array,
    counts: Float64Array,
    log_likelihoods: Float64Array,
) -> int:
    run_forward_backward(5, 3, initial, transitions, likelihoods, posterior, counts, log_likelihoods)
    return 0


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(-8, 8), st.floats(20, 130), st.floats(-3, 3), st.floats(0.05, 10))
def test_the_gain_posterior_is_wright_omegas_and_its_integral_is_quadratures(level, weight, mean, variance):
    power_ratio = weight * np.exp(level)
    rows = np.repeat(np.float32([mean, variance, power_ratio, 0, 0, 0]), 16)
    compute_gain_posteriors.load()(weight, rows)
    peak, posterior_variance, log_integral = rows[48::16].tolist()
    omega = special.wrightomega(np.log(power_ratio * variance) - mean + weight * variance).real
    assert peak == pytest.approx(mean - weight * variance + omega, abs=1e-4)

    def density(g):
        return np.exp(-weight * g - power_ratio * np.exp(-g) + stats.norm.logpdf(g, mean, variance**0.5) - log_integral)

    assert integrate.quad(density, peak - 10 * posterior_variance**0.5, peak + 10 * posterior_variance**0.5)[
        0
    ] == pytest.approx(1, abs=0.02)


def test_levinson_solves_the_normal_equations():
    x = np.random.default_rng(0).standard_normal(200).cumsum()
    lags = np.correlate(x, x, "full")[199:210]
    (coefficients,), (variance,) = solve_levinson_durbin(lags[None])
    np.testing.assert_allclose(coefficients[1:], -linalg.solve_toeplitz(lags[:-1], lags[1:]), atol=1e-9)
    assert variance == pytest.approx(coefficients @ lags)


def test_forward_backward_is_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    initial, transitions, likelihoods = rng.dirichlet([1] * 3), rng.dirichlet([1] * 3, 3), rng.random((5, 3))
    expected, expected_counts = np.zeros((5, 3)), np.zeros((3, 3))
    for path in map(np.array, itertools.product(range(3), repeat=5)):
        probability = initial[path[0]] * transitions[path[:-1], path[1:]].prod() * likelihoods[range(5), path].prod()
        expected[range(5), path] += probability
        np.add.at(expected_counts, (path[:-1], path[1:]), probability)
    posterior, counts, frame_log_likelihoods = np.zeros((5, 3)), np.zeros((3, 3)), np.zeros(5)
    compute_posteriors.load()(initial, transitions, likelihoods, posterior, counts, frame_log_likelihoods)
    total = expected[0].sum()
    np.testing.assert_allclose(posterior, expected / total)
    np.testing.assert_allclose(counts, expected_counts / total)
    assert frame_log_likelihoods.sum() == pytest.approx(np.log(total))


def chain(transitions, length, rng):
    states = [0]
    while len(states) < length:
        states.append(int(rng.random() > transitions[states[-1]][0]))
    return np.array(states)


def test_em_gets_a_known_model_back_from_a_poor_start():
    rng = np.random.default_rng(0)
    states = chain(SPEECH.transitions, 12000, rng)
    mixtures = (rng.random(len(states)) > SPEECH.weights[states, 0]).astype(int)
    gains = rng.normal(SPEECH.gain_mean[states, 0], SPEECH.gain_variance[states, 0] ** 0.5)
    power = np.exp(gains)[:, None] * SPEECH.spectra[states, mixtures] * rng.exponential(size=(len(states), 129))
    labels = np.where(rng.random(len(states)) < 0.4, rng.integers(4, size=len(states)), 2 * states + mixtures)
    config = TrainingConfig(2, 2, "log-normal", 2, make_training_bands(129, PAPER), np.ones(129), 1e-3)
    model = run_em(config, np.split(power.astype(np.float32), 6), labels, progress=False)

    np.testing.assert_allclose(model.spectra, SPEECH.spectra, rtol=0.04)
    np.testing.assert_allclose(model.weights, SPEECH.weights, atol=0.03)
    drawn = np.histogram2d(states[:-1], states[1:], 2)[0]
    np.testing.assert_allclose(model.transitions, drawn / drawn.sum(axis=1, keepdims=True), atol=0.005)
    np.testing.assert_allclose(model.gain_mean, SPEECH.gain_mean, atol=0.06)
    np.testing.assert_allclose(model.gain_variance, SPEECH.gain_variance, rtol=0.06)
    assert np.diff(model.history).min() > -1e-3
    assert model.history[-1] > model.history[0] + 10


@pytest.mark.parametrize(("train", "deviation"), [(gainhmm.train_speech, 0.6), (gainhmm.train_noise, 0.0)])
def test_the_trainers_get_spectra_and_dwell_times_back_from_audio(train, deviation):
    rng, polynomials = np.random.default_rng(1), [make_resonance(700, 0.8), make_resonance(2600, 0.8)]
    states = chain([[0.75, 0.25], [0.5, 0.5]], 600, rng)  # each step lasts 8 frames
    audio = draw_ar_signal([polynomials[state] for state in states], rng.normal(0, deviation, 600), 1024, rng)
    model = train((audio, 8000), states=2, mixtures=1, preset=PAPER)
    order = np.argsort(model.spectra[:, 0].argmax(axis=1))
    for found, polynomial in zip(model.spectra[order, 0], polynomials, strict=True):
        assert np.std(10 * np.log10(found / compute_ar_spectrum(polynomial))) < 1.2
    np.testing.assert_allclose(1 - np.diag(model.transitions)[order], [0.25 / 8, 0.5 / 8], rtol=0.2)

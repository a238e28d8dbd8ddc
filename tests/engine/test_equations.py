"""The engine against the paper's equations, worked out by other means."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import optimize, signal, special

import gainhmm
from gainhmm.engine.hmm.tables import NOISE_PRETRAINED
from gainhmm.engine.runtime.memory import LANES, get_field
from gainhmm.engine.stream import ChannelState
from gainhmm.models.bundled import load_bundled_speech
from gainhmm.paper import reference_implementation as reference
from tests.known_models import NOISE, SPEECH, draw_ar_signal, draw_noisy_speech

PAPER = gainhmm.PRESETS["paper"]
HOP = reference.K // 2


def read_state(denoiser, path):
    return get_field(denoiser._states[0], ChannelState, f"analysis.{path}")


def read_levels(denoiser):
    return read_state(denoiser, "parameters.speech_bias")[0], read_state(denoiser, "parameters.noise_gain_means")[
        NOISE_PRETRAINED
    ]


def run_engine(noisy, **options):
    """Return the output without its latency, and the speech bias and noise level after each hop."""
    denoiser = gainhmm.Denoiser(8000, noise=NOISE, **options)
    hops, path = zip(*((denoiser.process(hop), read_levels(denoiser)) for hop in noisy.reshape(-1, HOP)), strict=True)
    return np.concatenate(hops)[denoiser.latency :], np.array(path)


@pytest.mark.parametrize(("limit_db", "factors"), [(np.inf, (0.9, 0.99)), (16.5, (0.7, 0.9))])
def test_engine_matches_reference_implementation(limit_db, factors):
    noisy, fields = draw_noisy_speech(8), dict(zip(("noise_memory", "speech_memory"), factors, strict=True))
    expected = reference.enhance(noisy, speech=SPEECH, noise=NOISE, residual_gain=10 ** (-limit_db / 20), **fields)
    result, path = run_engine(noisy, preset=replace(PAPER, **fields), speech=SPEECH, max_attenuation_db=limit_db)
    np.testing.assert_allclose(path, np.c_[expected.speech_bias, expected.noise_gain_mean][: len(path)], atol=0.01)
    np.testing.assert_allclose(
        result, expected.audio[: len(result)], atol=2e-3 * np.abs(expected.audio[: len(result)]).max()
    )
    assert np.std(result - noisy[: len(result)]) > 0.05 * noisy.std()


def test_engine_matches_reference_implementation_with_bundled_model_and_noise_level_floor():
    speech_model, sample_count = load_bundled_speech("paper"), 220 * HOP
    assert speech_model.weights.size == 128
    recording = soundfile.read(Path(__file__).parents[2] / "docs" / "sample.flac", 2 * sample_count)[0]
    noise = draw_ar_signal([[1, -0.3]], [-8.5], sample_count, np.random.default_rng(0))
    noisy = 0.1 * signal.resample_poly(recording, 1, 2) + noise * np.where(np.arange(sample_count) < 90 * HOP, 1, 30)
    expected = reference.enhance(noisy, speech=speech_model, noise=NOISE)
    result, path = run_engine(noisy, preset=PAPER)
    assert expected.is_floor_active[: len(path)].any()  # only the floor follows the 30 dB step in the noise
    np.testing.assert_allclose(path, np.c_[expected.speech_bias, expected.noise_gain_mean][: len(path)], atol=0.01)
    np.testing.assert_allclose(
        result, expected.audio[: len(result)], atol=2e-3 * np.abs(expected.audio[: len(result)]).max()
    )
    assert np.std(result - noisy[: len(result)]) > 0.05 * noisy.std()


@pytest.fixture(scope="module")
def composite_states():
    """For some frames of speech, and each composite state: its log joint density, and what the engine found."""
    noisy, frames = draw_noisy_speech(12, seed=1), []
    denoiser = gainhmm.Denoiser(8000, preset="paper", speech=SPEECH, noise=NOISE)
    for n, hop in enumerate(noisy.reshape(-1, HOP)):
        bias, level = read_levels(denoiser)
        denoiser.process(hop)
        if n < 8 or n % 4 != 2:
            continue
        power, frame = reference.compute_power(noisy[(n - 1) * HOP : (n + 1) * HOP]), []
        for noise_index in range(4):
            shape = np.log(read_state(denoiser, "noise_candidates.psds")[144 * noise_index :][:129])
            noise = np.argmin(np.ptp(np.log(NOISE.spectra.reshape(4, -1)) - shape, axis=1))
            for lane in (0, 1, 2, LANES - 1):
                shape = np.log(read_state(denoiser, "speech_candidates.psds")[lane::LANES][:129])
                speech = np.argmin(np.ptp(np.log(SPEECH.spectra.reshape(4, -1)) - shape, axis=1))
                means = np.array([SPEECH.gain_mean.flat[speech] + bias, level], float)
                variances = np.array([SPEECH.gain_variance.flat[speech], NOISE.gain_variance], float)
                spectra = (
                    reference.expand_to_all_bins(SPEECH.spectra)[speech],
                    reference.expand_to_all_bins(NOISE.spectra)[noise],
                )
                gains = [
                    read_state(denoiser, f"gains.{name}_log_gains")[noise_index * LANES + lane]
                    for name in ("speech", "noise")
                ]
                frame.append(((power, *spectra), means + gains, (means, variances)))
        frames.append(
            (frame, read_state(denoiser, "forward.posteriors")[: 4 * LANES].reshape(4, -1)[:, [0, 1, 2, -1]].flatten())
        )
    return frames


def test_the_gains_are_those_that_scipy_finds(composite_states):
    for frame, weights in composite_states:
        peak = max(reference.compute_log_joint(*spectra, gains, *prior) for spectra, gains, prior in frame)
        for (spectra, gains, prior), weight in zip(frame, weights, strict=True):
            best = optimize.minimize(lambda g, s=spectra, p=prior: -reference.compute_log_joint(*s, g, *p), prior[0])
            assert weight > 1e-12 or -best.fun < peak - 15  # no state was dropped because its gains did not converge
            if weight > 1e-12:
                np.testing.assert_allclose(gains, best.x, atol=0.005)


def test_the_point_estimate_weighs_states_as_the_integral_does(composite_states):
    """Eq. 10 drops the peak's width. That is nearly one factor for all states, which eq. 18 takes out again."""
    steps = np.linspace(-1.5, 1.5, 61)
    offsets = np.stack(np.meshgrid(2 * steps, steps), axis=-1)
    for frame, _ in composite_states:
        points = [reference.compute_log_joint(*spectra, gains, *prior) for spectra, gains, prior in frame]
        integrals = [
            special.logsumexp(reference.compute_log_joint(*s, gains + offsets, *prior)) for s, gains, prior in frame
        ]
        assert np.abs(special.softmax(points) - special.softmax(integrals)).sum() / 2 < 0.1

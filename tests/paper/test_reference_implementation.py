"""The values that the reference implementation returns. tests/engine/test_equations.py compares it with the engine."""

import numpy as np
import pytest
from scipy import signal

import gainhmm
from gainhmm.paper.reference_implementation import WINDOW, enhance
from tests.known_models import NOISE, SPEECH, SPEECH_POLYNOMIALS, draw_ar_signal, draw_noisy_speech


def test_returned_filters_reproduce_the_audio_with_scipys_stft():
    noisy = draw_noisy_speech(4)[:-37]
    result = enhance(noisy, speech=SPEECH, noise=NOISE)
    _, times, spectra = signal.stft(noisy, 8000, WINDOW, 256)
    frames = np.fft.irfft(spectra.T * result.wiener_filter) * WINDOW.sum()
    np.testing.assert_allclose(result.time, times, atol=1e-12)
    np.testing.assert_allclose(result.audio, (frames[:-1, 128:] + frames[1:, :128]).ravel()[: len(noisy)], atol=1e-6)


def test_posteriors_and_gains_recover_the_generating_states_and_gains():
    rng = np.random.default_rng(0)
    clean = draw_ar_signal([SPEECH_POLYNOMIALS[index] for index in (0, 0, 3)], [-40, -6, -7], 2048, rng)
    result = enhance(clean + draw_ar_signal([[1, -0.2]], [-8], len(clean), rng), speech=SPEECH, noise=NOISE)
    np.testing.assert_allclose(result.state_posteriors.sum(axis=(1, 2)), 1)
    for frames, state, log_gain in ((slice(19, 30), 0, -6), (slice(35, 46), 1, -7)):
        assert result.state_posteriors[frames, state].sum(axis=1).min() > 0.9
        assert result.speech_log_gain[frames].mean() == pytest.approx(log_gain, abs=0.4)
        assert result.noise_log_gain[frames].mean() == pytest.approx(-8, abs=0.4)


@pytest.mark.parametrize("noisy", [np.zeros(0), np.zeros(500), np.pad(draw_noisy_speech(2), 700)], ids=len)
def test_full_residual_gain_returns_the_input_even_with_digital_silence(noisy):
    np.testing.assert_allclose(enhance(noisy, speech=SPEECH, noise=NOISE, residual_gain=1).audio, noisy, atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"noisy": np.zeros((9, 2))}, "mono"), ({"noise": SPEECH}, "NoiseModel"), ({"noise_memory": 2}, "noise_memory")],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(gainhmm.GainHmmError, match=message):
        enhance(**{"noisy": np.zeros(9), "noise": NOISE} | arguments)

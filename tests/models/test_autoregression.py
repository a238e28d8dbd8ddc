import numpy as np

from gainhmm.models.bundled import load_bundled_speech
from tests.known_models import SPEECH, SPEECH_POLYNOMIALS, compute_ar_spectrum


def test_coefficients_are_those_that_made_the_spectra():
    np.testing.assert_allclose(SPEECH.ar_coefficients.reshape(4, 3), SPEECH_POLYNOMIALS, atol=1e-4)


def test_coefficients_of_the_bundled_model_give_its_spectra():
    model = load_bundled_speech("paper")
    assert model.ar_coefficients.shape == (8, 16, 11)
    spectra = np.apply_along_axis(compute_ar_spectrum, 2, model.ar_coefficients)
    np.testing.assert_allclose(spectra, model.spectra, rtol=0.01)


def test_free_spectra_have_no_coefficients():
    assert load_bundled_speech("fast").ar_coefficients is None

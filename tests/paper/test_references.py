import numpy as np
import pytest

import gainhmm
from gainhmm.evaluation.measures import snr
from gainhmm.paper import denoise_with_ideal_detector, reference, speech_level
from gainhmm.paper.references import detect_pauses
from tests.known_models import NOISE
from tests.paper.corpus import RATE, make_noise, make_sentence, make_vowel, measure_level_db

CLEAN = np.concatenate([make_sentence(seed) for seed in range(3)])
NOISY = CLEAN + 0.5 * make_noise(len(CLEAN) / RATE)


def make_preset(name):
    return reference(name, speech_level_db=speech_level(CLEAN, RATE))


@pytest.fixture(scope="module")
def model():
    return gainhmm.train_noise((make_noise(3, seed=1), RATE), preset="paper")


@pytest.mark.parametrize("rate", [8000, 48000])
def test_speech_level_excludes_pauses(rate):
    tone = np.pad(0.1 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate), 3 * rate)
    assert speech_level(tone, rate) == pytest.approx(10 * np.log10(0.1**2 / 2), abs=0.1)
    assert speech_level((tone * 32768).astype(np.int16), rate) == pytest.approx(speech_level(tone, rate), abs=0.01)


def test_the_ideal_detector_is_aligned_with_the_engines_frames():
    burst = np.pad(make_vowel(5 * 128, 50), 10 * 128)  # hops 10 to 14
    assert np.flatnonzero(~detect_pauses(burst, 128)).tolist() == [10, 11, 12, 13, 14, 15]


@pytest.mark.parametrize("name", "ABC")
def test_each_reference_raises_the_snr(name, model):
    denoised = gainhmm.denoise(NOISY, RATE, preset=make_preset(name), noise=model if name == "C" else None)
    assert snr(CLEAN, denoised) > snr(CLEAN, NOISY) + 2


def test_only_ref_b_is_scale_invariant():
    def measure_deviation_db(name):
        loud, quiet = (gainhmm.denoise(gain * NOISY, RATE, preset=make_preset(name)) / gain for gain in (1, 0.1))
        return measure_level_db(quiet - loud) - measure_level_db(loud)

    assert measure_deviation_db("B") < -50
    assert measure_deviation_db("A") > -30


@pytest.mark.parametrize(("pause_s", "adapts"), [(0.08, False), (0.4, True)])
def test_ref_c_adapts_only_in_pauses_longer_than_100_ms(model, pause_s, adapts):
    times = np.arange(4 * RATE) / RATE
    rising = make_noise(4) * np.where(times < 1, 0.1, 1)
    clean = make_vowel(len(times), 50) * (times % 0.5 >= pause_s)
    denoised = denoise_with_ideal_detector(rising, clean, RATE, preset=make_preset("C"), noise=model)
    assert denoised.shape == rising.shape
    assert (measure_level_db(denoised[3 * RATE :]) < measure_level_db(rising[3 * RATE :]) - 10) == adapts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reference("D"), '"A", "B" and "C"'),
        (lambda: reference("A"), "speech_level_db"),
        (lambda: speech_level(np.zeros(0), RATE), "silent"),
        (
            lambda: denoise_with_ideal_detector(NOISY, CLEAN[1:], RATE, preset=make_preset("C"), noise=None),
            "must be equal",
        ),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(gainhmm.GainHmmError, match=message):
        call()


def test_ideal_detector_pads_the_end_at_the_dc_offset_like_denoise():
    noisy = NOISY + 0.2
    result = denoise_with_ideal_detector(noisy, CLEAN, RATE, preset="paper", noise=NOISE)
    np.testing.assert_array_equal(result, gainhmm.denoise(noisy, RATE, preset="paper", noise=NOISE))

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gainhmm
from tests.signals import add_white_noise, make_voiced_bursts

CLEAN = make_voiced_bursts(2)
NOISY = add_white_noise(CLEAN)
KEYS = ["pesq", "stoi", "si_sdr", "snr", "segmental_snr"]


def test_scores_are_reached_by_key_and_by_attribute():
    scores = gainhmm.score(CLEAN, NOISY, 16000.0)
    assert dict(scores) == {key: getattr(scores, key) for key in KEYS}
    assert scores.snr == pytest.approx(10 * np.log10(np.mean(CLEAN**2) / 0.01**2), abs=0.1)
    assert scores.problems == {}
    assert "problems" not in scores


def test_integers_and_floats_are_on_one_scale():
    assert gainhmm.score(np.rint(CLEAN * 32768).astype(np.int16), CLEAN.astype(np.float32), 16000).snr > 75


@pytest.mark.parametrize("gain", [1e-4, 32768])
def test_the_level_does_not_matter(gain):
    expected = dict(gainhmm.score(CLEAN, NOISY, 16000))
    assert dict(gainhmm.score(gain * CLEAN, gain * NOISY, 16000)) == pytest.approx(expected, abs=1e-3)


def test_channels_are_scored_alone_and_silent_ones_left_out():
    noisier = add_white_noise(-CLEAN, 0.05, seed=1)
    left, right = gainhmm.score(CLEAN, NOISY, 16000), gainhmm.score(-CLEAN, noisier, 16000)
    scores = gainhmm.score(np.c_[CLEAN, -CLEAN, 0 * CLEAN], np.c_[NOISY, noisier, NOISY], 16000)
    assert dict(scores) == pytest.approx({key: (left[key] + right[key]) / 2 for key in KEYS})


@pytest.mark.parametrize(
    ("clean", "denoised", "missing"),
    [
        (0 * CLEAN, NOISY, KEYS),
        (CLEAN[:0], NOISY[:0], KEYS),
        (CLEAN, 0 * NOISY, ["pesq", "si_sdr"]),
        (CLEAN[:3000], NOISY[:3000], ["pesq", "stoi"]),
        (CLEAN[:100], NOISY[:100], ["pesq", "stoi", "segmental_snr"]),
    ],
)
def test_a_measure_with_no_value_says_why(clean, denoised, missing):
    scores = gainhmm.score(clean, denoised, 16000)
    assert [key for key in KEYS if scores[key] is None] == list(scores.problems) == missing


@settings(derandomize=True, max_examples=40, deadline=None)
@given(length=st.integers(0, 12000), rate=st.sampled_from([8000, 11025, 16000]), level=st.floats(0, 10))
def test_every_score_is_finite_or_explained(length, rate, level):
    scores = gainhmm.score(CLEAN[:length], add_white_noise(CLEAN[:length], level), rate)
    assert all(key in scores.problems if value is None else np.isfinite(value) for key, value in scores.items())


@pytest.mark.parametrize(
    ("denoised", "rate", "message"),
    [
        (NOISY[:-1], 16000, "32000 frames.*31999 frames"),
        (np.stack([NOISY, NOISY]), 16000, "transpose"),
        (NOISY.astype(np.uint8), 16000, "Decode"),
        (np.where(np.arange(32000) == 7, np.nan, NOISY), 16000, "denoised audio: Sample 7 "),
        (NOISY, 4000, "8,000"),
        (NOISY, "16000", "8,000"),
    ],
)
def test_invalid_input_raises(denoised, rate, message):
    with pytest.raises(gainhmm.GainHmmError, match=message):
        gainhmm.score(CLEAN, denoised, rate)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pesq", None)
    with pytest.raises(gainhmm.GainHmmError, match=r"\.\[score\]"):
        gainhmm.score(CLEAN, NOISY, 16000)

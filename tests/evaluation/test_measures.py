import numpy as np
import pesq as itu
import pystoi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gainhmm.evaluation import measures
from gainhmm.evaluation.measures import UnscorableError
from tests.signals import add_white_noise, make_voiced_bursts

RATE = 16000
TIME = np.arange(RATE) / RATE
TONE, OTHER_TONE = np.sin(2 * np.pi * 250 * TIME), np.sin(2 * np.pi * 750 * TIME)  # orthogonal in every 32 ms


@settings(derandomize=True, max_examples=30, deadline=None)
@given(ratio=st.floats(-40, 60), gain=st.floats(1e-4, 1e4), offset=st.floats(-1, 1))
def test_ratios_of_orthogonal_tones(ratio, gain, offset):
    x = TONE + 10 ** (-ratio / 20) * OTHER_TONE
    assert measures.snr(TONE, x) == pytest.approx(ratio, abs=1e-6)
    assert measures.si_sdr(TONE, gain * x + offset) == pytest.approx(ratio, abs=1e-6)
    assert measures.segmental_snr(TONE, x, RATE) == pytest.approx(np.clip(ratio, -10, 35), abs=1e-6)


def test_snr_counts_a_change_of_gain_as_error():
    assert measures.snr(TONE, 0.9 * TONE) == pytest.approx(20)


def test_segmental_snr_averages_decibels_and_leaves_out_pauses():
    tone, other = TONE[:5120], OTHER_TONE[:5120]
    clean = np.concatenate([tone, 0.1 * tone, 0.001 * tone])
    assert measures.segmental_snr(clean, clean + 0.1 * np.tile(other, 3), RATE) == pytest.approx((20 + 0) / 2)


@pytest.mark.parametrize(("rate", "mode"), [(8000, "nb"), (16000, "wb")])
def test_a_short_clip_gets_the_reference_codes_scores(rate, mode):
    clean = make_voiced_bursts(2, rate)
    x = add_white_noise(clean)
    assert measures.pesq(clean, x, rate) == itu.pesq(rate, clean, x, mode)
    assert measures.stoi(clean, x, rate) == pystoi.stoi(clean, x, rate)


@pytest.mark.parametrize(("rate", "ceiling"), [(11025, 4.549), (44100, 4.644)])
def test_a_perfect_copy_reaches_the_top_of_its_bands_scale(rate, ceiling):
    clean = make_voiced_bursts(2, rate)
    assert measures.pesq(clean, clean, rate) == pytest.approx(ceiling, abs=1e-3)
    assert measures.raw_pesq(clean, clean, rate) == pytest.approx(4.5, abs=1e-3)


def test_hundreds_of_utterances_score_as_a_few_do():
    few = make_voiced_bursts(16, 8000), add_white_noise(make_voiced_bursts(16, 8000))
    hundreds = [np.tile(signal, 8) for signal in few]
    assert measures.pesq(*hundreds, 8000) == pytest.approx(measures.pesq(*few, 8000))
    assert measures.stoi(*hundreds, 8000) == pytest.approx(measures.stoi(*few, 8000), abs=0.01)


def test_a_long_pause_is_left_out_but_lost_speech_is_not():
    speech, pause = make_voiced_bursts(10, 8000), np.zeros(80000)
    clean = np.concatenate([speech, pause])
    x = add_white_noise(clean)
    assert measures.pesq(clean, x, 8000) == measures.pesq(speech, x[:80000], 8000)
    with pytest.raises(UnscorableError, match="denoised audio is silent"):
        measures.pesq(np.tile(speech, 2), clean, 8000)


def test_stoi_never_returns_its_placeholder():
    clean = np.concatenate([make_voiced_bursts(0.25), np.zeros(RATE)])
    with pytest.raises(UnscorableError, match=r"0\.4 s of speech"):
        measures.stoi(clean, add_white_noise(clean), RATE)

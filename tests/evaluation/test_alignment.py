"""`score` reports audio that is shifted in time or unrelated, and accepts audio that is only degraded."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

import gainhmm
from gainhmm.evaluation.alignment import check_alignment

RECORDING, RATE = soundfile.read(Path(__file__).parents[2] / "docs" / "sample.flac")
SPEECH, OTHER_SPEECH = RECORDING[RATE : 3 * RATE], RECORDING[4 * RATE : 6 * RATE]


def test_raw_denoiser_output_raises_with_its_latency():
    denoiser = gainhmm.Denoiser(RATE, preset="fast")
    with pytest.raises(gainhmm.GainHmmError, match=f"lags the clean speech by {denoiser.latency} samples"):
        gainhmm.score(SPEECH, denoiser.process(SPEECH), RATE)


@pytest.mark.parametrize("lag", [-3000, -1, 1, 1105, RATE])
def test_lag_is_measured_to_the_sample(lag):
    shifted = RECORDING[RATE - lag : 3 * RATE - lag]
    with pytest.raises(gainhmm.GainHmmError, match=f"{'lags' if lag > 0 else 'leads'} .* by {abs(lag)} samples"):
        check_alignment(SPEECH, shifted, RATE)


def test_unrelated_speech_has_no_scores():
    scores = gainhmm.score(SPEECH, OTHER_SPEECH, RATE)
    assert set(scores.values()) == {None}
    assert "does not match the clean speech" in scores.problems["si_sdr"]


def add_noise(audio, rng):
    return audio + 3 * audio.std() * rng.standard_normal(len(audio))


def add_reverberation(audio, rng):
    response = np.r_[1, 0.08 * rng.standard_normal(6000) * np.exp(-np.arange(6000) / 900)]
    return signal.fftconvolve(audio, response)[: len(audio)]


def invert_and_high_pass(audio, rng):
    return -signal.lfilter(*signal.butter(2, 100, "high", fs=RATE), audio)


def randomize_phase(audio, rng):
    spectra = signal.stft(audio)[2]
    return signal.istft(np.abs(spectra) * np.exp(2j * np.pi * rng.random(spectra.shape)))[1][: len(audio)]


@pytest.mark.parametrize("degrade", [add_noise, add_reverberation, invert_and_high_pass, randomize_phase])
def test_degraded_but_aligned_audio_is_accepted(degrade):
    check_alignment(SPEECH, degrade(SPEECH, np.random.default_rng(0)), RATE)

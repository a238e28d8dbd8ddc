import numpy as np
import pytest
import soxr

import gainhmm
from gainhmm.tracks import Tracker
from tests.signals import RATE, make_noise, make_noisy_syllables, make_syllables, measure_level_db, read_real_speech


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_hmm_statistics_equal_the_true_levels_and_activity(rate):
    clean, sound = make_syllables(8, rate=rate), make_noise(8 * rate, level=0.005, color=0.95)
    tracks = gainhmm.track(clean + sound, rate, preset="fast")
    reach = rate // 50
    active = np.array([clean[max(int(t * rate) - reach, 0) : int(t * rate) + reach] != 0 for t in tracks.time], object)
    speech, pause = np.array([each.all() for each in active]), np.array([not each.any() for each in active])
    later = tracks.time > 2
    assert np.median(tracks.noise_level[later]) == pytest.approx(measure_level_db(sound), abs=2)
    assert np.median(tracks.speech_level[later]) == pytest.approx(measure_level_db(clean[clean != 0]), abs=3)
    assert tracks.speech_probability[later & speech].mean() > 0.9
    assert tracks.speech_probability[later & pause].mean() < 0.25


def test_array_block_and_stream_statistics_are_equal():
    audio = np.stack([make_noisy_syllables(2), make_noisy_syllables(2, seed=1)], axis=1)
    whole, tracker, stream = gainhmm.track(audio, RATE), Tracker(RATE, 2), gainhmm.Denoiser(RATE, 2)
    parts = [tracker.feed(block) for block in np.array_split(audio, 7)]
    stream.process(audio)
    for name in ("time", "noise_level", "speech_level", "speech_probability"):
        np.testing.assert_array_equal(np.concatenate([getattr(part, name) for part in parts]), getattr(whole, name))
        np.testing.assert_array_equal(getattr(stream.tracks, name), getattr(whole, name)[-1])
    np.testing.assert_array_equal(gainhmm.track(audio[:, 1], RATE).snr, whole.snr[:, 1])


def test_integers_are_measured_against_their_full_scale():
    audio = make_noisy_syllables(2)
    levels = [gainhmm.track(x, RATE).noise_level for x in (audio, np.round(audio * 32768).astype(np.int16))]
    np.testing.assert_allclose(*levels, atol=0.5)


def test_silence_has_no_level_and_no_speech():
    tracks = gainhmm.track(np.zeros(RATE), RATE)
    assert (tracks.noise_level == -200).all()
    assert not tracks.speech_probability.any()
    assert gainhmm.track(np.zeros(0), RATE).time.shape == (0,)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_network_statistics_equal_the_true_levels_and_activity(rate):
    speech = soxr.resample(read_real_speech(), RATE, rate)
    clean = np.pad(speech, 3 * rate)
    interference = make_noise(len(clean), level=0.01, color=0.95)
    interference[:: rate // 3] += 0.5  # clicks, which the HMM takes for speech
    tracks = gainhmm.track(clean + interference, rate)
    is_speech = np.abs(tracks.time - len(clean) / rate / 2) < len(speech) / rate / 2 - 0.2
    is_pause = np.abs(tracks.time - len(clean) / rate / 2) > len(speech) / rate / 2 + 0.4
    assert np.mean(tracks.speech_probability[is_speech] > 0.5) > 0.9
    assert np.mean(tracks.speech_probability[is_pause] > 0.5) < 0.05
    assert np.median(tracks.noise_level) == pytest.approx(-40, abs=2)
    assert np.median(tracks.speech_level[is_speech]) == pytest.approx(measure_level_db(speech), abs=3)
    best_tracks = gainhmm.track(clean + interference, rate, preset="best")
    np.testing.assert_allclose(best_tracks.speech_probability, tracks.speech_probability, atol=0.1)

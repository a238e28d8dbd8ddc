"""`leveler`. Without attenuation, the output over the input is the leveler's gain."""

import numpy as np
import pytest
import soundfile

import gainhmm
from gainhmm.audio_io import find_audio
from tests.audio_io.tools import measure_ebur128, read_samples
from tests.signals import RATE, make_noise, make_syllables, measure_level_db

QUIET = 10 ** (-17 / 20)


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def speech():
    return make_syllables(5)


def level_parts(parts, channel_gains=(1,), **options):
    """Level the concatenated `parts` over a noise floor. Return each part's gains in dB, as (10 ms, channels)."""
    audio = np.concatenate(parts)
    soundfile.write("in.wav", (audio + make_noise(len(audio), level=1e-5))[:, None] * channel_gains, RATE, "FLOAT")
    gainhmm.denoise_file("in.wav", "out.wav", preset="fast", max_attenuation_db=0, leveler=True, **options)
    source, output = (read_samples(name).reshape(-1, 160, len(channel_gains)) for name in ("in.wav", "out.wav"))
    gains_db = 20 * np.log10(output.std(axis=1) / source.std(axis=1))
    return np.split(gains_db, np.cumsum([len(part) // 160 for part in parts[:-1]]))


@pytest.mark.parametrize("difference_db", [8, 17])
def test_turns_get_one_level_and_all_channels_one_gain(speech, difference_db):
    quiet = speech * 10 ** (-difference_db / 20)
    gains_db = level_parts([quiet, speech, quiet, speech], (1, -0.1))
    levels_db = [measure_level_db(turn) for turn in np.split(read_samples("out.wav"), 4)]
    assert np.ptp(levels_db) < 1
    assert np.ptp(np.concatenate(gains_db), axis=1).max() < 0.001
    is_voiced = speech.reshape(-1, 160).std(axis=1) > 0.01
    assert max(gains_db[1][is_voiced].max(), gains_db[3][is_voiced].max()) < 0  # none gets the quiet speaker's gain


def test_one_steady_speaker_is_unchanged(speech):
    assert np.abs(level_parts([speech, speech])).max() < 0.01


@pytest.mark.parametrize("first_scale", [1, QUIET])
def test_the_gain_is_held_in_a_pause_with_clicks(speech, first_scale):
    pause = np.zeros(12 * RATE)
    pause[RATE : -RATE : RATE // 2] = 0.1
    first, held, second = level_parts([first_scale * speech, pause, QUIET / first_scale * speech])
    np.testing.assert_allclose(held[:-100], np.median(first), atol=0.01)
    assert abs(np.median(first) - second[20]) == pytest.approx(17, abs=1)


def test_a_kept_range_holds_the_gain(speech):
    music = 0.03 * speech  # which would otherwise be raised like a third speaker
    _, before, held, _ = level_parts([speech, QUIET * speech, music, speech], keep=[(10, 15)])
    np.testing.assert_allclose(held, np.median(before), atol=0.01)


def test_a_kept_range_is_not_raised_above_the_speech(speech):
    held, after, _ = level_parts([speech, QUIET * speech, speech], keep=[(0, 5)])
    assert np.abs(held).max() < 0.01
    assert np.median(after) > 12


@pytest.mark.parametrize(("noise_level", "expected_db"), [(1e-3, 0), (1e-4, 7.5)])
def test_noise_in_a_pause_is_not_raised_to_within_42_db_of_the_speech(speech, noise_level, expected_db):
    _, before, held, after = level_parts(
        [speech, QUIET * speech, make_noise(4 * RATE, level=noise_level), QUIET * speech]
    )
    np.testing.assert_allclose(held[50:-50], expected_db, atol=1.5)
    assert min(before[-20], after[20]) > 11


def test_a_loud_speakers_last_breath_does_not_raise_the_pause(speech):
    breath = np.concatenate([np.zeros(RATE // 2), make_noise(RATE // 2, level=0.05 * QUIET)])
    _, *gains_db, _ = level_parts([speech, breath, np.zeros(3 * RATE), QUIET * speech])
    assert np.concatenate(gains_db)[:-70].max() < 0


def test_noise_alone_is_not_raised():
    assert np.abs(level_parts([make_noise(4 * RATE), QUIET * make_noise(4 * RATE)])[1][150:]).max() < 0.01


def test_a_raised_peak_is_limited(speech):
    quiet = QUIET * 3 * speech
    quiet[2 * RATE] = 0.9
    level_parts([3 * speech, quiet])
    assert -1.5 < measure_ebur128("out.wav")[1] <= -1


def test_two_recorded_speakers_in_noise(data):
    paths = [path for path in find_audio(data / "speech/train/librispeech")[:20] if soundfile.info(path).duration > 10]
    voices = [soundfile.read(path, 10 * RATE)[0] for path in paths[:2]]
    turns = [
        voice * 10 ** ((level - measure_level_db(voice)) / 20) for voice, level in zip(voices, (-22, -39), strict=True)
    ]
    audio = np.pad(turns * 2, ((0, 0), (0, 2 * RATE))).ravel()
    soundfile.write("in.wav", audio + make_noise(len(audio), level=10 ** (-60 / 20)), RATE, "FLOAT")
    gainhmm.denoise_file("in.wav", "out.wav", leveler=True)
    output = read_samples("out.wav").reshape(4, -1)
    levels_db = [measure_level_db(turn[: 10 * RATE]) for turn in output]
    assert np.ptp(levels_db) < 3
    assert max(measure_level_db(turn[10 * RATE + 2000 : -2000]) for turn in output) < min(levels_db) - 38

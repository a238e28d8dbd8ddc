"""A filter on its own thread gives the same samples and errors."""

import threading

import numpy as np
import pytest
import soundfile

import gainhmm
from tests.signals import RATE, make_noisy_syllables


def test_a_long_file_equals_the_array_and_leaves_no_thread(tmp_path):
    audio, threads = make_noisy_syllables(30), threading.enumerate()
    soundfile.write(tmp_path / "in.wav", audio, RATE, "FLOAT")
    gainhmm.denoise_file(tmp_path / "in.wav", tmp_path / "out.wav", preset="fast")
    assert set(threading.enumerate()) <= set(threads)
    output = soundfile.read(tmp_path / "out.wav", dtype="float32")[0]
    np.testing.assert_array_equal(output, gainhmm.denoise(audio, RATE, preset="fast"))


@pytest.mark.parametrize("time_s", [10, 29])
def test_an_invalid_sample_in_a_later_block_is_reported_at_its_time(tmp_path, time_s):
    audio = make_noisy_syllables(30)
    audio[time_s * RATE] = np.nan
    soundfile.write(tmp_path / "in.wav", audio, RATE, "FLOAT")
    with pytest.raises(gainhmm.GainHmmError, match=rf"\b{time_s}\.0+ s"):
        gainhmm.denoise_file(tmp_path / "in.wav", tmp_path / "out.wav", preset="fast")
    assert [path.name for path in tmp_path.iterdir()] == ["in.wav"]

"""Parsing time ranges, and applying them as `keep` and `noise_range`."""

import math
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import gainhmm
from gainhmm.audio_io import find_audio, read_audio
from gainhmm.evaluation.measures import si_sdr
from gainhmm.files.bypass import CROSSFADE_S, BypassFilter
from gainhmm.files.time_ranges import parse_time_range
from tests.signals import RATE, make_noise, make_syllables


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0:00-0:12", (0, 12)),
        ("90-120", (90, 120)),
        ("1:02:03.5-", (3723.5, math.inf)),
        ("-1:30", (0, 90)),
        (".5-1:45", (0.5, 105)),
        ("1:30", (1, 30)),
        (":12", (0, 12)),
        ("1790:", (1790, math.inf)),
        ("1e-3:inf", (0.001, math.inf)),
    ],
)
def test_range_is_parsed(text, expected):
    assert parse_time_range(text) == expected


@pytest.mark.parametrize("text", ["", "90", "1:30:2", "1:75-2:00", "1-2-3", "a-b"])
def test_malformed_range_raises(text):
    with pytest.raises(ValueError):
        parse_time_range(text)


class DelayedSilenceFilter:
    """Returns zeros, with a delay of 7 frames."""

    buffered_count = 0

    def process(self, block):
        total_count = self.buffered_count + len(block)
        self.buffered_count = min(total_count, 7)
        return np.zeros((total_count - self.buffered_count, 1))

    def flush(self):
        return np.zeros((self.buffered_count, 1))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(0, 1000), max_size=8),
    st.lists(st.tuples(st.floats(0, 0.99), st.floats(0.001, 0.3)), min_size=1, max_size=5),
)
def test_crossfades_are_linear_ramps_for_any_blocks_and_overlaps(split_indices, starts_and_durations):
    audio, times = np.arange(1.0, 1001)[:, None], np.arange(1000) / 1000
    time_ranges = [(start, start + duration) for start, duration in starts_and_durations]
    bypass_filter = BypassFilter(DelayedSilenceFilter(), 1000, time_ranges)
    blocks = np.split(audio, sorted(split_indices))
    output_audio = np.concatenate([*map(bypass_filter.process, blocks), bypass_filter.flush()])
    ramps = [np.interp(times, [a - CROSSFADE_S, a, b, b + CROSSFADE_S], [0, 1, 1, 0]) for a, b in time_ranges]
    np.testing.assert_allclose(output_audio[:, 0], audio[:, 0] * np.max(ramps, axis=0), atol=1e-9)


@pytest.mark.parametrize("duration_s", [0.001, 5])
def test_memory_does_not_grow_with_the_number_of_ranges(duration_s):
    time_ranges = [(index / 200, index / 200 + duration_s) for index in range(1000)]
    block = np.ones((8 * RATE, 1))
    tracemalloc.start()
    try:
        BypassFilter(DelayedSilenceFilter(), RATE, time_ranges).process(block)
        assert tracemalloc.get_traced_memory()[1] < 12 * block.nbytes
    finally:
        tracemalloc.stop()


def denoise_with_range(audio, noise_range, preset="fast"):
    """Return the output audio and the warnings."""
    soundfile.write("in.wav", audio, RATE, "FLOAT")
    result = gainhmm.denoise_file("in.wav", "out.wav", preset=preset, noise_range=noise_range, overwrite=True)
    return read_audio("out.wav")[0][:, 0], result.warnings


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_range_without_speech_trains_on_all_of_it(preset):
    audio = np.pad(make_syllables(6), (0, 4 * RATE)) + make_noise(10 * RATE)
    output_audio, warnings = denoise_with_range(audio, (7, 9.5), preset)  # across the end of a block
    model = gainhmm.train_noise((audio[7 * RATE : 152_000], RATE), preset=preset)
    np.testing.assert_array_equal(output_audio, gainhmm.denoise(audio, RATE, preset=preset, noise=model))
    assert not warnings


def read_test_speech(data, count, duration_s):
    """Return utterances of different speakers, at a root mean square of 0.05."""
    utterances = [read_audio(path)[0][:, 0] for path in find_audio(data / "speech" / "test")[::5][:count]]
    return [0.05 * np.resize(audio, duration_s * RATE) / audio.std() for audio in utterances]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_speech_in_the_range_is_not_learned_as_noise(request, is_recorded):
    speech = read_test_speech(request.getfixturevalue("data"), 1, 5)[0] if is_recorded else make_syllables(5)
    clean = np.pad(speech, (RATE, 0))
    audio = clean + make_noise(len(clean))
    expected_db = si_sdr(clean, denoise_with_range(audio, (0, 0.8))[0])
    output_audio, (warning,) = denoise_with_range(audio, (0, 4))
    assert si_sdr(clean, output_audio) > expected_db - 1
    assert "of the noise range's 4.0 s is speech" in warning


def test_range_of_only_speech_raises():
    audio = make_syllables(4) + make_noise(4 * RATE)
    with pytest.raises(gainhmm.GainHmmError, match="is speech; choose a range in which the speaker is silent"):
        denoise_with_range(audio, (1, 3))


@pytest.mark.parametrize("noise_name", ["six speakers", "babble", "cafe"])
def test_babble_and_cafe_train_as_noise(data, noise_name):
    speech, *background_speech = read_test_speech(data, 7, 7)
    if noise_name == "six speakers":
        background = sum(np.roll(audio, 9000 * index) for index, audio in enumerate(background_speech))
    else:
        recording, rate = read_audio(next(path for path in find_audio(data / "noise") if noise_name in path.name))
        background = soxr.resample(recording[: 8 * rate, 0], rate, RATE)[: 7 * RATE]
    clean = np.pad(speech[: 4 * RATE], (3 * RATE, 0))
    audio = clean + 0.016 * background / background.std()
    model = gainhmm.train_noise((audio[: 3 * RATE], RATE))
    expected_db = si_sdr(clean, gainhmm.denoise(audio, RATE, preset="fast", noise=model))
    assert si_sdr(clean, denoise_with_range(audio, (0, 3))[0]) > expected_db - 0.3

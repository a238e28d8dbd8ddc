import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gainhmm.evaluation.report.spectrogram import MAX_COLUMNS, MEL_KNEE_HZ, ROWS, Spectrogram, to_decibels


def spectrogram_of(blocks, rate):
    spectrogram = Spectrogram(rate, sum(map(len, blocks)))
    for block in blocks:
        spectrogram.feed(block.astype(np.float32))
    spectrogram.finish()
    return spectrogram


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 192000])
def test_a_sine_shows_at_its_frequency_and_level(rate):
    spectrogram = spectrogram_of([0.1 * np.sin(2 * np.pi * 500 * np.arange(rate // 2) / rate)], rate)
    column = to_decibels(spectrogram.power[30])
    row = ROWS * np.log1p(500 / MEL_KNEE_HZ) / np.log1p(spectrogram.top_hz / MEL_KNEE_HZ)
    assert column.argmax() + 0.5 == pytest.approx(row, abs=1.5)
    assert column.max() == pytest.approx(-20, abs=1.5)


@pytest.mark.parametrize("seconds", [2, 600])
def test_a_click_shows_at_its_time_in_a_bounded_picture(seconds):
    audio = np.zeros(8000 * seconds)
    audio[-4321] = 1
    spectrogram = spectrogram_of(np.array_split(audio, seconds), 8000)
    assert len(spectrogram.power) <= MAX_COLUMNS
    assert spectrogram.power.sum(axis=1).argmax() == (len(audio) - 4321) / 8000 // spectrogram.column_s


def test_many_channel_groups_share_the_columns_of_two():
    column_counts = [len(Spectrogram(8000, 8000 * 4096, group_count).power) for group_count in (1, 2, 8)]
    assert column_counts == pytest.approx([MAX_COLUMNS, MAX_COLUMNS, MAX_COLUMNS // 4], rel=0.01)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 3000), st.lists(st.integers(0, 3000), max_size=6))
def test_blocks_of_any_size_fill_every_column_alike(length, cuts):
    audio = np.random.default_rng(0).normal(size=length)
    whole = spectrogram_of([audio], 8000).power
    assert whole.min() > 0
    np.testing.assert_allclose(spectrogram_of(np.split(audio, sorted(cuts)), 8000).power, whole, rtol=1e-4)

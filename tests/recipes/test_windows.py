"""Streaming with a bidirectional dual-path network."""

import copy
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gainhmm
from gainhmm.denoiser import AlignedDenoiser, create_denoiser
from gainhmm.options import resolve_options
from gainhmm.presets import replace_engine
from tests.signals import RATE, make_noisy_syllables

NOISY = np.stack([make_noisy_syllables(8, seed=seed) for seed in range(2)], axis=1)


@pytest.fixture(scope="module")
def preset(weight_paths):
    return replace_engine(gainhmm.PRESETS["live"], weights=str(weight_paths["dual-path"]))


@pytest.fixture(scope="module")
def expected(preset):
    return gainhmm.denoise(NOISY, RATE, preset=preset)


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_output_is_independent_of_thread_count(monkeypatch, preset, expected, thread_count):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    options = replace(resolve_options(preset, None, None, None), thread_count=thread_count)
    np.testing.assert_array_equal(AlignedDenoiser(create_denoiser(RATE, 2, options)).process_recording(NOISY), expected)
    assert bool(started) == (thread_count > 1)


@settings(derandomize=True, deadline=None, max_examples=5)
@given(split_indices=st.lists(st.integers(0, len(NOISY)) | st.sampled_from([248 * 256, 472 * 256]), max_size=6))
def test_output_is_independent_of_chunk_size_and_of_copying(preset, expected, split_indices):
    denoiser, parts = gainhmm.Denoiser(RATE, 2, preset=preset), []
    for chunk in np.split(NOISY, sorted(split_indices)):
        parts.append(denoiser.process(chunk))
        denoiser = copy.copy(denoiser)
    np.testing.assert_array_equal(np.concatenate([*parts, denoiser.flush()])[denoiser.latency :], expected)


def test_invalid_sample_after_a_block_boundary_leaves_the_state_unchanged(preset, expected):
    denoiser = gainhmm.Denoiser(RATE, 2, preset=preset)
    with pytest.raises(gainhmm.GainHmmError, match=f"Sample {len(NOISY)}"):
        denoiser.process(np.vstack([NOISY, np.float32([0, np.nan])]))
    np.testing.assert_array_equal(denoiser.process(NOISY)[denoiser.latency :], expected[: -denoiser.latency])


def test_statistics_are_aligned_with_the_input(preset):
    audio = np.pad(NOISY[:RATE, 0], (10 * 256, 0))
    tracks = gainhmm.track(audio, RATE, preset=preset)
    np.testing.assert_array_equal(tracks.time, gainhmm.track(audio, RATE).time)
    np.testing.assert_array_equal(tracks.noise_level > -200, np.arange(len(audio) // 256) >= 10)


@pytest.mark.parametrize("rate", [8000, 44100, 192000])
def test_latency_is_at_most_four_seconds(preset, rate):
    assert gainhmm.Denoiser(rate, preset=preset).latency <= 4 * rate

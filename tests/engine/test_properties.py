"""Arbitrary rates, model shapes and chunk sizes. CI also runs this file with GAINHMM_BOUNDS_CHECK=1."""

from dataclasses import replace

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gainhmm
from gainhmm.paper import reference
from gainhmm.presets import replace_engine

PRESETS = gainhmm.PRESETS | {name: reference(name, speech_level_db=-20) for name in "ABC"}
PRESETS["no HMM"] = replace_engine(PRESETS["live"], speech_hmm=False)
PRESETS["no weights"] = replace_engine(replace(PRESETS["fast"], adaptation="in pauses"), weights=None)
model_shapes = st.tuples(st.integers(1, 18), st.integers(1, 3), st.integers(2, 769))


def make_model(model_type, shape, rng):
    state_count, mixture_count, _ = shape
    gain_prior = {"gain_variance": 0.3}
    if model_type is gainhmm.SpeechModel:
        gain_prior = {"gain_mean": rng.normal(size=shape[:2]), "gain_variance": rng.uniform(0.1, 3, shape[:2])}
    weights, transitions = (rng.dirichlet(np.ones(count), state_count) for count in (mixture_count, state_count))
    return model_type(spectra=rng.lognormal(size=shape), weights=weights, transitions=transitions, **gain_prior)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    preset_name=st.sampled_from(list(PRESETS)),
    rate=st.integers(8000, 192000) | st.integers(8000, 17000),
    speech_shape=model_shapes,
    noise_shape=st.none() | model_shapes,
    dtype=st.sampled_from(["float32", "float64", "int16", "int32"]),
    channel_count=st.integers(1, 3),
    split_fractions=st.lists(st.floats(0, 1), max_size=10),
)
@example("best", 192000, (16, 16, 257), (3, 3, 257), "int16", 2, [0.5])
@example("fast", 8000, (64, 64, 2), (64, 64, 2), "float32", 1, [])
def test_output_is_finite_and_independent_of_chunk_size(
    preset_name, rate, speech_shape, noise_shape, dtype, channel_count, split_fractions
):
    preset, rng = PRESETS[preset_name], np.random.default_rng(rate)
    options = {"preset": preset, "speech": make_model(gainhmm.SpeechModel, speech_shape, rng)}
    if preset.noise_source == "model" or (noise_shape and preset.online_noise_estimation):
        options["noise"] = make_model(gainhmm.NoiseModel, noise_shape or (1, 1, 129), rng)
    audio = rng.normal(0, 1000, (rate // 4, channel_count)).astype(dtype)
    audio[rate // 16 : rate // 8] = 0
    expected = gainhmm.denoise(audio, rate, **options)
    assert 0 < np.abs(expected.astype(float)).max() < 20000  # fails for NaN, and for NaN converted to an integer
    denoiser = gainhmm.Denoiser(rate, channel_count, **options)
    chunks = np.split(audio, sorted(int(fraction * len(audio)) for fraction in split_fractions))
    result = np.concatenate([*map(denoiser.process, chunks), denoiser.flush()])
    np.testing.assert_array_equal(result[denoiser.latency :], expected)

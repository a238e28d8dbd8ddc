"""Arrays and streams: shapes, types, rates, chunking and options."""

import inspect
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal

import gainhmm
from gainhmm import Denoiser, GainHmmError, denoise
from gainhmm.evaluation.measures import si_sdr
from gainhmm.presets import replace_engine
from tests.known_models import NOISE, SPEECH
from tests.signals import ONLINE_PRESETS, RATE, make_noise, make_noisy_syllables, make_syllables, measure_level_db

NOISY = make_noisy_syllables(4.5)
NOISY.flags.writeable = False
DTYPES = [np.float32, np.float64, np.int16, np.int32]


@pytest.fixture(params=gainhmm.PRESETS, scope="module")
def options(request):
    return {"preset": request.param} | ({"noise": NOISE, "speech": SPEECH} if request.param == "paper" else {})


def convert_dtype(audio, dtype):
    full = -float(np.iinfo(dtype).min) if np.issubdtype(dtype, np.integer) else 1
    return (audio.astype(float) * full).astype(dtype)


def process_chunks(stream, chunks):
    return np.concatenate([*map(stream.process, chunks), stream.flush()])[stream.latency :]


@pytest.mark.parametrize("channels", [1, 2, 64])
def test_output_has_the_input_shape(channels):
    audio = np.tile(NOISY[:4000, None], channels)
    np.testing.assert_array_equal(denoise(audio, RATE), np.tile(denoise(NOISY[:4000], RATE)[:, None], channels))
    assert denoise(audio[:0], RATE).shape == (0, channels)


@pytest.mark.parametrize("dtype", [*DTYPES, ">i2", ">f4"])
def test_output_has_the_input_dtype_and_the_input_is_unmodified(dtype):
    audio = convert_dtype(NOISY, np.int16).astype(dtype)
    audio = audio * 65536 if dtype is np.int32 else audio
    audio.flags.writeable = False
    for result in (
        denoise(audio, RATE, preset="fast"),
        process_chunks(Denoiser(RATE, preset="fast"), np.split(audio, 9)),
    ):
        exact = denoise(audio.astype(float), RATE, preset="fast")
        np.testing.assert_allclose(result, exact, atol=0.5 + 1e-4 * np.abs(exact).max())
    assert denoise(audio, RATE).dtype == Denoiser(RATE).process(audio).dtype == np.dtype(dtype)


@pytest.mark.parametrize("view", [lambda x: x[::2], lambda x: x[::-1], lambda x: x.reshape(2, -1).T])
def test_output_is_independent_of_strides(view):
    audio = view(NOISY)
    np.testing.assert_array_equal(denoise(audio, RATE), denoise(audio.copy(), RATE))
    chunks, channels = np.array_split(audio, 5), audio.ndim
    np.testing.assert_array_equal(
        process_chunks(Denoiser(RATE, channels), chunks), process_chunks(Denoiser(RATE, channels), [audio])
    )


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros((65, 48000), np.float32), "48000 channels, and the limit is 64"),
        (np.zeros(100, np.uint8), "Decode them"),
        (bytes(100), "Decode them"),
        (np.zeros(100, np.int64), "not int64"),
        (np.zeros(100, complex), "not complex"),
        (np.zeros((4, 2, 2)), "shape"),
        (np.zeros((4, 0)), "shape"),
        (np.array(0.5, np.float32), "shape"),
        ("talk.wav", "not str"),
        ([[1.0], [1.0, 2.0]], "not an array"),
    ],
)
def test_invalid_audio_raises(audio, message):
    for call in (lambda: denoise(audio, RATE), lambda: Denoiser(RATE).process(audio)):
        with pytest.raises(GainHmmError, match=message):
            call()


def test_a_chunk_must_have_the_streams_channels():
    with pytest.raises(GainHmmError, match=r"\(frames, 2\)"):
        Denoiser(RATE, 2).process(NOISY)


@pytest.mark.parametrize("channels", [0, 65, 1.5, "2"])
def test_an_invalid_channel_count_raises(channels):
    with pytest.raises(GainHmmError, match="1 to 64"):
        Denoiser(RATE, channels)


@pytest.mark.parametrize("other", [0 * NOISY, -NOISY, make_noisy_syllables(4.5, seed=1)])
def test_channels_are_independent(options, other):
    both = denoise(np.stack([NOISY, other], axis=1), RATE, **options)
    np.testing.assert_array_equal(both.T, [denoise(NOISY, RATE, **options), denoise(other, RATE, **options)])


@pytest.mark.parametrize("preset", ONLINE_PRESETS)
@pytest.mark.parametrize("rate", [8000, 8001, 11025, 16000.0, 17000, 22050, 32000, 44100, 48000, 96000, 192000])
def test_every_rate_is_denoised_and_aligned(preset, rate):
    clean = make_syllables(2.5, rate=int(rate))
    noisy = clean + make_noise(len(clean), level=0.02)
    result = denoise(noisy, rate, preset=preset)
    assert si_sdr(clean, result) > si_sdr(clean, noisy) + 4
    assert np.argmax(signal.correlate(result, clean)) == len(clean) - 1
    assert Denoiser(rate, preset=preset).latency <= (4 if preset == "best" else 0.032) * rate


@pytest.mark.parametrize("rate", [7999, 192001, 0, -16000, 16000.5, np.nan, np.inf, "16000", None])
def test_any_other_rate_raises(rate):
    with pytest.raises(GainHmmError, match="8,000 to 192,000"):
        denoise(NOISY, rate)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(split_indices=st.lists(st.integers(0, len(NOISY)), max_size=30), rate=st.sampled_from([8000, 11025, 16000]))
def test_stream_output_is_independent_of_chunk_size(options, split_indices, rate):
    chunks = np.split(NOISY, sorted(split_indices + split_indices[:2]))
    np.testing.assert_array_equal(process_chunks(Denoiser(rate, **options), chunks), denoise(NOISY, rate, **options))


def test_single_sample_chunks_give_the_same_output():
    audio = NOISY[:3000]
    np.testing.assert_array_equal(
        process_chunks(Denoiser(RATE), audio.reshape(-1, 1)), process_chunks(Denoiser(RATE), [audio])
    )


def test_flush_and_reset_restore_the_initial_state(options):
    stream = Denoiser(RATE, **options)
    first = process_chunks(stream, [NOISY])
    np.testing.assert_array_equal(process_chunks(stream, [NOISY]), first)
    stream.process(NOISY[:777])
    stream.reset()
    np.testing.assert_array_equal(process_chunks(stream, [NOISY]), first)


def test_flush_returns_the_dtype_of_the_last_chunk():
    stream = Denoiser(RATE)
    stream.process(NOISY)
    stream.process(np.zeros((5, 1), np.int16))
    tail = stream.flush()
    assert (tail.dtype, tail.shape) == (np.int16, (stream.latency, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_no_attenuation_returns_the_input(options, dtype):
    audio = convert_dtype(NOISY.astype(float) * np.pi / 4, dtype)
    np.testing.assert_array_equal(denoise(audio, RATE, max_attenuation_db=0, **options), audio)


@pytest.mark.parametrize("limit", [6, 20])
def test_max_attenuation_mixes_in_the_input_once(options, limit):
    residual = 10 ** (-limit / 20)
    expected = residual * NOISY + (1 - residual) * denoise(NOISY, RATE, max_attenuation_db=np.inf, **options)
    np.testing.assert_allclose(denoise(NOISY, RATE, max_attenuation_db=limit, **options), expected, atol=1e-6)


def test_disabling_crossfades_to_the_delayed_input():
    stream = Denoiser(RATE)
    stream.process(NOISY[:RATE])
    stream.enabled = False
    result = stream.process(NOISY[RATE:])
    np.testing.assert_array_equal(
        result[2 * stream.hop :], NOISY[RATE + 2 * stream.hop - stream.latency : -stream.latency]
    )


def make_level_steps(kind, log10_levels):
    """Return 1,500 samples of the signal `kind` at each of six levels."""
    time = np.arange(9000)
    signals = {"noise": make_noise(9000, level=1), "tone": np.cos(np.pi * time / 2), "clicks": time % 700 == 0}
    return (signals[kind] * np.repeat(10**log10_levels, 1500)).astype(np.float32)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(levels=arrays(float, 6, elements=st.floats(-44, 11.2)), kind=st.sampled_from(["noise", "tone", "clicks"]))
def test_any_level_steps_give_bounded_output(options, levels, kind):
    audio, stream = make_level_steps(kind, levels), Denoiser(RATE, **options)
    result = np.concatenate([stream.process(audio), stream.process(NOISY[:8000])])
    assert np.abs(result).max() <= 4 * max(np.abs(audio).max(), 1)
    assert np.isfinite([stream.tracks.noise_level, stream.tracks.speech_level]).all()


@pytest.fixture(scope="module")
def measure_recovered_si_sdr(options):
    """A function from a prefix to the SI-SDR gain, in dB, on the last 4 of 12 s of noisy speech that follow it."""
    clean, tail = make_syllables(12), slice(-4 * RATE, None)
    noisy = clean + make_noise(len(clean), level=0.02)

    def measure(prefix):
        result = denoise(np.r_[prefix, noisy], RATE, **options)
        return si_sdr(clean[tail], result[tail]) - si_sdr(clean[tail], noisy[tail])

    return measure


@settings(derandomize=True, deadline=None, max_examples=12)
@given(levels=arrays(float, 6, elements=st.floats(-44, 0)), kind=st.sampled_from(["noise", "tone", "clicks"]))
def test_denoising_recovers_from_level_steps_up_to_full_scale(measure_recovered_si_sdr, levels, kind):
    expected_gain_db = measure_recovered_si_sdr(NOISY[:0])
    assert expected_gain_db > 2.5
    assert measure_recovered_si_sdr(make_level_steps(kind, levels)) > expected_gain_db - 0.5


def test_concurrent_denoisers_are_independent():
    clips = [make_noisy_syllables(2, seed=seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(denoise, clips, [RATE] * 6)), [denoise(x, RATE) for x in clips])


@pytest.mark.parametrize("preset", ["fast", "live"])
@pytest.mark.parametrize("rate", [16000, 48000])
def test_a_streams_state_is_small(preset, rate):
    assert Denoiser(rate, preset=preset, noise=NOISE).state_bytes < 100_000


def test_every_interface_takes_the_same_options():
    for function in (denoise, Denoiser, gainhmm.denoise_file, gainhmm.denoise_files):
        parameters = inspect.signature(function).parameters
        kinds = {parameters[name].kind for name in ("preset", "noise", "speech", "max_attenuation_db")}
        assert kinds == {inspect.Parameter.KEYWORD_ONLY}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"preset": "quick"}, "paper, fast"),
        ({"preset": "paper"}, "needs a noise model"),
        ({"max_attenuation_db": -3}, "from 0 to inf"),
        ({"max_attenuation_db": np.nan}, "from 0 to inf"),
        ({"noise": SPEECH}, "speech model was given where a noise"),
        ({"speech": NOISE}, "noise model was given where a speech"),
        ({"noise": "no-such-file.wav"}, "no-such-file.wav"),
        ({"noise": NOISY}, "train_noise"),
    ],
)
def test_invalid_options_raise(keywords, message):
    with pytest.raises(GainHmmError, match=message):
        denoise(NOISY, RATE, **keywords)


@pytest.mark.parametrize(("name", "value"), [("noise_memory", 2), ("noise_memory", None), ("ar_order", 10.0)])
def test_an_invalid_preset_field_raises(name, value):
    with pytest.raises(GainHmmError, match=f"{name} must be"):
        replace(gainhmm.PRESETS["paper"], **{name: value})


def test_noise_may_be_a_model_its_file_or_a_recording_and_is_read_again_when_it_changes(tmp_path):
    for color in (0.9, -0.9):
        soundfile.write(tmp_path / "fan.wav", make_noise(RATE, color=color), RATE, "FLOAT")
        model = gainhmm.train_noise(tmp_path / "fan.wav")
        model.save(tmp_path / "fan.model")
        expected = denoise(NOISY, RATE, noise=model)
        assert not np.array_equal(expected, denoise(NOISY, RATE))
        for path in (tmp_path / "fan.wav", os.fspath(tmp_path / "fan.model")):
            np.testing.assert_array_equal(denoise(NOISY, RATE, noise=path), expected)


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("trained_for", ["paper", "fast"])
def test_any_model_works_with_any_preset_at_any_rate(options, trained_for, rate):
    models = {
        "noise": gainhmm.train_noise((make_noise(RATE, seed=1, color=0), RATE), preset=trained_for),
        "speech": gainhmm.train_speech((make_syllables(8, seed=1), RATE), states=3, mixtures=2, preset=trained_for),
    }
    clean = make_syllables(2, rate=rate)
    noisy = clean + make_noise(len(clean), level=0.02, color=0)
    assert measure_level_db(denoise(noisy, rate, **options | models) - clean) < measure_level_db(noisy - clean) - 3


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("preset", ONLINE_PRESETS)
def test_a_dc_offset_leaves_no_click_at_the_end(preset, dtype):
    audio = convert_dtype(make_noise(2 * RATE + 100, level=0.003) + 0.2, dtype)
    for result in (denoise(audio, RATE, preset=preset), process_chunks(Denoiser(RATE, preset=preset), [audio])):
        assert np.abs(result[-1000:]).max() < 0.03 * audio.max()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_sample_is_denoised_and_the_next_raises(dtype):
    audio = (NOISY / np.abs(NOISY).max()).astype(dtype) * 2.0**40
    assert 0.5 < np.abs(denoise(audio, RATE)).max() / 2.0**40 < 1.5
    with pytest.raises(GainHmmError, match="Samples must be finite"):
        denoise(np.nextafter(audio, 2 * audio), RATE)


@pytest.mark.parametrize("name", ["rate", "channels", "latency", "hop"])
def test_stream_properties_are_read_only(name):
    with pytest.raises(AttributeError):
        setattr(Denoiser(RATE, 2), name, 1)


def test_paper_recovers_from_a_fade_in():
    clean, later = make_syllables(8, rate=8000), slice(-24000, None)
    noisy = clean + make_noise(len(clean), level=0.02, color=0)
    options = {
        "preset": "paper",
        "noise": gainhmm.train_noise((make_noise(8000, seed=1, color=0), 8000), preset="paper"),
    }
    steady, faded = (denoise(noisy * gain, 8000, **options) for gain in (1, np.minimum(np.arange(64000) / 1600, 1)))
    assert si_sdr(clean[later], faded[later]) > si_sdr(clean[later], steady[later]) - 1
    assert si_sdr(clean[later], faded[later]) > si_sdr(clean[later], noisy[later]) + 4


def test_unsupported_weights_and_models_raise():
    with pytest.raises(GainHmmError, match="not weights"):
        Denoiser(RATE, preset=replace_engine(gainhmm.PRESETS["fast"], weights="speech-fast"))
    flat = np.full((32, 32), 1 / 32)
    huge = gainhmm.NoiseModel(spectra=np.ones((32, 32, 129)), weights=flat, transitions=flat, gain_variance=0.1)
    with pytest.raises(GainHmmError, match="Use smaller models"):
        Denoiser(RATE, preset="paper", noise=huge)


@pytest.mark.parametrize("method", ["process", "flush", "reset"])
def test_concurrent_call_raises_and_leaves_the_state_valid(method):
    denoiser, is_inside, may_return = Denoiser(RATE), threading.Event(), threading.Event()

    class BlockingChunk:
        def __array__(self, dtype=None, copy=None):
            is_inside.set()
            assert may_return.wait(60)
            return NOISY[RATE:]

    head = denoiser.process(NOISY[:RATE])
    with ThreadPoolExecutor(1) as pool:
        body = pool.submit(denoiser.process, BlockingChunk())
        assert is_inside.wait(60)
        try:
            with pytest.raises(GainHmmError, match="in use by another thread"):
                getattr(denoiser, method)(*[NOISY[:320]] * (method == "process"))
        finally:
            may_return.set()
    result = np.concatenate([head, body.result(), denoiser.flush()])[denoiser.latency :]
    np.testing.assert_array_equal(result, denoise(NOISY, RATE, preset="live"))


def test_another_thread_may_continue_a_stream_after_an_error():
    denoiser = Denoiser(RATE)
    with pytest.raises(GainHmmError, match="finite"):
        denoiser.process(np.full(320, np.nan, np.float32))
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(denoiser.process, NOISY).result(), Denoiser(RATE).process(NOISY))

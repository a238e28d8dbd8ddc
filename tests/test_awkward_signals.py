"""Signals that break denoisers. "Preserved" is a level within 3 dB; "the same" SI-SDR is within 1 dB."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

import gainhmm
from gainhmm.evaluation.measures import si_sdr
from tests.signals import (
    ONLINE_PRESETS,
    RATE,
    make_noise,
    make_noisy_syllables,
    make_vowel,
    measure_gain_db,
    measure_level_db,
)


@pytest.fixture(params=ONLINE_PRESETS)
def denoise(request):
    return lambda audio, rate=RATE: gainhmm.denoise(audio, rate, preset=request.param)


@pytest.fixture(scope="module")
def voices(data):
    """Six seconds each of six speakers, at one level."""
    paths = sorted((data / "speech" / "test").glob("*.flac"))
    clips = {path.name.split("-")[0]: soundfile.read(path, dtype="float32")[0] for path in paths}
    return [0.05 * clip[: 6 * RATE] / clip.std() for clip in clips.values() if len(clip) > 4 * RATE][:6]


@pytest.fixture(scope="module")
def speech(voices):
    return np.concatenate(voices[:2])


def add_noise(clean, level=0.015, seed=0):
    return clean + make_noise(len(clean), level=level, seed=seed)


def make_silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def trim_leading_pause(clip):
    return clip[np.argmax(np.abs(clip) > 0.3 * np.abs(clip).max()) :]


@pytest.mark.parametrize("length", [0, 1, 2, 100, 511])
def test_short_input_gives_finite_output_of_the_same_length(denoise, length):
    result = denoise(make_noise(length))
    assert result.shape == (length,)
    assert np.isfinite(result).all()


def test_zero_input_gives_zero_output(denoise):
    assert not denoise(make_silence(5)).any()


@pytest.mark.parametrize("constant", [0, 8 / 32768])
@pytest.mark.parametrize("index", [0, 4 * RATE + 77])
def test_digital_silence_does_not_degrade_later_speech(denoise, speech, index, constant):
    noisy, mute = add_noise(speech), make_silence(3.01) + np.float32(constant)
    after = slice(index, index + 3 * RATE)
    result = denoise(np.insert(noisy, index, mute))[len(mute) :]
    assert si_sdr(speech[after], result[after]) > si_sdr(speech[after], denoise(noisy)[after]) - 1


@pytest.mark.parametrize("level", [0, 0.01])
def test_a_word_at_the_first_sample_is_preserved(denoise, voices, level):
    for clean in map(trim_leading_pause, voices):
        word = slice(int(0.3 * RATE))
        assert measure_gain_db(clean[word], denoise(add_noise(clean, level))[word]) > -3


@pytest.mark.parametrize("scale", [1e-3, 32768, 1e-6, 1e12])
def test_output_scales_with_the_input(denoise, scale):
    noisy = make_noisy_syllables(3)
    expected = denoise(noisy)
    assert measure_level_db(denoise(noisy * np.float32(scale)) / scale - expected) < measure_level_db(expected) - 50


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_clipped_integers_saturate(denoise, dtype):
    limits = np.iinfo(dtype)
    clipped = (30.0 * limits.max * make_noisy_syllables(3).astype(float)).clip(limits.min, limits.max).astype(dtype)
    exact = denoise(clipped.astype(float))
    assert np.abs(exact).max() > limits.max
    assert np.abs(denoise(clipped) - exact.clip(limits.min, limits.max)).max() < 0.01 * limits.max


@pytest.mark.parametrize(("frequency_hz", "harmonic_count"), [(0, 1), (50, 7), (60, 7), (1000, 1)])
def test_speech_is_preserved_with_a_dc_offset_hum_or_a_tone(denoise, speech, frequency_hz, harmonic_count):
    time = np.arange(len(speech)) / RATE
    stationary = sum(np.cos(2 * np.pi * frequency_hz * k * time) / k for k in range(1, harmonic_count + 1)) * (
        0.05 if frequency_hz else 0.5
    )
    noisy, later = add_noise(speech, 0.002) + stationary, slice(6 * RATE, None)
    result = denoise(noisy)
    assert abs(measure_gain_db(speech, result)) < 3
    assert measure_level_db((result - speech)[later]) < measure_level_db((noisy - speech)[later]) - 3


def test_nan_raises_with_its_index(denoise):
    audio = np.zeros((RATE, 2), np.float32)
    audio[8000, 1] = np.nan
    with pytest.raises(gainhmm.GainHmmError, match=r"Sample 8000 of channel 1 \(at 0.500 s\) is nan"):
        denoise(audio)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf, 1e20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_invalid_chunk_leaves_the_state_unchanged(invalid_value, dtype):
    first, second = np.split(make_noisy_syllables(2).astype(dtype), 2)
    stream, reference_stream = gainhmm.Denoiser(RATE), gainhmm.Denoiser(RATE)
    stream.process(first), reference_stream.process(first)
    with pytest.raises(gainhmm.GainHmmError, match="Sample 16000"):
        stream.process(np.append(second, dtype(invalid_value)))
    np.testing.assert_array_equal(stream.process(second), reference_stream.process(second))


def test_every_octave_of_clean_speech_is_preserved(denoise, data):
    for path in sorted((data / "speech" / "fullband").iterdir())[::7]:
        clean, rate = soundfile.read(path, dtype="float32")
        frequency_hz, (before, after) = signal.welch(np.stack([clean, denoise(clean, rate)]), rate, nperseg=4096)
        for center_hz in 125 * 2 ** np.arange(8):
            octave = (frequency_hz > center_hz / 2**0.5) & (frequency_hz <= center_hz * 2**0.5)
            assert abs(10 * np.log10(after[octave].sum() / before[octave].sum())) < 1, (path.name, center_hz)


def test_minutes_of_noise_are_attenuated_and_later_speech_is_preserved(denoise, speech):
    noisy = add_noise(np.concatenate([make_silence(180), speech]))
    result = denoise(noisy)
    attenuations_db = [
        measure_level_db(noisy[i : i + 10 * RATE]) - measure_level_db(result[i : i + 10 * RATE])
        for i in RATE * np.r_[10:170:10]
    ]
    assert min(attenuations_db) > 12
    assert np.ptp(attenuations_db) < 3
    assert si_sdr(speech, result[180 * RATE :]) > si_sdr(speech, denoise(noisy[180 * RATE :])) - 1


@pytest.mark.parametrize(("before", "after"), [(0.003, 0.03), (0.03, 0.003)])
def test_a_noise_level_step_is_tracked_within_two_seconds(denoise, voices, before, after):
    """Two seconds give a noisy measurement, so this limits the mean over several positions, and the maximum."""
    clean, losses = np.concatenate(voices), []
    interference = make_noise(len(clean), level=1)
    stationary = denoise(clean + after * interference)
    for index in range(3 * RATE, 24 * RATE, 36000):
        later = slice(index + 2 * RATE, index + 4 * RATE)
        jumping = denoise(clean + interference * np.where(np.arange(len(clean)) < index, before, after))
        losses.append(si_sdr(clean[later], stationary[later]) - si_sdr(clean[later], jumping[later]))
    assert np.mean(losses) < 0.5
    assert max(losses) < 2


def make_whisper(clip):
    """Its formants, on noise."""
    envelope = signal.convolve2d(np.abs(signal.stft(clip, nperseg=128)[2]) ** 2, np.ones((3, 3)), "same") ** 0.5
    breath = signal.stft(make_noise(len(clip), seed=9, color=0), nperseg=128)[2]
    x = signal.lfilter([1, -0.9], [1], signal.istft(envelope * breath)[1][: len(clip)])
    return (0.03 * x / x.std()).astype(np.float32)


UNUSUAL_SPEECH = {
    "a speaker 25 dB quieter": lambda voices: voices[2] * 10 ** (-25 / 20),
    "a child": lambda voices: soxr.resample(voices[3], 1.5 * RATE, RATE),
    "a whisper": lambda voices: make_whisper(voices[2]),
    "a low held vowel": lambda voices: make_vowel(4, pitch=100),
    "a high held vowel": lambda voices: make_vowel(4, pitch=300),
    "a lone word": lambda voices: trim_leading_pause(voices[2])[: int(0.35 * RATE)],
}


@pytest.mark.parametrize("kind", UNUSUAL_SPEECH)
def test_unusual_speech_is_preserved(denoise, voices, kind):
    target = UNUSUAL_SPEECH[kind](voices)
    lead = np.concatenate([voices[0], make_silence(30 if kind == "a lone word" else 0.3)])
    noisy = add_noise(np.concatenate([lead, target, make_silence(1)]), 0.0007 if "quieter" in kind else 0.007)
    result = denoise(noisy)[len(lead) :][: len(target)]
    for clean, part in zip(np.array_split(target, 2), np.array_split(result, 2), strict=True):
        assert abs(measure_gain_db(clean, part)) < 3


@pytest.mark.parametrize("native_rate", [8000, 22050])
def test_upsampled_narrow_band_audio_has_the_same_si_sdr(denoise, speech, native_rate):
    clean = soxr.resample(speech, RATE, native_rate)
    noisy = add_noise(clean)
    stored = np.round(32767 * soxr.resample(noisy, native_rate, 48000)).astype(np.int16)
    result = soxr.resample(denoise(stored, 48000).astype(np.float32), 48000, native_rate)[: len(clean)]
    assert si_sdr(clean, result) > si_sdr(clean, denoise(noisy, native_rate)) - 1


@pytest.mark.parametrize("preset", ONLINE_PRESETS)
def test_si_sdr_does_not_degrade_over_an_hour(preset, voices):
    clean = np.resize(np.concatenate(voices), 60 * RATE)
    noisy, stream = add_noise(clean), gainhmm.Denoiser(RATE, preset=preset)
    first = np.concatenate([stream.process(noisy), stream.process(noisy)])[stream.latency :][: len(clean)]
    for _ in range(58):
        stream.process(noisy)
    last = np.concatenate([stream.process(noisy), stream.flush()])[stream.latency :]
    assert si_sdr(clean, last) > si_sdr(clean, first) - 1
    assert np.argmax(signal.correlate(last, clean)) == len(clean) - 1


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
@pytest.mark.parametrize("color", [-0.5, 0, 0.5, 0.95])
def test_stationary_noise_of_any_color_is_attenuated_before_speech(denoise, rate, color):
    interference = make_noise(8 * rate, color=color)
    assert max(map(measure_level_db, np.split(denoise(interference, rate), 8))) < measure_level_db(interference) - 12

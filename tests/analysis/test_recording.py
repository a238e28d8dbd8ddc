import io
import math

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import gainhmm
from gainhmm.analysis.meters import BandwidthMeter, ClippingMeter
from gainhmm.analysis.recording import find_speech_ranges
from tests.signals import RATE, make_noise, measure_level_db, read_real_speech

SPEECH = read_real_speech()
PADDED = np.pad(SPEECH, 2 * RATE)
# The sentence has noise of its own, 24 dB down: the mean of its eight quietest frames.
RECORDING_NOISE_POWER = np.sort(SPEECH[: len(SPEECH) // 512 * 512].reshape(-1, 512).var(axis=1))[:8].mean()


@pytest.mark.parametrize("snr_db", [0, 10, 25])
def test_snr_levels_and_segments_of_speech_between_pauses(snr_db):
    interference = make_noise(len(PADDED), level=PADDED.std() * 10 ** (-snr_db / 20))
    analysis = gainhmm.analyze_audio(PADDED + interference, RATE)
    noise_level_db = 10 * np.log10(interference.var() + RECORDING_NOISE_POWER * len(SPEECH) / len(PADDED))
    assert analysis.snr_db == pytest.approx(measure_level_db(PADDED) - noise_level_db, abs=1.5)
    assert analysis.noise_level_db == pytest.approx(noise_level_db, abs=1.5)
    assert analysis.speech_level_db == pytest.approx(measure_level_db(SPEECH), abs=2)
    assert analysis.speech_segments[0][0] == pytest.approx(2, abs=0.3)
    assert analysis.speech_segments[-1][1] == pytest.approx(analysis.duration_s - 2, abs=0.4)
    assert analysis.speech_duration_s == pytest.approx(len(SPEECH) / RATE, rel=0.25)
    assert analysis.clipping_ratio == 0


def test_noise_alone_has_no_speech_and_no_snr():
    analysis = gainhmm.analyze_audio(make_noise(5 * RATE), RATE)
    assert (analysis.snr_db, analysis.speech_level_db, analysis.speech_segments) == (None, None, [])
    assert analysis.noise_level_db == pytest.approx(-40, abs=1)


@pytest.mark.parametrize("length", [0, 1, RATE])
def test_silence_has_no_levels(length):
    analysis = gainhmm.analyze_audio(np.zeros(length, np.int16), RATE)
    assert analysis == gainhmm.AudioAnalysis(length / RATE, None, 0, None, None, None, 0, [])


def test_channels_in_opposite_phase_equal_one_channel():
    mono = PADDED + make_noise(len(PADDED))
    assert gainhmm.analyze_audio(np.stack([mono, -mono]), RATE).snr_db == gainhmm.analyze_audio(mono, RATE).snr_db


def test_a_file_equals_its_samples(tmp_path):
    soundfile.write(tmp_path / "speech.flac", PADDED + make_noise(len(PADDED)), RATE)
    expected = gainhmm.analyze_audio(*soundfile.read(tmp_path / "speech.flac", dtype="int16"))
    assert gainhmm.analyze_audio(tmp_path / "speech.flac") == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((SPEECH,), "sample rate"), (("a.wav", RATE), "must be None"), ((np.full(9, math.nan), RATE), "finite")],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(gainhmm.GainHmmError, match=message):
        gainhmm.analyze_audio(*arguments)


def measure_bandwidth(samples, rate):
    meter = BandwidthMeter(rate, 1)
    for block in np.array_split(samples[:, None].astype(np.float32), 7):
        meter.feed(block)
    return meter.get_bandwidth_hz()


@pytest.mark.parametrize("original_rate", [8000, 16000, 22050, 48000])
def test_bandwidth_of_upsampled_16_bit_audio(original_rate):
    samples = soxr.resample(SPEECH, RATE, original_rate)
    upsampled = soxr.resample(samples + make_noise(len(samples), level=0.002), original_rate, 48000)
    assert measure_bandwidth(np.round(32767 * upsampled), 48000) == pytest.approx(original_rate / 2, rel=0.06)


def test_bandwidth_of_mp3_ignores_a_tone_above_its_edge():
    file = io.BytesIO()
    soundfile.write(
        file, make_noise(3 * 44100, level=0.1), 44100, format="MP3", bitrate_mode="CONSTANT", compression_level=0.9
    )
    decoded = soundfile.read(io.BytesIO(file.getvalue()))[0]
    bandwidth_hz = measure_bandwidth(decoded, 44100)
    assert 10000 < bandwidth_hz < 18000
    tone = 3e-4 * np.sin(2 * np.pi * 21000 / 44100 * np.arange(len(decoded)))
    assert measure_bandwidth(decoded + tone, 44100) == pytest.approx(bandwidth_hz, abs=200)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(gain=st.floats(0.01, 1), block_count=st.integers(1, 300))
def test_clipping_ratio_is_independent_of_later_gain_and_of_block_size(gain, block_count):
    clipped = np.sin(np.arange(8000) / 20)[:, None].clip(-0.8, 0.8).astype(np.float32)
    meter = ClippingMeter(1)
    for block in np.array_split(clipped * np.float32(gain), block_count):
        meter.feed(block)
    assert meter.get_clipping_ratio() == pytest.approx(1 - 2 / np.pi * np.arcsin(0.8), abs=0.003)


def test_short_pauses_join_segments_and_uncertain_runs_are_dropped():
    probabilities = np.repeat(np.float32([1, 0, 0.6, 0, 0.8, 0, 1, 0, 1]), [10, 10, 5, 20, 50, 20, 3, 20, 10])
    assert find_speech_ranges(probabilities, 0.016) == [(0, 25), (138, 148)]

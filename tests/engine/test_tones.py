"""The tone canceller of `best`, alone and before the mask."""

import numpy as np
import pytest

import gainhmm
from benchmarks.systems import OURS
from benchmarks.tones import make_signals, measure_attenuation_db
from gainhmm.engine.tones.canceller import CANCELLER_DELAY_HOPS
from tests.signals import RATE, make_noise, make_syllables, make_vowel, measure_level_db


def run_canceller(audio, rate=RATE):
    """Return the samples that the analysis receives, aligned with `audio`."""
    denoiser = gainhmm.Denoiser(rate, preset="best")
    (ring,), (hop_count,) = map(denoiser._get_fields, ("canceller.output.samples", "canceller.output.hop_count"))
    padded = np.pad(audio, (0, (CANCELLER_DELAY_HOPS + 1) * denoiser.hop - len(audio) % denoiser.hop))
    hops = []
    for index, hop in enumerate(padded.reshape(-1, denoiser.hop)):
        denoiser.process(hop)
        hops.append(ring.reshape(hop_count[0], -1)[index % hop_count[0], : denoiser.hop].copy())
    return np.concatenate(hops[CANCELLER_DELAY_HOPS:])[: len(audio)]


def make_sinusoid(frequency_hz, length, rate=RATE):
    return 0.01 * np.sin(2 * np.pi * frequency_hz / rate * np.arange(length) + 1)


@pytest.mark.parametrize(
    ("rate", "frequency_hz"), [(8000, 180), (11025, 1000), (16000, 437.3), (44100, 7001), (48000, 11000)]
)
def test_a_sinusoid_is_subtracted_during_speech(rate, frequency_hz):
    rest = make_syllables(5, rate=rate) + make_noise(5 * rate, level=1e-4)
    tone = make_sinusoid(frequency_hz, len(rest), rate)
    assert measure_level_db(run_canceller(rest + tone, rate) - rest) < measure_level_db(tone) - 25


def test_audio_without_tones_is_unchanged():
    audio = make_syllables(5).astype(float) + make_noise(5 * RATE)
    np.testing.assert_array_equal(run_canceller(audio), audio)


@pytest.mark.parametrize("make_note", [lambda: 5 * make_sinusoid(440, 8 * RATE), lambda: make_vowel(8, pitch=220)])
def test_a_held_note_is_not_hum(make_note):
    clean = np.concatenate([make_syllables(2), make_note()])
    audio = clean + make_noise(len(clean), level=1e-3)
    assert measure_level_db(run_canceller(audio) - audio) < measure_level_db(clean) - 25


@pytest.mark.parametrize("stop_s", [4.0, 4.3, 4.6, 4.9])
def test_a_tone_that_stops_is_not_subtracted_afterwards(stop_s):
    rest, stop = make_syllables(8) + make_noise(8 * RATE, level=1e-4), int(stop_s * RATE)
    tone = make_sinusoid(300, len(rest)) * (np.arange(len(rest)) < stop)
    error = run_canceller(rest + tone) - rest
    assert measure_level_db(error[stop + RATE // 10 :][:RATE]) < measure_level_db(tone[:stop]) - 15


def test_a_mute_stays_silent_and_the_tone_is_cancelled_around_it():
    rest, mute = make_syllables(8) + make_noise(8 * RATE, level=1e-4), slice(4 * RATE + 100, 5 * RATE)
    tone = make_sinusoid(300, len(rest))
    rest[mute] = tone[mute] = 0
    output = run_canceller(rest + tone)
    assert not output[mute][256:-256].any()
    assert measure_level_db((output - rest)[: 3 * RATE]) < measure_level_db(tone) - 20
    assert measure_level_db((output - rest)[6 * RATE :]) < measure_level_db(tone) - 20


@pytest.mark.parametrize(
    ("kind", "expected_db"),
    [
        pytest.param("50 Hz hum", 20, marks=pytest.mark.xfail(reason="reaches 19.8 dB")),
        ("60 Hz hum", 20),
        ("Seven tones", 12),
    ],
)
def test_best_attenuates_hum_and_tones_during_words(data, kind, expected_db):
    assert measure_attenuation_db(OURS["best"], data, kind) > expected_db


def test_subtracted_hum_counts_in_the_noise_level(data):
    speech, hum = make_signals(data, "60 Hz hum", 0)
    noise_level = gainhmm.track(speech + hum, RATE, preset="best").noise_level
    assert np.median(noise_level) == pytest.approx(measure_level_db(hum), abs=2)

"""Signals that the networks must remove or preserve. "Preserved" is a level within 3 dB."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

import gainhmm
from tests.signals import make_noise, measure_gain_db, measure_level_db

NETWORK_PRESETS = ["live", "best"]


def read_audio(path, rate, level=0.05):
    samples, file_rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), file_rate, rate)
    return level * samples / samples.std()


def read_speech(data, index, rate=16000):
    return read_audio(sorted((data / "speech/test").glob("*.flac"))[index], rate)


def make_tone(pitch_hz, rate, harmonic_count=1):
    phase = 2 * np.pi * np.cumsum(pitch_hz) / rate
    tone = sum(np.sin(k * phase) / k for k in range(1, harmonic_count + 1)) * signal.windows.tukey(len(phase), 0.03)
    return (0.05 * tone / tone.std()).astype(np.float32)


def make_vibrato(pitch_hz, rate):
    return pitch_hz * (1 + 0.02 * np.sin(2 * np.pi * 5.5 * np.arange(len(pitch_hz)) / rate))


def denoise_after_speech(data, target, rate, preset):
    """Return the output for `target`, which follows a sentence, in noise 25 dB under both."""
    lead = np.pad(read_speech(data, 0, rate), (rate // 2, rate // 2))
    clean = np.concatenate([lead, target, np.zeros(rate // 2, np.float32)])
    noisy = clean + make_noise(len(clean), level=0.05 * 10 ** (-25 / 20))
    return gainhmm.denoise(noisy, rate, preset=preset)[len(lead) :][: len(target)]


FAINT_NOISES = {
    "hiss": lambda data, length: make_noise(length, color=0),
    "fan": lambda data, length: np.resize(read_audio(data / "noise/test/ceiling-fan.mp3", 48000), length),
    "whine": lambda data, length: np.sin(2 * np.pi * 11000 / 48000 * np.arange(length)).astype(np.float32),
}


@pytest.mark.parametrize("preset", NETWORK_PRESETS)
@pytest.mark.parametrize("snr_db", [24, 33, 42])
@pytest.mark.parametrize("kind", FAINT_NOISES)
def test_faint_noise_is_attenuated_in_pauses(data, request, preset, snr_db, kind):
    if (preset, snr_db, kind) == ("best", 42, "fan"):
        request.applymarker(pytest.mark.xfail(reason="the bundled weights reach 18 dB"))
    assert_pauses_are_attenuated(data, preset, snr_db, kind, 20)


@pytest.mark.parametrize("snr_db", [24, 33, 42])
def test_fast_attenuates_a_whine_in_pauses(data, snr_db):
    assert_pauses_are_attenuated(data, "fast", snr_db, "whine", 15)


def assert_pauses_are_attenuated(data, preset, snr_db, kind, attenuation_db):
    pause_length = int(1.2 * 48000)
    sentences = [read_audio(path, 48000) for path in sorted((data / "speech/fullband").iterdir())[:3]]
    clean = np.concatenate([np.pad(sentence, (0, pause_length)) for sentence in sentences])
    interference = FAINT_NOISES[kind](data, len(clean))
    noisy = clean + interference * np.float32(0.05 * 10 ** (-snr_db / 20) / interference.std())
    output = gainhmm.denoise(noisy, 48000, preset=preset)
    for pause_end in np.cumsum([len(sentence) + pause_length for sentence in sentences]):
        middle = slice(pause_end - 3 * pause_length // 4, pause_end - pause_length // 4)
        assert measure_level_db(output[middle]) < measure_level_db(noisy[middle]) - attenuation_db


VOICES = {
    **{
        name: lambda data, name=name: read_audio(data / f"voices/{name}.flac", 16000)
        for name in ("laugh", "singing-man", "soprano", "whisper")
    },
    **{
        f"{hz} Hz": lambda data, hz=hz: make_tone(make_vibrato(np.full(48000, hz), 16000), 16000, 7000 // hz)
        for hz in (392, 523, 784)
    },
    "high speech": lambda data: soxr.resample(read_speech(data, 20), 2.2 * 16000, 16000),
    "whistling": lambda data: make_tone(
        make_vibrato(np.repeat([1319, 1568, 1760, 1568, 1175, 1319], 8000), 16000), 16000
    ),
}


@pytest.mark.parametrize("preset", NETWORK_PRESETS)
@pytest.mark.parametrize("kind", VOICES)
def test_every_half_second_of_an_unusual_voice_is_preserved(data, request, preset, kind):
    if kind == "laugh":
        request.applymarker(pytest.mark.xfail(reason="the bundled weights attenuate a part of it by 8 dB"))
    target = VOICES[kind](data)
    output = denoise_after_speech(data, target, 16000, preset)
    parts = [slice(start, start + 8000) for start in range(0, len(target) - 4000, 8000)]
    gains_db = [
        measure_gain_db(target[part], output[part])
        for part in parts
        if measure_level_db(target[part]) > measure_level_db(target) - 15
    ]
    assert min(gains_db) > -3


@pytest.mark.parametrize("preset", ["fast", *NETWORK_PRESETS])
def test_keypad_tones_and_a_beep_are_preserved(data, preset):
    keys_hz = [(row, column) for row in (697, 770, 852, 941) for column in (1209, 1336, 1477)]
    tones = [sum(make_tone(np.full(560, hz), 8000) for hz in key) / np.float32(2**0.5) for key in keys_hz]
    tones.append(make_tone(np.full(3200, 1000), 8000))
    output = denoise_after_speech(data, np.concatenate([np.pad(tone, (0, 800)) for tone in tones]), 8000, preset)
    assert min(measure_gain_db(tone, output[1360 * index :][: len(tone)]) for index, tone in enumerate(tones)) > -3


@pytest.mark.parametrize("preset", NETWORK_PRESETS)
def test_a_centered_speaker_does_not_lean_with_different_noise_in_each_channel(data, preset):
    speech = np.concatenate([read_speech(data, index) for index in (0, 1)])
    noises = [
        np.resize(read_audio(data / f"noise/test/{name}.mp3", 16000), len(speech)) for name in ("cafe", "highway")
    ]
    noisy = speech[:, None] + np.float32(0.4) * np.stack(noises, axis=1)

    def count_leaning_blocks(stereo):
        length = len(speech) // 800 * 800
        levels_db = 10 * np.log10(np.square(stereo[:length]).reshape(-1, 800, 2).mean(axis=1))
        has_speech = np.square(speech[:length]).reshape(-1, 800).mean(axis=1) > 0.03 * speech.var()
        return np.sum(np.abs(np.diff(levels_db[has_speech])) > 3)

    assert count_leaning_blocks(gainhmm.denoise(noisy, 16000, preset=preset)) <= count_leaning_blocks(noisy)

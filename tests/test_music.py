"""`preserve_music`: music that plays alone passes through `best`, and nothing else does."""

import json
import pickle

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import gainhmm
from benchmarks.music import INTRO_LENGTH, MIN_SI_SDR_DB, RATE, find_music, measure_intro, read_audio
from gainhmm.cli import main
from gainhmm.engine.music.detector import CROSSFADE_S
from tests.signals import make_noise, make_syllables, measure_level_db


def make_chords(duration_s, rate=RATE):
    """A broken chord of plucked strings, in eighth notes."""
    audio, times = np.zeros(int((duration_s + 1) * rate)), np.arange(rate) / rate
    for index in range(int(4 * duration_s)):
        pitch_hz = 131 * 2 ** (([0, 5, 7, -3][index // 8 % 4] + [0, 7, 12, 16, 19, 16, 12, 7][index % 8]) / 12)
        note = sum(np.sin(2 * np.pi * k * pitch_hz * times) * np.exp(-(3 + k) * times) / k for k in range(1, 7))
        audio[index * rate // 4 :][:rate] += note
    return (0.05 * audio / audio.std())[: int(duration_s * rate)].astype(np.float32)


def make_episode(rate=RATE):
    """Music from 0 to 6 s and from 12 s to the end at 17 s, and speech in noise between them."""
    talk = make_syllables(6, rate=rate) + make_noise(6 * rate, level=0.005)
    return np.concatenate([make_chords(6, rate), talk, make_chords(5, rate)]).astype(np.float32)


@pytest.mark.parametrize("name", ["lets-go-fishin", "sugar-plum-fairy", "vibe-ace"])
def test_an_intro_is_preserved_and_the_noise_after_it_is_attenuated(data, name):
    si_sdr_db, attenuation_db = measure_intro(data, read_audio(data / f"music/{name}.ogg")[:INTRO_LENGTH])
    assert si_sdr_db > MIN_SI_SDR_DB
    assert attenuation_db > 20


@pytest.mark.parametrize("index", range(16))
def test_a_test_noise_alone_is_not_music_and_falls_by_15_db(data, request, index):
    path = sorted((data / "noise/test").glob("*.mp3"))[index]
    noise = read_audio(path)[: 20 * RATE]
    assert find_music(noise, RATE) == []
    if path.stem == "highway":
        request.applymarker(pytest.mark.xfail(reason="one event in it passes for speech, so it falls by 14.7 dB"))
    assert measure_level_db(gainhmm.denoise(noise, RATE)) < measure_level_db(noise) - 15


def test_music_behind_speech_is_noise(data):
    speech = np.concatenate([read_audio(path) for path in sorted((data / "speech/test").glob("*.flac"))[:3]])
    assert find_music(speech + 0.3 * read_audio(data / "music/vibe-ace.ogg")[: len(speech)], RATE) == []


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_the_reported_segments_are_exactly_what_passes_through(rate):
    audio = make_episode(rate)
    segments, output = find_music(audio, rate), gainhmm.denoise(audio, rate)
    np.testing.assert_allclose(segments, [(0, 6), (12, 17)], atol=0.5)
    assert (segments[0][0], segments[1][1]) == (0, 17)
    denoised, is_outside = gainhmm.denoise(audio, rate, preserve_music=False), np.ones(len(audio), bool)
    for start_s, end_s in segments:
        inside = slice(int((start_s + 0.001) * rate), int((end_s - 0.001) * rate))
        np.testing.assert_array_equal(output[inside], audio[inside])
        assert measure_level_db(denoised[inside] - audio[inside]) > measure_level_db(audio[inside]) - 25
        is_outside[max(int((start_s - CROSSFADE_S) * rate), 0) : int((end_s + CROSSFADE_S) * rate)] = False
    np.testing.assert_array_equal(output[is_outside], denoised[is_outside])


def test_the_decision_depends_on_neither_the_level_nor_the_chunks_nor_a_pickle():
    audio, denoiser, outputs = make_episode(), gainhmm.Denoiser(RATE, preset="best"), []
    for chunk in np.array_split(audio, 23):
        denoiser = pickle.loads(pickle.dumps(denoiser))
        outputs.append(denoiser.process(chunk))
    streamed = np.concatenate([*outputs, denoiser.flush()])[denoiser.latency :]
    np.testing.assert_array_equal(streamed, gainhmm.denoise(audio, RATE))
    assert find_music(audio / 1024, RATE) == find_music(audio, RATE) != []


def test_music_far_under_the_speech_is_noise_even_in_a_long_pause():
    audio = np.concatenate([make_syllables(5), np.zeros(5 * RATE)]) + 0.01 * make_chords(10)
    assert find_music(audio.astype(np.float32), RATE) == []


def test_the_command_prints_and_logs_the_segments(tmp_path):
    source, log = tmp_path / "episode.wav", tmp_path / "log"
    soundfile.write(source, make_episode(), RATE)
    segments = gainhmm.denoise_file(source, tmp_path / "python.wav").music_segments
    arguments = ["denoise", str(source), "-o", str(tmp_path / "command.wav"), "--log", str(log), "--overwrite"]
    assert f"preserved music from 0 s to {segments[0][1]:g} s, " in CliRunner().invoke(main, arguments).stderr
    assert CliRunner().invoke(main, [*arguments, "--no-preserve-music"]).stderr == ""
    first, second = map(json.loads, log.read_text().splitlines())
    assert (first["music_segments"], first["settings"]["preserve_music"]) == ([list(x) for x in segments], True)
    assert (second["music_segments"], second["settings"]["preserve_music"]) == ([], False)


def test_the_leveler_holds_its_gain_over_music(tmp_path):
    audio = make_episode() * np.interp(np.arange(17 * RATE) / RATE, [0, 2.5, 3.5, 6, 6.1], [0.2, 0.2, 1, 1, 1])
    soundfile.write(tmp_path / "in.wav", audio, RATE, "FLOAT")
    gainhmm.denoise_file(tmp_path / "in.wav", tmp_path / "out.wav", leveler=True)
    output = soundfile.read(tmp_path / "out.wav")[0]
    gains_db = [measure_level_db(output[i : i + RATE]) - measure_level_db(audio[i : i + RATE]) for i in (0, 4 * RATE)]
    assert gains_db[0] == pytest.approx(gains_db[1], abs=0.01)


@pytest.mark.parametrize("preset", ["fast", "live"])
def test_a_preset_without_look_ahead_names_best(preset):
    with pytest.raises(gainhmm.GainHmmError, match=f"'{preset}' does not have the option preserve_music. Use 'best'"):
        gainhmm.Denoiser(RATE, preset=preset, preserve_music=True)
    gainhmm.Denoiser(RATE, preset=preset, preserve_music=False)

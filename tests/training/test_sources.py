"""What the trainers take, and awkward training audio."""

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import gainhmm
from gainhmm import GainHmmError, train_noise, train_speech
from gainhmm.cli import main
from gainhmm.training.corpus import read_clips
from tests.signals import RATE, make_noise, make_noisy_syllables, make_syllables

FAN = make_noise(2 * RATE)


@pytest.fixture
def input_directory(tmp_path):
    soundfile.write(tmp_path / "fan.wav", FAN, RATE, "FLOAT")
    (tmp_path / "notes.txt").write_text("not audio")
    return tmp_path


def test_a_file_a_directory_a_pair_and_a_list_give_one_model(input_directory):
    expected = train_noise((FAN, RATE))
    for source in (
        input_directory / "fan.wav",
        str(input_directory),
        [(FAN[:, None], RATE)],
        [input_directory],
        (1000 * FAN, float(RATE)),
    ):
        np.testing.assert_allclose(train_noise(source).spectra, expected.spectra, rtol=1e-2)


def test_the_seed_decides_the_model():
    first, again, other = (train_noise((FAN, RATE), seed=seed).spectra for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_noise_model_has_the_noises_spectrum():
    model = train_noise((make_noise(20 * 48000, color=0.9), 48000), states=1, mixtures=1)
    expected = np.abs(1 - 0.9 * np.exp(-2j * np.pi * 31.25 * np.arange(257) / 48000)) ** -2
    assert np.ptp(10 * np.log10(model.spectra[0, 0] / expected)[3:230]) < 1.2


def test_mixed_rates_give_the_bandwidth_of_most_of_the_audio(caplog):
    assert train_noise([(FAN, 44100), (FAN, 16000)]).bandwidth == 8000
    assert not caplog.messages
    assert train_noise([(FAN, 44100), (FAN, 8000)]).bandwidth == 4000
    assert caplog.messages == ["most of the audio is sampled at 8000 Hz, so the model ends at 4000 Hz"]


def test_one_narrowband_file_is_excluded_and_named(tmp_path, caplog):
    for seed in range(3):
        soundfile.write(tmp_path / f"{seed}.wav", make_syllables(2, seed=seed) + make_noise(2 * RATE, level=1e-4), RATE)
    expected = train_speech(tmp_path, states=2, mixtures=2)
    soundfile.write(tmp_path / "phone.wav", make_noisy_syllables(2, rate=8000), 8000)
    model = train_speech(tmp_path, states=2, mixtures=2)
    assert model.bandwidth == expected.bandwidth == 8000
    assert "below 16000 Hz, such as" in caplog.text and "phone.wav" in caplog.text


def test_a_file_with_too_many_channels_raises(tmp_path):
    soundfile.write(tmp_path / "wide.wav", np.tile(FAN[:8000, None], 65), RATE)
    with pytest.raises(GainHmmError, match=r"wide\.wav.*64"):
        train_noise(tmp_path / "wide.wav")


@pytest.mark.parametrize("train", [train_noise, train_speech])
@pytest.mark.parametrize("audio", [np.zeros(5 * RATE), np.full(5 * RATE, 0.1), FAN[:2000], FAN[:0], FAN[:1]])
def test_silent_or_short_audio_raises_with_the_minimum_duration(train, audio):
    with pytest.raises(GainHmmError, match=r"at least [\d.]+ s of"):
        train((audio, RATE))


@pytest.mark.parametrize("train", [train_noise, train_speech])
@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize(
    "audio",
    [
        np.sin(np.arange(3 * RATE) * np.pi / 8),
        np.r_[np.zeros(9 * RATE), make_syllables(4)],
        np.arange(3 * RATE) % 300 == 0.0,
    ],
    ids=["a tone", "mostly silence", "clicks"],
)
def test_audio_that_leaves_states_unused_gives_a_usable_model(train, preset, audio):
    model = train((audio.astype(float), RATE), states=12, mixtures=12, preset=preset)
    result = gainhmm.denoise(make_noisy_syllables(1), RATE, **{model.kind: model})
    assert 0 < np.abs(result).max() < 1


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        (FAN, {}, r"\(audio, rate\) pair"),
        ((FAN, 100), {}, "8,000 to 192,000"),
        ((np.r_[FAN, np.nan], RATE), {}, "Sample 32000"),
        ((FAN, RATE), {"states": 0}, "`states` must be"),
        ((FAN, RATE), {"mixtures": 1000}, "`mixtures` must be"),
        ("missing.wav", {}, "missing.wav"),
        ("x" * 300, {}, "too long"),
        ("", {}, "source must be a path"),
        ([], {}, "at least"),
    ],
)
def test_invalid_sources_and_sizes_raise(source, keywords, message):
    with pytest.raises(GainHmmError, match=message):
        train_noise(source, **keywords)


def test_a_large_corpus_is_sampled_from_end_to_end():
    tones = [(np.sin(2 * np.pi * 31.25 * (10 + i) * np.arange(RATE) / RATE), RATE) for i in range(200)]
    clips = read_clips(tones, gainhmm.PRESETS["fast"], 20, np.random.default_rng(0))
    selected_indices = [clip[5].argmax() - 10 for clip in clips]
    assert len(selected_indices) == 21
    assert min(selected_indices) < 40 < 160 < max(selected_indices)


def test_the_command_trains_and_overwrites_only_with_the_flag(input_directory):
    def run_train(*arguments):
        return CliRunner().invoke(
            main, ["train", "noise", str(input_directory / "fan.wav"), "--states", "2", "-o", *arguments]
        )

    model = str(input_directory / "fan.npz")
    assert run_train(model).exit_code == 0
    np.testing.assert_array_equal(gainhmm.load_model(model).spectra, train_noise((FAN, RATE), states=2).spectra)
    assert "already exists" in run_train(model).output
    assert run_train(model, "--overwrite", "--preset", "paper").exit_code == 0
    assert gainhmm.load_model(model).bandwidth == 4000
    assert "an input" in run_train(str(input_directory / "fan.wav"), "--overwrite").output


def test_the_command_counts_ignored_files(input_directory):
    result = CliRunner().invoke(main, ["train", "noise", str(input_directory), "-o", str(input_directory / "m.npz")])
    assert result.stderr.startswith("1 ignored (no audio extension, such as")

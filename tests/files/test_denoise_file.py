import inspect
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gainhmm
from gainhmm import GainHmmError, denoise_file, denoise_files
from gainhmm.audio_io import read_audio
from gainhmm.files.bypass import CROSSFADE_S
from tests.audio_io.tools import ffmpeg, noisy_tones, write_wav


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("preset", gainhmm.PRESETS)
def test_a_file_gives_the_samples_of_its_array(preset):
    write_wav("in.wav", 70_001, channels=2)  # more than one block
    options = {"preset": preset, "noise": write_wav("noise.wav", 32_000, seed=1)}
    result = denoise_file("in.wav", "out.wav", **options)
    noisy, clean = (soundfile.read(name, dtype="int16")[0] for name in ("in.wav", "out.wav"))
    np.testing.assert_array_equal(clean, gainhmm.denoise(noisy, 16_000, **options))
    assert result.seconds == 70_001 / 16_000
    assert result.removed_db == pytest.approx(10 * np.log10(np.sum(noisy**2.0) / np.sum(clean**2.0)), abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "bits"),
    [
        ("in.wav", "-c:a pcm_s24le", 24),
        ("in.flac", "-sample_fmt s16", 16),
        ("in.wav", "-c:a pcm_u8", 8),
        ("in.mp3", "", 16),
    ],
)
def test_other_formats_differ_from_the_array_only_by_rounding(name, options, bits):
    ffmpeg("-i", write_wav("plain.wav", 70_001, 44_100, 2), *options.split(), name)
    target = "out.flac" if name == "in.flac" else "out.wav"
    denoise_file(name, target)
    expected = gainhmm.denoise(*read_audio(name))
    np.testing.assert_allclose(read_audio(target)[0], expected, rtol=0, atol=0.51 * 2 ** (1 - bits) + 1e-7)


@pytest.mark.parametrize("frames", [0, 1, 100])
@pytest.mark.parametrize("target", ["out.wav", "out.aiff"])
def test_a_tiny_file_keeps_its_length(frames, target):
    denoise_file(write_wav("in.wav", frames), target)
    assert len(read_audio(target)[0]) == frames


@pytest.mark.parametrize(
    "name", ["LOUD.WAV", "-o é ♪.wav", "100% %03d.flac", "file:a.mp3", "pipe:0.ogg", "-", "\udce9.m4a"]
)
def test_a_name_is_only_a_path(name):
    ffmpeg("-i", write_wav("plain.wav"), "in.flac")
    Path("in.flac").rename(name)  # so the extension is wrong, too
    target = Path(f"{name} 2{Path(name).suffix or '.wav'}")
    denoise_file(name, target)
    assert len(read_audio(target)[0]) == 8001


def test_nan_raises_with_its_index_in_the_file():
    audio = noisy_tones(160_000)
    audio[144_000] = np.nan
    soundfile.write("in.wav", audio, 16_000, "FLOAT")
    with pytest.raises(GainHmmError, match=r"in.wav: .*144000.*9\.000 s"):
        denoise_file("in.wav", "out.wav")
    assert [path.name for path in Path().iterdir()] == ["in.wav"]


def test_an_input_is_never_an_output():
    before = Path(write_wav("in.wav")).read_bytes()
    Path("soft.wav").symlink_to("in.wav")
    Path("hard.wav").hardlink_to("in.wav")
    write_wav("noises/fan.wav")
    for target, noise in [
        *[(name, None) for name in ("in.wav", "noises/../in.wav", "soft.wav", "hard.wav")],
        *[("noises/fan.wav", noise) for noise in ("noises/fan.wav", "noises")],
    ]:
        with pytest.raises(GainHmmError, match="is one of the inputs"):
            denoise_file("in.wav", target, noise=noise, overwrite=True)
    assert Path("in.wav").read_bytes() == before


def test_an_existing_output_needs_overwrite():
    write_wav("in.wav")
    Path("out.wav").write_text("precious")
    with pytest.raises(GainHmmError, match="already exists"):
        denoise_file("in.wav", "out.wav")
    assert Path("out.wav").read_text() == "precious"
    denoise_file("in.wav", "out.wav", overwrite=True)
    assert soundfile.info("out.wav").frames == 8001


def test_overwrite_does_not_replace_a_special_file():
    os.mkfifo("out.wav")
    with pytest.raises(GainHmmError, match="or a device"):
        denoise_file(write_wav("in.wav"), "out.wav", overwrite=True)
    assert Path("out.wav").is_fifo()


def test_a_kept_range_is_unchanged_and_the_rest_is_denoised():
    write_wav("in.wav", 48_000)
    denoise_file("in.wav", "all.wav")
    denoise_file("in.wav", "kept.wav", keep=[(0, 0.5), (2, float("inf"))])
    noisy, clean, kept = (soundfile.read(f"{name}.wav")[0] for name in ("in", "all", "kept"))
    fade = round(CROSSFADE_S * 16_000)
    np.testing.assert_array_equal(kept[:8000], noisy[:8000])
    np.testing.assert_array_equal(kept[32_000:], noisy[32_000:])
    np.testing.assert_array_equal(kept[8000 + fade : 32_000 - fade], clean[8000 + fade : 32_000 - fade])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_range": (5, 6)}, "starts at 5 s, and the audio ends at 0.50 s"),
        ({"noise_range": (0, 0.001)}, "cannot learn the noise from 0 s to 0.001 s"),
        ({"noise_range": (2, 1)}, "end after it starts"),
        ({"noise_range": (0, 1), "noise": "in.wav"}, "mutually exclusive"),
        ({"keep": [(0, 0.1), (0.6, 1)]}, "keep starts at 0.6 s, and the audio ends at 0.50 s"),
        ({"noise_range": (1e308, float("inf"))}, "the audio ends at"),
        ({"keep": None}, "list of"),
        ({"keep": (0, 1)}, "pair of seconds"),
        ({"keep": [(float("nan"), 1)]}, "end after it starts"),
        ({"tracks": [0]}, "counted from 1"),
        ({"tracks": [2]}, "no audio track 2"),
        ({"preset": "paper"}, "needs a noise model"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(GainHmmError, match=message):
        denoise_file(write_wav("in.wav"), "out.wav", **options)
    assert not Path("out.wav").exists()


def test_the_functions_share_their_options():
    def get_keywords(function):
        parameters = inspect.signature(function).parameters.values()
        return {(option.name, option.default) for option in parameters if option.kind is option.KEYWORD_ONLY}

    assert get_keywords(gainhmm.denoise) < get_keywords(denoise_file) < get_keywords(denoise_files)

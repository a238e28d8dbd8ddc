"""`noise_output_path`: what was removed, and the same protection as any other output."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gainhmm
from gainhmm import GainHmmError
from tests.audio_io.tools import VIDEO, decode, ffmpeg, limit_file_size, probe, read_samples, write_wav

denoise_file = partial(gainhmm.denoise_file, preset="fast")
denoise_files = partial(gainhmm.denoise_files, preset="fast")


@pytest.fixture(autouse=True)
def create_input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav("in.wav", 70_001, channels=2)  # more than one block


def list_paths():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file() or path.name.startswith("."))


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_noise_plus_output_is_the_input(extension):
    denoise_file("in.wav", "out.wav", noise_output_path=f"removed/noise.{extension}", keep=[(1, 2)])
    removed = read_samples(f"removed/noise.{extension}")
    np.testing.assert_array_equal(read_samples("out.wav") + removed, read_samples("in.wav"))
    assert (removed.std() > 0.01, removed[16_000:32_000].any()) == (True, False)
    assert list_paths() == ["in.wav", "out.wav", f"removed/noise.{extension}"]


def test_the_noise_has_none_of_the_later_gains():
    denoise_file("in.wav", "out.wav", noise_output_path="noise.wav", leveler=True, loudness_lufs=-30)
    source = read_samples("in.wav")
    expected = source - gainhmm.denoise(source, 16_000, preset="fast")
    np.testing.assert_allclose(read_samples("noise.wav"), expected, atol=1e-6)


def test_a_second_pass_replaces_the_noise_of_the_first():
    soundfile.write("loud.wav", 4 * read_samples("in.wav"), 16_000, "FLOAT")
    assert "attenuated" in denoise_file("loud.wav", "out.flac", noise_output_path="noise.wav").warnings[0]
    assert soundfile.info("noise.wav").frames == 70_001


def test_the_noise_of_a_video_is_one_audio_track():
    ffmpeg(*VIDEO, "-i", "in.wav", "-map", 0, "-map", 1, "-map", 1, "-c:a", "flac", "in.mkv")
    with pytest.raises(GainHmmError, match="holds one audio track"):
        denoise_file("in.mkv", "out.mkv", noise_output_path="noise.mkv", tracks="all")
    denoise_file("in.mkv", "out.mkv", noise_output_path="noise.mkv", tracks=[2])
    assert [stream["codec_type"] for stream in probe("noise.mkv")["streams"]] == ["audio"]
    np.testing.assert_array_equal(decode("out.mkv", 2, 1) + decode("noise.mkv", 2), read_samples("in.wav"))


@pytest.mark.parametrize(
    ("path", "overwrite", "message"),
    [
        ("in.wav", True, "is one of the inputs"),
        ("link/in.wav", True, "is one of the inputs"),
        ("out.wav", True, "would both be written"),
        ("link/out.wav", True, "would both be written"),
        ("old.wav", False, "already exists"),
        ("noise.txt", False, "cannot write the format"),
        ("noise", False, "must be a file"),
        (1, False, "must be a path"),
    ],
)
def test_an_invalid_path_raises_before_any_work(path, overwrite, message):
    Path("link").symlink_to(".")
    Path("old.wav").write_text("old")
    with pytest.raises(GainHmmError, match=message):
        denoise_file("in.wav", "out.wav", noise_output_path=path, overwrite=overwrite)
    assert (Path("out.wav").exists(), Path("old.wav").read_text()) == (False, "old")


def test_a_failure_to_write_the_noise_leaves_neither_output():
    with pytest.raises(GainHmmError, match=r"^cannot write noise\.wav: File too large"), limit_file_size(400_000):
        denoise_file("in.wav", "out.wav", noise_output_path="noise.wav")
    with pytest.raises(GainHmmError, match=r"^cannot write noise\.mp3: .*3 channels"):
        denoise_file(write_wav("in.wav", channels=3), "out.wav", noise_output_path="noise.mp3")
    assert list_paths() == ["in.wav"]


def test_a_batch_mirrors_its_outputs_in_a_directory_and_resumes():
    write_wav("calls/a.wav")
    write_wav("calls/day/b.wav")
    run_batch = partial(denoise_files, "calls", "clean", noise_output_path="calls/noise", format="flac")
    assert all(result.ok for result in run_batch(loudness_lufs=-20))
    outputs = [f"{directory}/{name}.flac" for directory in ("calls/noise", "clean") for name in ("a", "day/b")]
    assert list_paths() == ["calls/a.wav", "calls/day/b.wav", *outputs, "in.wav"]
    assert [result.skipped for result in run_batch(skip_existing=True)] == [True, True]

    Path("clean/a.flac").unlink()
    Path("calls/noise/a.flac").write_text("old")
    Path("calls/noise/day/b.flac").unlink()
    first, second = run_batch(skip_existing=True)
    assert (first.ok, Path("clean/a.flac").exists(), Path("calls/noise/a.flac").read_text()) == (True, True, "old")
    assert "--overwrite writes both" in second.error


@pytest.mark.parametrize(
    ("path", "message"),
    [("noise.wav", "must be a directory"), ("calls", "is the input directory"), ("clean", "would both be written")],
)
def test_an_invalid_noise_directory_raises(path, message):
    write_wav("calls/a.wav")
    with pytest.raises(GainHmmError, match=message):
        denoise_files("calls", "clean", noise_output_path=path)

"""`loudness_lufs`, measured by the ffmpeg program."""

import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gainhmm
from gainhmm import GainHmmError
from gainhmm.denoiser import AlignedDenoiser
from tests.audio_io.tools import (
    VIDEO,
    decode,
    ffmpeg,
    lag,
    limit_file_size,
    measure_ebur128,
    noisy_tones,
    open_fifo,
    probe,
    read_samples,
    snr_db,
    tags,
    write_wav,
)

normalize_file = partial(gainhmm.denoise_file, preset="fast", max_attenuation_db=0, loudness_lufs=-16)


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_peaky_wav(rate, channel_count=1, subtype="PCM_16"):
    """Write quiet audio with a burst that needs limiting, whose true peak is 3 dB above its samples."""
    audio = 0.1 * noisy_tones(3 * rate, rate, channel_count)
    length = rate // 100
    audio[rate : rate + length, 0] = 0.4 * np.hanning(length) * np.sin(np.pi / 2 * np.arange(length) + np.pi / 4)
    soundfile.write("in.wav", audio, rate, subtype)
    return "in.wav"


def assert_is_normalized(path, expected_lufs=-16, track=0, tolerance_lu=0.3):
    loudness_lufs, peak_db = measure_ebur128(path, track)
    assert loudness_lufs == pytest.approx(expected_lufs, abs=tolerance_lu)
    assert peak_db <= -1


@pytest.mark.parametrize(
    ("rate", "channel_count", "subtype", "extension"),
    [
        (48_000, 1, "PCM_16", "wav"),
        (44_100, 2, "PCM_24", "flac"),
        (11_025, 2, "FLOAT", "wav"),
        (8000, 1, "ULAW", "wav"),
        (44_100, 1, "PCM_16", "mp3"),
        (16_000, 2, "PCM_16", "m4a"),
        (16_000, 1, "PCM_16", "opus"),
        (16_000, 1, "PCM_16", "ogg"),
    ],
)
def test_loudness_and_true_peak_are_met_with_no_time_shift(rate, channel_count, subtype, extension):
    source, target = write_peaky_wav(rate, channel_count, subtype), f"out.{extension}"
    assert normalize_file(source, target).warnings == ()
    assert_is_normalized(target)
    output = np.frombuffer(ffmpeg("-i", target, "-ar", rate, "-f", "f64le", "-")).reshape(-1, channel_count)
    assert lag(read_samples(source)[2 * rate :], output[2 * rate :]) == 0
    assert 0 <= len(output) - 3 * rate < (1024 if extension == "m4a" else 1)


def test_an_encoder_that_changes_the_loudness_is_compensated():
    audio = noisy_tones(96_000, 48_000)
    audio[:, 0] += 0.1 * np.sin(2 * np.pi * 14_000 / 48_000 * np.arange(96_000))  # above the encoder's low-pass filter
    soundfile.write("in.wav", audio, 48_000)
    normalize_file("in.wav", "out.mp3", bitrate_bps=32_000)
    assert_is_normalized("out.mp3")


def test_audio_away_from_a_peak_has_one_gain():
    normalize_file(write_peaky_wav(48_000, subtype="FLOAT"), "out.wav")
    assert measure_ebur128("out.wav")[1] > -1.3
    source, output = (np.delete(read_samples(name), slice(47_000, 55_000), 0) for name in ("in.wav", "out.wav"))
    assert snr_db(output, source * output.std() / source.std()) > 100


@pytest.mark.parametrize("scale", [1e-5, 32_768])
def test_the_result_is_independent_of_the_input_level(scale):
    soundfile.write("in.wav", scale * noisy_tones(32_000), 16_000, "FLOAT")
    normalize_file("in.wav", "out.wav", loudness_lufs=-23)
    assert_is_normalized("out.wav", -23)


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_surround_channels_have_their_weights(extension):
    soundfile.write("plain.wav", noisy_tones(24_000, channels=6) * [0.2, 0.2, 0.2, 1, 0.5, 0.5], 16_000)
    ffmpeg("-channel_layout", "5.1", "-i", "plain.wav", "in.wav")
    normalize_file("in.wav", f"out.{extension}", loudness_lufs=-23)
    assert_is_normalized(f"out.{extension}", -23)


def test_channels_without_a_layout_have_equal_weights():
    soundfile.write("in.wav", noisy_tones(24_000, channels=10) * np.eye(10)[3], 16_000)
    normalize_file("in.wav", "out.wav", loudness_lufs=-23)
    soundfile.write("mono.wav", read_samples("out.wav")[:, 3], 16_000)
    assert_is_normalized("mono.wav", -23)


def test_each_selected_track_of_a_video_is_normalized_and_the_rest_is_copied():
    write_wav("a.wav", 24_000)
    inputs = (*VIDEO, "-i", "a.wav", "-itsoffset", 0.3, "-i", write_wav("b.wav", 24_000, channels=2, seed=1))
    maps = ("-map", 0, "-map", 1, "-map", 1, "-map", 2, "-c:a:0", "flac", "-c:a:1", "mp3", "-c:a:2", "aac")
    ffmpeg(*inputs, *maps, "-metadata", "title=Episode", "in.mkv")
    normalize_file("in.mkv", "out.mkv", tracks=[2, 3], leveler=True, loudness_lufs=-27)
    normalize_file("in.mkv", "plain.mkv", tracks=[2, 3], loudness_lufs=None)
    for track in (1, 2):
        assert_is_normalized("out.mkv", -27, track)
        assert lag(decode("plain.mkv", track, track), decode("out.mkv", track, track)) == 0
    start_times = [[stream["start_time"] for stream in probe(name)["streams"]] for name in ("plain.mkv", "out.mkv")]
    assert (start_times[0], tags(probe("out.mkv"))["title"]) == (start_times[1], "Episode")
    hashing = ("-map", "0:v", "-map", "0:a:0", "-c", "copy", "-f", "streamhash", "-")
    assert ffmpeg("-i", "in.mkv", *hashing) == ffmpeg("-i", "out.mkv", *hashing)


def test_a_change_of_format_gets_the_highest_format():
    for index, (rate, channel_count) in enumerate([(8000, 1), (16_000, 2)]):
        ffmpeg("-i", write_wav("part.wav", rate, rate, channel_count), f"{index}.flac")
    Path("in.flac").write_bytes(Path("0.flac").read_bytes() + Path("1.flac").read_bytes())
    with open_fifo(Path("in.flac")) as pipe:
        assert "the highest of each" in normalize_file(pipe, "out.wav").warnings[0]
    assert read_samples("out.wav").shape == (32_000, 2)
    assert_is_normalized("out.wav")


def test_the_audio_is_denoised_once(monkeypatch):
    frame_counts, process = [], AlignedDenoiser.process

    def count_frames(denoiser, block):
        frame_counts.append(len(block))
        return process(denoiser, block)

    monkeypatch.setattr(AlignedDenoiser, "process", count_frames)
    normalize_file(write_peaky_wav(16_000), "out.mp3", leveler=True, noise_output_path="noise.wav")
    assert sum(frame_counts) == 48_000


@pytest.mark.parametrize(("frame_count", "scale"), [(0, 1), (1, 1), (3000, 1), (16_000, 0)])
def test_unmeasurable_audio_is_unchanged_with_a_warning(frame_count, scale):
    soundfile.write("in.wav", scale * noisy_tones(frame_count), 16_000)
    (warning,) = normalize_file("in.wav", "out.wav", leveler=True).warnings
    assert "not normalized" in warning
    np.testing.assert_array_equal(read_samples("out.wav"), read_samples("in.wav"))


def test_an_unreachable_loudness_is_reported():
    (warning,) = normalize_file(write_peaky_wav(16_000), "out.wav", loudness_lufs=-5).warnings
    assert_is_normalized("out.wav", float(warning.split()[3]))
    assert "too much limiting" in warning


def test_a_full_disk_leaves_nothing():
    write_wav("in.wav", 40_000)
    with pytest.raises(GainHmmError, match=r"^cannot write out\.flac: File too large$"), limit_file_size(100_000):
        normalize_file("in.wav", "out.flac")
    assert [path.name for path in Path().iterdir()] == ["in.wav"]


def test_memory_does_not_grow_with_the_audio():
    peak_sizes = []
    for duration_s in (1, 20, 60):  # the first loads the modules
        soundfile.write("in.wav", np.tile(noisy_tones(48_000, 48_000), (duration_s, 1)), 48_000)
        tracemalloc.start()
        normalize_file("in.wav", "out.wav", leveler=True, noise_output_path="noise.wav", overwrite=True)
        peak_sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_sizes[2] - peak_sizes[1] < 500_000  # the additional audio is 7.7 MB as float32

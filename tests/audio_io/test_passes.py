"""A later change of format, or a peak above full scale: a file gets a second pass, and a pipe a warning."""

import io
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import gainhmm
from gainhmm.audio_io import read_audio
from gainhmm.audio_io.formats import FORMATS
from gainhmm.audio_io.rewriting import rewrite
from gainhmm.audio_io.writing.peaks import Limiter
from tests.audio_io.tools import Scale, copy, decode, ffmpeg, lag, noisy_tones, read_samples, snr_db, write_wav


def concatenate_files(directory, extension, first, second):
    """Return a file of two one-second parts, each given as (rate, channel count, options), and the second's samples."""
    data = b""
    for rate, channel_count, options in (first, second):
        wav = write_wav(directory / "part.wav", rate, rate, channel_count, subtype="PCM_24")
        ffmpeg("-i", wav, *options.split(), part := directory / f"part.{extension}")
        data += part.read_bytes()
    (directory / f"in.{extension}").write_bytes(data)
    return directory / f"in.{extension}", decode(part, channel_count)


@pytest.mark.parametrize(
    ("extension", "first", "second"),
    [
        ("ac3", (48_000, 2, ""), (48_000, 6, "-b:a 640k -cutoff 5000")),
        ("mp3", (8000, 1, ""), (48_000, 1, "")),
        ("aac", (8000, 1, ""), (48_000, 2, "-aac_pns 0")),
        ("opus", (48_000, 1, ""), (48_000, 2, "")),
        ("flac", (8000, 1, "-sample_fmt s16"), (48_000, 2, "-sample_fmt s16")),
    ],
)
def test_a_file_gets_the_highest_rate_and_channel_count_and_a_pipe_the_first(tmp_path, extension, first, second):
    source, expected = concatenate_files(tmp_path, extension, first, second)
    (warning,) = copy(source, target := tmp_path / "out.wav")
    assert "the highest of each" in warning
    for output, rate in (soundfile.read(target, always_2d=True), read_audio(source)):
        assert (rate, output.shape[1]) == second[:2]
        assert len(output) / rate == pytest.approx(2.1, abs=0.15)
        start = 40_000 + lag(expected, output[40_000:])
        assert snr_db(expected[4000:40_000], output[start + 4000 : start + 40_000]).min() > 20
    (warning,) = copy(source, target, route="pipe")
    assert f"converted to {first[0]} Hz" in warning
    info = soundfile.info(target)
    assert (info.samplerate, info.channels, info.duration) == (*first[:2], pytest.approx(2.1, abs=0.15))


def test_flac_keeps_every_sample_after_a_change_of_bit_depth(tmp_path):
    source, expected = concatenate_files(tmp_path, "flac", (16_000, 1, "-sample_fmt s16"), (16_000, 1, ""))
    copy(source, target := tmp_path / "out.flac")
    np.testing.assert_array_equal(read_samples(target)[16_000:], expected)
    copy(source, target, route="pipe")
    np.testing.assert_allclose(read_samples(target)[16_000:], expected, atol=2**-15)


def test_a_file_gets_its_second_pass_on_standard_output(tmp_path, capfdbinary):
    source, _ = concatenate_files(tmp_path, "flac", (8000, 1, ""), (16_000, 2, ""))
    rewrite(source, None, FORMATS["wav"], lambda *_: Scale(1), tracks=None, progress=lambda _: None)
    assert soundfile.read(io.BytesIO(capfdbinary.readouterr().out))[0].shape == (32_000, 2)


@pytest.fixture
def loud_wav(tmp_path):
    """A float WAV whose peak, at 1 s, is 6 dB above full scale."""
    audio = noisy_tones(32_000)
    audio[16_000:16_400, 0] = 2 * np.sin(np.arange(400) * np.pi / 20)
    soundfile.write(tmp_path / "in.wav", audio, 16_000, "FLOAT")
    return tmp_path / "in.wav"


@pytest.mark.parametrize(("extension", "attenuation_db", "min_snr_db"), [("flac", 6.1, 45), ("mp3", 7.0, 12)])
def test_a_file_above_full_scale_is_attenuated(tmp_path, loud_wav, extension, attenuation_db, min_snr_db):
    (warning,) = copy(loud_wav, target := tmp_path / f"out.{extension}")
    assert f"attenuated by {attenuation_db} dB" in warning
    assert np.abs(decode(target)).max() < 1
    assert snr_db(read_samples(loud_wav), decode(target) * 10 ** (attenuation_db / 20)) > min_snr_db


def test_a_float_output_is_not_attenuated(tmp_path, loud_wav):
    assert copy(loud_wav, tmp_path / "out.wav") == []
    np.testing.assert_array_equal(read_samples(tmp_path / "out.wav"), read_samples(loud_wav))


def test_a_pipe_above_full_scale_is_limited_only_near_the_peak(tmp_path, loud_wav):
    (warning,) = copy(loud_wav, tmp_path / "out.flac", route="pipe")
    assert "6.0 dB above full scale, and are limited" in warning
    source, output = read_samples(loud_wav), read_samples(tmp_path / "out.flac")
    assert np.abs(output).max() < 0.99
    assert snr_db(0.494 * source[16_010:16_390], output[16_010:16_390]) > 50  # attenuated, and not clipped
    for part in (slice(0, 15_600), slice(16_800, None)):
        np.testing.assert_allclose(output[part], source[part], atol=2**-23)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.integers(0, 2000), max_size=6))
def test_limiter_output_is_independent_of_chunk_size(split_indices):
    audio = 3 * noisy_tones(2000, 4000, 2)
    outputs = []
    for indices in ([], sorted(split_indices)):
        limiter = Limiter(4000, 2, "float64", 0.9)
        blocks = [limiter.process(audio[start:end]) for start, end in pairwise([0, *indices, None])]
        outputs.append(np.concatenate([*blocks, limiter.flush()]))
    assert (outputs[0].shape, np.abs(audio).max() > 1.1, np.abs(outputs[0]).max() <= 1.0001) == (
        audio.shape,
        True,
        True,
    )
    np.testing.assert_allclose(*outputs, atol=1e-12)


def test_denoising_does_not_clip_a_file_that_was_not_clipped(tmp_path):
    audio = np.tanh(8 * noisy_tones(32_000))
    samples = (audio / np.abs(audio).max() * 32_700).astype(np.int16)
    unclipped = gainhmm.denoise(samples / 32_768, 16_000, preset="fast")
    assert np.abs(unclipped).max() > 1.01
    soundfile.write(tmp_path / "in.wav", samples, 16_000)
    result = gainhmm.denoise_file(tmp_path / "in.wav", tmp_path / "out.wav", preset="fast")
    assert (result.seconds, "attenuated by" in result.warnings[0]) == (2, True)
    expected = unclipped / np.abs(unclipped).max() * 10 ** (-0.1 / 20)
    np.testing.assert_allclose(read_samples(tmp_path / "out.wav"), expected, atol=2**-15)

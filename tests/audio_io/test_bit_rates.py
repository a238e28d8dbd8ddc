"""A requested bit rate is written, or raises: no encoder substitutes another."""

import pytest

from gainhmm import GainHmmError
from tests.audio_io.tools import copy, ffmpeg, probe, write_wav


@pytest.mark.parametrize(
    ("extension", "rate", "bit_rate"),
    [
        ("mp3", 44_100, 32_000),
        ("mp3", 44_100, 128_000),
        ("mp3", 44_100, 320_000),
        ("mp3", 16_000, 144_000),
        ("mp3", 8000, 8000),
        ("mp2", 48_000, 64_000),
        ("ac3", 48_000, 576_000),
        ("wma", 44_100, 64_000),
    ],
)
def test_a_constant_bit_rate_is_exact(tmp_path, extension, rate, bit_rate):
    copy(write_wav(tmp_path / "in.wav", rate // 2, rate), target := tmp_path / f"out.{extension}", bit_rate=bit_rate)
    assert int(probe(target)["streams"][0]["bit_rate"]) == bit_rate


@pytest.mark.parametrize("extension", ["m4a", "opus", "ogg"])
@pytest.mark.parametrize("bit_rate", [48_000, 160_000])
def test_a_variable_bit_rate_is_approximate(tmp_path, extension, bit_rate):
    copy(write_wav(tmp_path / "in.wav", 96_000, 48_000), target := tmp_path / f"out.{extension}", bit_rate=bit_rate)
    info = probe(target)
    assert int(info["streams"][0].get("bit_rate") or info["format"]["bit_rate"]) == pytest.approx(bit_rate, rel=0.15)


def test_a_bit_rate_replaces_a_lossless_codec_that_would_be_kept(tmp_path):
    ffmpeg("-i", write_wav(tmp_path / "in.wav"), "-c:a", "pcm_s16le", source := tmp_path / "in.mov")
    assert "is now aac" in copy(source, tmp_path / "out.mov", bit_rate=48_000)[0]
    assert probe(tmp_path / "out.mov")["streams"][0]["codec_name"] == "aac"


@pytest.mark.parametrize(
    ("extension", "bit_rate", "message"),
    [
        ("wav", 128_000, "needs a lossy format"),
        ("flac", 128_000, "needs a lossy format"),
        ("mp3", 192_000, "at 16000 Hz supports 8, 16, .* 160 kb/s, not 192 kb/s"),
        ("mp3", 100_000, "not 100 kb/s"),
        ("m4a", 128_000, "supports 16 to 96 kb/s"),
        ("opus", 320_000, "supports 6 to 256 kb/s"),
        ("ogg", 320_000, "not 320 kb/s"),
    ],
)
def test_an_unsupported_bit_rate_raises(tmp_path, extension, bit_rate, message):
    with pytest.raises(GainHmmError, match=message):
        copy(write_wav(tmp_path / "in.wav"), tmp_path / f"out.{extension}", bit_rate=bit_rate)
    assert [path.name for path in tmp_path.iterdir()] == ["in.wav"]

"""Audio files keep what they were. Inputs come from ffmpeg and sox, and ffprobe and ffmpeg judge the outputs."""

import os
import struct

import numpy as np
import pytest
import soundfile

from gainhmm import GainHmmError
from gainhmm.audio_io import read_audio
from gainhmm.audio_io.formats import FORMATS
from tests.audio_io.tools import copy, decode, ffmpeg, lag, probe, run, snr_db, tags, write_wav

KEPT = ("codec_name", "sample_rate", "channels", "sample_fmt", "bits_per_sample", "bits_per_raw_sample")
# The manual's table of encoder delays, for the formats that cannot declare one.
DELAYS = {"aac": 1024, "ts": 1024, "flv": 1024, "ac3": 256, "m2ts": 256, "mp2": 481, "mpeg": 481}
TITLE = "Café = 100% ♪"


def make_source(directory, extension, options="", *, rate=44_100, channels=2):
    wav = write_wav(directory / "source.wav", rate // 2 + 3, rate, channels, subtype="FLOAT")
    ffmpeg("-i", wav, "-metadata", f"title={TITLE}", *options.split(), directory / f"in.{extension}")
    return directory / f"in.{extension}", directory / f"out.{extension}"


def assert_same_format(source, target):
    before, after = probe(source), probe(target)
    assert {key: after["streams"][0].get(key) for key in KEPT} == {key: before["streams"][0].get(key) for key in KEPT}
    assert tags(after).get("title") == tags(before).get("title")
    return before, after


@pytest.mark.parametrize(
    ("extension", "options", "channels"),
    [
        *[("wav", f"-c:a pcm_{codec}", 2) for codec in ("u8", "s16le", "s24le", "s32le", "f32le", "f64le", "mulaw")],
        ("wav", "-c:a pcm_alaw", 1),
        ("wav", "-c:a pcm_s24le", 6),
        ("wav", "-rf64 always", 2),
        ("w64", "-c:a pcm_s32le", 2),
        ("aiff", "-c:a pcm_s24be -write_id3v2 1", 2),
        ("au", "-c:a pcm_mulaw", 1),
        ("caf", "-c:a pcm_f32be", 2),
        ("flac", "-sample_fmt s16", 1),
        ("flac", "-sample_fmt s32", 6),
        ("m4a", "-c:a alac -sample_fmt s32p", 2),
        ("wv", "-sample_fmt fltp", 2),
    ],
)
def test_lossless_formats_come_back_exactly(tmp_path, extension, options, channels):
    source, target = make_source(tmp_path, extension, options, channels=channels)
    assert copy(source, target) == []
    assert_same_format(source, target)
    decoded = decode(source, channels)
    np.testing.assert_array_equal(decode(target, channels), decoded)
    np.testing.assert_array_equal(read_audio(source)[0], decoded.astype(np.float32))


@pytest.mark.parametrize(
    ("extension", "options", "rate", "channels"),
    [
        ("mp3", "-b:a 320k", 44_100, 2),
        ("mp3", "-b:a 32k", 22_050, 1),  # its frames are too small for LAME's own header
        ("mp3", "-q:a 2", 44_100, 1),
        ("mp3", "-q:a 2 -write_xing 0", 48_000, 2),
        ("m4a", "-b:a 96k", 44_100, 1),
        ("aac", "-b:a 96k", 48_000, 1),
        ("ogg", "-q:a 6", 16_000, 1),
        ("ogg", "-q:a 5", 48_000, 6),
        ("opus", "-b:a 96k -vbr off", 48_000, 2),
        ("webm", "-b:a 64k -vbr off -live 1", 48_000, 1),  # no duration, as a browser records it
        ("ac3", "-b:a 384k", 48_000, 2),
        ("mp2", "-b:a 256k", 48_000, 2),
        ("wma", "-b:a 192k", 44_100, 2),
    ],
)
def test_lossy_formats_keep_their_length_timing_and_bit_rate(tmp_path, extension, options, rate, channels):
    source, target = make_source(tmp_path, extension, options, rate=rate, channels=channels)
    assert copy(source, target) == []
    before, after = assert_same_format(source, target)
    decoded, output = decode(source, channels), decode(target, channels)
    delay, packet_length = DELAYS.get(extension, 0), {"aac": 1024, "ac3": 1536, "mp2": 1152}.get(extension, 0)
    assert (len(output), lag(decoded, output)) == (len(decoded) + packet_length, delay)
    output = output[delay : delay + len(decoded)]
    assert snr_db(decoded, output).min() > 6  # so the channels are in their order too
    bit_rates = [int(info["streams"][0].get("bit_rate") or info["format"]["size"]) for info in (before, after)]
    assert bit_rates[1] == pytest.approx(bit_rates[0], rel=0.2)


@pytest.mark.parametrize("encoding", ["ima-adpcm", "ms-adpcm", "gsm-full-rate"])
def test_telephone_wavs_keep_their_codec_and_length(tmp_path, encoding):
    source, target = tmp_path / "in.wav", tmp_path / "out.wav"
    run("sox", write_wav(tmp_path / "plain.wav", 4321, 8000), "-e", encoding, source)
    assert copy(source, target) == []
    _, after = assert_same_format(source, target)
    assert after["streams"][0]["duration_ts"] == 4321
    assert (len(read_audio(target)[0]), lag(decode(source), decode(target))) == (4321, 0)


@pytest.mark.parametrize("extension", sorted({id(format): name for name, format in FORMATS.items()}.values()))
def test_every_format_can_be_written_from_a_wav(tmp_path, extension):
    source = write_wav(tmp_path / "in.wav", 20_001, 48_000, 2)
    copy(source, tmp_path / f"out.{extension}")
    (original, _), (decoded, rate) = read_audio(source), read_audio(tmp_path / f"out.{extension}")
    delay = DELAYS.get(extension, 0)
    assert (rate, lag(original, decoded)) == (48_000, delay)
    flush_length = 2048 if extension in ("wma", "wmv") else 0  # the frame that lets the last one be decoded
    assert 0 <= len(decoded) - delay - flush_length - len(original) < 2048
    assert snr_db(original[:256], decoded[delay:][:256]).min() > 2
    assert snr_db(original[-256:], decoded[delay:][: len(original)][-256:]).min() > 2


@pytest.mark.parametrize("extension", ["mp3", "flac", "m4a"])
def test_cover_art_is_kept_and_carried_between_formats(tmp_path, extension):
    cover, source = tmp_path / "cover.png", tmp_path / f"in.{extension}"
    ffmpeg("-f", "lavfi", "-i", "testsrc=size=16x16", "-frames", 1, cover)
    options = ("-map", 0, "-map", 1, "-c:v", "copy", "-disposition:v", "attached_pic", "-metadata", "artist=Zoë")
    ffmpeg("-i", write_wav(tmp_path / "plain.wav"), "-i", cover, *options, source)
    for name in (f"out.{extension}", "out.ogg", "out.mka", "back.flac"):
        assert copy(source, tmp_path / name) == []
        source = tmp_path / name
        assert probe(source)["streams"][1]["disposition"]["attached_pic"]
        assert ffmpeg("-i", source, "-map", "0:v", "-c", "copy", "-f", "rawvideo", "-") == cover.read_bytes()
    assert tags(probe(source))["artist"] == "Zoë"


def test_a_tag_that_is_not_utf8_survives(tmp_path):
    source, target = make_source(tmp_path, "wav", "-c:a pcm_mulaw")
    source.write_bytes(source.read_bytes().replace("é".encode(), b"\xe9\xe9"))
    copy(source, target)
    assert b"Caf\xe9\xe9" in target.read_bytes()


@pytest.mark.parametrize("codec", ["pcm_s24le", "pcm_mulaw"])
def test_broadcast_wav_keeps_its_time_code(tmp_path, codec):
    options = f"-c:a {codec} -write_bext 1 -metadata time_reference=1728000000 -metadata originator=Recorder"
    source, target = make_source(tmp_path, "wav", options)
    copy(source, target)
    kept = tags(probe(target))
    assert (kept["time_reference"], kept["encoded_by"]) == ("1728000000", "Recorder")


@pytest.mark.parametrize(("subtype", "bits"), [("PCM_16", "16"), ("PCM_24", "24"), ("FLOAT", "24")])
def test_flac_gets_the_precision_of_its_source(tmp_path, subtype, bits):
    source = write_wav(tmp_path / "in.wav", subtype=subtype)
    copy(source, tmp_path / "out.flac")
    assert probe(tmp_path / "out.flac")["streams"][0]["bits_per_raw_sample"] == bits
    np.testing.assert_allclose(decode(tmp_path / "out.flac"), decode(source), atol=2**-23, rtol=0)


def test_a_rate_that_the_codec_lacks_is_changed_with_a_warning(tmp_path):
    (warning,) = copy(write_wav(tmp_path / "in.wav", 48_000, 96_000), tmp_path / "out.mp3")
    assert "96000 Hz" in warning
    assert len(decode(tmp_path / "out.mp3")) == 24_000


def test_too_many_channels_are_refused_and_never_mixed_down(tmp_path):
    with pytest.raises(GainHmmError, match="6 channels, and mp3 holds 2"):
        copy(write_wav(tmp_path / "in.wav", channels=6), tmp_path / "out.mp3")
    assert [path.name for path in tmp_path.iterdir()] == ["in.wav"]


def test_mp3s_joined_at_different_rates_are_read_to_the_end(tmp_path):
    wav = write_wav(tmp_path / "plain.wav", 32_000)
    bare = ("-write_xing", 0, "-id3v2_version", 0, "-f", "mp3", "-")
    joined = ffmpeg("-i", wav, "-ar", 44_100, "-ac", 2, *bare) + ffmpeg("-i", wav, "-ar", 32_000, *bare)
    (tmp_path / "in.mp3").write_bytes(joined)
    audio, rate = read_audio(tmp_path / "in.mp3")
    assert len(audio) / rate == pytest.approx(4.1, abs=0.1)


@pytest.mark.parametrize("frames", [100, 8003, 8192])
def test_a_short_vorbis_clip_keeps_its_length(tmp_path, frames):
    ffmpeg("-i", write_wav(tmp_path / "plain.wav", frames), tmp_path / "in.ogg")
    copy(tmp_path / "in.ogg", tmp_path / "out.ogg")
    assert len(read_audio(tmp_path / "out.ogg")[0]) == soundfile.info(tmp_path / "out.ogg").frames == frames


def test_nist_sphere_is_read(tmp_path):
    source = write_wav(tmp_path / "plain.wav")
    run("sox", source, tmp_path / "SA1.sph")
    np.testing.assert_array_equal(read_audio((tmp_path / "SA1.sph").rename(tmp_path / "SA1.WAV"))[0], decode(source))


@pytest.mark.parametrize(
    ("extension", "options", "expected"),
    [("wav", "", "aac"), ("flac", "", "aac"), ("opus", "", "aac"), ("m4a", "-c:a flac -strict -2 -f mp4", "flac")],
)
def test_m4a_is_aac_unless_the_input_is_m4a(tmp_path, extension, options, expected):
    source, _ = make_source(tmp_path, extension, options)
    assert copy(source, tmp_path / "out.m4a") == []
    assert probe(tmp_path / "out.m4a")["streams"][0]["codec_name"] == expected


def test_wma_below_the_encoders_minimum_bit_rate_is_written(tmp_path):
    source, target = make_source(tmp_path, "wma", "-b:a 24k", rate=8000, channels=1)
    source.write_bytes(source.read_bytes().replace(struct.pack("<II", 8000, 3000), struct.pack("<II", 8000, 2500)))
    assert probe(source)["streams"][0]["bit_rate"] == "20000"
    copy(source, target)
    assert probe(target)["streams"][0]["bit_rate"] == "24000"


@pytest.mark.parametrize("extension", ["mp3", "ogg"])
def test_a_directory_name_need_not_be_utf8(tmp_path, extension):
    target = tmp_path / os.fsdecode(b"caf\xe9") / f"out.{extension}"
    assert copy(write_wav(tmp_path / "in.wav"), target) == []
    assert len(read_audio(target)[0]) == 8001


def test_the_tag_after_piped_wavpack_is_not_corruption(tmp_path):
    source, target = make_source(tmp_path, "wv")
    assert copy(source, target, route="pipe") == []

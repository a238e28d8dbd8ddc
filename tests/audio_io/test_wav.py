"""One rule decides a WAV's length, and its chunks are copied."""

import io
import struct
import tracemalloc
from contextlib import suppress
from itertools import chain

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from gainhmm import GainHmmError
from gainhmm.audio_io import read_audio
from gainhmm.audio_io.formats import FORMATS
from gainhmm.audio_io.metadata.chunks import build_wav_header
from gainhmm.audio_io.reading.byte_reader import ByteReader
from gainhmm.audio_io.reading.containers.wav import WavReader
from gainhmm.audio_io.rewriting import rewrite
from gainhmm.audio_io.samples import INT24, from_float
from tests.audio_io.tools import (
    ROUTES,
    Scale,
    copy,
    ffmpeg,
    make_chunk,
    noisy_tones,
    open_fifo,
    probe,
    read_samples,
    run,
    write_wav,
)

INFO_CHUNK = make_chunk(b"LIST", b"INFO" + make_chunk(b"INAM", b"Take 12\0"))


def test_every_chunk_of_a_field_recording_is_kept(tmp_path):
    plain = write_wav(tmp_path / "plain.wav", 1001, subtype="PCM_24").read_bytes()
    body = b"WAVE" + make_chunk(b"iXML", b"<TAKE>12</TAKE>") + plain[12:] + make_chunk(b"cue ", bytes(28))
    (tmp_path / "in.wav").write_bytes(make_chunk(b"RIFF", body))
    assert copy(tmp_path / "in.wav", tmp_path / "out.wav") == []
    assert (tmp_path / "out.wav").read_bytes() == make_chunk(b"RIFF", body)


def test_a_peak_chunk_is_not_carried_to_other_samples(tmp_path):
    assert b"PEAK" in write_wav(tmp_path / "in.wav", subtype="FLOAT").read_bytes()
    copy(tmp_path / "in.wav", tmp_path / "out.wav", factor=2)
    assert b"PEAK" not in (tmp_path / "out.wav").read_bytes()


@pytest.mark.parametrize(
    ("declared_size", "warning"),
    [(0, None), (0xFFFFFFFF, None), (0x7FFFF000, None), (40_000, "truncated"), (2000, "out of date")],
)
def test_all_the_audio_is_read_whatever_the_header_says(tmp_path, declared_size, warning):
    whole = write_wav(tmp_path / "whole.wav").read_bytes()
    (tmp_path / "in.wav").write_bytes(
        whole[:4] + bytes(4) + whole[8:40] + struct.pack("<I", declared_size) + whole[44:]
    )
    warnings = copy(tmp_path / "in.wav", tmp_path / "out.wav")
    assert (tmp_path / "out.wav").read_bytes() == whole
    assert [warning in line for line in warnings] == ([True] if warning else [])


def test_an_empty_wav_with_tags_after_it_stays_empty(tmp_path):
    body = write_wav(tmp_path / "plain.wav", 0).read_bytes()[8:] + make_chunk(b"LIST", b"INFO")
    (tmp_path / "in.wav").write_bytes(make_chunk(b"RIFF", body))
    assert read_audio(tmp_path / "in.wav")[0].shape == (0, 1)


def test_a_flac_of_unknown_length_is_read_whole(tmp_path):
    wav = write_wav(tmp_path / "in.wav")
    (tmp_path / "in.flac").write_bytes(ffmpeg("-i", wav, "-f", "flac", "-"))
    np.testing.assert_array_equal(read_audio(tmp_path / "in.flac")[0], read_audio(wav)[0])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.sampled_from([0, 1, 777, 50_001]),
    st.integers(1, 5),
    st.sampled_from(["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]),
    st.sampled_from(["WAV", "WAVEX", "RF64"]),
)
def test_reading_and_writing_agree_with_libsndfile(tmp_path_factory, frames, channels, subtype, container):
    source = tmp_path_factory.getbasetemp() / "agree.wav"
    target = source.with_stem("negated")
    soundfile.write(source, noisy_tones(frames, channels=channels), 16_000, subtype, format=container)
    np.testing.assert_array_equal(read_audio(source)[0], soundfile.read(source, dtype="float32", always_2d=True)[0])
    assert copy(source, target, factor=-1) == []
    np.testing.assert_array_equal(soundfile.read(target)[0], -soundfile.read(source)[0])


def test_rounding_to_fewer_bits_is_to_the_nearest_and_saturates():
    samples = np.array([-(2**31), -129, -127, 127, 129, 2**31]) / 2**31
    assert (from_float(samples, INT24) >> 8).tolist() == [-(2**23), -1, 0, 0, 1, 2**23 - 1]


def make_wav(audio, *, declared_size=None, riff_size=None, before=b"", after=b"", tag=1, bit_count=16):
    """Return a mono WAV at 8 kHz whose data chunk contains `audio`."""
    fmt = make_chunk(b"fmt ", struct.pack("<HHIIHH", tag, 1, 8000, 1000 * bit_count, bit_count // 8, bit_count))
    size_field = struct.pack("<I", len(audio) if declared_size is None else declared_size)
    body = b"WAVE" + fmt + before + b"data" + size_field + audio + after
    return b"RIFF" + struct.pack("<I", len(body) if riff_size is None else riff_size) + body


AUDIO = (noisy_tones(48_000) * 32767).astype("<i2").tobytes()
RESEMBLES_CHUNK = AUDIO[:16_000] + b"LIST\4\0\0\0" + AUDIO[16_008:]
STARTS_SILENT = AUDIO[:16_000] + bytes(200_000) + AUDIO[16_000:]
LENGTH_CASES = {
    "audio resembles a chunk": (make_wav(RESEMBLES_CHUNK, declared_size=16_000), RESEMBLES_CHUNK, True),
    "silence follows the declared end": (make_wav(STARTS_SILENT, declared_size=16_000), STARTS_SILENT, True),
    "little is undeclared": (make_wav(AUDIO, declared_size=len(AUDIO) - 1000), AUDIO, True),
    "tags follow undeclared audio": (make_wav(AUDIO, declared_size=16_000, after=INFO_CHUNK), AUDIO, True),
    "tags follow an unknown size": (make_wav(AUDIO, declared_size=0x7FFF0000, after=INFO_CHUNK), AUDIO, False),
    "a long chunk follows": (make_wav(AUDIO, after=make_chunk(b"axml", b"x" * 200_000)), AUDIO, False),
    "an ID3v1 tag follows": (make_wav(AUDIO) + b"TAG" + b"title".ljust(125), AUDIO, False),
    "zeros follow": (make_wav(AUDIO) + bytes(20 << 20), AUDIO, False),
    "zeros follow the tags": (make_wav(AUDIO, after=INFO_CHUNK) + bytes(1 << 20), AUDIO, False),
}


@pytest.mark.parametrize("extension", ["wav", "flac"])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", LENGTH_CASES)
def test_length_is_the_same_for_every_route_and_output(tmp_path, name, route, extension):
    data, expected, has_warning = LENGTH_CASES[name]
    (tmp_path / "in.wav").write_bytes(data)
    warnings = copy(tmp_path / "in.wav", target := tmp_path / f"out.{extension}", route=route)
    assert soundfile.read(target, dtype="int16")[0].tobytes() == expected
    assert ["header is out of date" in line for line in warnings] == [True] * has_warning


def test_a_size_that_wrapped_past_4_gib_gives_all_the_audio(tmp_path):
    with (tmp_path / "in.wav").open("wb") as file:  # sparse, so it takes no space
        file.write(make_wav(AUDIO, declared_size=16_000, riff_size=16_036))
        file.truncate(44 + (1 << 32) + 16_000)
    with (tmp_path / "in.wav").open("rb") as file:
        wav = WavReader(ByteReader(file))
    assert wav.data_size == (1 << 32) + 16_000
    assert wav.warnings == ["its header is out of date: the header declares 1.00 s, and 268436.46 s were read"]
    with (tmp_path / "out.wav").open("wb") as file:  # the header of its output
        file.write(
            build_wav_header(wav.chunks, wav.data_size, wav.data_size // 2, 0, is_rf64=False, is_fixed_size=False)
        )
        file.truncate(file.tell() + wav.data_size)
    info = soundfile.info(tmp_path / "out.wav")
    assert (info.format, info.frames) == ("RF64", (1 << 31) + 8000)


@pytest.mark.parametrize("options", ["-b 16", "-b 24", "-e float -b 32", "-e mu-law"])
def test_big_endian_samples_agree_with_sox(tmp_path, options):
    source = tmp_path / "in.wav"
    run("sox", write_wav(tmp_path / "plain.wav", channels=2), "-B", *options.split(), source)
    assert source.read_bytes().startswith(b"RIFX")
    expected = np.frombuffer(run("sox", source, "-t", "f64", "-")).reshape(-1, 2)
    for route, name in zip(ROUTES, ("out.wav", "out.caf"), strict=True):
        assert copy(source, tmp_path / name, route=route) == []
        np.testing.assert_allclose(read_samples(tmp_path / name), expected, atol=1e-9)


def test_24_valid_bits_in_32_become_24_bit_flac(tmp_path):
    samples = (noisy_tones(4000) * 2**23).astype(np.int32) << 8
    soundfile.write(source := tmp_path / "in.wav", samples, 16_000, "PCM_32", format="WAVEX")
    data = source.read_bytes()
    source.write_bytes(data[:38] + struct.pack("<H", 24) + data[40:])
    assert copy(source, tmp_path / "out.flac") == []
    assert probe(tmp_path / "out.flac")["streams"][0]["bits_per_raw_sample"] == "24"
    np.testing.assert_array_equal(read_samples(tmp_path / "out.flac"), samples / 2**31)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("tag", "bit_count"), [(1, 8), (1, 16), (7, 8)])
def test_chunks_of_any_size_are_kept_in_any_codec(tmp_path, tag, bit_count, route):
    before, after = make_chunk(b"axml", b"<a/>" * 400_000), make_chunk(b"iXML", b"<TAKE>1</TAKE>") + INFO_CHUNK
    (tmp_path / "in.wav").write_bytes(make_wav(AUDIO, before=before, after=after, tag=tag, bit_count=bit_count))
    assert copy(tmp_path / "in.wav", tmp_path / "out.wav", route=route) == []
    output = (tmp_path / "out.wav").read_bytes()
    assert (before in output, output.endswith(after)) == (True, True)
    assert struct.unpack_from("<I", output, 4) == (len(output) - 8,)
    np.testing.assert_array_equal(read_samples(tmp_path / "out.wav"), read_samples(tmp_path / "in.wav"))


class SeekablePipe(io.BufferedReader):
    """A pipe as Windows presents it."""

    def seekable(self):
        return True


@pytest.mark.parametrize("extension", ["wav", "aiff"])
def test_a_pipe_that_claims_to_be_seekable_is_read_in_order(tmp_path, monkeypatch, extension):
    soundfile.write(source := tmp_path / f"in.{extension}", noisy_tones(100_000), 16_000)
    with open_fifo(source) as path, SeekablePipe(io.FileIO(path)) as pipe:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
        target = tmp_path / "out.flac"
        assert rewrite(None, target, FORMATS["flac"], lambda *_: Scale(1), tracks=None, progress=lambda _: None) == []
    np.testing.assert_array_equal(read_samples(target), read_samples(source))


sizes = st.integers(0, 64) | st.integers(0, 2**32 - 1) | st.sampled_from([2**31, 2**32 - 1])
chunk_ids = st.sampled_from([b"fmt ", b"data", b"ds64", b"fact", b"LIST", b"id3 ", b"bext", b"RIFF", bytes(4)])
format_bodies = st.builds(
    struct.Struct("<HHIIHHHHIH").pack,
    st.sampled_from([1, 3, 7, 17, 0xFFFE]),
    *(st.integers(0, 3), st.sampled_from([0, 8000]), sizes, st.integers(0, 9), st.sampled_from([0, 8, 12, 16, 24, 32])),
    *(st.just(22), st.integers(0, 40), sizes, st.integers(0, 3)),
).map(lambda body: body + bytes.fromhex("000000001000800000aa00389b71"))
chunks = st.builds(make_chunk, chunk_ids, st.binary(max_size=40)) | st.builds(
    struct.Struct("<4sI").pack, chunk_ids, sizes
)
generated_wavs = st.builds(
    lambda signature, size, *parts: signature + struct.pack("<I", size) + b"WAVE" + b"".join(chain(*parts)),
    st.sampled_from([b"RIFF", b"RIFX", b"RF64"]),
    sizes,
    st.lists(chunks, max_size=2),
    format_bodies.map(lambda body: [make_chunk(b"fmt ", body)]),
    st.lists(chunks | st.binary(max_size=20), max_size=5),
)
VALID_WAV = make_wav(AUDIO[:100], before=INFO_CHUNK, after=INFO_CHUNK)
mutated_wavs = st.builds(
    lambda offset, data, end: (VALID_WAV[:offset] + data + VALID_WAV[offset + len(data) :])[:end],
    st.integers(12, len(VALID_WAV)),
    st.binary(max_size=4),
    st.none() | st.integers(12, len(VALID_WAV)),
)


def parse_wav(file):
    """Return the audio bytes and the warnings, or None after a `GainHmmError`."""
    with suppress(GainHmmError):
        wav = WavReader(ByteReader(file))
        pieces = list(wav.read_data())
        if wav.format.is_linear_pcm:
            assert all(wav.format.unpack(piece).shape[1] == wav.format.channel_count for piece in pieces)
        return b"".join(pieces), wav.warnings


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(generated_wavs | mutated_wavs)
def test_any_bytes_give_one_result_for_file_and_pipe_in_bounded_memory(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "fuzz.wav").write_bytes(data)
    tracemalloc.start()
    try:
        with path.open("rb") as file:
            result = parse_wav(file)
        if data.find(b"fmt ") < data.find(b"data"):  # a pipe needs the format first
            assert result == parse_wav(io.BytesIO(data))
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
    assert result is None or len(result[0]) < len(data)


@pytest.mark.parametrize("extension", ["aiff", "w64"])
def test_other_pcm_formats_with_an_old_header_give_all_their_audio(tmp_path, extension):
    audio, source = noisy_tones(48_000, channels=2), tmp_path / f"in.{extension}"
    soundfile.write(source, audio[:8000], 16_000)
    start = source.read_bytes()
    soundfile.write(source, audio, 16_000)
    expected = read_samples(source)
    source.write_bytes(start + source.read_bytes()[len(start) :])
    assert copy(source, tmp_path / "out.wav") == ["its header is out of date: 2.50 s more were read"]
    np.testing.assert_array_equal(read_samples(tmp_path / "out.wav"), expected)

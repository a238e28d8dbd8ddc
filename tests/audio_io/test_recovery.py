"""The output is as long as the audio in the input, whatever the format, route and corruption."""

import re
import struct
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from gainhmm.audio_io import read_audio, read_blocks
from tests.audio_io.tools import ROUTES, copy, decode, ffmpeg, lag, noisy_tones, read_samples, snr_db, write_wav

RATE, DURATION_S = 48_000, 6
GAP_FILTER = r"asetpts=PTS+gte(T\,2)*2/TB"  # no packets from 2 s to 4 s


class Case(NamedTuple):
    extension: str
    options: str
    channel_count: int
    faults: str  # those that apply, besides "none" and "truncation"
    unit_s: float = 0.03  # the most audio that corruption destroys on each side of the corrupt bytes
    error_length: int = 0  # the error in the length of the silence, where it can only be estimated


CASES = [
    Case("wav", "-c:a pcm_s24le", 3, "header concatenation"),
    Case("wav", "-c:a pcm_mulaw", 2, "header concatenation"),
    Case("flac", "-sample_fmt s16", 2, "zeros noise concatenation", 0.1),
    Case("mp3", "-b:a 128k", 2, "zeros noise concatenation", 0.1),
    Case("aac", "-b:a 96k -aac_pns 0", 2, "zeros noise concatenation", 0.05, 1024),
    Case("ac3", "-b:a 448k", 2, "zeros concatenation", 0.07),
    Case("m4a", "-b:a 96k -aac_pns 0 -movflags faststart", 2, "zeros gap", 0.05),
    Case("ts", "-c:a mp2 -b:a 192k", 2, "zeros concatenation", 0.15),
    Case("opus", "-b:a 96k", 2, "zeros noise gap concatenation", 1),
    Case("ogg", "-q:a 4", 3, "zeros noise gap concatenation", 1),
    Case("oga", "-c:a flac -sample_fmt s16", 1, "zeros concatenation", 1),
    Case("webm", "-b:a 96k -cluster_size_limit 1M", 2, "zeros noise gap concatenation"),
    Case("mka", "-c:a flac -sample_fmt s16", 2, "zeros gap", 0.1),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("recovery")


@cache
def encode(directory, case, *options):
    """Return the bytes of an intact file, and its samples as ffmpeg decodes them."""
    wav = write_wav(directory / "source.wav", DURATION_S * RATE, RATE, case.channel_count)
    ffmpeg("-i", wav, *case.options.split(), *options, path := directory / f"intact.{case.extension}")
    samples = decode(path, case.channel_count)
    return path.read_bytes(), samples[: DURATION_S * RATE] if case.extension in ("m4a", "ogg") else samples


def assert_same_audio(expected, output):
    """Two versions of a decoder agree this well only if no sample is shifted and no channel is out of order."""
    assert len(output) == len(expected)
    assert snr_db(expected, output).min() > 25


def check_recovery(directory, case, fault, route, fraction, size):
    data, expected = encode(directory, case)
    position = round(fraction * len(data))
    if fault == "gap":
        data, expected = encode(directory, case, "-af", GAP_FILTER)
    elif fault in ("zeros", "noise"):
        filler = bytes(size) if fault == "zeros" else np.random.default_rng(size).bytes(size)
        data = data[:position] + filler + data[position + size :]
    elif fault == "header":
        offset = data.index(b"data") + 4
        data = data[:offset] + struct.pack("<I", position // 18 * 18) + data[offset + 4 :]
    elif fault != "none":
        data = data[:position] if fault == "truncation" else data * 2
    source, target = directory / f"in.{case.extension}", directory / "out.caf"
    source.write_bytes(data)
    warnings = " ".join(copy(source, target, route=route))
    output = read_samples(target)

    if fault in ("none", "header"):
        assert_same_audio(expected, output)
        assert "header is out of date" in warnings if fault == "header" else not warnings
    elif fault == "truncation":
        assert len(output) / RATE == pytest.approx(fraction * DURATION_S, abs=0.3)
        assert_same_audio(expected[: len(output) - 4800], output[:-4800])
        if case.extension not in ("aac", "ac3", "ts"):  # which have no length and no end marker
            assert re.search(r"(truncated|corrupt).* \d\.\d\d s", warnings)
    elif fault == "concatenation":
        assert not warnings
        assert 0 <= len(output) - 2 * len(expected) < 3500  # the delay and padding at the junction
        assert_same_audio(expected[:-2400], output[: len(expected) - 2400])
        start = len(expected) + lag(expected, output[len(expected) :])
        assert_same_audio(expected[4800:-2400], output[start + 4800 : start + len(expected) - 2400])
    elif fault == "gap":
        assert not warnings
        assert len(output) == pytest.approx((DURATION_S + 2) * RATE, abs=48)  # Matroska's resolution is 1 ms
        assert not output[round(2.2 * RATE) : round(3.9 * RATE)].any()
        assert_same_audio(expected[: round(1.8 * RATE)], output[: round(1.8 * RATE)])
        assert abs(lag(expected[3 * RATE : 5 * RATE], output[5 * RATE : 7 * RATE])) <= 48
    else:
        assert abs(len(output) - len(expected)) <= case.error_length
        times_s = [float(time) for time in re.findall(r"(\d+\.\d+) s", warnings)]
        start_s, end_s = min(times_s), max(times_s)
        assert start_s - 0.3 < fraction * DURATION_S < end_s + 0.3
        assert end_s - start_s <= 1.2 * DURATION_S * size / len(data) + 2 * case.unit_s
        before, after = round((start_s - 0.15) * RATE), round((end_s + 0.25) * RATE) - len(output)
        assert_same_audio(expected[:before], output[:before])
        assert_same_audio(expected[after:], output[after:])


@pytest.mark.parametrize(
    ("case", "fault"),
    [(case, fault) for case in CASES for fault in ("none", "truncation", *case.faults.split())],
    ids=lambda value: value if isinstance(value, str) else value.extension,
)
@settings(derandomize=True, deadline=None, max_examples=3, database=None)
@given(routes=st.permutations(ROUTES), fraction=st.floats(0.25, 0.7), size=st.sampled_from([4096, 2000, 9000]))
def test_only_destroyed_audio_is_missing(directory, case, fault, routes, fraction, size):
    if fault in ("none", "gap", "concatenation"):  # which do not depend on the drawn values
        check_fixed_recovery(directory, case, fault)
    else:
        check_recovery(directory, case, fault, routes[0], fraction, size)


@cache
def check_fixed_recovery(directory, case, fault):
    for route in ROUTES:
        check_recovery(directory, case, fault, route, 0, 0)


def test_the_declared_length_corrects_the_loss_in_a_variable_bit_rate_mp3(tmp_path):
    audio = noisy_tones(DURATION_S * RATE, RATE)
    audio[: 4 * RATE] = 0.01 * np.sin(np.arange(4 * RATE) / 10)[:, None]  # which takes far fewer bits
    ffmpeg("-f", "f64le", "-ar", RATE, "-i", "-", "-q:a", 2, source := tmp_path / "in.mp3", stdin=audio.tobytes())
    expected, data = decode(source), source.read_bytes()
    source.write_bytes(data[:6000] + bytes(4096) + data[6000 + 4096 :])
    (warning,) = copy(source, tmp_path / "out.caf")
    assert "silence replaces" in warning
    for output in (read_samples(tmp_path / "out.caf"), read_audio(source)[0]):
        assert len(output) == len(expected)
        assert_same_audio(expected[-RATE:], output[-RATE:])


@pytest.mark.parametrize(
    "timestamps",
    [r"PTS+gte(T\,0.5)*4000/TB", r"PTS+eq(mod(N/960\,10)\,5)*0.019/TB", "PTS*1.02"],
    ids=["jump", "jitter", "drift"],
)
def test_clock_errors_are_not_filled_with_silence(tmp_path, timestamps):
    source, wav = tmp_path / "in.mka", write_wav(tmp_path / "plain.wav", 2 * RATE, RATE)
    ffmpeg("-i", wav, "-af", f"asetnsamples=960,asetpts={timestamps}", "-c:a", "pcm_s16le", source)
    assert copy(source, tmp_path / "out.wav") == []
    np.testing.assert_array_equal(read_samples(tmp_path / "out.wav"), read_samples(wav))


def test_a_long_gap_takes_no_memory(tmp_path):
    source = tmp_path / "in.mka"
    ffmpeg(
        "-i",
        write_wav(tmp_path / "plain.wav", 16_000),
        "-af",
        r"asetpts=PTS+gte(T\,0.5)*3000/TB",
        "-c:a",
        "flac",
        source,
    )
    lengths = [len(block) for block in read_blocks(source)[1]]
    assert sum(lengths) == pytest.approx(3001 * 16_000, abs=16)
    assert max(lengths) < 300_000


def rewrite_ogg_page(path, index, offset, replacement):
    """Replace bytes of a page, and compute its checksum bit by bit as RFC 3533 defines it."""
    pages = [bytearray(b"OggS" + page) for page in path.read_bytes().split(b"OggS")[1:]]
    page, checksum = pages[index], 0
    page[offset : offset + len(replacement)], page[22:26] = replacement, bytes(4)
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = struct.pack("<I", checksum)
    path.write_bytes(b"".join(pages))


@pytest.mark.parametrize("route", ROUTES)
def test_a_long_opus_pre_skip_is_applied_without_a_warning(tmp_path, route):
    ffmpeg("-i", write_wav(tmp_path / "plain.wav", 3 * RATE, RATE), source := tmp_path / "in.opus")
    expected = decode(source)[60_000 - 312 :]
    rewrite_ogg_page(source, 0, 38, struct.pack("<H", 60_000))
    assert copy(source, tmp_path / "out.caf", route=route) == []
    assert_same_audio(expected, read_samples(tmp_path / "out.caf"))


@pytest.mark.parametrize("route", ROUTES)
def test_the_last_granule_position_can_trim_whole_vorbis_packets(tmp_path, route):
    ffmpeg("-i", write_wav(tmp_path / "plain.wav", 80_000, RATE), source := tmp_path / "in.ogg")
    rewrite_ogg_page(source, -1, 6, struct.pack("<q", 75_000))
    assert copy(source, tmp_path / "out.caf", route=route) == []
    assert soundfile.info(tmp_path / "out.caf").frames == soundfile.info(source).frames == 75_000

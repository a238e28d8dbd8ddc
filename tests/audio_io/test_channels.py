"""Channels keep their order and their full band, in every codec."""

import numpy as np
import pytest
import soundfile

from gainhmm import GainHmmError
from gainhmm.audio_io import read_audio
from tests.audio_io.tools import copy, decode, ffmpeg, probe, snr_db

RATE, LENGTH = 48_000, 12_000


def make_tones(channel_count, lfe_index=None):
    """Return a different tone for each channel."""
    frequencies = [60 if index == lfe_index else 1000 + 370 * index for index in range(channel_count)]
    return 0.2 * np.sin(2 * np.pi * np.arange(LENGTH)[:, None] / RATE * frequencies)


def assert_channel_order(expected, path):
    assert snr_db(expected[:9000], decode(path, expected.shape[1])[:9000]).min() > 8


@pytest.mark.parametrize(
    ("layout", "channel_count", "lfe_index", "extension", "has_warning"),
    [
        ("5.0", 5, None, "opus", False),
        ("6.1", 7, 3, "opus", False),
        ("5.1(side)", 6, 3, "opus", False),
        ("4.0", 4, None, "opus", True),
        ("6.0", 6, None, "ogg", True),
        ("6.1", 7, 3, "m4a", True),
        ("7.1", 8, 3, "m4a", False),
    ],
)
def test_a_layout_is_kept_or_relabeled_with_a_warning(
    tmp_path, layout, channel_count, lfe_index, extension, has_warning
):
    tones, source, target = make_tones(channel_count, lfe_index), tmp_path / "in.wav", tmp_path / f"out.{extension}"
    ffmpeg("-f", "f64le", "-ar", RATE, "-channel_layout", layout, "-i", "-", source, stdin=tones.tobytes())
    assert any("lacks the layout" in line for line in copy(source, target)) == has_warning
    assert_channel_order(tones, target)


def test_7_1_is_written_to_adts(tmp_path):
    tones = make_tones(8, 3)
    ffmpeg("-f", "f64le", "-ar", RATE, "-channel_layout", "7.1", "-i", "-", tmp_path / "in.wav", stdin=tones.tobytes())
    assert copy(tmp_path / "in.wav", tmp_path / "out.aac") == []
    assert snr_db(tones, read_audio(tmp_path / "out.aac")[0][1024:][:LENGTH]).min() > 8


@pytest.mark.parametrize("extension", ["m4a", "opus", "ogg", "flac"])
@pytest.mark.parametrize("channel_count", [3, 6])
def test_no_microphone_becomes_a_subwoofer(tmp_path, channel_count, extension):
    tones, target = make_tones(channel_count), tmp_path / f"out.{extension}"
    soundfile.write(tmp_path / "in.wav", tones, RATE, format="WAV")
    warnings = copy(tmp_path / "in.wav", target)
    assert len(warnings) == ((channel_count, extension) == (6, "ogg"))
    assert_channel_order(tones, target)
    assert ".1" not in probe(target)["streams"][0].get("channel_layout", "")


def test_six_microphones_are_refused_by_a_codec_that_requires_a_subwoofer(tmp_path):
    soundfile.write(tmp_path / "in.wav", make_tones(6), RATE, format="WAV")
    with pytest.raises(GainHmmError, match="ac3 would make one of its 6 channels a subwoofer"):
        copy(tmp_path / "in.wav", tmp_path / "out.ac3")


def test_ambisonics_stays_ambisonics_in_opus(tmp_path):
    tones, source, target = make_tones(4), tmp_path / "in.opus", tmp_path / "out.opus"
    ffmpeg("-f", "f64le", "-ar", RATE, "-ac", 4, "-i", "-", "-mapping_family", 2, source, stdin=tones.tobytes())
    assert copy(source, target) == []
    assert probe(target)["streams"][0]["channel_layout"] == "ambisonic 1"
    assert_channel_order(tones, target)
    (warning,) = copy(source, tmp_path / "out.wav")
    assert "lacks the layout 'ambisonic 1'" in warning

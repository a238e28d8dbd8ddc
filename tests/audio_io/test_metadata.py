"""Tags are copied whole to the same format, selectively to another, and not at all with `strip_metadata`."""

import struct

import numpy as np
import pytest
import soundfile

import gainhmm
from tests.audio_io.tools import ROUTES, VIDEO, copy, decode, ffmpeg, make_chunk, probe, tags, write_wav

LOCATION = "+48.8577+002.2950/"
CHAPTERS = [(0.0, "One"), (0.75, "Two")]


@pytest.fixture
def wav(tmp_path):
    return write_wav(tmp_path / "plain.wav", 24_000)


@pytest.fixture
def chapter_input(tmp_path):
    text = "[CHAPTER]\nTIMEBASE=1/100\nSTART={}\nEND={}\ntitle={}\n"
    (tmp_path / "chapters").write_text(";FFMETADATA1\n" + text.format(0, 75, "One") + text.format(75, 150, "Two"))
    return "-i", tmp_path / "chapters"


def make_cover(path):
    """Write a picture that spans several Ogg pages, and return the ffmpeg arguments that attach it."""
    pixels = np.random.default_rng(0).bytes(160 * 160 * 3)
    ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "160x160", "-i", "-", path, stdin=pixels)
    return "-i", path, "-map", 0, "-map", 1, "-c:v", "copy", "-disposition:v", "attached_pic"


def read_cover(path):
    return ffmpeg("-i", path, "-map", "0:v", "-c", "copy", "-f", "rawvideo", "-")


def get_chapters(info):
    return [(float(chapter["start_time"]), chapter["tags"]["title"]) for chapter in info["chapters"]]


def set_tags(**values):
    return [word for name, value in values.items() for word in ("-metadata", f"{name}={value}")]


@pytest.mark.parametrize("extension", ["mp3", "m4a", "flac", "opus", "mkv"])
def test_another_format_gets_only_descriptive_metadata(tmp_path, wav, chapter_input, extension):
    source, target = tmp_path / "cam.mov", tmp_path / f"episode.{extension}"
    private = {"location": LOCATION, "com.apple.quicktime.location.ISO6709": LOCATION, "model": "Phone 12"}
    options = (*set_tags(title="Talk", **private), "-timecode", "01:02:03:04", "-movflags", "use_metadata_tags")
    ffmpeg(*VIDEO, "-i", wav, *chapter_input, *options, source)
    copy(source, target)
    info = probe(target)
    assert (tags(info)["title"], get_chapters(info)) == ("Talk", CHAPTERS)
    assert extension == "m4a" or tags(info)["timecode"] == "01:02:03:04"
    assert not any(text in target.read_bytes() for text in (b"48.8577", b"Phone 12", b"loci"))


def test_the_audio_of_an_mp4_video_is_another_format(tmp_path, wav):
    ffmpeg(*VIDEO, "-i", wav, *set_tags(location=LOCATION), source := tmp_path / "in.mp4")
    for name, has_location in (("out.mp4", True), ("out.m4a", False)):
        copy(source, tmp_path / name)
        assert ("location" in tags(probe(tmp_path / name))) == has_location


@pytest.mark.parametrize("extension", ["wav", "aiff", "flac", "mp3", "ogg", "m4a", "mkv", "mov"])
def test_strip_metadata_removes_tags_chapters_and_cover_art(tmp_path, wav, chapter_input, extension):
    source, target = tmp_path / f"in.{extension}", tmp_path / f"out.{extension}"
    extra = VIDEO if extension in ("mkv", "mov") else ()
    extra = make_cover(tmp_path / "cover.png") if extension in ("flac", "mp3", "m4a") else extra
    options = (*set_tags(title="Secret", location=LOCATION), "-metadata:s", "title=Secret")
    ffmpeg(
        "-i", wav, *extra[: 2 if len(extra) > 4 else 4], *chapter_input, *extra[2:] * (len(extra) > 4), *options, source
    )
    assert b"Secret" in source.read_bytes()
    gainhmm.denoise_file(source, target, preset="fast", strip_metadata=True)
    assert not any(text in target.read_bytes() for text in (b"Secret", b"48.8577", b"PNG\r\n"))
    assert probe(target)["chapters"] == []


def pack_comments(*comments):
    fields = b"".join(struct.pack("<I", len(comment)) + comment for comment in comments)
    return struct.pack("<I", 1) + b"v" + struct.pack("<I", len(comments)) + fields


def make_flac(wav, *blocks):
    """Return a FLAC file with the metadata `blocks`, given as (type, body)."""
    data = ffmpeg("-i", wav, "-f", "flac", "-")
    metadata = b"".join(bytes([block_type]) + len(body).to_bytes(3, "big") + body for block_type, body in blocks)
    return data[:42] + metadata + b"\x81\0\0\0" + data[data.index(b"\xff\xf8", 42) :]


@pytest.mark.parametrize("route", ROUTES)
def test_flac_keeps_repeated_fields_other_blocks_and_gif_cover_art(tmp_path, wav, route):
    gif = ffmpeg("-f", "lavfi", "-i", "testsrc=size=16x16", "-frames", 1, "-f", "gif", "-")
    picture = struct.pack(">II9s6I", 3, 9, b"image/gif", 0, 16, 16, 8, 0, len(gif)) + gif
    kept = (b"ARTIST=Ann", b"ARTIST=Bob", b"CHAPTER001=00:00:00.750", b"CHAPTER001NAME=Two")
    blocks = (4, pack_comments(b"REPLAYGAIN_TRACK_GAIN=-3 dB", *kept)), (2, b"applOwn data"), (6, picture)
    (source := tmp_path / "in.flac").write_bytes(make_flac(wav, *blocks))
    target = tmp_path / "out.flac"
    assert copy(source, target, route=route) == []
    data = target.read_bytes()
    assert all(part in data for part in (pack_comments(*kept)[5:], b"applOwn data", picture))
    assert (b"REPLAYGAIN" in data, get_chapters(probe(target))) == (False, [(0.75, "Two")])
    np.testing.assert_array_equal(decode(target), decode(wav))


def test_gif_cover_art_is_carried_to_flac_and_left_out_of_m4a(tmp_path, wav):
    ffmpeg("-i", wav, *make_cover(tmp_path / "cover.gif"), source := tmp_path / "in.mp3")
    assert copy(source, tmp_path / "out.flac") == []
    assert read_cover(tmp_path / "out.flac") == read_cover(source)
    (warning,) = copy(source, tmp_path / "out.m4a")
    assert "cover art is left out" in warning


@pytest.mark.parametrize(("extension", "codec"), [("ogg", "libvorbis"), ("opus", "libopus"), ("oga", "flac")])
def test_ogg_keeps_its_comments_and_chapters(tmp_path, wav, extension, codec):
    source, target = tmp_path / f"in.{extension}", tmp_path / f"out.{extension}"
    chapters = {
        "CHAPTER000": "00:00:00.000",
        "CHAPTER000NAME": "One",
        "CHAPTER001": "00:00:00.750",
        "CHAPTER001NAME": "Two",
    }
    values = set_tags(**chapters, R128_TRACK_GAIN=-512, LYRICS="la " * 30_000, OWN_FIELD="kept")
    ffmpeg("-i", wav, *values, "-c:a", codec, source)
    assert copy(source, target) == []
    info = probe(target)
    assert (get_chapters(info), tags(info)) == (CHAPTERS, {"lyrics": "la " * 30_000, "own_field": "kept"})
    assert len(decode(target)) == len(decode(source))
    assert codec == "flac" or soundfile.info(target).duration == 1.5


def make_id3_tag(version, *frames):
    def pack_size(size, bit_count):
        return bytes(size >> bit_count * shift & (1 << bit_count) - 1 for shift in (3, 2, 1, 0))

    body = b"".join(name + pack_size(len(data), 7 if version == 4 else 8) + bytes(2) + data for name, data in frames)
    return b"ID3" + bytes([version, 0, 0]) + pack_size(len(body), 7) + body


def make_ape_tag(*items):
    body = b"".join(struct.pack("<II", len(value), 0) + name + b"\0" + value for name, value in items)
    return body + struct.pack("<8sIIII8x", b"APETAGEX", 2000, len(body) + 32, len(items), 0)


ID3V1 = b"TAG" + "Café".encode("latin-1").ljust(124, b"\0") + b"\xff"


@pytest.mark.parametrize(("extension", "version"), [("mp3", 3), ("mp3", 4), ("aac", 4)])
def test_id3_and_ape_tags_are_copied_without_their_gains(tmp_path, wav, extension, version):
    source, target = tmp_path / f"in.{extension}", tmp_path / f"out.{extension}"
    ffmpeg("-i", wav, "-id3v2_version", 0, source)
    kept = [(b"TIT2", b"\0Caf\xe9"), (b"XYZW", bytes(range(256))), (b"POPM", b"a@b\0\xff")]
    stale = [(b"TXXX", b"\1" + "replaygain_track_gain\0-3 dB".encode("utf-16")), (b"COMM", b"\0engiTunNORM\0 00")]
    ape_tag = make_ape_tag((b"MP3GAIN_MINMAX", b"1,2"), (b"Mood", b"calm"))
    source.write_bytes(make_id3_tag(version, stale[0], *kept, stale[1]) + source.read_bytes() + ape_tag + ID3V1)
    assert copy(source, target) == []
    data = target.read_bytes()
    assert data.startswith(make_id3_tag(version, *kept) + b"\xff")
    assert data.endswith(make_ape_tag((b"Mood", b"calm")) + ID3V1)


def test_latin_1_tags_are_converted_for_another_format(tmp_path, wav):
    ffmpeg("-i", wav, "-id3v2_version", 0, mp3 := tmp_path / "in.mp3")
    mp3.write_bytes(mp3.read_bytes() + ID3V1)
    info_chunk = make_chunk(b"LIST", b"INFO" + make_chunk(b"INAM", b"Caf\xe9\0"))
    wav.write_bytes(make_chunk(b"RIFF", wav.read_bytes()[8:] + info_chunk))
    for source in (mp3, wav):
        assert copy(source, tmp_path / "out.flac") == []
        assert tags(probe(tmp_path / "out.flac"))["title"] == "Café"


def make_box(box_type, body):
    return struct.pack(">I4s", 8 + len(body), box_type) + body


def make_freeform_item(name, value):
    fields = (
        (b"mean", bytes(4) + b"com.apple.iTunes"),
        (b"name", bytes(4) + name),
        (b"data", b"\0\0\0\1\0\0\0\0" + value),
    )
    return make_box(b"----", b"".join(make_box(*field) for field in fields))


def test_m4b_keeps_every_item_its_chapters_and_its_cover(tmp_path, wav, chapter_input):
    source, target = tmp_path / "in.m4b", tmp_path / "out.m4b"
    cover = make_cover(tmp_path / "cover.png")
    ffmpeg("-i", wav, *cover[:2], *chapter_input, *cover[2:], *set_tags(title="Book", comment="-" * 300), source)
    kept = make_freeform_item(b"ASIN", b"B0123") + make_box(b"\xa9nrt", make_box(b"data", b"\0\0\0\1\0\0\0\0Narrator"))
    items = kept + make_freeform_item(b"replaygain_track_gain", b"-3 dB")
    data = source.read_bytes()
    start = data.rindex(b"\xa9cmt") - 4  # the comment's 324 bytes are replaced
    source.write_bytes(data[:start] + items + make_box(b"free", bytes(316 - len(items))) + data[start + 324 :])
    assert copy(source, target) == []
    info, data = probe(target), target.read_bytes()
    assert (kept in data, b"replaygain" in data) == (True, False)
    assert (tags(info)["title"], tags(info)["asin"], get_chapters(info)) == ("Book", "B0123", CHAPTERS)
    assert read_cover(target) == read_cover(source)


def test_aiff_keeps_its_cover_art(tmp_path, wav):
    ffmpeg("-i", wav, *make_cover(tmp_path / "cover.png"), "-write_id3v2", 1, source := tmp_path / "in.aiff")
    assert copy(source, tmp_path / "out.aiff") == []
    assert read_cover(tmp_path / "out.aiff") == read_cover(source)


def test_replay_gain_is_dropped_where_ffmpeg_copies_the_tags(tmp_path, wav):
    ffmpeg("-i", wav, *set_tags(REPLAYGAIN_TRACK_GAIN="-3 dB", MOOD="calm"), source := tmp_path / "in.mka")
    copy(source, tmp_path / "out.mka")
    assert {"mood", "replaygain_track_gain"} & set(tags(probe(tmp_path / "out.mka"))) == {"mood"}


def test_broadcast_wav_loudness_is_marked_unknown(tmp_path, wav):
    bext = bytes(346) + b"\2\0" + bytes(64) + struct.pack("<5h", -2300, 500, -100, -2000, -2100) + bytes(180)
    wav.write_bytes(make_chunk(b"RIFF", b"WAVE" + make_chunk(b"bext", bext) + wav.read_bytes()[12:]))
    copy(wav, tmp_path / "out.wav")
    assert bext[:412] + struct.pack("<5h", *[0x7FFF] * 5) + bytes(180) in (tmp_path / "out.wav").read_bytes()

"""In a video only the chosen audio changes, and it stays in time with the picture."""

import numpy as np
import pytest

from gainhmm import GainHmmError
from tests.audio_io.tools import VIDEO, copy, decode, ffmpeg, lag, probe, run, snr_db, tags, write_wav


@pytest.fixture
def wav(tmp_path):
    return write_wav(tmp_path / "sound.wav", 48_000, 48_000)


def hash_packets(path, streams):
    """A checksum of the streams' packets."""
    return ffmpeg("-i", path, "-map", f"0:{streams}", "-c", "copy", "-f", "md5", "-")


def render_audio(path):
    """The audio on the picture's clock, with silence in its gaps."""
    start = float(probe(path)["streams"][0].get("start_time", 0))
    clock = f"asetpts=PTS-({start})/TB+1/TB,aresample=async=1:min_hard_comp=0.01:first_pts=0"
    return np.frombuffer(ffmpeg("-copyts", "-i", path, "-map", "0:a:0", "-af", clock, "-f", "f64le", "-"))[:, None]


@pytest.mark.parametrize(
    ("extension", "codec"),
    [
        ("mp4", "aac"),
        ("mov", "pcm_s16le"),
        ("mkv", "libvorbis"),
        ("mkv", "aac"),
        ("webm", "libopus"),
        ("avi", "libmp3lame"),
        ("ts", "ac3"),
    ],
)
def test_the_picture_is_copied_and_late_audio_stays_in_sync(tmp_path, wav, extension, codec):
    source, target = tmp_path / f"in.{extension}", tmp_path / f"out.{extension}"
    ffmpeg(*VIDEO, "-itsoffset", 0.3, "-i", wav, "-c:a", codec, source)
    assert copy(source, target) == []
    assert hash_packets(target, "v") == hash_packets(source, "v")
    assert probe(target)["streams"][1]["codec_name"] == probe(source)["streams"][1]["codec_name"]
    assert abs(lag(render_audio(source), render_audio(target))) <= 96  # 2 ms: Matroska rounds times to 1 ms


@pytest.mark.parametrize("codec", ["flac", "libvorbis"])
def test_a_gap_in_the_audio_is_kept(tmp_path, wav, codec):
    source, target = tmp_path / "in.mkv", tmp_path / "out.mkv"
    ffmpeg(*VIDEO, "-i", wav, "-af", r"asetpts=PTS+gte(T\,0.3)*0.5/TB", "-c:a", codec, source)
    copy(source, target)
    before, after = render_audio(source), render_audio(target)
    assert len(before) > 2.4 * 48_000
    assert abs(lag(before[-24_000:], after[len(before) - 24_000 :])) <= 96


@pytest.fixture
def film(tmp_path, wav):
    """Two audio tracks, subtitles, chapters and an attachment."""
    (tmp_path / "words.srt").write_text("1\n00:00:00,100 --> 00:00:00,600\nHello\n")
    (tmp_path / "chapters").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=9\ntitle=One\n")
    inputs = (*VIDEO, "-i", wav, "-i", tmp_path / "words.srt", "-i", tmp_path / "chapters")
    maps = ("-map", 0, "-map", 1, "-map", 1, "-map", 2, "-map_chapters", 3, "-metadata:s:a:0", "language=fra")

    def make(extension, *options):
        ffmpeg(*inputs, *maps, *options, tmp_path / f"in.{extension}")
        return tmp_path / f"in.{extension}", tmp_path / f"out.{extension}"

    return make


def describe_streams(path):
    info = probe(path)
    streams = [(s.get("codec_name"), s["disposition"], s.get("tags", {}).get("language")) for s in info["streams"]]
    return streams, [(chapter["start_time"], chapter["tags"]["title"]) for chapter in info["chapters"]]


@pytest.mark.parametrize("extension", ["mkv", "mp4"])
def test_only_the_first_track_changes_and_a_line_says_so(tmp_path, film, extension):
    attach = ("-attach", tmp_path / "words.srt", "-metadata:s:t", "mimetype=text/plain")
    source, target = film(extension, *(("-c:s", "mov_text") if extension == "mp4" else ("-c:a", "flac", *attach)))
    (warning,) = copy(source, target, factor=-1)
    assert "2 audio tracks" in warning
    assert describe_streams(target) == describe_streams(source)
    assert snr_db(-decode(source), decode(target)) > 6
    assert hash_packets(target, "a:1") == hash_packets(source, "a:1")
    assert ffmpeg("-i", target, "-f", "srt", "-") == ffmpeg("-i", source, "-f", "srt", "-")


@pytest.mark.parametrize(("tracks", "signs"), [((2,), (1, -1)), ("all", (-1, -1))])
def test_tracks_can_be_chosen(film, tracks, signs):
    source, target = film("mkv", "-c:a", "flac")
    assert copy(source, target, factor=-1, tracks=tracks) == []
    for track, sign in enumerate(signs):
        np.testing.assert_array_equal(decode(target, track=track), sign * decode(source, track=track))
    with pytest.raises(GainHmmError, match="no audio track 3, only 2"):
        copy(source, target, tracks=(3,))


def test_what_a_format_cannot_hold_is_named(tmp_path, film):
    source, _ = film("mkv", "-c:a", "flac")
    warnings = copy(source, tmp_path / "out.wav", tracks=(1,))
    assert [line.split()[1] for line in warnings] == ["video", "audio", "subtitle"]
    with pytest.raises(GainHmmError, match=r"cannot hold its video stream 0 \(h264\)"):
        copy(source, tmp_path / "out.webm")


def test_a_phone_video_keeps_its_rotation_codec_tag_time_code_and_tags(tmp_path, wav):
    upright, source, target = (tmp_path / f"{name}.mov" for name in ("upright", "in", "out"))
    ffmpeg(*VIDEO, "-i", wav, "-c:v", "libx265", "-pix_fmt", "yuv420p", "-s", "64x64", "-tag:v", "hvc1", upright)
    phone = ("-metadata", "com.apple.quicktime.model=Phone", "-movflags", "use_metadata_tags")
    ffmpeg("-i", upright, "-c", "copy", "-metadata:s:v", "rotate=90", "-timecode", "01:02:03:04", *phone, source)
    assert copy(source, target) == []
    before, after = probe(source), probe(target)
    assert after["streams"][0].get("side_data_list") == before["streams"][0].get("side_data_list")
    assert [stream["codec_tag_string"] for stream in after["streams"]] == ["hvc1", "mp4a", "tmcd"]
    assert (tags(after)["timecode"], tags(after)["com.apple.quicktime.model"]) == ("01:02:03:04", "Phone")


@pytest.mark.parametrize("extension", ["ts", "mp4"])
def test_concatenated_transport_streams_keep_both_halves_in_sync(tmp_path, wav, extension):
    source, target = tmp_path / "in.ts", tmp_path / f"out.{extension}"
    ffmpeg(*VIDEO, "-i", wav, "-c:v", "libx264", "-pix_fmt", "yuv420p", "-c:a", "aac", source)
    half = render_audio(source)[47_000:]
    source.write_bytes(source.read_bytes() * 2)
    assert copy(source, target) == []
    entries = ("-select_streams", "v", "-show_entries", "packet=pts_time", "-of", "default=nw=1:nk=1")
    times_s = sorted(map(float, run("ffprobe", "-v", "error", *entries, target).split()))
    np.testing.assert_allclose(np.diff(np.reshape(times_s, (2, 10))), 0.1, atol=1e-3)
    assert times_s[10] - times_s[9] == pytest.approx(0.1, abs=0.1)
    output = render_audio(target)
    for time_s in (0, times_s[10] - times_s[0]):
        segment = output[47_000 + round(time_s * 48_000) :][: len(half)]
        assert abs(lag(half, segment)) <= 96
        assert snr_db(half[2000:48_000], np.roll(segment, -lag(half, segment))[2000:48_000]) > 4


@pytest.mark.parametrize("extension", ["ts", "mkv", "mp4"])
def test_a_clock_that_starts_late_does_not_add_to_the_duration(tmp_path, wav, extension):
    source, target = tmp_path / "in.ts", tmp_path / f"out.{extension}"
    ffmpeg(*VIDEO, "-i", wav, "-c:a", "aac", "-output_ts_offset", 30_000, source)
    assert copy(source, target) == []
    assert float(probe(target)["format"]["duration"]) == pytest.approx(1, abs=0.15)
    assert abs(lag(render_audio(source), render_audio(target))) <= 96


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_anamorphic_video_keeps_its_aspect_ratio(tmp_path, wav, extension):
    square, source, target = (tmp_path / f"{name}.{extension}" for name in ("square", "in", "out"))
    ffmpeg(*VIDEO, "-i", wav, square)
    ffmpeg("-i", square, "-c", "copy", "-aspect", "16:9", source)
    copy(source, target)
    assert probe(target)["streams"][0]["display_aspect_ratio"] == "16:9"


@pytest.mark.parametrize("options", [("-movflags", "faststart"), ()])
def test_the_index_of_an_mp4_keeps_its_position(tmp_path, wav, options):
    source, target = tmp_path / "in.mp4", tmp_path / "out.mp4"
    ffmpeg(*VIDEO, "-i", wav, "-metadata", "title=Talk", *options, source)
    copy(source, target)
    data = target.read_bytes()
    assert (data.index(b"moov") < data.index(b"mdat")) == bool(options)
    assert (hash_packets(target, "v"), tags(probe(target))["title"]) == (hash_packets(source, "v"), "Talk")


@pytest.mark.parametrize("tracks", [None, "all"])
def test_a_track_in_an_unknown_codec_does_not_fail_the_video(tmp_path, wav, tracks):
    source, target = tmp_path / "in.mov", tmp_path / "out.mov"
    ffmpeg(*VIDEO, "-i", wav, "-map", 0, "-map", 1, "-map", 1, "-c:a:0", "aac", "-c:a:1", "pcm_mulaw", source)
    source.write_bytes(source.read_bytes().replace(b"ulaw", b"apac"))
    (warning,) = copy(source, target, factor=-1, tracks=tracks)
    assert "audio stream 2 is left out" in warning
    assert hash_packets(target, "v") == hash_packets(source, "v")
    assert snr_db(-decode(source), decode(target)) > 6

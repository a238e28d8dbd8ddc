"""Corrupt files, files that are not audio, and files that name other files."""

import socket
from contextlib import suppress

import numpy as np
import pytest

from gainhmm import GainHmmError
from gainhmm.audio_io import find_audio, read_audio
from gainhmm.audio_io.atomic import atomic_path
from tests.audio_io.tools import VIDEO, copy, ffmpeg, write_wav

EXTENSIONS = "wav flac mp3 m4a ogg opus webm aiff caf au aac wma mp4 mkv avi ts"


def generate_corrupt_copies(data, count, seed=0):
    """Truncations, and changed bytes in the header, the end and all through."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        if number % 4 == 0:
            yield data[: rng.integers(len(data))]
            continue
        low, high = [(0, 120), (len(data) - 900, len(data)), (0, len(data))][number % 4 - 1]
        changed = np.frombuffer(data, np.uint8).copy()
        changed[rng.integers(low, high, 6)] = rng.integers(256, size=6)
        yield changed.tobytes()


@pytest.mark.parametrize("extension", EXTENSIONS.split())
def test_corruption_gives_audio_or_a_one_line_error(tmp_path, extension):
    source, target = tmp_path / f"in.{extension}", tmp_path / "out" / f"out.{extension}"
    ffmpeg(*(VIDEO if extension in "mp4 mkv avi ts" else ()), "-i", write_wav(tmp_path / "plain.wav", 24_000), source)
    whole, recovered = source.read_bytes(), 0
    for data in generate_corrupt_copies(whole, 16):
        source.write_bytes(data)
        try:
            copy(source, target)
        except GainHmmError as error:
            assert "\n" not in str(error)
            assert not list(tmp_path.glob("out/*"))
        else:
            assert target.stat().st_size < 100 * len(whole)
            target.unlink()
            recovered += 1
    assert recovered


@pytest.mark.parametrize(
    ("extension", "options"),
    [("flac", ()), ("mp3", ()), ("aiff", ()), ("m4a", ("-movflags", "faststart")), ("mka", ("-c:a", "flac"))],
)
def test_a_truncated_recording_gives_what_is_there_and_a_warning(tmp_path, caplog, extension, options):
    path = tmp_path / f"in.{extension}"
    ffmpeg("-i", write_wav(tmp_path / "plain.wav", 64_000), *options, path)
    whole, _ = read_audio(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    part, _ = read_audio(path)
    assert 26_000 < len(part) < 34_000
    np.testing.assert_allclose(part[:24_000], whole[:24_000], atol=1e-6)
    assert f"{path}: it is truncated" in caplog.text


def test_a_corrupt_packet_becomes_silence_so_that_the_rest_keeps_its_timing(tmp_path, caplog):
    path = tmp_path / "in.m4a"
    ffmpeg("-i", write_wav(tmp_path / "plain.wav", 32_000), "-aac_pns", 0, path)
    whole, _ = read_audio(path)
    data = bytearray(path.read_bytes())
    data[5000:6500] = b"\x55" * 1500
    path.write_bytes(data)
    patched, _ = read_audio(path)
    assert len(patched) == len(whole)
    np.testing.assert_allclose(patched[-8000:], whole[-8000:], atol=1e-4)
    assert "silence replaces" in caplog.text


def test_each_cause_is_named_with_the_file(tmp_path):
    (tmp_path / "notes.wav").write_text("These are notes, not audio.\n" * 20)
    (tmp_path / "empty.mp3").touch()
    ffmpeg(*VIDEO, tmp_path / "mute.mp4")
    causes = {"notes.wav": "not audio", "empty.mp3": "empty", "mute.mp4": "no audio track", "gone.wav": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(GainHmmError, match=f"{name}: .*{cause}"):
            read_audio(tmp_path / name)


def make_playlist(address):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"


@pytest.mark.parametrize(
    ("name", "text"), [("list.wav", "ffconcat version 1.0\nfile other.ts\n"), ("list.m3u8", make_playlist("other.ts"))]
)
def test_a_file_that_names_another_is_not_followed(tmp_path, name, text):
    ffmpeg("-i", write_wav(tmp_path / "plain.wav"), tmp_path / "other.ts")
    (tmp_path / name).write_text(text)
    assert ffmpeg("-i", tmp_path / name, "-f", "s16le", "-")  # ffmpeg itself does follow it
    with pytest.raises(GainHmmError, match="not audio"):
        read_audio(tmp_path / name)


def test_a_playlist_opens_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "list.m3u8").write_text(make_playlist(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"))
        with pytest.raises(GainHmmError, match="not audio"):
            read_audio(tmp_path / "list.m3u8")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_only_visible_audio_is_found(tmp_path):
    for name in ("b.WAV", "a/x.mp4", "._b.WAV", ".cache/y.wav", "notes.txt", "list.m3u8", "z.wav/c.flac"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_audio(tmp_path) == [tmp_path / name for name in ("a/x.mp4", "b.WAV", "z.wav/c.flac")]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.txt").write_text("old")
    with suppress(KeyboardInterrupt), atomic_path(tmp_path / "out.txt") as path:
        path.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

"""An output is complete or absent, and a failure to write it names the output."""

import io
import stat
from pathlib import Path

import pytest

import gainhmm
from gainhmm import GainHmmError
from gainhmm.audio_io.atomic import atomic_path
from gainhmm.audio_io.formats import FORMATS
from gainhmm.audio_io.rewriting import rewrite
from gainhmm.audio_io.sources import prefix_errors_with_path
from tests.audio_io.tools import Scale, copy, limit_file_size, open_fifo, write_wav


@pytest.mark.parametrize("extension", ["wav", "flac", "m4a", "mp3", "ogg", "webm"])
@pytest.mark.parametrize("missing_size", [1, 300, 3000])
def test_a_full_disk_is_blamed_on_the_output_even_in_the_last_write(tmp_path, extension, missing_size):
    source, target = write_wav(tmp_path / "in.wav", 40_000), tmp_path / f"out.{extension}"
    copy(source, target)
    size = target.stat().st_size
    target.unlink()
    with pytest.raises(GainHmmError) as error, limit_file_size(size - missing_size), prefix_errors_with_path(source):
        copy(source, target)
    assert str(error.value) == f"cannot write {target}: File too large"
    assert list(tmp_path.iterdir()) == [source]


def test_a_full_temporary_directory_is_not_blamed_on_the_pipe(tmp_path):
    source = write_wav(tmp_path / "in.wav", 40_000)
    with open_fifo(source) as pipe, pytest.raises(GainHmmError) as error, limit_file_size(1000):
        gainhmm.denoise_file(pipe, tmp_path / "out.wav", preset="fast", noise_range=(0, 2))
    assert str(error.value).startswith("cannot write a temporary file in ")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_not_blamed_on_the_input(tmp_path, monkeypatch):
    source = write_wav(tmp_path / "in.wav")
    with io.FileIO("/dev/full", "w") as device, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", io.TextIOWrapper(device))
        with (
            pytest.raises(GainHmmError, match=r"^cannot write standard output: No space"),
            prefix_errors_with_path(source),
        ):
            rewrite(source, None, FORMATS["wav"], lambda *_: Scale(1), tracks=None, progress=lambda _: None)


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (target := tmp_path / "out.flac").touch()
    target.chmod(mode)
    with atomic_path(target) as path:
        path.write_text("new")
        assert not path.stat().st_mode & 0o077
    copy(write_wav(tmp_path / "in.wav"), target)
    assert stat.S_IMODE(target.stat().st_mode) == mode

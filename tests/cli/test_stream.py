import select
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import gainhmm
from gainhmm.audio_io.raw import RawCodec
from gainhmm.cli import main
from tests.audio_io.tools import ffmpeg, noisy_tones


def run_stream(data, *arguments):
    return CliRunner().invoke(main, ["stream", "--preset", "fast", *arguments], input=data, catch_exceptions=False)


def convert(data, input_format, output_format):
    return ffmpeg("-f", input_format, "-i", "-", "-f", output_format, "-", stdin=data)


@pytest.mark.parametrize("format", ["s16le", "f32le", "mulaw", "alaw"])
def test_the_output_is_that_of_the_array(format):
    linear, dtype = ("f32le", "<f4") if format == "f32le" else ("s16le", "<i2")
    data = convert(noisy_tones(30_001, 8000, 3).tobytes(), "f64le", format)
    result = run_stream(data, "--rate", "8000", "--channels", "3", "--format", format)
    audio = np.frombuffer(convert(data, format, linear), dtype).reshape(-1, 3)
    assert result.stdout_bytes == convert(gainhmm.denoise(audio, 8000, preset="fast").tobytes(), linear, format)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 120), max_size=8))
def test_a_frame_may_be_split_between_reads(split_indices):
    data, codec = bytes(range(120)), RawCodec("s16le", 3)
    edges = [0, *sorted(split_indices), 120]
    blocks = [codec.decode(data[start:end]) for start, end in pairwise(edges)]
    assert np.concatenate(blocks).tolist() == np.frombuffer(data, "<i2").reshape(-1, 3).tolist()


def test_samples_come_out_as_they_arrive_and_a_closed_pipe_ends_it_quietly():
    command = [sys.executable, "-m", "gainhmm", "stream", "--rate", "16000", "--preset", "fast"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(bytes(2 * gainhmm.Denoiser(16_000, preset="fast").latency))
        for _ in range(3):
            process.stdin.write(bytes(320))
            assert select.select([process.stdout], [], [], 60)[0]
            assert len(process.stdout.read(4096)) == 320
        process.stdout.close()
        process.stdin.write(bytes(320))
        assert (process.wait(20), process.stderr.read()) == (0, b"")


def test_odd_input_is_explained():
    assert run_stream(b"", "--rate", "8000").output == ""
    cut = run_stream(bytes(5), "--rate", "8000")
    assert (cut.stdout_bytes, "ended inside a frame" in cut.stderr) == (bytes(4), True)
    nan = run_stream(np.array([0, np.nan], "<f4").tobytes(), "--rate", "8000", "--format", "f32le")
    assert (nan.exit_code, "Sample 1 " in nan.stderr) == (1, True)
    assert "8,000 to 192,000" in run_stream(b"", "--rate", "16").stderr

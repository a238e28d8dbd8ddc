import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from gainhmm import denoise_file
from gainhmm.cli import main
from tests.audio_io.tools import decode, ffmpeg, measure_ebur128, noisy_tones, run, write_wav

COMMAND = (sys.executable, "-m", "gainhmm", "denoise")


@pytest.fixture(autouse=True)
def create_input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(1).normal(0, 0.03, (32_000, 1))  # for --noise-range
    soundfile.write("in.wav", np.concatenate([noise, noisy_tones(16_000)]), 16_000)


def run_denoise(*arguments):
    return CliRunner().invoke(main, ["denoise", *arguments], catch_exceptions=False)


def list_names():
    return sorted(path.name for path in Path().iterdir())


def test_the_publishing_options_reach_the_library():
    options = ["--preset", "fast", "--leveler", "--loudness", "-19", "--bitrate", "64k", "--noise-output", "noise.flac"]
    assert run_denoise("in.wav", "-o", "clean/", "--format", "mp3", "--log", "log", *options).exit_code == 0
    keywords = {"preset": "fast", "leveler": True, "loudness_lufs": -19, "bitrate_bps": 64_000}
    denoise_file("in.wav", "lib.mp3", noise_output_path="lib.flac", **keywords)
    assert Path("clean/in.mp3").read_bytes() == Path("lib.mp3").read_bytes()
    assert Path("noise.flac").read_bytes() == Path("lib.flac").read_bytes()
    assert json.loads(Path("log").read_text())["settings"].items() >= keywords.items()


@pytest.mark.parametrize(
    ("option", "exit_code", "message"),
    [
        ("--bitrate=fast", 2, "such as 128k"),
        ("--bitrate=128", 1, "--bitrate 128k"),
        ("--loudness=16", 1, "such as -16"),
        ("--noise-output=-", 1, "cannot be standard output"),
    ],
)
def test_invalid_publishing_options_are_errors(option, exit_code, message):
    result = run_denoise("in.wav", "-o", "out.mp3", option)
    assert (result.exit_code, message in result.stderr, list_names()) == (exit_code, True, ["in.wav"])


def test_loudness_is_normalized_from_stdin_to_stdout():
    options = ["--preset", "fast", "--loudness", "-19", "--noise-output", "noise.wav"]
    Path("out.wav").write_bytes(run(*COMMAND, "-", "-o", "-", *options, stdin=Path("in.wav").read_bytes()))
    assert measure_ebur128("out.wav")[0] == pytest.approx(-19, abs=0.2)
    assert soundfile.info("out.wav").frames == soundfile.info("noise.wav").frames == 48_000


def test_the_options_reach_the_library():
    options = ["--preset", "fast", "--max-attenuation", "9", "--keep", ":0.2", "--keep", "2.5:", "--noise-range", "0:2"]
    result = run_denoise("in.wav", "-o", "out.wav", "--tracks", "1", *options)
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr.splitlines()[:2] == [
        "Learning the noise from 0 s to 2 s.",
        "Keeping 0 s to 0.2 s, 2.5 s to the end.",
    ]
    denoise_file(
        "in.wav", "lib.wav", preset="fast", max_attenuation_db=9, keep=[(0, 0.2), (2.5, 9)], noise_range=(0, 2)
    )
    assert Path("out.wav").read_bytes() == Path("lib.wav").read_bytes()


def test_a_batch_names_each_failure_and_exits_with_1():
    Path("notes.wav").write_text("not audio")
    Path("cut.wav").write_bytes(Path("in.wav").read_bytes()[:30_000])
    result = run_denoise("notes.wav", "in.wav", "cut.wav", "gone.mp3", "-o", "clean")
    assert (result.exit_code, result.stdout) == (1, "")
    starts = [
        "cut.wav: it is truncated",
        "Error: notes.wav: it is not",
        "Error: gone.mp3: cannot",
        "2 denoised, 2 failed",
    ]
    assert [line[: len(start)] for line, start in zip(result.stderr.splitlines(), starts, strict=True)] == starts
    assert run_denoise("in.wav", "cut.wav", "-o", "clean", "--skip-existing").stderr == "2 skipped\n"


def test_the_summary_counts_stale_outputs_and_ignored_files():
    write_wav("calls/a.wav")
    write_wav("calls/0042")
    os.utime(write_wav("clean/a.wav"), (1, 1))
    summary = "1 skipped (1 older than the input), 1 ignored (no audio extension, such as calls/0042)\n"
    assert run_denoise("calls", "-o", "clean", "--skip-existing").stderr == summary


def test_a_range_past_the_end_is_an_error_for_one_file_and_a_warning_in_a_batch():
    result = run_denoise("in.wav", "-o", "out/", "--preset", "fast", "--keep", "1:30-")
    assert (result.exit_code, list(Path("out").glob("*"))) == (1, [])
    write_wav("calls/a.wav")
    result = run_denoise("calls", "-o", "out", "--preset", "fast", "--keep", "1:30-", "--noise-range", "5-6")
    assert (result.exit_code, result.stderr.count("and the audio ends at 0.50 s")) == (0, 2)
    denoise_file("calls/a.wav", "expected.wav", preset="fast")
    assert Path("out/a.wav").read_bytes() == Path("expected.wav").read_bytes()


@pytest.mark.parametrize("output", ["new", "new.d/", "."])
def test_one_input_can_go_to_a_directory(output):
    assert run_denoise("in.wav", "-o", output, "--format", "flac").exit_code == 0
    assert Path(output, "in.flac").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.wav -o out.xyz", "cannot write the format 'xyz'"),
        ("in.wav -o out.wav --format flac", "does not match"),
        ("in.wav in.wav -o out.wav", "need a directory"),
        ("in.wav - -o clean", "only input"),
        ("in.wav -o - --format m4a", "cannot be written to a pipe"),
        ("in.wav -o in.wav --overwrite", "is one of the inputs"),
        ("in.wav -o in.wav/out.wav", "cannot write in.wav/out.wav"),
        ("in.wav -o out.wav --keep 1:30:2", "START:END"),
        ("in.wav -o out.wav --tracks first", "track numbers"),
    ],
)
def test_invalid_arguments_print_the_cause(arguments, message):
    result = run_denoise(*arguments.split())
    assert result.exit_code != 0
    assert message in result.stderr.splitlines()[-1]
    assert list_names() == ["in.wav"]


@pytest.mark.parametrize(
    ("input_format", "output_format", "options"), [("wav", "flac", ()), ("flac", "wav", ("--noise-range", "0:2"))]
)
def test_pipes_give_the_samples_that_files_give(input_format, output_format, options):
    piped = run(
        *COMMAND,
        "-",
        "-o",
        "-",
        "--format",
        output_format,
        *options,
        stdin=ffmpeg("-i", "in.wav", "-f", input_format, "-"),
    )
    Path("piped").write_bytes(piped)
    run_denoise("in.wav", "-o", "out.wav", *options)
    np.testing.assert_array_equal(decode("piped"), decode("out.wav"))


def test_an_mp4_whose_index_comes_last_is_refused_on_a_pipe():
    ffmpeg("-stream_loop", 3, "-i", "in.wav", "-c:a", "alac", "in.m4a")
    done = subprocess.run([*COMMAND, "-", "-o", "out.wav"], input=Path("in.m4a").read_bytes(), capture_output=True)
    assert (done.returncode, list_names()) == (1, ["in.m4a", "in.wav"])
    assert b"give its name" in done.stderr


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_a_closed_pipe_ends_it_quietly(format):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "in.wav", "-o", "-", "--format", format], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_run_leaves_nothing_under_the_final_name(stop):
    endless = ffmpeg("-stream_loop", 20, "-i", "in.wav", "-f", "au", "-")
    with subprocess.Popen([*COMMAND, "-", "-o", "out.wav"], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(endless)
        process.stdin.flush()
        time.sleep(0.2)  # it has taken all but a pipe's worth; now it waits for more
        assert len(list_names()) == 2
        process.send_signal(stop)
        assert process.wait(20) != 0
        assert b"Traceback" not in process.stderr.read()
    assert [name for name in list_names() if stop != signal.SIGKILL or not name.startswith(".")] == ["in.wav"]


@pytest.mark.parametrize("name", ["out.wav", "out.flac", "out.m4a", "out.mp3", "out.ogg"])
def test_a_full_disk_is_one_line_and_leaves_nothing(name):
    run_denoise("in.wav", "-o", name)  # so that whatever is compiled and cached is written now
    Path(name).unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        result = run_denoise("in.wav", "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, list_names()) == (1, ["in.wav"])
    assert "cannot write" in result.stderr
    assert result.stderr.count("\n") == 1


def test_ctrl_c_stops_every_job_of_a_batch_and_the_log_has_what_was_done():
    ffmpeg("-stream_loop", 40, "-i", "in.wav", "long.wav")
    Path("calls").mkdir()
    for number in range(200):
        Path(f"calls/{number}.wav").hardlink_to("long.wav")
    with subprocess.Popen([*COMMAND, "calls", "-o", "clean", "-j", "2", "--log", "log"]) as process:
        while process.poll() is None and not list(Path().glob("clean/[0-9]*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    written = sorted(Path("clean").iterdir())
    assert (process.returncode, 0 < len(written) < 100) == (1, True)
    assert {path.stat().st_size for path in written} == {Path("long.wav").stat().st_size}
    assert sorted(Path(json.loads(line)["output"]) for line in Path("log").read_text().splitlines()) == written


def test_a_terminal_gets_a_progress_bar():
    controller, device = pty.openpty()
    subprocess.run([*COMMAND, "in.wav", "-o", "out.wav"], stderr=device, check=True)
    os.close(device)
    shown = b""
    with suppress(OSError), os.fdopen(controller, "rb", buffering=0) as terminal:
        while data := terminal.read(4096):
            shown += data
    assert b"100%" in shown

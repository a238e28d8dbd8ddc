"""What every command does with failing standard streams, signals, and unusual paths."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from gainhmm.cli import main
from tests.audio_io.tools import write_wav

COMMAND = (sys.executable, "-m", "gainhmm")
LONG_NAME = "x" * 300
HOSTILE_NAME = "a\x1b]0;title\x07\nb\u202e"


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav("in.wav", 16_000)
    Path("key.json").write_text(json.dumps({"test": "t", "pairs": [{"noise": "white", "system": 0}]}))
    answers = [{"pair": 0, "a": 0, "rating": 1}]
    Path("answers.json").write_text(json.dumps({"test": "t", "listener": "l", "answers": answers}))


def run_command(*arguments, **runner_options):
    return CliRunner(**runner_options).invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize("has_invalid_file", [False, True])
def test_a_closed_stderr_does_not_stop_a_batch_or_change_its_status(has_invalid_file):
    Path("calls").mkdir()
    for index in range(20):
        Path(f"calls/{index}.wav").write_bytes(Path("in.wav").read_bytes()[:3000])  # truncated, so it gets a warning
    if has_invalid_file:
        Path("calls/invalid.wav").touch()
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, "denoise", "calls", "-o", "out", "--preset=fast"], stdout=writer, stderr=writer)
    os.close(writer)
    assert (process.returncode, len(list(Path("out").iterdir()))) == (int(has_invalid_file), 20)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "paper ratings key.json answers.json",
        "score in.wav in.wav",
        "stream --rate 8000 --preset fast",
        "denoise in.wav -o - --preset fast",
    ],
)
def test_a_full_stdout_is_one_error_line(arguments):
    with Path("/dev/full").open("wb") as stdout:
        process = subprocess.run(
            [*COMMAND, *arguments.split()], input=bytes(800), stdout=stdout, stderr=subprocess.PIPE
        )
    (line,) = process.stderr.decode().splitlines()
    assert (process.returncode, "No space left" in line, "standard input" in line) == (1, True, False)


def test_text_that_stdout_cannot_encode_is_escaped():
    write_wav("通話.wav", 16_000)
    assert r"\u901a\u8a71.wav" in run_command("score", "in.wav", "通話.wav", charset="cp1252").stdout
    assert r"\u22123 to 3" in run_command("paper", "ratings", "key.json", "answers.json", charset="cp1252").stdout


@pytest.mark.parametrize("name", [LONG_NAME, HOSTILE_NAME], ids=["long", "control-characters"])
@pytest.mark.parametrize(
    "arguments",
    [
        "denoise {} -o out.wav",
        "denoise {} -o out",
        "denoise in.wav -o out.wav --noise {}",
        "denoise in.wav -o in.wav/{}",
        "train noise {} -o out.npz",
        "train noise in.wav -o in.wav/{}",
        "score {} in.wav",
        "score in.wav {}",
        "report {} -o out.html",
        "paper ratings {} answers.json",
        "paper table {0} {0} {0}",
    ],
)
def test_an_unusable_path_is_one_printable_error_line(arguments, name):
    result = run_command(*(argument.format(name) for argument in arguments.split()))
    (line,) = result.stderr.removesuffix("\n").split("\n")
    assert (result.exit_code, line.isprintable(), line.startswith("Error: ")) == (1, True, True)


def test_a_usage_error_escapes_its_argument():
    result = run_command("score", "in.wav", "in.wav", HOSTILE_NAME)
    assert result.exit_code == 2
    assert r"a\x1b]0;title\x07\nb\u202e" in result.stderr


def test_train_does_not_overwrite_a_recording():
    content = Path(write_wav("other.wav")).read_bytes()
    result = run_command("train", "noise", "in.wav", "-o", "other.wav", "--overwrite")
    assert (result.exit_code, Path("other.wav").read_bytes()) == (1, content)


def test_sigterm_removes_the_temporary_file_of_a_report():
    write_wav("long.wav", 60 * 16_000)
    with subprocess.Popen([*COMMAND, "report", "long.wav", "-o", "out/page.html", "--preset", "fast"]) as process:
        while process.poll() is None and not list(Path("out").glob(".gainhmm-*")):
            time.sleep(0.002)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, list(Path("out").iterdir())) == (1, [])


def test_an_ignored_sighup_stays_ignored(monkeypatch):
    """As under nohup."""
    monkeypatch.setattr("gainhmm.evaluation.report.write_report", lambda *_, **__: signal.raise_signal(signal.SIGHUP))
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert run_command("report", "in.wav", "-o", "page.html").exit_code == 0
    finally:
        signal.signal(signal.SIGHUP, previous_handler)

"""`gainhmm live`, run as a user runs it, on a private sound server."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import gainhmm
from tests.integrations import calls, pulse

pytestmark = pytest.mark.skipif(not pulse.is_available(), reason="needs PulseAudio, PortAudio and ALSA's pulse plugin")


@pytest.fixture
def server():
    with pulse.start_private_server() as environment:
        yield environment


def run_live(server, *arguments, **streams):
    streams = streams or {"capture_output": True}
    return subprocess.run([*pulse.LIVE, *arguments], env=server, text=True, timeout=120, **streams)


@contextmanager
def start_live(server, *arguments):
    with pulse.start_process([*pulse.LIVE, *arguments], server, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Denoising")
        yield process


def interrupt_process(process):
    """Press Ctrl-C, and return the count of dropouts."""
    process.send_signal(signal.SIGINT)
    summary = process.communicate(timeout=20)[1]
    assert process.returncode == 0
    return int(re.search(r"dropouts: (\d+)", summary)[1])


def test_the_microphone_reaches_the_output_denoised(server):
    options = ["--rate", str(pulse.RATE), "--buffer", "200", "--max-attenuation", "6", "-i", "default", "-o", "0"]
    with start_live(server, *options) as process:
        capture, playback = pulse.play_and_record(calls.make_white_noise(pulse.RATE, 2.5)[:, 0], server)
        interrupt_process(process)
    delay = pulse.measure_lag(capture, playback)
    assert gainhmm.Denoiser(pulse.RATE).latency <= delay < pulse.RATE
    settled = np.flatnonzero(capture)[0] + np.arange(pulse.RATE, 2 * pulse.RATE)
    assert np.corrcoef(capture[settled], playback[settled + delay])[0, 1] > 0.9
    assert -6.5 < 20 * np.log10(playback[settled + delay].std() / capture[settled].std()) < -3


def test_the_manuals_virtual_microphone_carries_the_output(server):
    manual = (Path(__file__).parents[2] / "docs" / "live.md").read_text(encoding="utf-8")
    for line in re.findall(r"^pactl load-module .*", manual, re.MULTILINE):
        subprocess.run(shlex.split(line), env=server, check=True, capture_output=True)
    # Listen to the virtual microphone, as a meeting program would.
    subprocess.run(
        ["pactl", "load-module", "module-loopback", "source=denoised_mic", "sink=playback"], env=server, check=True
    )
    sink, arguments = re.search(r"^PULSE_SINK=(\S+) gainhmm live (.*)", manual, re.MULTILINE).groups()
    with start_live(server | {"PULSE_SINK": sink}, *arguments.split(), "--max-attenuation", "0"):
        capture, playback = pulse.play_and_record(calls.make_tone(pulse.RATE, 2.5)[:, 0], server)
    assert np.percentile(np.abs(playback), 95) == pytest.approx(np.percentile(np.abs(capture), 95), rel=0.1)


def test_a_stall_is_counted_as_a_dropout(server):
    with start_live(server) as process:
        time.sleep(0.5)
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        assert interrupt_process(process) > 0


def test_a_terminal_shows_the_levels(server, tmp_path):
    calls.make_tone(pulse.RATE, 120).tofile(tmp_path / "hum.raw")  # its peak is −12 dB
    screen, terminal = os.openpty()
    tone = ["pacat", "--device=capture", "--channels=1", *pulse.RAW, tmp_path / "hum.raw"]
    with pulse.start_process(tone, server):
        assert run_live(server, "--duration", "1", "--max-attenuation", "0", stderr=terminal).returncode == 0
    shown = os.read(screen, 65536).decode()
    os.close(screen), os.close(terminal)
    assert re.search(r"\rin \[#{12} {3}\] -12 dB  out \[#{12} {3}\] -12 dB  dropouts \d", shown)


def test_losing_the_sound_server_is_an_error(server):
    with start_live(server) as process:
        subprocess.run(["pactl", "exit"], env=server, check=False)
        message = process.communicate(timeout=30)[1]
    assert process.returncode == 1
    assert "still connected" in message


def test_it_lists_the_devices(server):
    assert re.search(r"0 pulse.*\n\* +1 default", run_live(server, "--list").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input", "theremin"], "'theremin' as the input device"),
        (["--output", "99"], "gainhmm live --list"),
        (["--channels", "60"], "fewer channels"),
        (["--buffer", "nan"], "1 to 2000 ms"),
    ],
)
def test_invalid_option_prints_one_error_line(server, arguments, message):
    result = run_live(server, *arguments, "--duration", "0")
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1

"""A private PulseAudio server that stands in for a sound card.

ALSA's default device records what is played to the sink `capture`, and plays to the sink `playback`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.signal import correlate

LIVE = [sys.executable, "-m", "gainhmm", "live"]
RATE = 48000
RAW = ["--raw", "--format=s16le", f"--rate={RATE}"]

# They are the left and right channels of one null sink, so that a recording of `both` has them on one clock.
SERVER_SCRIPT = f"""
load-module module-native-protocol-unix socket={{directory}}/socket auth-anonymous=1
load-module module-null-sink sink_name=both rate={RATE} channels=2 norewinds=1
load-module module-remap-sink sink_name=capture master=both channels=1 master_channel_map=front-left channel_map=mono remix=no
load-module module-remap-sink sink_name=playback master=both channels=1 master_channel_map=front-right channel_map=mono remix=no
load-module module-remap-source source_name=microphone master=both.monitor channels=1 master_channel_map=front-left channel_map=mono remix=no
set-default-source microphone
set-default-sink playback
"""  # noqa: E501


def is_available():
    programs = all(map(shutil.which, ["pulseaudio", "pactl", "pacat"]))
    alsa_plugin = any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_pulse.so"))
    return programs and find_library("portaudio") and find_spec("sounddevice") and alsa_plugin


@contextmanager
def start_process(command, environment, **popen_options):
    """A process that is ended with the block."""
    with subprocess.Popen(command, env=environment, **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_private_server():
    """Yield the environment in which programs see this server, and no other."""
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        directory = Path(name)
        (directory / "server.pa").write_text(SERVER_SCRIPT.format(directory=directory))
        (directory / "alsa.conf").write_text("pcm.default { type pulse }\npcm.pulse { type pulse }\n")
        environment = os.environ | {
            "PULSE_SERVER": f"unix:{directory}/socket",
            "PULSE_RUNTIME_PATH": name,
            "PULSE_STATE_PATH": name,
            "PULSE_COOKIE": f"{directory}/cookie",
            "ALSA_CONFIG_PATH": f"{directory}/alsa.conf",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        }
        command = ["pulseaudio", "-n", "-F", directory / "server.pa", "--exit-idle-time=-1", "--use-pid-file=no"]
        with start_process([*command, "--realtime=no", "--high-priority=no"], environment, stderr=subprocess.DEVNULL):
            deadline = time.monotonic() + 20
            while subprocess.run(["pactl", "info"], env=environment, capture_output=True).returncode:
                assert time.monotonic() < deadline, "PulseAudio did not start"
                time.sleep(0.05)
            yield environment


def play_and_record(samples, environment):
    """Play int16 samples to the sink `capture`, and return the audio of both sinks, on one clock."""
    with tempfile.TemporaryFile() as file:
        record = ["pacat", "--record", "--device=both.monitor", "--channels=2", "--latency-msec=100", *RAW]
        with start_process(record, environment, stdout=file):
            played = np.pad(samples, (RATE // 4, RATE // 2)).tobytes()
            play = ["pacat", "--device=capture", "--channels=1", "--latency-msec=500", *RAW]
            subprocess.run(play, env=environment, input=played, check=True, timeout=len(samples) / RATE + 30)
        file.seek(0)
        recorded = file.read()
    return np.frombuffer(recorded, np.int16, len(recorded) // 4 * 2).reshape(-1, 2).T / 32768


def measure_lag(earlier, later):
    """Return the delay of `later` behind `earlier`, in samples."""
    return int(correlate(later, earlier).argmax()) - (len(earlier) - 1)
